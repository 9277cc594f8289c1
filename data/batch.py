"""What passes from the data to the network and the trainer."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

# Arrays by name, each declared by a `Field`. Every batch has `slots` too, and may have `rows`:
# for each embedding table, the rows that the batch uses, sorted, and padded past the table's end.
Batch = dict[str, Any]

AHEAD = 2**18  # values prepared at once, for NumPy's calls cost more than a small batch's work


class Field(NamedTuple):
    dtype: type
    axis: int = -1  # the batch's, counted from the last. Devices shard it
    padding: Any = -1  # what stands where there is no value
    table: str | None = None  # the embedding table whose rows its values are
    counted: bool = False  # the loss is a total over this field's values, less its padding


Fields = Mapping[str, Field]

SLOTS = {"slots": Field(np.int32)}  # [B]: each column's number among those of all shards
TOKENS = {
    "source": Field(np.int32, table="encoder"),  # [S, B], for a network with an encoder
    "inputs": Field(np.int32, table="decoder"),  # [T, B]
    "targets": Field(np.int32, counted=True),  # [T, B]
    "positions": Field(np.int32),  # [N], optional: where a shard's targets lie among its padding
}


def count_targets(batch: Batch, fields: Fields) -> int:
    name, field = next(each for each in fields.items() if each[1].counted)
    return int(np.count_nonzero(batch[name] != field.padding))


class Shape(NamedTuple):
    source_steps: int  # 0 if there is no source
    target_steps: int
    packed: int  # room for one shard's targets, without padding

    def lengths(self) -> dict[str, int]:
        """Of the first axis of one shard of each field, where batches differ in it."""
        steps = dict.fromkeys(("inputs", "targets"), self.target_steps)
        return steps | {"source": self.source_steps, "positions": self.packed}


class Batches(Protocol):
    tokens: int  # targets in an epoch, without padding
    columns: int  # the batch size, before any padding for the shards
    uniform: bool  # whether all batches have one shape
    steps: int  # of time in the longest batch, source and target together

    def __len__(self) -> int: ...

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        """One epoch's batches in the order that `seed` fixes, less the first `start`."""


def shapes_of(batches: Batches) -> list[Shape]:
    """Those that are not uniform may list theirs, so that one executable can serve them all."""
    return getattr(batches, "shapes", [])
