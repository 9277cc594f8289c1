"""The pointwise part of each recurrent cell. The time loop does the matrix multiplications.

The carry is the hidden state: (h,), or (h, c) for an LSTM. Every cell maps a zero carry and zero
gates to a zero carry. Left padding relies on that.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

Carry = tuple[Array, ...]  # each [B, H]; the first is the output
Gates = tuple[Array, ...]  # pre-activations [B, G]: from the input and from h, or just their sum


class Cell(NamedTuple):
    step: Callable[[Carry, Gates], Carry]
    gate_biases: tuple[float, ...]
    carry_size: int
    additive: bool

    def merge(self, from_input: Array, from_output: Array) -> Gates:
        """An additive cell sees only the sum, which halves what its gradient must keep."""
        return (from_input + from_output,) if self.additive else (from_input, from_output)


def sigmoid(x: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5  # cheaper than an exponential and a division


def lstm(carry: Carry, gates: Gates) -> Carry:
    input_gate, forget_gate, candidate, output_gate = jnp.split(gates[0], 4, axis=-1)
    memory = sigmoid(forget_gate) * carry[1] + sigmoid(input_gate) * jnp.tanh(candidate)
    return sigmoid(output_gate) * jnp.tanh(memory), memory


def gru(carry: Carry, gates: Gates) -> Carry:
    x, h = (jnp.split(part, 3, axis=-1) for part in gates)
    update, reset = sigmoid(x[0] + h[0]), sigmoid(x[1] + h[1])
    return (update * carry[0] + (1 - update) * jnp.tanh(x[2] + reset * h[2]),)


def rnn(carry: Carry, gates: Gates) -> Carry:
    return (jnp.tanh(gates[0]),)


CELLS = {
    "lstm": Cell(lstm, gate_biases=(0.0, 1.0, 0.0, 0.0), carry_size=2, additive=True),
    "gru": Cell(gru, gate_biases=(0.0, 0.0, 0.0), carry_size=1, additive=False),
    "rnn": Cell(rnn, gate_biases=(0.0,), carry_size=1, additive=True),
}
