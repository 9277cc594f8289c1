"""Matrix products whose operands may be rounded to bfloat16. Results are always float32."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array


def dot(left: Array, right: Array, precision: str) -> Array:
    """For gradients written by hand; `product` is the one to differentiate."""
    return jnp.matmul(
        left.astype(precision), right.astype(precision), preferred_element_type=jnp.float32
    )


def flat(sequence: Array) -> Array:
    """[T, B, H] as [T * B, H]."""
    return sequence.reshape(-1, sequence.shape[-1])


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def product(inputs: Array, weight: Array, precision: str) -> Array:
    """[..., E] times [E, H]. Its two backward products round their operands too."""
    return dot(flat(inputs), weight, precision).reshape(*inputs.shape[:-1], -1)


def _forward(inputs: Array, weight: Array, precision: str) -> tuple[Array, tuple[Array, Array]]:
    return product(inputs, weight, precision), (inputs, weight)


def _backward(precision: str, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    inputs, weight = saved
    return product(gradient, weight.T, precision), dot(flat(inputs).T, flat(gradient), precision)


product.defvjp(_forward, _backward)
