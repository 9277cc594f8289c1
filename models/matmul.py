"""Matrix multiplications whose operands may be rounded to bfloat16. Results are always float32.

XLA's CPU back end silently upcasts an operand written `x.T` back to float32, at half the speed.
Each kind of transposed multiplication therefore has its own function here.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax


def dot(left: Array, right: Array, precision: str, right_axis: int = 0) -> Array:
    """Computes `left @ right`, or `left @ right.T` if `right_axis` is 1.

    Use `matmul` instead where a gradient is needed.
    """
    return lax.dot_general(
        left.astype(precision),
        right.astype(precision),
        (((1,), (right_axis,)), ((), ())),
        preferred_element_type=jnp.float32,
    )


def outer(left: Array, right: Array, precision: str) -> Array:
    """Computes `left.T @ right`, which is the sum of the outer products of the rows."""
    if precision == "float32":
        return left.T @ right
    return dot(_row_major(left.T), right, precision)


def _row_major(matrix: Array) -> Array:
    """Keeps XLA from folding a transpose into the matmul on either side of `matrix`."""
    return lax.optimization_barrier(matrix.ravel()).reshape(matrix.shape)


def flat(sequence: Array) -> Array:
    """Reshapes [T, B, H] to [T * B, H]."""
    return sequence.reshape(-1, sequence.shape[-1])


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(inputs: Array, weight: Array, precision: str) -> Array:
    """Multiplies [..., E] by [E, H]. The backward pass rounds its operands too."""
    return dot(flat(inputs), weight, precision).reshape(*inputs.shape[:-1], -1)


def _forward(inputs: Array, weight: Array, precision: str) -> tuple[Array, tuple[Array, Array]]:
    return matmul(inputs, weight, precision), (inputs, weight)


def _backward(precision: str, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    inputs, weight = saved
    d_inputs = dot(flat(gradient), weight, precision, right_axis=1)
    d_weight = outer(flat(inputs), flat(gradient), precision)
    if precision != "float32":  # On a CPU, a bfloat16 matmul cannot write a transposed result.
        d_inputs, d_weight = _row_major(d_inputs), _row_major(d_weight)
    return d_inputs.reshape(inputs.shape), d_weight


matmul.defvjp(_forward, _backward)
