"""Sequences of ids that differ in length, and the padded arrays that a network reads them from."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.vocabulary import END

USUAL_PROMPT = 128  # Shorter prompts are padded to one shape, so a chat never waits for a compile.
IDS_AT_ONCE = 2**16  # Larger arrays are processed in chunks, so that no temporary copy is large.


class Sequences(NamedTuple):
    """A ragged array: sequence n is `ids[starts[n] : starts[n] + lengths[n]]`."""

    ids: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]]) -> "Sequences":
        ids = np.fromiter(itertools.chain.from_iterable(sequences), np.int32)
        return cls.end_to_end(ids, np.fromiter(map(len, sequences), int))

    @classmethod
    def end_to_end(cls, ids: np.ndarray, lengths: np.ndarray) -> "Sequences":
        return cls(ids, lengths.cumsum() - lengths, lengths)

    def at(self, index: int) -> np.ndarray:
        return self.ids[self.starts[index] :][: self.lengths[index]]

    def pick(self, indices: np.ndarray) -> "Sequences":
        return Sequences(self.ids, self.starts[indices], self.lengths[indices])

    def for_batch(self, members: np.ndarray) -> "Sequences":
        """Is like `pick`, but gives an empty sequence for the index -1, which pads a batch."""
        lengths = np.where(members >= 0, self.lengths[members], 0)
        return Sequences(self.ids, self.starts[members], lengths)

    def id_chunks(self) -> Iterator[np.ndarray]:
        """Yields `ids` as consecutive views."""
        for start in range(0, len(self.ids), IDS_AT_ONCE):
            yield self.ids[start : start + IDS_AT_ONCE]

    def emptied(self) -> "Sequences":
        return self._replace(lengths=np.zeros_like(self.lengths))

    def as_bytes(self) -> Iterator[bytes]:
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            yield self.ids[start : start + length].tobytes()

    def padded(self, steps: int, batch_size: int | None = None) -> np.ndarray:
        """Returns [T, B], padded with -1 on the right, and with empty sequences up to B."""
        grid = np.full((steps, batch_size or len(self.starts)), -1, np.int32)
        if len(self.ids):
            times = np.arange(steps)[:, None]
            ids = self.ids.take(self.starts + times, mode="clip")
            np.copyto(grid[:, : len(self.starts)], ids, where=times < self.lengths)
        return grid

    def reversed(self, steps: int, batch_size: int | None = None) -> np.ndarray:
        """Returns [T, B] as an encoder reads it: reversed, and so padded on the left.

        Every sequence then ends at the last step, and a reply starts next to its prompt's start.
        """
        return self.padded(steps, batch_size)[::-1].copy()

    def for_decoder(self, steps: int, batch_size: int | None = None) -> Batch:
        """Returns `targets` that end with END, and `inputs` that start with it. Both are [T, B]."""
        targets, count = self.padded(steps, batch_size), len(self.lengths)
        inputs = np.roll(targets, 1, axis=0)
        inputs[0, :count] = END
        targets[self.lengths, np.arange(count)] = END
        return {"inputs": inputs, "targets": targets}


def power_of_two(count: int) -> int:
    """Returns a length of at least 8 to pad to, so that few shapes are compiled."""
    return 1 << max(count - 1, 7).bit_length()


def in_reading_order(grid: np.ndarray) -> np.ndarray:
    """Undoes `Sequences.reversed`. Returns [B, S], padded on the right no more than it must be."""
    steps = max(int(np.count_nonzero(grid.max(axis=1) >= 0)), 1)
    return grid[::-1][:steps].T
