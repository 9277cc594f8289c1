"""The time loop and its backward pass (BPTT). Only the recurrent matmul stays inside the loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from rnn7.models.cells import Carry, Cell, Gates
from rnn7.models.matmul import dot, flat, matmul, outer

Layer = dict[str, Array]  # input [E, G], recurrent [H, G], bias [G]
Body = Callable[[Carry, Any], tuple[Carry, Any]]

BITS = {"float32": "float32", "bfloat16": "uint16"}
# The host launches each iteration of a GPU's loop, so an iteration holds more than one step. With
# eight, the default dialog step takes five times as long to compile.
GPU_UNROLL = 2


def unroll(
    cell: Cell, layer: Layer, carry: Carry, inputs: Array, mask: Array, precision: str
) -> tuple[Carry, Array]:
    """Runs one layer over inputs [T, B, E]; returns the last carry and outputs [T, B, H].

    `mask` [T, B] is false at padding. Padding before a sequence leaves a zero carry at zero.
    After the end of a right-padded sequence, its outputs and carry are undefined.
    """
    # A column of ones lets the matmul add the bias, and mask it, with no pass over [T, B, G].
    inputs = jnp.concatenate([inputs, jnp.ones_like(inputs[..., :1])], -1) * mask[..., None]
    from_inputs = matmul(inputs, jnp.concatenate([layer["input"], layer["bias"][None]]), precision)
    return _unroll(cell, precision, layer["recurrent"], carry, from_inputs, mask)


def unroll_tokens(
    cell: Cell, table: Array, recurrent: Array, carry: Carry, ids: Array, precision: str
) -> tuple[Carry, Array]:
    """Is like `unroll`, but looks each token's input projection and bias up in `table` [V, G]."""
    from_inputs = table.at[ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)
    return _unroll(cell, precision, recurrent, carry, from_inputs, ids >= 0)


def _scan(body: Body, carry: Carry, steps: Any, mask: Array, reverse: bool) -> tuple[Carry, Any]:
    """Runs `lax.scan`, and on a CPU skips the steps that `mask` shows to be all padding."""

    def skip(carry: Carry, step: Any) -> tuple[Carry, Any]:
        return carry, jax.tree.map(jnp.zeros_like, jax.eval_shape(body, carry, step)[1])

    # The branch pays even where no step is skipped. It keeps the slicing of `steps` out of the
    # cell's fused loops, which XLA's CPU back end would otherwise leave unvectorized.
    def branch(carry: Carry, step: tuple[Array, Any]) -> tuple[Carry, Any]:
        return lax.cond(step[0], body, skip, carry, step[1])

    return lax.platform_dependent(
        cpu=lambda: lax.scan(branch, carry, (mask.any(axis=1), steps), reverse=reverse),
        default=lambda: lax.scan(body, carry, steps, reverse=reverse, unroll=GPU_UNROLL),
    )


def _pack(gates: Gates, precision: str) -> Gates:
    """Rounds gates, as integers: a CPU loop would upcast a whole bfloat16 array at each write."""
    return tuple(part.astype(precision).view(BITS[precision]) for part in gates)


def _unpack(packed: Gates, precision: str) -> Gates:
    return tuple(part.view(precision) for part in packed)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _unroll(
    cell: Cell, precision: str, recurrent: Array, carry: Carry, from_inputs: Array, mask: Array
) -> tuple[Carry, Array]:
    return _forward(cell, precision, recurrent, carry, from_inputs, mask)[0]


def _forward(
    cell: Cell, precision: str, recurrent: Array, carry: Carry, from_inputs: Array, mask: Array
) -> tuple[tuple[Carry, Array], Any]:
    rounded = recurrent.astype(precision)

    def body(carry: Carry, from_input: Array) -> tuple[Carry, Any]:
        gates = cell.merge(from_input, dot(carry[0], rounded, precision))
        new_carry = cell.step(carry, gates)
        return new_carry, (new_carry[0], carry, _pack(gates, precision))

    last, (outputs, carries, gates) = _scan(body, carry, from_inputs, mask, reverse=False)
    return (last, outputs), (recurrent, mask, carries, gates)


def _backward(
    cell: Cell, precision: str, saved: Any, gradients: tuple[Carry, Array]
) -> tuple[Array, Carry, Array, None]:
    recurrent, mask, carries, gates = saved
    transposed = recurrent.T.astype(precision)

    def body(d_carry: Carry, step: Any) -> tuple[Carry, Any]:
        carry, gates, d_output = step
        gates = tuple(part.astype(float) for part in _unpack(gates, precision))
        _, pull_back = jax.vjp(cell.step, carry, gates)
        d_carry, d_gates = pull_back((d_carry[0] + d_output, *d_carry[1:]))
        d_carry = (d_carry[0] + dot(d_gates[-1], transposed, precision), *d_carry[1:])
        return d_carry, _pack(d_gates, precision)

    steps = (carries, gates, gradients[1])
    d_first, d_gates = _scan(body, gradients[0], steps, mask, reverse=True)
    d_gates = _unpack(d_gates, precision)
    d_recurrent = outer(flat(carries[0]), flat(d_gates[-1]), precision)
    return d_recurrent, d_first, d_gates[0].astype(float), None


_unroll.defvjp(_forward, _backward)
