"""What passes from the data to the network and the trainer."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

# Arrays that are sharded along their last axis. An id below zero is padding.
#   inputs, targets  [T, B]
#   slots            [B], each column's number among those of all shards
#   source           [S, B], for a network with an encoder
#   positions        [N], optional: where each shard's targets lie among its padding
#   rows             optional, and not sharded: for each embedding table, the rows that the ids
#                    index, sorted, and padded with numbers past the table's end
Batch = dict[str, Any]

AHEAD = (
    2**18
)  # ids that are prepared at once, for NumPy's calls cost more than a small batch's work


class Shape(NamedTuple):
    source_steps: int  # 0 if there is no source
    target_steps: int
    packed: int  # room for one shard's targets, without padding


class Batches(Protocol):
    tokens: int  # targets in an epoch, without padding
    columns: int  # the batch size, before any padding for the shards
    uniform: bool  # whether all batches have one shape
    steps: int  # of time in the longest batch, source and target together

    def __len__(self) -> int: ...

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        """One epoch's batches in the order that `seed` fixes, less the first `start`."""
