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
        keys = jax.vmap(jax.random.fold_in, (None, 0))(self.key, self.slots)
        masks = jax.vmap(lambda key: _mask(key, self.rates.dropout, values.shape[2:]))(keys)
        return values * masks[None]

    def weights(self, weight: Array) -> Array:
        rate = self.rates.weight_drop
        return weight * _mask(self.key, rate, weight.shape) if rate else weight

    def words(self, embedded: Array, ids: Array) -> Array:
        """Drops whole words from embedded [T, B, E], wherever in the batch they stand."""
        rate = self.rates.embedding_dropout
        if not rate:
            return embedded
        keys = jax.vmap(jax.random.fold_in, (None, 0))(self.key, ids.reshape(-1))
        return embedded * jax.vmap(lambda key: _mask(key, rate, ()))(keys).reshape(*ids.shape, 1)


def _mask(key: Array | None, rate: float, shape: tuple[int, ...]) -> Array:
    assert key is not None
    return jnp.where(jax.random.bernoulli(key, 1 - rate, shape), 1 / (1 - rate), 0.0)
