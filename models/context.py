"""What a forward pass needs besides weights and data: its kernels, and in training its dropout."""

import zlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.models.kernels import KERNELS, Kernels
from rnn7.models.settings import Regularization


class Context(NamedTuple):
    """The defaults are PyTorch's `eval()` mode, in which nothing is random."""

    kernel: str = "jax"
    precision: str = "float32"
    regularization: Regularization = Regularization()
    key: Array | None = None
    # [B]: each sequence's index in the batch of all devices. Its dropout masks follow from that,
    # so they depend on neither the padding nor the number of devices.
    slots: Array | None = None

    @property
    def is_training(self) -> bool:
        return self.key is not None

    @property
    def kernels(self) -> Kernels:
        return KERNELS[self.kernel]

    def matmul(self, inputs: Array, weight: Array) -> Array:
        return self.kernels.matmul(inputs, weight, self.precision)

    def at(self, name: str) -> "Context":
        """Returns a context with independent random numbers for a named place in the network."""
        if self.key is None:
            return self
        return self._replace(key=jax.random.fold_in(self.key, zlib.crc32(name.encode())))

    def dropout(self, values: Array) -> Array:
        """Drops units of [..., B, H]: the same ones at every step, as in variational dropout."""
        if not self.regularization.dropout:
            return values
        key, keep = self.key, 1 - self.regularization.dropout
        assert key is not None and self.slots is not None

        def draw_mask(slot: Array) -> Array:
            return jax.random.bernoulli(jax.random.fold_in(key, slot), keep, values.shape[-1:])

        scales = jnp.where(jax.vmap(draw_mask)(self.slots), 1 / keep, 0.0)
        return values * jnp.broadcast_to(scales, values.shape)

    def negative_samples(self, vocab_size: int) -> tuple[Array, np.ndarray]:
        """For the sampled softmax, draws one token from each stratum of the vocabulary.

        Returns the tokens and the sizes of their strata. Ids run from frequent to rare, so the
        first strata are single tokens and the last ones are long.
        """
        assert self.key is not None
        count = self.regularization.softmax_samples
        slack = np.geomspace(1, vocab_size - count + 1, count + 1).round().astype(int) - 1
        edges = np.arange(count + 1) + slack
        return jax.random.randint(self.key, (count,), edges[:-1], edges[1:]), np.diff(edges)
