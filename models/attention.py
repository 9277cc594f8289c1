"""Dot-product attention over an encoder's outputs."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.models.matmul import flat
from rnn7.models.state import Memory

MASKED_SCORE = np.float32(-1e9)  # The attention score of padding.


def weights(queries: Array, memory: Memory) -> Array:
    """Returns the weights [B, T, S] of queries [T * B, H].

    A beam's K * B sequences share the memory's B, as K times as many steps would.
    """
    queries = queries.reshape(-1, *memory.outputs.shape[1:])
    scores = jnp.einsum("tbh,sbh->bts", queries, memory.outputs)
    return jax.nn.softmax(jnp.where(memory.mask.transpose(1, 2, 0), scores, MASKED_SCORE))


def attend(queries: Array, memory: Memory) -> Array:
    """Returns the weighted mean [T * B, H] of the memory for each of the queries [T * B, H]."""
    return flat(jnp.einsum("bts,sbh->tbh", weights(queries, memory), memory.outputs))


def attend_packed(queries: Array, memory: Memory, positions: Array, steps: int) -> Array:
    """Is like `attend`, for queries [N, H] that lie at `positions` [N] among the T * B.

    A position of -1 is padding, and gives zeros. An empty prompt's memory must be zero.
    """
    is_real = positions[:, None] >= 0
    padded = jnp.zeros((steps * memory.outputs.shape[1], queries.shape[1]))
    padded = padded.at[positions].add(jnp.where(is_real, queries, 0))
    return jnp.where(is_real, attend(padded, memory)[positions], 0)
