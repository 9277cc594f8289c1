"""Compares a kernel's outputs and gradients with the reference implementation's, and times it.

`devices.kernels` and `devices.tuning` run `check_build`, `trial` and `time_precisions` in
subprocesses, so these print their results, and exit with a message if a kernel is wrong.
"""

import json
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.models.cells import CELLS, Cell
from rnn7.models.kernels import KERNELS, PLAIN, Kernels
from rnn7.models.matmul import flat
from rnn7.models.state import Memory


class Sizes(NamedTuple):
    steps: int
    batch_size: int
    input_size: int
    hidden_size: int
    vocab_size: int


# An error is measured as a fraction of the array's largest value.
TOLERANCES = {"float32": 1e-4, "tf32": 1e-2, "bfloat16": 4e-2}
ODD_SIZES = Sizes(9, 15, 37, 83, 301)  # Each axis spans several SIMD vectors, and a partial one.
WIDE_SIZES = Sizes(5, 7, 21, 277, 301)  # The hidden units are split among threads.
TRIAL_ROUNDS = 15
PRECISION_ROUNDS = 22


def check_build(precision: str) -> None:
    """Checks the native kernels of every cell, and those of the head."""
    for cell in CELLS:
        sizes = WIDE_SIZES if cell == "lstm" else ODD_SIZES
        _exit_if_wrong(differences("native", cell, precision, sizes), cell, precision)
    _exit_if_wrong(softmax_differences(precision), "large logits", precision)
    _exit_if_wrong(head_differences(precision, ODD_SIZES), "the head", precision)


def check_large(precision: str) -> None:
    """Checks the native kernels at sizes where every matmul axis spans several cache blocks."""
    for cell, sizes in (("lstm", Sizes(29, 41, 600, 20, 9)), ("gru", Sizes(2, 70, 5, 580, 4300))):
        _exit_if_wrong(differences("native", cell, precision, sizes), cell, precision)
    _exit_if_wrong(head_differences(precision, Sizes(600, 5, 0, 530, 2100)), "the head", precision)


def differences(
    kernel: str, cell: str, precision: str, sizes: Sizes, seed: int = 0
) -> dict[str, float]:
    """Returns the error in each output and gradient of a small network, on a padded batch."""
    random = np.random.default_rng(seed)
    # The first sequence has the full length, and the others have lengths 0, 1, 2 and so on.
    lengths = np.append(sizes.steps, np.arange(sizes.batch_size - 1) % (sizes.steps + 1))
    mask = np.arange(sizes.steps)[:, None] < lengths
    ids, targets = np.where(mask, random.integers(0, sizes.vocab_size, (2, *mask.shape)), -1)
    weights = _random_weights(CELLS[cell], sizes, random)
    actual = _with_gradient(_seq2seq_loss, kernel, cell, precision)(weights, ids, targets)
    expected = _with_gradient(_seq2seq_loss, "jax", cell, precision)(weights, ids, targets)
    return _relative_errors(actual, expected)


def softmax_differences(precision: str) -> dict[str, float]:
    """Returns the errors of the native output layer where logits are huge, tiny or far apart."""
    random = np.random.default_rng(0)
    rows, hidden_size, vocab_size = 70, 19, 2500
    # Small integers give the same logits in every precision.
    features = random.integers(-2, 3, (rows, hidden_size)).astype(np.float32)
    weight = random.integers(-2, 3, (hidden_size, vocab_size)).astype(np.float32)
    # Feature 0 shifts all of a row's logits.
    features[:, 0] = random.choice([-200, 0, 0, 200], rows)
    weight[0] = 1
    # In three rows out of four, features 1 to 3 raise one token far above the rest.
    features[:, 1:4] = 120 * np.eye(4, 3)[np.arange(rows) % 4]
    weight[1:4] = 0
    weight[[1, 2, 3], [5, 1400, -1]] = 1
    is_padding = np.arange(rows) % 9 == 0
    targets = np.where(is_padding, -1, random.integers(0, vocab_size, rows))
    output = {"weight": weight, "bias": np.zeros(vocab_size, np.float32)}

    def loss_and_gradients(kernel: str) -> Any:
        loss = partial(KERNELS[kernel].cross_entropy, precision=precision)
        return jax.jit(jax.value_and_grad(loss, (0, 1)))(output, features, targets)

    return _relative_errors(loss_and_gradients("native"), loss_and_gradients("jax"))


