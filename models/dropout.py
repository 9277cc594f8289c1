"""Dropout whose masks depend on neither padding nor the number of devices."""

import zlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from models.settings import DropRates


class Noise(NamedTuple):
    """One update's randomness. With the default rates it drops nothing and needs no key."""

    rates: DropRates = DropRates()
    key: Array | None = None
    slots: Array | None = None  # [B]: each column's place in the batch of all devices

    def at(self, place: str) -> "Noise":
        """Independent noise for a named place in the network."""
        if self.key is None:
            return self
        return self._replace(key=jax.random.fold_in(self.key, zlib.crc32(place.encode())))

    def activations(self, values: Array) -> Array:
        """Drops units of [T, B, H], the same ones at every step of a sequence."""
        if not self.rates.dropout:
            return values
        assert self.slots is not None
        return values * self._masks(self.slots, self.rates.dropout, values.shape[2:])[None]

    def weights(self, weight: Array) -> Array:
        rate = self.rates.weight_drop
        return weight * self._masks(jnp.zeros(1, int), rate, weight.shape)[0] if rate else weight

    def words(self, embedded: Array, ids: Array) -> Array:
        """Drops whole words from embedded [T, B, E], wherever in the batch they stand."""
        rate = self.rates.embedding_dropout
        if not rate:
            return embedded
        return embedded * self._masks(ids.ravel(), rate, ()).reshape(*ids.shape, 1)

    def _masks(self, owners: Array, rate: float, shape: tuple[int, ...]) -> Array:
        """A mask for each owner, which its number alone decides."""

        def mask(owner: Array) -> Array:
            assert self.key is not None
            return jax.random.bernoulli(jax.random.fold_in(self.key, owner), 1 - rate, shape)

        return jnp.where(jax.vmap(mask)(owners), 1 / (1 - rate), 0.0)
