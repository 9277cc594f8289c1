"""A running text, and its batches for truncated BPTT."""

import itertools
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rnn7.data.batch import Batch, Batches, Seed, round_up
from rnn7.data.tokenizers import Tokenizer
from rnn7.data.vocabulary import END, Numbering

SCORING_TOKENS, SCORING_BATCH = 2048, 32  # The tokens, and the most sequences, in one batch.
CHUNK = 2**20  # So many tokens are read from a memmap at once.
RELEASE_EVERY = 256  # batches
NUM_PASSAGES, PASSAGE_LENGTH = 20, 100  # These are searched for, to estimate an overlap.


class Memmap:
    """Token numbers in a temporary file, mapped into memory, so that a text need not fit there."""

    def __init__(self, chunks: Iterable[np.ndarray]) -> None:
        """It starts with END, from which the first token is predicted."""
        with tempfile.TemporaryFile() as file:
            for chunk in itertools.chain([np.array([END], np.int32)], chunks):
                file.write(chunk.data)
            file.flush()
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.numbers = np.frombuffer(self._map, np.int32)

    def release(self) -> None:
        """Gives back the pages that were read so far, which would count as our memory."""
        self._map.madvise(mmap.MADV_DONTNEED)


@dataclass(frozen=True)
class TokenizedText:
    """The part of a memmap from `start` to `stop`, with what its numbers stand for."""

    memmap: Memmap
    start: int
    stop: int
    tokenizer: Tokenizer
    numbering: Numbering

    def __len__(self) -> int:
        return self.stop - self.start

    def chunks(self) -> Iterator[np.ndarray]:
        for start in range(self.start, self.stop, CHUNK):
            yield self.memmap.numbers[start : min(start + CHUNK, self.stop)]
            self.memmap.release()

    def counts(self) -> np.ndarray:
        """Counts the occurrences of each number."""
        counts = np.zeros(len(self.numbering), int)
        for chunk in self.chunks():
            counts += np.bincount(chunk, minlength=len(counts))
        return counts


@dataclass(frozen=True)
class Stream:
    """A split for a language model. It is cut into as many long sequences as a batch holds."""

    text: TokenizedText
    ids: np.ndarray  # The vocabulary's id for each number of the text.
    seq_length: int
    min_scored_length: int  # Each scored sequence starts with no context, so it should be long.

    def __len__(self) -> int:
        return len(self.text)

    def for_training(self, batch_size: int, shards: int) -> Batches:
        return self._batches(batch_size, self.seq_length, shards)

    def for_scoring(self, shards: int) -> Batches:
        batch_size = min(max(len(self) // self.min_scored_length, 1), SCORING_BATCH)
        return self._batches(batch_size, SCORING_TOKENS // batch_size, shards)

    def target_counts(self, vocab_size: int) -> np.ndarray:
        return np.bincount(self.ids, self.text.counts(), vocab_size)

    def overlap(self, train: "Stream") -> float:
        if len(self) < PASSAGE_LENGTH:
            return 0.0
        text, num_found = self.text, 0
        for start in np.linspace(text.start, text.stop - PASSAGE_LENGTH, NUM_PASSAGES, dtype=int):
            passage = text.memmap.numbers[start : start + PASSAGE_LENGTH].tobytes()
            if any(passage in chunk.tobytes() for chunk in train.text.chunks()):
                num_found += 1
        return num_found / NUM_PASSAGES

    def _batches(self, batch_size: int, steps: int, shards: int) -> Batches:
        """Every token is a target once. Each batch continues the sequences of the one before."""
        text, batch_size = self.text, min(batch_size, len(self))
        slots = np.arange(round_up(batch_size, shards), dtype=np.int32)
        length = -(-len(self) // batch_size)
        steps = min(steps, length)
        count = -(-length // steps)

        def ids_at(places: np.ndarray, mask: np.ndarray) -> np.ndarray:
            return np.where(mask, self.ids[text.memmap.numbers.take(places, mode="clip")], -1)

        def epoch(seed: Seed, start: int) -> Iterator[Batch]:
            for number in range(start, count):
                times = number * steps + np.arange(steps)[:, None]
                places = text.start + slots.astype(np.int64) * length + times
                mask = (times < length) & (places < text.stop)
                inputs, targets = ids_at(places - 1, mask), ids_at(places, mask)
                if (number + 1) % RELEASE_EVERY == 0:
                    text.memmap.release()
                yield {"inputs": inputs, "targets": targets, "slots": slots}

        return Batches(epoch, count, len(self), batch_size, steps)
