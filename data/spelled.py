"""Batches of texts whose words are read through a lexicon."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.lexicon import Entries, Lexicon, Room
from rnn7.data.pairs import SCORING_BATCH, PairBatches, Pairs
from rnn7.data.vocabulary import SPECIALS

TRIAL_BATCHES, MARGIN = 32, 1.12  # by which the room is set, so that it is hardly ever too little
WORTH_TWO_SHAPES = 4000  # steps of time in an epoch, if all batches were as long as the longest


@dataclass(frozen=True)
class Spelled:
    """A split whose prompts are numbers of `entries`."""

    pairs: Pairs
    lexicon: Lexicon
    entries: Entries
    values: np.ndarray | None = None  # [K, labels]: what each label stands for, if it is no class

    def __len__(self) -> int:
        return len(self.pairs)

    def for_training(self, batch_size: int, shards: int) -> "SpelledBatches":
        return self._batches(batch_size, shards)

    def for_scoring(self, shards: int) -> "SpelledBatches":
        return self._batches(SCORING_BATCH, shards)

    def share_in(self, other: "Spelled") -> float:
        return self.pairs.share_in(other.pairs)

    def _batches(self, size: int, shards: int) -> "SpelledBatches":
        """Each shape takes seconds to compile, so a further one needs three times the work."""
        steps = len(self) / size * self.pairs.prompts.lengths.max()
        shapes = 2 + max(int(math.log(steps / WORTH_TWO_SHAPES, 3)), 0)
        return SpelledBatches(self, PairBatches(self.pairs, size, shards, shapes))


class SpelledBatches:
    uniform = False

    def __init__(self, split: Spelled, batches: PairBatches) -> None:
        self.split, self.batches = split, batches
        self.tokens, self.columns, self.steps = batches.tokens, batches.columns, batches.steps

    def __len__(self) -> int:
        return len(self.batches)

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        lexicon, entries, values = self.split.lexicon, self.split.entries, self.split.values
        for batch in self.batches.epoch(seed, start):
            grid = batch.pop("source")
            batch |= lexicon.batch(entries, grid, self.batches.shards, self._rooms[len(grid)])
            yield batch if values is None else batch | {"values": values[:, batch["targets"][0]]}

    @cached_property
    def _rooms(self) -> dict[int, Room]:
        """For the batches of each length. It depends on the data alone, so a resume is exact."""
        random, batches, rooms = np.random.RandomState(0), self.batches, dict[int, Room]()
        for group, shape in zip(batches.groups, batches.shapes, strict=True):
            most = np.array(rooms.get(shape.source_steps, (1, 1)))
            for _ in range(TRIAL_BATCHES):
                members = random.permutation(group)[: batches.width // batches.shards]
                grid = batches.pairs.prompts.pick(members).grid(shape.source_steps, len(members))
                used = np.unique(grid[grid >= 0])
                needs = len(used) + len(SPECIALS), self.split.entries.pieces.lengths[used].sum()
                most = np.maximum(most, np.ceil(MARGIN * np.array(needs)))
            rooms[shape.source_steps] = Room(*map(int, most))
        return rooms
