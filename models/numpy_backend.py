"""The back end of exported models. Its random numbers are JAX's, so a seed gives one sample."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rnn7.models.backend import Array, Backend, Loop, Result

# Of Threefry-2x32 (Salmon et al., 2011), which has five groups of four rounds.
ROTATIONS, KEY_PARITY = ((13, 15, 26, 6), (17, 29, 16, 24)), 0x1BD11BDA

Pair = tuple[np.ndarray, np.ndarray]  # of 32-bit words


class NumPy(Backend):
    xp = np

    def jit(self, function: Callable[..., Result], static: int) -> Callable[..., Result]:
        return np.errstate(over="ignore")(function)  # as a tiny temperature does to logits

    def while_loop(
        self, goes_on: Callable[[Loop], Array], body: Callable[[Loop], Loop], first: Loop
    ) -> Loop:
        loop = first
        while goes_on(loop):
            loop = body(loop)
        return loop

    def tree_map(self, function: Callable[[Array], Array], tree: Any) -> Any:
        if isinstance(tree, tuple):
            return tuple(self.tree_map(function, each) for each in tree)
        return None if tree is None else function(tree)

    def add_at(self, array: np.ndarray, index: Any, values: Array) -> np.ndarray:
        np.add.at(array, index, np.asarray(values, array.dtype))
        return array

    def top_k(self, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        places = np.argsort(-scores, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(scores, places, axis=1), places

    def keys(self, seeds: np.ndarray, turns: np.ndarray) -> Pair:
        words = seeds.astype(np.uint32)[:, None]
        return _threefry((np.zeros_like(words), words), turns[:, None])

    def gumbel(self, keys: Pair, time: Array, count: int) -> np.ndarray:
        first, second = _threefry(_threefry(keys, time), np.arange(count))
        uniform = ((first ^ second) >> 9).astype(np.float32) / 2**23
        return -np.log(-np.log(np.maximum(uniform, np.finfo(np.float32).tiny)))


def _threefry(key: Pair, counter: Array) -> Pair:
    """The two random words for each value of a counter."""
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
