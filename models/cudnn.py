"""The time loop as cuDNN's LSTM, which is for float32 on an NVIDIA card."""

import jax.numpy as jnp
from jax import Array

from models.cells import Carry, Cell
from models.recurrence import Layer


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
    outputs, *last = rnn.lstm(
        aligned, carry[0][None], carry[1][None], weights, lengths.clip(1), *sizes, 1, 0.0, False
    )
    moved = (lengths > 0)[:, None]
    following = tuple(jnp.where(moved, new[0], old) for new, old in zip(last, carry, strict=True))
    return following, jnp.where(mask[..., None], _rolled(outputs.swapaxes(0, 1), starts), 0)


def _rolled(values: Array, shifts: Array) -> Array:
    """Each column of [T, B, H] along time, by its own shift."""
    times = (jnp.arange(len(values))[:, None] - shifts[None]) % len(values)
    return values.at[times, jnp.arange(len(shifts))[None]].get(unique_indices=True)
