"""The time loop as a call of cuDNN's LSTM, for float32 on an NVIDIA GPU."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint

from rnn7.models.cells import Carry, Cell
from rnn7.models.recurrence import Layer
from rnn7.models.settings import Architecture


def unroll(
    cell: Cell, layer: Layer, carry: Carry, inputs: Array, mask: Array, precision: str
) -> tuple[Carry, Array]:
    """Does what `recurrence.unroll` does.

    cuDNN needs batch-first arrays, padding only on the right, and no sequence of length 0.
    """
    from jax.experimental import rnn

    lengths = mask.sum(axis=0, dtype=jnp.int32)
    starts = mask.argmax(axis=0)
    right_padded = _roll(jnp.where(mask[..., None], inputs, 0), -starts).swapaxes(0, 1)
    # cuDNN has the same order of gates as we do, and a second bias.
    parts = layer["input"].T, layer["recurrent"].T, layer["bias"], jnp.zeros_like(layer["bias"])
    weights = jnp.concatenate([part.ravel() for part in parts])
    x, h, c = map(_row_major, (right_padded, carry[0][None], carry[1][None]))
    input_size, hidden_size = x.shape[2], h.shape[2]
    num_layers, dropout, bidirectional = 1, 0.0, False
    results = rnn.lstm(
        x,
        h,
        c,
        weights,
        lengths.clip(1),
        input_size,
        hidden_size,
        num_layers,
        dropout,
        bidirectional,
    )
    outputs, h, c = map(_row_major, results)
    has_steps = (lengths > 0)[:, None]
    new_carry = jnp.where(has_steps, h[0], carry[0]), jnp.where(has_steps, c[0], carry[1])
    return new_carry, jnp.where(mask[..., None], _roll(outputs.swapaxes(0, 1), starts), 0)


def workspace_bytes(architecture: Architecture, steps: int, batch_size: int) -> int:
    """Asks cuDNN how much GPU memory an update's layers need besides their activations."""
    from jaxlib import gpu_rnn

    hidden_size = architecture.hidden_size
    input_size = max(architecture.embedding_size, hidden_size)
    compute_sizes = vars(gpu_rnn)["compute_rnn_workspace_reserve_space_sizes"]
    # The constants are: one layer, no dropout, not bidirectional, and TF32 allowed.
    workspace, reserve = compute_sizes(
        input_size, hidden_size, 1, batch_size, steps, 0.0, False, True
    )
    return 4 * (workspace + architecture.num_layers * reserve)  # JAX allocates a float32 per byte.


@jax.custom_vjp
def _row_major(values: Array) -> Array:
    """Forces the layout that cuDNN assumes. jaxlib sets none, so XLA might pick another."""
    return with_layout_constraint(values, Layout(tuple(range(values.ndim))))


_row_major.defvjp(
    lambda values: (_row_major(values), None), lambda _, gradient: (_row_major(gradient),)
)


def _roll(values: Array, shifts: Array) -> Array:
    """Rolls each sequence of [T, B, H] along time, by its own shift."""
    times = (jnp.arange(len(values))[:, None] - shifts[None]) % len(values)
    return values.at[times, jnp.arange(len(shifts))[None]].get(unique_indices=True)
