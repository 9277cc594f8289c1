"""The time loop. Only the product with the last output stays inside it, in either direction."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from models.cells import Carry, Cell
from models.products import dot, flat, product

Layer = dict[str, Array]  # input [E, G], recurrent [H, G], bias [G]
Body = Callable[[Carry, Any], tuple[Carry, Any]]

GPU_UNROLL = 8  # the host launches each turn of a GPU loop, so a turn should hold several steps


def unroll(
    cell: Cell, layer: Layer, carry: Carry, inputs: Array, real: Array, precision: str
) -> tuple[Carry, Array]:
    """Runs one layer over inputs [T, B, E]; returns the last carry and outputs [T, B, H].

    `real` [T, B] is false at padding. Padding before a sequence leaves a zero carry at zero.
    From padding after a sequence on, that column's outputs and carry mean nothing.
    """
    # A column of ones lets the product add the bias, and mask it, with no pass over [T, B, G].
    inputs = jnp.concatenate([inputs, jnp.ones_like(inputs[..., :1])], axis=-1) * real[..., None]
    gates = product(inputs, jnp.concatenate([layer["input"], layer["bias"][None]]), precision)
    return _recur(cell, precision, layer["recurrent"], carry, gates, real.any(axis=1))


def _scan(body: Body, carry: Carry, steps: Any, live: Array, reverse: bool) -> tuple[Carry, Any]:
    """`lax.scan`, free to pass over the steps that are not `live`."""

    def idle(carry: Carry, step: Any) -> tuple[Carry, Any]:
        return carry, jax.tree.map(jnp.zeros_like, jax.eval_shape(body, carry, step)[1])

    # The branch pays even where every step is live. It keeps the slicing of `steps` out of the
    # cell's fused loops, which XLA's CPU back end would otherwise leave unvectorized.
    def branch(carry: Carry, step: tuple[Array, Any]) -> tuple[Carry, Any]:
        return lax.cond(step[0], body, idle, carry, step[1])

    return lax.platform_dependent(
        cpu=lambda: lax.scan(branch, carry, (live, steps), reverse=reverse),
        default=lambda: lax.scan(body, carry, steps, reverse=reverse, unroll=GPU_UNROLL),
    )


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _recur(
    cell: Cell, precision: str, weight: Array, carry: Carry, gates: Array, live: Array
) -> tuple[Carry, Array]:
    return _forward(cell, precision, weight, carry, gates, live)[0]


def _forward(
    cell: Cell, precision: str, weight: Array, carry: Carry, gates: Array, live: Array
) -> tuple[tuple[Carry, Array], Any]:
    weight = weight.astype(precision)

    def body(carry: Carry, from_input: Array) -> tuple[Carry, Any]:
        shares = cell.merge(from_input, dot(carry[0], weight, precision))
        following = cell.step(carry, shares)
        return following, (following[0], carry, shares)

    last, (outputs, carries, shares) = _scan(body, carry, gates, live, reverse=False)
    return (last, outputs), (weight, carries, shares, live)


def _backward(
    cell: Cell, precision: str, saved: Any, gradients: tuple[Carry, Array]
) -> tuple[Array, Carry, Array, None]:
    weight, carries, shares, live = saved
    transposed = weight.T

    def body(d_carry: Carry, step: Any) -> tuple[Carry, Any]:
        carry, shares, d_output = step
        _, pull_back = jax.vjp(cell.step, carry, shares)
        d_carry, d_shares = pull_back((d_carry[0] + d_output, *d_carry[1:]))
        return (d_carry[0] + dot(d_shares[-1], transposed, precision), *d_carry[1:]), d_shares

    steps = (carries, shares, gradients[1])
    d_first, d_shares = _scan(body, gradients[0], steps, live, reverse=True)
    d_weight = dot(flat(carries[0]).T, flat(d_shares[-1]), precision)
    return d_weight, d_first, d_shares[0], None


_recur.defvjp(_forward, _backward)
