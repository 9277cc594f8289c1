"""How the parts of a network declare their weights, and how those get their initial values.

The values are drawn with NumPy, so that a seed gives the same weights on every device.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from rnn7.models.state import Params


@dataclass(frozen=True)
class Initializer:
    """Stands for one weight, or for a pytree of them, before any memory is allocated."""

    shapes: Any
    draw: Callable[[np.random.Generator], Any]


Weights = dict[str, Any]  # The tree of a network's parameters, with initializers as its leaves.


def uniform(bound: float, *shape: int) -> Initializer:
    def draw(random: np.random.Generator) -> np.ndarray:
        values = random.random(shape, np.float32)
        values -= 0.5
        values *= 2 * bound
        return values

    return Initializer(jax.ShapeDtypeStruct(shape, np.float32), draw)


def zeros(*shape: int) -> Initializer:
    shapes = jax.ShapeDtypeStruct(shape, np.float32)
    return Initializer(shapes, lambda _: np.zeros(shape, np.float32))


def shapes_of(weights: Weights) -> Params:
    return jax.tree.map(lambda initializer: initializer.shapes, weights)


def initialize(weights: Weights, seed: int, bound: float = 0) -> Params:
    """Draws the weights in the order of their names. A `bound` makes them all uniform within it."""
    if bound:
        weights = jax.tree.map(lambda leaf: uniform(bound, *leaf.shape), shapes_of(weights))
    random = np.random.default_rng(seed)
    return jax.tree.map(lambda initializer: initializer.draw(random), weights)


def copy_into(params: Params, pretrained: Params) -> None:
    """Overwrites `params` with the weights of a model whose vocabulary or labels may be fewer."""
    for new, old in zip(jax.tree.leaves(params), jax.tree.leaves(pretrained), strict=True):
        new[tuple(map(slice, old.shape))] = old


def count(params: Params) -> int:
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(params))
