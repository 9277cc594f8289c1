"""The backend of exported models. It reproduces JAX's random numbers, so samples are the same."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rnn7.models.backend import Array, Backend, Loop, Result

# These define Threefry-2x32 (Salmon et al., 2011), which has five groups of four rounds.
ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
KEY_PARITY = 0x1BD11BDA
MANTISSA_BITS = 23

Pair = tuple[np.ndarray, np.ndarray]  # of 32-bit words


class NumPy(Backend):
    xp = np

    def jit(self, function: Callable[..., Result], static: int) -> Callable[..., Result]:
        return np.errstate(over="ignore")(function)  # A tiny temperature overflows the logits.

    def while_loop(
        self, condition: Callable[[Loop], Array], body: Callable[[Loop], Loop], initial: Loop
    ) -> Loop:
        loop = initial
        while condition(loop):
            loop = body(loop)
        return loop

    def tree_map(self, function: Callable[[Array], Array], tree: Any) -> Any:
        if isinstance(tree, tuple):
            return tuple(self.tree_map(function, child) for child in tree)
        return None if tree is None else function(tree)

    def add_at(self, array: np.ndarray, index: Any, values: Array) -> np.ndarray:
        np.add.at(array, index, np.asarray(values, array.dtype))
        return array

    def top_k(self, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        indices = np.argsort(-scores, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(scores, indices, axis=1), indices

    def keys(self, seeds: np.ndarray, turns: np.ndarray) -> Pair:
        words = seeds.astype(np.uint32)[:, None]
        return _threefry((np.zeros_like(words), words), turns[:, None])

    def gumbel(self, keys: Pair, time: Array, count: int) -> np.ndarray:
        first, second = _threefry(_threefry(keys, time), np.arange(count))
        mantissas = (first ^ second) >> (32 - MANTISSA_BITS)
        uniform = mantissas.astype(np.float32) / 2**MANTISSA_BITS
        return -np.log(-np.log(np.maximum(uniform, np.finfo(np.float32).tiny)))


def _threefry(key: Pair, counter: Array) -> Pair:
    """Returns the two random words for each value of a counter."""
    schedule = (*key, key[0] ^ key[1] ^ np.uint32(KEY_PARITY))
    first, second = key[0], key[1] + np.asarray(counter, np.uint32)
    for group in range(5):
        for bits in ROTATIONS[group % 2]:
            first = first + second
            second = first ^ (second << bits | second >> (32 - bits))
        first = first + schedule[(group + 1) % 3]
        second = second + schedule[(group + 2) % 3] + np.uint32(group + 1)
    return first, second


NUMPY = NumPy()
