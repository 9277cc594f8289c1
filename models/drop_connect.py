"""DropConnect on the hidden-to-hidden weights, as in AWD-LSTM (Merity et al., 2018).

One mask serves a whole batch at every step. So it is applied to the weights before the network
runs, and no kernel needs to know of it.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from rnn7.models.context import Context
from rnn7.models.state import Params

BYTE_VALUES, BYTES_PER_WORD = 256, 4


def drop_recurrent_weights(params: Params, context: Context) -> Params:
    """Zeroes a random share of each recurrent matrix, and scales the rest to keep its mean."""
    rate = context.regularization.drop_connect
    if not rate:
        return params
    threshold = min(max(round(rate * BYTE_VALUES), 1), BYTE_VALUES - 1)
    scale = BYTE_VALUES / (BYTE_VALUES - threshold)

    def drop(path: Any, weight: Array) -> Array:
        if path[-1].key != "recurrent":
            return weight
        key = context.at(jax.tree_util.keystr(path)).key
        assert key is not None
        return weight * jnp.where(_random_bytes(key, weight.shape) >= threshold, scale, 0.0)

    return jax.tree.map_with_path(drop, params)


def _random_bytes(key: Array, shape: tuple[int, ...]) -> Array:
    """Takes four from each random word, where `jax.random.bernoulli` would draw a word for each."""
    size = math.prod(shape)
    words = jax.random.bits(key, (math.ceil(size / BYTES_PER_WORD),), jnp.uint32)
    return words.view(jnp.uint8)[:size].reshape(shape)
