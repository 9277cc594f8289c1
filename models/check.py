"""Holds a kernel to the plain one, in outputs and gradients, and times it."""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from models.cells import CELLS, Cell
from models.kernels import KERNELS, Kernels

Sizes = tuple[int, int, int, int, int]  # T, B, E, H and V

# As a share of an array's largest value.
TOLERANCES = {"float32": 1e-4, "tf32": 1e-2, "bfloat16": 4e-2}
ODD_SIZES = 9, 15, 37, 83, 301  # more than one block of each axis


def differences(
    kernel: str, cell: str, precision: str, sizes: Sizes, seed: int = 0
) -> dict[str, float]:
    """Of every output and gradient of a small network, in which some columns have length 0."""
    (steps, columns, *_, vocab), random = sizes, np.random.default_rng(seed)
    lengths = np.append(steps, np.arange(columns - 1) % (steps + 1))
    mask = np.arange(steps)[:, None] < lengths
    ids, targets = np.where(mask, random.integers(0, vocab, (2, *mask.shape)), -1)
    arguments = _weights(CELLS[cell], sizes, random), ids, targets
    ours, plain = (
        jax.tree.leaves_with_path(jax.device_get(_jitted(_loss, each, cell, precision)(*arguments)))
        for each in (kernel, "jax")
    )
    return {
        jax.tree_util.keystr(path): float(abs(array - right).max() / (abs(right).max() + 1e-9))
        for (path, array), (_, right) in zip(ours, plain, strict=True)
    }


def check_build() -> None:
    """Ends the process with a message if the native kernels are wrong."""
    for cell, precision in (("lstm", "float32"), ("gru", "bfloat16"), ("rnn", "float32")):
        _demand("native", cell, precision, ODD_SIZES)


def trial(kernel: str, device: str, cell: str, precision: str, *shape: str) -> None:
    """Checks a kernel at a run's T, B, E and H, and prints the seconds that a layer takes."""
    jax.config.update("jax_default_device", jax.local_devices()[int(device)])
    steps, columns, width, hidden = map(int, shape)
    sizes = steps, columns, width, hidden, ODD_SIZES[-1]
    if kernel != "jax":
        _demand(kernel, cell, precision, (steps, max(columns, 2), *sizes[2:]))
    weights = _weights(CELLS[cell], sizes, np.random.default_rng(0))
    weights = {"inputs": np.ones(sizes[:3], "f")} | {it: weights[it] for it in ("layer", "carry")}
    arguments = jax.device_put((weights, np.ones(sizes[:2], bool)))
    run = _jitted(_one_layer, kernel, cell, precision)
    times = timeit.repeat(lambda: jax.block_until_ready(run(*arguments)), number=1, repeat=15)
    print(np.median(times))


def _demand(kernel: str, cell: str, precision: str, sizes: Sizes) -> None:
    rounds = precision == "float32" and jax.default_backend() != "cpu"
    for name, error in differences(kernel, cell, precision, sizes).items():
        if not error <= TOLERANCES["tf32" if rounds else precision]:
            sys.exit(f"{cell} in {precision}: {name} is off by {error:.2g}")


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
    values = kernels.product(values[::-1], weights["projection"], precision)
    _, values = kernels.unroll(cell, weights["layer"], carry, values, mask, precision)
    features = values.reshape(mask.size, -1)
    fixed = jax.lax.stop_gradient((output, features))
    shown = {
        "outputs": values * mask[..., None],
        "nats": kernels.token_nats(*fixed, targets.ravel(), precision),
        "log_probabilities": kernels.log_probabilities(*fixed, mask.ravel(), precision)
        * mask.reshape(-1, 1),
    }
    return kernels.total_nats(output, features, targets.ravel(), precision), shown


def _one_layer(
    kernels: Kernels, cell: Cell, precision: str, weights: Any, mask: jax.Array
) -> tuple[jax.Array, None]:
    arguments = weights["layer"], weights["carry"], weights["inputs"], mask
    return (kernels.unroll(cell, *arguments, precision)[1] ** 2).sum(), None
