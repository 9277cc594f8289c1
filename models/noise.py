"""Dropout masks and softmax samples, which depend on neither padding nor the number of devices."""

import zlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from models.settings import NoiseLevels


class Noise(NamedTuple):
    """One update's randomness. With the default levels it drops nothing and needs no key."""

    levels: NoiseLevels = NoiseLevels()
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
        assert self.slots is not None
        return values * self._masks(self.slots, self.levels.dropout, values.shape[2:])[None]

    def weights(self, weight: Array) -> Array:
        rate = self.levels.weight_drop
        return weight * self._masks(jnp.zeros(1, int), rate, weight.shape)[0] if rate else weight

    def words(self, embedded: Array, ids: Array) -> Array:
        """Drops whole words from embedded [T, B, E], wherever in the batch they stand."""
        rate = self.levels.embedding_dropout
        if not rate:
            return embedded
        return embedded * self._masks(ids.ravel(), rate, ()).reshape(*ids.shape, 1)

    def rivals(self, vocab_size: int) -> tuple[Array, np.ndarray]:
        """One token from each stretch of the vocabulary, and the length of each stretch.

        Ids run from common to rare, so the first stretches are single tokens and the last long.
        """
        assert self.key is not None
        count = self.levels.softmax_samples
        slack = np.geomspace(1, vocab_size - count + 1, count + 1).round().astype(int) - 1
        edges = np.arange(count + 1) + slack
        return jax.random.randint(self.key, (count,), edges[:-1], edges[1:]), np.diff(edges)

    def _masks(self, owners: Array, rate: float, shape: tuple[int, ...]) -> Array:
        """A mask for each owner, which its number alone decides."""

        def mask(owner: Array) -> Array:
            assert self.key is not None
            return jax.random.bernoulli(jax.random.fold_in(self.key, owner), 1 - rate, shape)

        return jnp.where(jax.vmap(mask)(owners), 1 / (1 - rate), 0.0)
