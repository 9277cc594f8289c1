"""Replaces tokens that the network reads with the unknown word, afresh in every epoch."""

from collections.abc import Iterator

import numpy as np

from rnn7.data.batch import Batch, Batches
from rnn7.data.vocabulary import UNKNOWN


class WordDropout:
    def __init__(self, batches: Batches, rate: float) -> None:
        self.batches, self.rate, self.steps = batches, rate, batches.steps
        self.tokens, self.columns, self.uniform = batches.tokens, batches.columns, batches.uniform

    def __len__(self) -> int:
        return len(self.batches)

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        """One draw a token, so that neither padding nor the number of devices matters."""
        random = np.random.RandomState()
        for number, batch in enumerate(self.batches.epoch(seed, start), start):
            random.seed([*seed, number])
            for ids in (batch[name] for name in ("source", "spellings", "inputs") if name in batch):
                words = ids[mask := ids > UNKNOWN]
                ids[mask] = np.where(random.random(len(words)) < self.rate, UNKNOWN, words)
            yield batch
