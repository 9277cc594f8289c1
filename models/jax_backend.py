"""The backend of every network that is not exported."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from rnn7.models.backend import Backend, Loop, Result


class Jax(Backend):
    xp = jnp

    def jit(self, function: Callable[..., Result], static: int) -> Callable[..., Result]:
        return jax.jit(function, static_argnums=tuple(range(static)))

    def while_loop(
        self, condition: Callable[[Loop], Array], body: Callable[[Loop], Loop], initial: Loop
    ) -> Loop:
        return lax.while_loop(condition, body, initial)

    def tree_map(self, function: Callable[[Array], Array], tree: Any) -> Any:
        return jax.tree.map(function, tree)

    def add_at(self, array: Array, index: Any, values: Array) -> Array:
        return array.at[index].add(values)

    def top_k(self, scores: Array, count: int) -> tuple[Array, Array]:
        return lax.top_k(scores, count)

    def keys(self, seeds: Array, turns: Array) -> Array:
        return jax.vmap(jax.random.fold_in)(jax.vmap(jax.random.key)(seeds), turns)

    def gumbel(self, keys: Array, time: Array, count: int) -> Array:
        return jax.vmap(lambda key: jax.random.gumbel(jax.random.fold_in(key, time), [count]))(keys)


JAX = Jax()
