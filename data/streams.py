"""Batches for truncated BPTT: long columns of text side by side, cut into windows of time."""

import itertools
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.corpus import padded_to
from rnn7.data.vocabulary import END

SCORING_TOKENS, SCORING_COLUMNS = 2048, 32  # in a batch
CHUNK = 2**20
PASSAGES, PASSAGE = 20, 100  # so many, of so many tokens


class Tape:
    """Numbers in a nameless file, mapped into memory, so that a text need not fit there."""

    def __init__(self, chunks: Iterable[np.ndarray]) -> None:
        """The tape starts with END, from which the first token is predicted."""
        with tempfile.TemporaryFile() as file:
            for chunk in itertools.chain([np.array([END], np.int32)], chunks):
                file.write(chunk.data)
            file.flush()
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.numbers = np.frombuffer(self._map, np.int32)

    def release(self) -> None:
        """Gives back the pages read so far, which would otherwise count as ours."""
        self._map.madvise(mmap.MADV_DONTNEED)


@dataclass(frozen=True)
class Span:
    """The tokens from `start` to `stop` on a tape."""

    tape: Tape
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def holds(self, numbers: np.ndarray) -> bool:
        return any(numbers.tobytes() in chunk.tobytes() for chunk in self.chunks())

    def chunks(self) -> Iterator[np.ndarray]:
        for at in range(self.start, self.stop, CHUNK):
            yield self.tape.numbers[at : min(at + CHUNK, self.stop)]
            self.tape.release()


@dataclass(frozen=True)
class Stream:
    span: Span
    ids: np.ndarray  # of each number on the tape
    seq_length: int
    scoring_column: int  # tokens that a scored column has at least; each starts with no context

    def __len__(self) -> int:
        return len(self.span)

    def for_training(self, batch_size: int, shards: int) -> "StreamBatches":
        return StreamBatches(self, batch_size, self.seq_length, shards)

    def for_scoring(self, shards: int) -> "StreamBatches":
        columns = min(max(len(self) // self.scoring_column, 1), SCORING_COLUMNS)
        return StreamBatches(self, columns, SCORING_TOKENS // columns, shards)

    def share_in(self, other: "Stream") -> float:
        """Estimated from a few passages."""
        if len(self) < PASSAGE:
            return 0.0
        starts = np.linspace(self.span.start, self.span.stop - PASSAGE, PASSAGES, dtype=int)
        found = [other.span.holds(self.span.tape.numbers[at : at + PASSAGE]) for at in starts]
        return sum(found) / PASSAGES


class StreamBatches:
    """Every token is a target once. Each batch goes on from the carry of the one before."""

    uniform = True

    def __init__(self, stream: Stream, columns: int, steps: int, shards: int) -> None:
        self.stream, self.tokens = stream, len(stream)
        self.columns = min(columns, self.tokens)
        self.slots = np.arange(padded_to(self.columns, shards), dtype=np.int32)
        self.height = -(-self.tokens // self.columns)
        self.steps = min(steps, self.height)

    def __len__(self) -> int:
        return -(-self.height // self.steps)

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        span, ids = self.stream.span, self.stream.ids
        for window in range(start, len(self)):
            times = window * self.steps + np.arange(self.steps)[:, None]
            places = span.start + self.slots.astype(np.int64) * self.height + times
            mask = (times < self.height) & (places < span.stop)
            inputs, targets = (
                np.where(mask, ids[span.tape.numbers.take(places + shift, mode="clip")], -1)
                for shift in (-1, 0)
            )
            if window % 256 == 255:
                span.tape.release()
            yield {"inputs": inputs, "targets": targets, "slots": self.slots}
