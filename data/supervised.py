"""Examples that each have an input and a target, as arrays, and their batches.

Any kind of input goes with any kind of target. Each makes its own fields of a batch from
`members`, the indices [B] of the batch's examples, in which -1 is padding.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from rnn7.data.batch import Batch, Batches, Seed, Shape, round_up
from rnn7.data.lexicon import Capacity, Lexicon, WordList
from rnn7.data.pairs import SCORING_BATCH, TRAINING_BUCKETS
from rnn7.data.samplers import BatchOrder, BucketSampler, RandomSampler, Sampler
from rnn7.data.sequences import Sequences
from rnn7.data.vocabulary import SPECIALS, UNKNOWN

Collate = Callable[[np.ndarray], Batch]  # From `members` to the fields of their inputs.

# A batch's capacity for words is set by so many random batches, with a margin.
TRIAL_BATCHES, MARGIN = 32, 1.12
# Each bucket takes seconds to compile, so these say how much work justifies one more.
STEPS_FOR_TWO_BUCKETS, WORDS_FOR_A_BUCKET, MOST_BUCKETS = 4000, 100_000, 6
# An example is an outlier if it has more than so many steps, and so many times the mean's.
OUTLIER_STEPS, OUTLIER_RATIO = 512, 4
MAX_SERIES_PADDING = 2  # Series share one bucket if the longest is at most so many times the mean.


@dataclass(frozen=True)
class EncodedInputs(ABC):
    sequences: Sequences  # What its ids stand for depends on the kind of input.

    @abstractmethod
    def collator(self, bucket: np.ndarray, steps: int, width: int, shards: int) -> Collate:
        """Returns a function that gives every batch of a bucket's examples one shape."""

    @abstractmethod
    def as_bytes(self) -> Iterator[bytes]:
        """Yields for each input what the network reads of it, so that duplicates can be found."""


