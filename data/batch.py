"""What passes from the data to the network and the trainer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

# Arrays by name, each declared by a `Field`. Every batch also has `slots`, and may have `rows`: for
# each embedding table, the sorted rows that the batch uses, padded with numbers past its end.
Batch = dict[str, Any]
Seed = tuple[int, int]  # The run's seed and the epoch.
# Small batches are prepared together, up to so many values, because NumPy's calls are costly.
VALUES_AT_ONCE = 2**18


class Field(NamedTuple):
    dtype: type
    axis: int = -1  # The batch axis, counted from the last. It is split among the devices.
    padding: Any = -1
    table: str | None = None  # The embedding table that its values index.
    counted: bool = False  # Whether the loss is a sum over this field's values, less its padding.


Fields = Mapping[str, Field]

SLOTS = {"slots": Field(np.int32)}  # [B]: each sequence's index in the batch of all devices.
TOKENS = {
    "source": Field(np.int32, table="encoder"),  # [S, B], for a network with an encoder.
    "inputs": Field(np.int32, table="decoder"),  # [T, B]
    "targets": Field(np.int32, counted=True),  # [T, B]
    "positions": Field(np.int32),  # [N], optional: the flat indices of the targets in one shard.
}


def count_targets(batch: Batch, fields: Fields) -> int:
    name = next(name for name, field in fields.items() if field.counted)
    return int(np.count_nonzero(batch[name] != fields[name].padding))


class Shape(NamedTuple):
    """One of the few shapes that batches of tokens come in."""

    source_steps: int  # This is 0 if there is no source.
    target_steps: int
    packed: int  # The most targets that one shard has, without padding.

    def lengths(self) -> dict[str, int]:
        """Returns the length of each field's first axis, in one shard."""
        return {
            "source": self.source_steps,
            "inputs": self.target_steps,
            "targets": self.target_steps,
            "positions": self.packed,
        }


@dataclass(frozen=True)
class Batches:
    """What a `DataLoader` is in PyTorch, but with an order that a resumed run can repeat."""

    # Yields an epoch's batches in the order that the seed fixes, less the first so many.
    epoch: Callable[[Seed, int], Iterator[Batch]]
    count: int
    num_targets: int  # In an epoch, without padding.
    batch_size: int  # Before any padding for the devices.
    steps: int  # The time steps of the largest batch at that size, source and target together.
    uniform: bool = True  # Whether all batches have one shape.
    shapes: Sequence[Shape] = ()  # If they are listed, one compiled step can serve them all.

    def __len__(self) -> int:
        return self.count


class Split(Protocol):
    """The encoded training, validation or test data. `shards` devices share each of its batches."""

    def __len__(self) -> int:
        """Counts the examples, or the tokens of a running text."""

    def for_training(self, batch_size: int, shards: int) -> Batches: ...

    def for_scoring(self, shards: int) -> Batches: ...

    def overlap(self, train: Any) -> float:
        """Returns the share of this split that also occurs in the training split."""


def round_up(count: int, multiple: int) -> int:
    return count + -count % multiple
