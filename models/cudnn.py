"""The time loop as cuDNN's LSTM, which is for float32 on an NVIDIA card."""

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
    """cuDNN takes the batch first, padding only at the end, and no column of length 0."""
    from jax.experimental import rnn

    lengths, starts = mask.sum(axis=0, dtype=jnp.int32), mask.argmax(axis=0)
    aligned = _rolled(jnp.where(mask[..., None], inputs, 0), -starts).swapaxes(0, 1)
    parts = layer["input"].T, layer["recurrent"].T, layer["bias"], jnp.zeros_like(layer["bias"])
    weights = jnp.concatenate([each.ravel() for each in parts])  # its gates are in our order
    sizes = inputs.shape[2], carry[0].shape[1]
    arrays = map(_row_major, (aligned, carry[0][None], carry[1][None]))
    outputs, *last = map(
        _row_major, rnn.lstm(*arrays, weights, lengths.clip(1), *sizes, 1, 0.0, False)
    )
    moved = (lengths > 0)[:, None]
    following = tuple(jnp.where(moved, new[0], old) for new, old in zip(last, carry, strict=True))
    return following, jnp.where(mask[..., None], _rolled(outputs.swapaxes(0, 1), starts), 0)


def workspace_bytes(architecture: Architecture, steps: int, columns: int) -> int:
    """What the layers of an update take besides their activations. It asks the card."""
    from jaxlib import gpu_rnn

    hidden, layers = architecture.hidden_size, architecture.num_layers
    inputs = max(architecture.embedding_size, hidden)
    sizes = vars(gpu_rnn)["compute_rnn_workspace_reserve_space_sizes"]
    workspace, reserve = sizes(inputs, hidden, 1, columns, steps, 0.0, False, True)
    return 4 * (workspace + layers * reserve)  # JAX allots a float32 for each byte


@jax.custom_vjp
def _row_major(values: Array) -> Array:
    """jaxlib asks for no layout, so XLA would fold a transpose into one that cuDNN misreads."""
    return with_layout_constraint(values, Layout(tuple(range(values.ndim))))


_row_major.defvjp(
    lambda values: (_row_major(values), None), lambda _, gradient: (_row_major(gradient),)
)


def _rolled(values: Array, shifts: Array) -> Array:
    """Each column of [T, B, H] along time, by its own shift."""
    times = (jnp.arange(len(values))[:, None] - shifts[None]) % len(values)
    return values.at[times, jnp.arange(len(shifts))[None]].get(unique_indices=True)