@dataclass(frozen=True)
class EncodedWords(EncodedInputs):
    """Texts, as indices into a list of their distinct words."""

    words: WordList
    lexicon: Lexicon
    num_truncated: int = 0

    def batch(self, members: np.ndarray, steps: int, shards: int, capacity: Capacity) -> Batch:
        grid = self.sequences.for_batch(members).reversed(steps)
        return self.lexicon.batch(self.words, grid, shards, capacity)

    def collator(self, bucket: np.ndarray, steps: int, width: int, shards: int) -> Collate:
        """The capacity depends on the data alone, so that a resumed run has the same shapes."""
        random, most = np.random.RandomState(0), np.ones(2)
        for _ in range(TRIAL_BATCHES):
            grid = self.sequences.pick(random.permutation(bucket)[: width // shards]).padded(steps)
            used = np.unique(grid[grid >= 0])
            needed = len(used) + len(SPECIALS), self.words.subwords.lengths[used].sum()
            most = np.maximum(most, needed)
        capacity = Capacity(*(math.ceil(MARGIN * count) for count in most))
        return partial(self.batch, steps=steps, shards=shards, capacity=capacity)

    def unknown_rate(self) -> float:
        return float(np.mean((self.words.ids == UNKNOWN)[self.sequences.ids]))

    def as_bytes(self) -> Iterator[bytes]:
        hashes = np.array([hash(word) for word in self.words.spellings])
        return self.sequences._replace(ids=hashes[self.sequences.ids]).as_bytes()


@dataclass(frozen=True)
class EncodedSeries(EncodedInputs):
    """Series, as indices into an array of all their steps."""

    features: np.ndarray  # [steps, F]

    def batch(self, members: np.ndarray, steps: int) -> Batch:
        grid = self.sequences.for_batch(members).reversed(steps)
        mask = grid >= 0
        return {"series": np.where(mask[..., None], self.features[grid], 0), "steps": mask}

    def collator(self, bucket: np.ndarray, steps: int, width: int, shards: int) -> Collate:
        return partial(self.batch, steps=steps)

    def as_bytes(self) -> Iterator[bytes]:
        return self.sequences._replace(ids=self.features).as_bytes()


@dataclass(frozen=True)
class EncodedTargets:
    """One target for each example, or one for each of its steps."""

    # These are class ids, with -1 for a class that the model lacks, or else index `values`.
    sequences: Sequences
    per_step: bool = False
    values: np.ndarray | None = None  # [K, distinct targets]

    def batch(self, members: np.ndarray, steps: int) -> Batch:
        ids = self.sequences.for_batch(members).reversed(steps if self.per_step else 1)
        if self.values is None:
            return {"targets": ids}
        return {"targets": ids, "values": self.values[:, ids]}


class Bucket(NamedTuple):
    """Examples whose batches have one shape."""

    examples: np.ndarray
    steps: int
    batch_size: int


class LengthSampler:
    """Batches the usual examples by a sampler, and the far longer ones in smaller batches.

    Each doubling of the length halves the batch, so an outlier costs about its own steps, and the
    shapes grow only with the logarithm of the longest.
    """

    def __init__(
        self, lengths: np.ndarray, batch_size: int, sampler_of: Callable[[np.ndarray, int], Sampler]
    ) -> None:
        longest_usual = max(OUTLIER_STEPS, OUTLIER_RATIO * lengths.mean())
        doublings = np.ceil(np.log2(np.maximum(lengths / longest_usual, 1))).astype(int)
        self.buckets: list[Bucket] = []
        self._groups: list[tuple[int, np.ndarray, Sampler]] = []
        for doubling in np.unique(doublings).tolist():
            examples = np.flatnonzero(doublings == doubling)
            size = min(max(batch_size // 2**doubling, 1), len(examples))
            if doubling:
                sampler: Sampler = RandomSampler(len(examples), size)
            else:
                sampler = sampler_of(lengths[examples], size)
            self._groups.append((len(self.buckets), examples, sampler))
            for bucket in sampler.buckets:
                steps = int(lengths[examples[bucket]].max())
                self.buckets.append(Bucket(examples[bucket], steps, size))

    @property
    def has_outliers(self) -> bool:
        return len(self._groups) > 1

    def epoch(self, seed: Seed) -> BatchOrder:
        order = [
            (first_bucket + bucket, np.where(indices >= 0, examples[indices], -1))
            for first_bucket, examples, sampler in self._groups
            for bucket, indices in sampler.epoch(seed)
        ]
        if not self.has_outliers:
            return order
        return [order[index] for index in np.random.RandomState(seed).permutation(len(order))]


@dataclass(frozen=True)
class Examples:
    """A split of examples. One whose class the model lacks is left out of the batches."""

    inputs: EncodedInputs
    targets: EncodedTargets
    kept: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        ids, starts, _ = self.targets.sequences
        is_kept = np.ones(len(starts), bool) if self.targets.per_step else ids[starts] >= 0
        object.__setattr__(self, "kept", np.flatnonzero(is_kept))

    def __len__(self) -> int:
        return len(self.kept)

    def for_scoring(self, shards: int) -> Batches:
        return self.for_training(SCORING_BATCH, shards)

    def overlap(self, train: "Examples") -> float:
        seen = set(train.inputs.as_bytes())
        return float(np.mean([key in seen for key in self.inputs.as_bytes()]))

    def for_training(self, batch_size: int, shards: int) -> Batches:
        sampler = LengthSampler(self.inputs.sequences.lengths[self.kept], batch_size, self._sampler)
        buckets = sampler.buckets

        @cache
        def collator(number: int) -> Collate:
            examples, steps, size = buckets[number]
            return self.inputs.collator(self.kept[examples], steps, round_up(size, shards), shards)

        def epoch(seed: Seed, start: int) -> Iterator[Batch]:
            for number, indices in sampler.epoch(seed)[start:]:
                _, steps, size = buckets[number]
                members = np.full(round_up(size, shards), -1)
                members[:size] = np.where(indices >= 0, self.kept[indices], -1)
                batch = collator(number)(members) | self.targets.batch(members, steps)
                yield batch | {"slots": np.arange(len(members), dtype=np.int32)}

        shapes = []
        if self._has_only_ids and not sampler.has_outliers:
            shapes = [Shape(bucket.steps, 1, 0) for bucket in buckets]
        # A batch of words that outgrows its capacity gets a larger shape.
        uniform = len(buckets) == 1 and (bool(shapes) or isinstance(self.inputs, EncodedSeries))
        count = sum(math.ceil(len(bucket.examples) / bucket.batch_size) for bucket in buckets)
        num_targets = int(np.count_nonzero(self.targets.sequences.ids >= 0))
        batch_size = buckets[0].batch_size
        # A smaller batch counts as a full one with as many positions.
        most_positions = max(bucket.steps * bucket.batch_size for bucket in buckets)
        steps = math.ceil(most_positions / batch_size) + 1
        return Batches(epoch, count, num_targets, batch_size, steps, uniform, shapes)

    @property
    def _has_only_ids(self) -> bool:
        """Whether a batch is only ids and a class, so that one compiled step serves all shapes."""
        is_plain = isinstance(self.inputs, EncodedWords) and self.inputs.lexicon.is_plain
        return is_plain and self.targets.values is None and not self.targets.per_step

    def _sampler(self, lengths: np.ndarray, batch_size: int) -> Sampler:
        has_like_lengths = lengths.max() <= MAX_SERIES_PADDING * lengths.mean()
        if isinstance(self.inputs, EncodedSeries) and has_like_lengths:
            return RandomSampler(len(lengths), batch_size)
        if self._has_only_ids:
            most = TRAINING_BUCKETS
        elif self.targets.per_step:
            most = min(2 + lengths.sum() // WORDS_FOR_A_BUCKET, MOST_BUCKETS)
        else:  # Each further bucket needs three times the work.
            unbucketed_steps = len(lengths) / batch_size * lengths.max()
            most = 2 + max(int(math.log(unbucketed_steps / STEPS_FOR_TWO_BUCKETS, 3)), 0)
        return BucketSampler(lengths, np.ones_like(lengths), batch_size, most)
