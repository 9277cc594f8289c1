"""Holds a kernel to the plain one, in outputs and gradients, and times it."""

import json
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from rnn7.models.cells import CELLS, Cell
from rnn7.models.kernels import KERNELS, Kernels
from rnn7.models.matmul import flat

Sizes = tuple[int, int, int, int, int]  # T, B, E, H and V

# As a share of an array's largest value.
TOLERANCES = {"float32": 1e-4, "tf32": 1e-2, "bfloat16": 4e-2}
ODD_SIZES = 9, 15, 37, 83, 301  # more than one block of each axis
WIDE_SIZES = 5, 7, 21, 277, 301  # threads share out the units


def differences(
    kernel: str, cell: str, precision: str, sizes: Sizes, seed: int = 0
) -> dict[str, float]:
    """Of every output and gradient of a small network, in which some columns have length 0."""
    (steps, columns, *_, vocab), random = sizes, np.random.default_rng(seed)
    lengths = np.append(steps, np.arange(columns - 1) % (steps + 1))
    mask = np.arange(steps)[:, None] < lengths
    ids, targets = np.where(mask, random.integers(0, vocab, (2, *mask.shape)), -1)
    arguments = _weights(CELLS[cell], sizes, random), ids, targets
    return _relative(*(_jitted(_loss, it, cell, precision)(*arguments) for it in (kernel, "jax")))


def check_build(precision: str = "float32") -> None:
    """Ends the process with a message if the native kernels are wrong."""
    for cell in CELLS:
        sizes = WIDE_SIZES if cell == "lstm" else ODD_SIZES
        _demand(differences("native", cell, precision, sizes), cell, precision)
    _demand(softmax_differences(precision), "large logits", precision)


def check_large(precision: str) -> None:
    """Likewise at sizes that take more than one block of a product, along each axis."""
    for cell, sizes in (("lstm", (29, 41, 600, 20, 9)), ("gru", (2, 70, 5, 580, 4300))):
        _demand(differences("native", cell, precision, sizes), cell, precision)


def softmax_differences(precision: str) -> dict[str, float]:
    """Of the native output layer, where a row's logits are huge, tiny or far apart."""
    random, (rows, hidden, vocab) = np.random.default_rng(0), (70, 19, 2500)
    # Small integers, so that every precision gives the same logits.
    features = random.integers(-2, 3, (rows, hidden)).astype(np.float32)
    weight = random.integers(-2, 3, (hidden, vocab)).astype(np.float32)
    features[:, 0], weight[0] = random.choice([-200, 0, 0, 200], rows), 1
    weight[1:4] = 0  # and in most rows one token, early, midway or last, stands far above the rest
    features[:, 1:4], weight[[1, 2, 3], [5, 1400, -1]] = 120 * np.eye(4, 3)[np.arange(rows) % 4], 1
    targets = np.where(np.arange(rows) % 9, random.integers(0, vocab, rows), -1)
    arguments = {"weight": weight, "bias": np.zeros(vocab, np.float32)}, features, targets

    def results(kernel: str) -> Any:
        loss = partial(KERNELS[kernel].cross_entropy, precision=precision)
        return jax.jit(jax.value_and_grad(loss, (0, 1)))(*arguments)

    return _relative(results("native"), results("jax"))


def time_precisions(kernel: str, loads: str) -> None:
    """For each [tokens, H, V] in a JSON list, prints bfloat16's speed-up in 3 rounds of 4."""
    for tokens, hidden, vocab in json.loads(loads):
        columns = round((tokens / 2) ** 0.5)
        sizes = tokens // columns, columns, hidden, hidden, vocab
        weights = _weights(CELLS["lstm"], sizes, np.random.default_rng(0))
        weights = {name: weights[name] for name in ("layer", "carry", "output")}
        arguments = jax.device_put((weights, np.ones(sizes[:3], "f"), np.ones(sizes[:2], "i")))
        twins = [_jitted(_small_model, kernel, "lstm", it) for it in ("float32", "bfloat16")]
        rounds = np.array([[_seconds(each, arguments) for each in twins] for _ in range(22)])
        print(np.quantile(rounds[1:, 0] / rounds[1:, 1], 0.25))  # the first round compiles


def trial(kernel: str, device: str, cell: str, precision: str, *shape: str) -> None:
    """Checks a kernel at a run's T, B, E and H, and prints the seconds that a layer takes."""
    jax.config.update("jax_default_device", jax.local_devices()[int(device)])
    steps, columns, width, hidden = map(int, shape)
    sizes = steps, columns, width, hidden, ODD_SIZES[-1]
    if kernel != "jax":
        errors = differences(kernel, cell, precision, (steps, max(columns, 2), *sizes[2:]))
        _demand(errors, cell, precision)
    weights = _weights(CELLS[cell], sizes, np.random.default_rng(0))
    weights = {"inputs": np.ones(sizes[:3], "f")} | {it: weights[it] for it in ("layer", "carry")}
    arguments = jax.device_put((weights, np.ones(sizes[:2], bool)))
    run = _jitted(_one_layer, kernel, cell, precision)
    print(np.median([_seconds(run, arguments) for _ in range(15)]))


