"""Stacks batches for one dispatch. Those of unlike shapes are padded, and cut again in the step."""

from collections.abc import Sequence

import jax
import numpy as np

from rnn7.data.batch import Batch, Fields, Shape

NO_ROW = 2**30  # rows from here up lie past the end of any table, so updates to them are dropped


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
    batches: Sequence[Batch],
    room: int,
    shapes: Sequence[Shape],
    shards: int,
    table_size: int,
    fields: Fields,
) -> Batch:
    """`shape` [K] says which of the `shapes` each has."""
    first, room = batches[0], max(room, len(batches))
    lengths = [each.lengths() for each in shapes]
    stacked: Batch = {"count": np.array(len(batches), "i")}
    matches = np.ones((room, len(shapes)), bool)
    for name in sorted(first.keys() - {"rows"}):
        # An array whose first axis is the sharded one is padded shard by shard.
        parts, rest = shards if first[name].ndim == -fields[name].axis else 1, first[name].shape[1:]
        options = np.array([each.get(name, len(first[name]) // parts) for each in lengths])
        grid = np.zeros((room, parts, options.max(), *rest), fields[name].dtype)
        for index, batch in enumerate(batches):
            length = len(batch[name]) // parts
            grid[index, :, :length] = batch[name].reshape(parts, length, *rest)
            matches[index] &= options == length
        stacked[name] = grid.reshape(room, -1, *rest)
    most = max(
        (stacked[name][0].size for name in first if name != "rows" and fields[name].table),
        default=0,
    )
    spare = NO_ROW + np.arange(min(most, table_size), dtype="i")
    rows = {table: np.tile(spare, (room, 1)) for table in first["rows"]}
    for index, batch in enumerate(batches):
        for table, used in batch["rows"].items():
            rows[table][index, : len(used)] = used
    return stacked | {"rows": rows, "shape": matches.argmax(axis=1).astype("i")}


def cut(batch: Batch, shape: Shape) -> Batch:
    """One shard of one padded batch, as it was."""
    lengths = shape.lengths()
    return {name: it[: lengths[name]] if name in lengths else it for name, it in batch.items()}
