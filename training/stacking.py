"""Stacks batches for one dispatch. Those of unlike shapes are padded, and cut again in the step."""

from collections.abc import Sequence

import jax
import numpy as np

from batch import Batch, Shape

NO_ROW = 2**30  # ids from here up lie past the end of any table, so updates to them are dropped


def stack(batches: Sequence[Batch], room: int) -> Batch:
    """Of one shape. With `room` for more than one, `count` says how many there are."""
    stacked = jax.tree.map(lambda *arrays: np.array(arrays), *batches)
    if room == 1:
        return stacked
    filled = np.arange(max(room, len(batches))).clip(max=len(batches) - 1)
    return jax.tree.map(lambda array: array[filled], stacked) | {
        "count": np.array(len(batches), "i")
    }


def stack_padded(
    batches: Sequence[Batch], room: int, shapes: Sequence[Shape], shards: int, vocab_size: int
) -> Batch:
    """`shape` [K] says which of the `shapes` each has."""
    first, most, room = batches[0], Shape(*map(max, *shapes)), max(room, len(batches))
    width, numbers = len(first["slots"]), {shape: index for index, shape in enumerate(shapes)}
    steps = {"inputs": most.target_steps, "targets": most.target_steps, "source": most.source_steps}
    grids = {name: np.zeros((room, it, width), "i") for name, it in steps.items() if name in first}
    spare = NO_ROW + np.arange(min(max(most[:2]) * width, vocab_size), dtype="i")
    rows = {table: np.tile(spare, (room, 1)) for table in first["rows"]}
    positions, kinds = np.zeros((room, shards, most.packed), "i"), np.zeros(room, "i")
    for index, batch in enumerate(batches):
        for name, grid in grids.items():
            grid[index, : len(batch[name])] = batch[name]
        for table, used in batch["rows"].items():
            rows[table][index, : len(used)] = used
        packed = len(batch["positions"]) // shards
        positions[index, :, :packed] = batch["positions"].reshape(shards, -1)
        kinds[index] = numbers[Shape(len(batch.get("source", ())), len(batch["inputs"]), packed)]
    return grids | {
        "positions": positions.reshape(room, -1),
        "slots": np.tile(first["slots"], (room, 1)),
        "rows": rows,
        "shape": kinds,
        "count": np.array(len(batches), "i"),
    }


def cut(batch: Batch, shape: Shape) -> Batch:
    """One shard of one padded batch, as it was."""
    sizes = {"source": shape.source_steps, "positions": shape.packed}
    sizes |= dict.fromkeys(("inputs", "targets"), shape.target_steps)
    return {name: each[: sizes[name]] if name in sizes else each for name, each in batch.items()}