def _seconds(function: Callable[..., Any], arguments: Any) -> float:
    return timeit.timeit(lambda: jax.block_until_ready(function(*arguments)), number=1)


def _relative(ours: Any, plain: Any) -> dict[str, float]:
    ours, plain = (jax.tree.leaves_with_path(jax.device_get(each)) for each in (ours, plain))
    return {
        jax.tree_util.keystr(path): float(abs(array - right).max() / (abs(right).max() + 1e-9))
        for (path, array), (_, right) in zip(ours, plain, strict=True)
    }


def _demand(errors: dict[str, float], case: str, precision: str) -> None:
    rounds = precision == "float32" and jax.default_backend() != "cpu"
    for name, error in errors.items():
        if not error <= TOLERANCES["tf32" if rounds else precision]:
            sys.exit(f"{case} in {precision}: {name} is off by {error:.2g}")


def _jitted(loss: Callable[..., Any], kernel: str, cell: str, precision: str) -> Any:
    kernels = KERNELS[kernel]
    both = jax.value_and_grad(partial(loss, kernels, CELLS[cell], precision), has_aux=True)
    return jax.jit(both, compiler_options=kernels.compiler_options)


def _weights(cell: Cell, sizes: Sizes, random: np.random.Generator) -> dict[str, Any]:
    _, columns, width, hidden, vocab = sizes
    gates = hidden * len(cell.gate_biases)

    def draw(*shape: int) -> np.ndarray:
        return (random.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)

    def layer() -> dict[str, np.ndarray]:
        return {"input": draw(width, gates), "recurrent": draw(hidden, gates), "bias": draw(gates)}

    return {
        "embedding": draw(vocab, width) * np.float32(vocab**0.5),
        "first": layer(),
        "projection": draw(hidden, width),
        "layer": layer(),
        "output": {"weight": 4 * draw(hidden, vocab), "bias": draw(vocab)},
        "carry": tuple(draw(columns, hidden) for _ in range(cell.carry_size)),
    }


def _loss(
    kernels: Kernels, cell: Cell, precision: str, weights: Any, ids: jax.Array, targets: jax.Array
) -> tuple[jax.Array, Any]:
    """As an encoder, which is padded on the left, and then as a decoder."""
    mask, source, first, output = ids >= 0, ids[::-1], weights["first"], weights["output"]
    zeros = jax.tree.map(jax.numpy.zeros_like, weights["carry"])
    if kernels.unroll_tokens:
        table = weights["embedding"] @ first["input"] + first["bias"][None]
        carry, values = kernels.unroll_tokens(
            cell, table, first["recurrent"], zeros, source, precision
        )
    else:
        inputs = weights["embedding"][source]
        carry, values = kernels.unroll(cell, first, zeros, inputs, source >= 0, precision)
    carry = jax.tree.map(jax.numpy.add, carry, weights["carry"])
    values = kernels.matmul(values[::-1], weights["projection"], precision)
    _, values = kernels.unroll(cell, weights["layer"], carry, values, mask, precision)
    features = values.reshape(mask.size, -1)
    fixed = jax.lax.stop_gradient((output, features))
    shown = {
        "outputs": values * mask[..., None],
        "nats": kernels.token_cross_entropy(*fixed, targets.ravel(), precision),
        "log_probabilities": kernels.log_probabilities(*fixed, mask.ravel(), precision)
        * mask.reshape(-1, 1),
    }
    return kernels.cross_entropy(output, features, targets.ravel(), precision), shown


def _one_layer(
    kernels: Kernels, cell: Cell, precision: str, weights: Any, mask: jax.Array
) -> tuple[jax.Array, None]:
    arguments = weights["layer"], weights["carry"], weights["inputs"], mask
    return (kernels.unroll(cell, *arguments, precision)[1] ** 2).sum(), None


def _small_model(
    kernels: Kernels, cell: Cell, precision: str, weights: Any, inputs: jax.Array, ids: jax.Array
) -> tuple[jax.Array, None]:
    outputs = kernels.unroll(cell, weights["layer"], weights["carry"], inputs, ids >= 0, precision)[
        1
    ]
    return kernels.cross_entropy(weights["output"], flat(outputs), ids.ravel(), precision), None