def head_differences(precision: str, sizes: Sizes) -> dict[str, float]:
    """Returns the errors of the native tied embedding, attention and sampled softmax."""
    random = np.random.default_rng(0)
    steps, batch_size, _, hidden_size, vocab_size = sizes
    # Sequence 0 has an empty prompt, sequence 1 has no queries, and the last rows are padding.
    mask = random.random((steps, batch_size, 1)) < np.linspace(0, 1, batch_size)[:, None]
    positions = np.flatnonzero(np.arange(steps * batch_size) % batch_size != 1)
    positions[-3:] = -1
    ids, targets = np.where(positions >= 0, random.integers(0, vocab_size, (2, len(positions))), -1)
    samples = random.permutation(vocab_size)[: vocab_size // 2]
    candidates = samples, random.integers(1, 9, len(samples))
    weight = random.standard_normal((hidden_size, vocab_size), np.float32) / hidden_size**0.5
    output = {"weight": weight, "bias": random.standard_normal(vocab_size, np.float32)}
    encoded = 2 * random.standard_normal((steps, batch_size, hidden_size), np.float32)

    def loss(kernels: Kernels, output: Any, encoded: Array) -> tuple[Array, Array]:
        queries = kernels.embed(output, jnp.asarray(ids))
        memory = Memory(encoded * mask, jnp.asarray(mask))
        features = kernels.attend_packed(queries, memory, jnp.asarray(positions), steps)
        total = kernels.sampled_cross_entropy(output, features, targets, candidates, precision)
        return total, features

    def loss_and_gradients(kernels: Kernels) -> Any:
        function = jax.value_and_grad(partial(loss, kernels), (0, 1), has_aux=True)
        return jax.jit(function)(output, encoded)

    native = KERNELS["native"]
    if precision != "float32":  # These two are always called in the float32 library.
        native = native._replace(embed=PLAIN.embed, attend_packed=PLAIN.attend_packed)
    return _relative_errors(loss_and_gradients(native), loss_and_gradients(PLAIN))


def time_precisions(kernel: str, sizes_json: str) -> None:
    """Prints the lower quartile of bfloat16's speed-up, for each [tokens, H, V] in a JSON list."""
    for tokens, hidden_size, vocab_size in json.loads(sizes_json):
        batch_size = round((tokens / 2) ** 0.5)
        steps = tokens // batch_size
        sizes = Sizes(steps, batch_size, hidden_size, hidden_size, vocab_size)
        weights = _random_weights(CELLS["lstm"], sizes, np.random.default_rng(0))
        weights = {name: weights[name] for name in ("layer", "carry", "output")}
        inputs = np.ones((steps, batch_size, hidden_size), np.float32)
        targets = np.ones((steps, batch_size), np.int32)
        arguments = jax.device_put((weights, inputs, targets))
        in_float32 = _with_gradient(_language_model_loss, kernel, "lstm", "float32")
        in_bfloat16 = _with_gradient(_language_model_loss, kernel, "lstm", "bfloat16")
        speedups = [
            _seconds(in_float32, arguments) / _seconds(in_bfloat16, arguments)
            for _ in range(PRECISION_ROUNDS)
        ]
        print(np.quantile(speedups[1:], 0.25))  # The first round includes compilation.


def trial(kernel: str, device: str, cell: str, precision: str, *shape: str) -> None:
    """Checks a kernel at a run's T, B, E and H, and prints the seconds that a layer takes."""
    jax.config.update("jax_default_device", jax.local_devices()[int(device)])
    steps, batch_size, input_size, hidden_size = map(int, shape)
    sizes = Sizes(steps, batch_size, input_size, hidden_size, ODD_SIZES.vocab_size)
    if kernel != "jax":
        with_padding = sizes._replace(batch_size=max(batch_size, 2))
        _exit_if_wrong(differences(kernel, cell, precision, with_padding), cell, precision)
    weights = _random_weights(CELLS[cell], sizes, np.random.default_rng(0))
    inputs = np.ones((steps, batch_size, input_size), np.float32)
    differentiated = {"inputs": inputs, "layer": weights["layer"], "carry": weights["carry"]}
    arguments = jax.device_put((differentiated, np.ones((steps, batch_size), bool)))
    run = _with_gradient(_one_layer_loss, kernel, cell, precision)
    print(np.median([_seconds(run, arguments) for _ in range(TRIAL_ROUNDS)]))


def _seconds(function: Callable[..., Any], arguments: Any) -> float:
    return timeit.timeit(lambda: jax.block_until_ready(function(*arguments)), number=1)


def _relative_errors(actual: Any, expected: Any) -> dict[str, float]:
    actual_leaves = jax.tree.leaves_with_path(jax.device_get(actual))
    expected_leaves = jax.tree.leaves(jax.device_get(expected))
    errors = {}
    for (path, array), reference in zip(actual_leaves, expected_leaves, strict=True):
        scale = abs(reference).max() + 1e-9
        errors[jax.tree_util.keystr(path)] = float(abs(array - reference).max() / scale)
    return errors


def _exit_if_wrong(errors: dict[str, float], name_of_check: str, precision: str) -> None:
    may_use_tf32 = precision == "float32" and jax.default_backend() != "cpu"
    tolerance = TOLERANCES["tf32" if may_use_tf32 else precision]
    for name, error in errors.items():
        if np.isnan(error) or error > tolerance:
            sys.exit(f"{name_of_check} in {precision}: {name} is off by {error:.2g}")


def _with_gradient(loss: Callable[..., Any], kernel: str, cell: str, precision: str) -> Any:
    """Compiles one of the losses below together with its gradient."""
    kernels = KERNELS[kernel]
    function = jax.value_and_grad(partial(loss, kernels, CELLS[cell], precision), has_aux=True)
    return jax.jit(function, compiler_options=kernels.compiler_options)


def _random_weights(cell: Cell, sizes: Sizes, random: np.random.Generator) -> dict[str, Any]:
    _, batch_size, input_size, hidden_size, vocab_size = sizes
    gates = hidden_size * len(cell.gate_biases)

    def draw(*shape: int) -> np.ndarray:
        return (random.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)

    def layer() -> dict[str, np.ndarray]:
        return {
            "input": draw(input_size, gates),
            "recurrent": draw(hidden_size, gates),
            "bias": draw(gates),
        }

    return {
        "embedding": draw(vocab_size, input_size) * np.float32(vocab_size**0.5),
        "encoder": layer(),
        "projection": draw(hidden_size, input_size),
        "layer": layer(),
        "output": {"weight": 4 * draw(hidden_size, vocab_size), "bias": draw(vocab_size)},
        "carry": tuple(draw(batch_size, hidden_size) for _ in range(cell.carry_size)),
    }


def _seq2seq_loss(
    kernels: Kernels, cell: Cell, precision: str, weights: Any, ids: Array, targets: Array
) -> tuple[Array, Any]:
    """Uses every operation, in a left-padded encoder followed by a right-padded decoder."""
    mask = ids >= 0
    source = ids[::-1]
    encoder = weights["encoder"]
    zeros = jax.tree.map(jnp.zeros_like, weights["carry"])
    if kernels.unroll_tokens:
        table = weights["embedding"] @ encoder["input"] + encoder["bias"][None]
        carry, encoded = kernels.unroll_tokens(
            cell, table, encoder["recurrent"], zeros, source, precision
        )
    else:
        embedded = weights["embedding"][source]
        carry, encoded = kernels.unroll(cell, encoder, zeros, embedded, source >= 0, precision)

    carry = jax.tree.map(jnp.add, carry, weights["carry"])
    inputs = kernels.matmul(encoded[::-1], weights["projection"], precision)
    _, outputs = kernels.unroll(cell, weights["layer"], carry, inputs, mask, precision)

    features = flat(outputs)
    detached = jax.lax.stop_gradient((weights["output"], features))
    log_probabilities = kernels.log_probabilities(*detached, mask.ravel(), precision)
    also_compared = {
        "outputs": outputs * mask[..., None],
        "losses": kernels.token_cross_entropy(*detached, targets.ravel(), precision),
        "log_probabilities": log_probabilities * mask.reshape(-1, 1),
    }
    loss = kernels.cross_entropy(weights["output"], features, targets.ravel(), precision)
    return loss, also_compared


def _one_layer_loss(
    kernels: Kernels, cell: Cell, precision: str, arrays: Any, mask: Array
) -> tuple[Array, None]:
    layer, carry, inputs = arrays["layer"], arrays["carry"], arrays["inputs"]
    _, outputs = kernels.unroll(cell, layer, carry, inputs, mask, precision)
    return (outputs**2).sum(), None


def _language_model_loss(
    kernels: Kernels, cell: Cell, precision: str, weights: Any, inputs: Array, targets: Array
) -> tuple[Array, None]:
    mask = targets >= 0
    _, outputs = kernels.unroll(cell, weights["layer"], weights["carry"], inputs, mask, precision)
    return kernels.cross_entropy(weights["output"], flat(outputs), targets.ravel(), precision), None
