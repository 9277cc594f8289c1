"""Holds the native kernels to their plain twins. Run as a program, it checks a new build."""

import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from models.cells import CELLS
from models.kernels import KERNELS, Kernels

TOLERANCES = {"float32": 1e-4, "bfloat16": 4e-2}  # as a share of an array's largest value


def differences(
    cell: str, precision: str, sizes: tuple[int, int, int, int, int], seed: int = 0
) -> dict[str, float]:
    """Of every output and gradient of a small network, whose sizes are T, B, E, H and V."""
    (steps, columns, width, hidden, vocab), random = sizes, np.random.default_rng(seed)
    gates, carries = hidden * len(CELLS[cell].gate_biases), CELLS[cell].carry_size

    def draw(*shape: int) -> np.ndarray:
        return (random.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)

    weights = {
        "table": draw(vocab, gates) * np.float32(vocab**0.5),
        "first": draw(hidden, gates),
        "projection": draw(hidden, width),
        "layer": {
            "input": draw(width, gates),
            "recurrent": draw(hidden, gates),
            "bias": draw(gates),
        },
        "output": {"weight": 4 * draw(hidden, vocab), "bias": draw(vocab)},
        "carry": tuple(draw(columns, hidden) for _ in range(carries)),
    }
    lengths = np.append(steps, np.arange(columns - 1) % (steps + 1))  # some are 0
    mask = np.arange(steps)[:, None] < lengths
    ids, targets = np.where(mask, random.integers(0, vocab, (2, *mask.shape)), -1)

    def loss(weights: Any, kernels: Kernels) -> tuple[jax.Array, Any]:
        """As an encoder, which is padded on the left, and then as a decoder."""
        zeros, output = jax.tree.map(jax.numpy.zeros_like, weights["carry"]), weights["output"]
        carry, values = kernels.unroll_tokens(
            CELLS[cell], weights["table"], weights["first"], zeros, ids[::-1], precision
        )
        carry = jax.tree.map(jax.numpy.add, carry, weights["carry"])
        values = kernels.product(values[::-1], weights["projection"], precision)
        _, values = kernels.unroll(CELLS[cell], weights["layer"], carry, values, mask, precision)
        features = values.reshape(-1, hidden)
        fixed = jax.lax.stop_gradient((output, features))
        shown = {
            "outputs": values * mask[..., None],
            "nats": kernels.token_nats(*fixed, targets.ravel(), precision),
            "log_probabilities": kernels.log_probabilities(*fixed, mask.ravel(), precision)
            * mask.reshape(-1, 1),
        }
        return kernels.total_nats(output, features, targets.ravel(), precision), shown

    def results(kernel: str) -> Iterator[tuple[Any, np.ndarray]]:
        run = jax.jit(jax.value_and_grad(loss, has_aux=True), static_argnums=1)
        return iter(jax.tree.leaves_with_path(jax.device_get(run(weights, KERNELS[kernel]))))

    return {
        jax.tree_util.keystr(path): float(abs(ours - plain).max() / (abs(plain).max() + 1e-9))
        for (path, ours), (_, plain) in zip(results("native"), results("jax"), strict=True)
    }


def main() -> None:
    """Between them the cases have each cell and precision, and more than one block of each axis."""
    for cell, precision in (("lstm", "float32"), ("gru", "bfloat16"), ("rnn", "float32")):
        for name, error in differences(cell, precision, (9, 15, 37, 83, 301)).items():
            if not error <= TOLERANCES[precision]:
                sys.exit(f"{cell} in {precision}: {name} is off by {error:.2g}")
