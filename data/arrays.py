"""Examples of one shape, held as arrays, and their batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rnn7.data.batch import Batch, Fields, count_targets
from rnn7.data.corpus import padded_to

SCORING_BATCH = 256


@dataclass(frozen=True)
class Arrays:
    """One batch that holds a whole split."""

    whole: Batch
    fields: Fields

    def __len__(self) -> int:
        name, array = next(iter(self.whole.items()))
        return array.shape[self.fields[name].axis]

    def for_training(self, batch_size: int, shards: int) -> "ArrayBatches":
        return ArrayBatches(self, batch_size, shards)

    def for_scoring(self, shards: int) -> "ArrayBatches":
        return ArrayBatches(self, SCORING_BATCH, shards)

    def share_in(self, other: "Arrays") -> float:
        theirs = set(other.each())
        return sum(each in theirs for each in self.each()) / len(self)

    def each(self) -> Iterator[bytes]:
        by_example = (np.moveaxis(it, self.fields[name].axis, 0) for name, it in self.whole.items())
        return (b"".join(it.tobytes() for it in parts) for parts in zip(*by_example, strict=True))

    def pick(self, members: np.ndarray, width: int) -> Batch:
        """These examples, and then padding up to `width` columns."""
        batch = {"slots": np.arange(width, dtype=np.int32)}
        for name, array in self.whole.items():
            field, room = self.fields[name], [(0, 0)] * array.ndim
            room[field.axis] = 0, width - len(members)
            picked = array.take(members, field.axis).astype(field.dtype, casting="same_kind")
            batch[name] = np.pad(picked, room, constant_values=field.padding)
        return batch


class ArrayBatches:
    uniform = True

    def __init__(self, arrays: Arrays, batch_size: int, shards: int) -> None:
        self.arrays, self.columns = arrays, min(batch_size, len(arrays))
        self.width = padded_to(self.columns, shards)
        self.tokens = count_targets(arrays.whole, arrays.fields)
        in_time = (it for name, it in arrays.whole.items() if it.ndim > -arrays.fields[name].axis)
        self.steps = max(map(len, in_time), default=1)

    def __len__(self) -> int:
        return -(-len(self.arrays) // self.columns)

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        order = np.random.RandomState(seed).permutation(len(self.arrays))
        for first in range(start * self.columns, len(order), self.columns):
            yield self.arrays.pick(order[first : first + self.columns], self.width)
