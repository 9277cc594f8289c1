"""Dropout masks and softmax samples, which depend on neither padding nor the number of devices."""

import zlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.models.settings import Regularization


class Noise(NamedTuple):
    """One update's randomness. With the default levels it drops nothing and needs no key."""

    levels: Regularization = Regularization()
    key: Array | None = None
    slots: Array | None = None  # [B]: each column's place in the batch of all devices

    def at(self, place: str) -> "Noise":
        """Independent noise for a named place in the network."""
        if self.key is None:
            return self
        return self._replace(key=jax.random.fold_in(self.key, zlib.crc32(place.encode())))

    def activations(self, values: Array) -> Array:
        """Drops units of [T, B, H], the same ones at every step of a sequence."""
        if not self.levels.dropout:
            return values
        key, keep = self.key, 1 - self.levels.dropout
        assert key is not None and self.slots is not None

        def mask(slot: Array) -> Array:
            return jax.random.bernoulli(jax.random.fold_in(key, slot), keep, values.shape[2:])

        return values * jnp.where(jax.vmap(mask)(self.slots), 1 / keep, 0.0)[None]

    def candidates(self, vocab_size: int) -> tuple[Array, np.ndarray]:
        """One token from each stratum of the vocabulary, and the size of each stratum.

        Ids run from common to rare, so the first strata are single tokens and the last long.
        """
        assert self.key is not None
        count = self.levels.softmax_samples
        slack = np.geomspace(1, vocab_size - count + 1, count + 1).round().astype(int) - 1
        edges = np.arange(count + 1) + slack
        return jax.random.randint(self.key, (count,), edges[:-1], edges[1:]), np.diff(edges)


NO_NOISE = Noise()
