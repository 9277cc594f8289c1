"""Batches of sentences with a tag for each word."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.pairs import PairBatches, Sequences, source_grid
from rnn7.data.spelled import Spelled, SpelledBatches
from rnn7.data.vocabulary import UNKNOWN
from rnn7.data.word_dropout import WordDropout

WORDS_FOR_A_SHAPE, MOST_SHAPES = 50_000, 6  # each takes seconds to compile
WHOLE_WORDS = 0.25  # of --wordDropout


@dataclass(frozen=True)
class Sentences(Spelled):
    """The labels of its pairs only number them."""

    tags: Sequences = field(kw_only=True)  # -1 for one that the model does not have
    texts: Sequence[str] = field(kw_only=True)

    def share_in(self, other: Any) -> float:
        return sum(map(set(other.texts).__contains__, self.texts)) / len(self)

    def _batches(self, size: int, shards: int) -> "SentenceBatches":
        shapes = min(2 + len(self.tags.ids) // (2 * WORDS_FOR_A_SHAPE), MOST_SHAPES)
        return SentenceBatches(self, PairBatches(self.pairs, size, shards, shapes))


class SentenceBatches(SpelledBatches):
    def __init__(self, split: Sentences, batches: PairBatches) -> None:
        super().__init__(split, batches)
        self.tags, self.tokens = split.tags, int(np.count_nonzero(split.tags.ids >= 0))

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        for batch in super().epoch(seed, start):
            members = batch["targets"][0]
            tags = source_grid(self.tags.pick(members), *batch["spellings"].shape)
            yield batch | {"targets": np.where(members >= 0, tags, -1)}


class RowDropout(WordDropout):
    """Reads words as new ones are read, by their pieces alone, and a few as nothing at all."""

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        """One draw for each distinct row, so that the number of devices does not matter."""
        random, whole = np.random.RandomState(), WordDropout(self.batches, WHOLE_WORDS * self.rate)
        for number, batch in enumerate(whole.epoch(seed, start), start):
            random.seed([*seed, number, 1])
            rows = batch["words"]
            used, places = np.unique(rows[mask := rows > UNKNOWN], return_inverse=True)
            rows[mask] = np.where(random.random(len(used)) < self.rate, UNKNOWN, used)[places]
            yield batch
