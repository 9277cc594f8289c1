"""Batches of prompts and replies, in a handful of shapes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnn7.data.batch import AHEAD, Batch, Shape
from rnn7.data.corpus import padded_to
from rnn7.data.vocabulary import END

TRAINING_SHAPES, SCORING_SHAPES, SCORING_BATCH = 8, 3, 64
USUAL_PROMPT = 128  # tokens; shorter prompts share one shape, so a chat never waits for a compile
WORTH_A_SHAPE = 400  # steps of time that a further shape must save in each epoch


class Sequences(NamedTuple):
    """Sequences of ids, end to end in one array."""

    ids: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    def pick(self, which: np.ndarray) -> "Sequences":
        return Sequences(self.ids, self.starts[which], self.lengths[which])

    def emptied(self) -> "Sequences":
        return self._replace(lengths=np.zeros_like(self.lengths))

    def each(self) -> Iterator[bytes]:
        spans = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return (self.ids[start : start + length].tobytes() for start, length in spans)

    def grid(self, steps: int, columns: int) -> np.ndarray:
        """[T, B], padded with -1 on the right."""
        grid, times = np.full((steps, columns), -1, np.int32), np.arange(steps)[:, None]
        if len(self.ids):
            ids = self.ids.take(self.starts + times, mode="clip")
            np.copyto(grid[:, : len(self.starts)], ids, where=times < self.lengths)
        return grid

    @classmethod
    def of(cls, sequences: list[list[int]]) -> "Sequences":
        lengths = np.array(list(map(len, sequences)))
        ids = np.array([each for sequence in sequences for each in sequence], np.int32)
        return cls(ids, lengths.cumsum() - lengths, lengths)


def power_of_two(count: int) -> int:
    """A length to pad to, so that few shapes are compiled."""
    return 1 << max(count - 1, 7).bit_length()


def source_grid(prompts: Sequences, steps: int, columns: int) -> np.ndarray:
    """Reversed and so padded on the left: a reply starts right after its prompt's first word."""
    return prompts.grid(steps, columns)[::-1].copy()


def in_reading_order(grid: np.ndarray) -> np.ndarray:
    """From a `source_grid` to [B, S], padded on the right, and only as long as it must be."""
    steps = max(int(np.count_nonzero(grid.max(axis=1) >= 0)), 1)
    return grid[::-1][:steps].T


def reply_grids(replies: Sequences, steps: int, columns: int) -> Batch:
    """`steps` has room for END, which follows the targets and precedes the inputs."""
    targets, count = replies.grid(steps, columns), len(replies.lengths)
    inputs = np.roll(targets, 1, axis=0)
    inputs[0, :count] = targets[replies.lengths, np.arange(count)] = END
    return {"inputs": inputs, "targets": targets}


@dataclass(frozen=True)
class Pairs:
    """Separate lines have empty prompts, and labelled texts have empty replies."""

    prompts: Sequences
    replies: Sequences
    labels: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.prompts.lengths)

    def for_training(self, batch_size: int, shards: int) -> "PairBatches":
        return PairBatches(self, batch_size, shards, TRAINING_SHAPES)

    def for_scoring(self, shards: int) -> "PairBatches":
        return PairBatches(self, SCORING_BATCH, shards, SCORING_SHAPES)

    def share_in(self, other: "Pairs") -> float:
        own = Counter(zip(self.prompts.each(), self.replies.each(), strict=True))
        theirs = zip(other.prompts.each(), other.replies.each(), strict=True)
        return sum(own.pop(pair) for pair in theirs if pair in own) / len(self)


class PairBatches:
    """Groups pairs of like lengths, with one shape for each group.

    Within a group every batch takes one pair from each stratum of reply length. All then hold
    about as many targets, so one packed size fits them closely, in every epoch.
    """

    def __init__(self, pairs: Pairs, batch_size: int, shards: int, most_shapes: int) -> None:
        self.pairs, self.shards = pairs, shards
        self.columns = min(batch_size, len(pairs))
        self.width = padded_to(self.columns, shards)
        lengths = np.stack([pairs.prompts.lengths, pairs.replies.lengths + 1])
        self.targets = lengths[1]
        self.tokens = int(self.targets.sum())
        self.groups = _groups(lengths, self.columns, most_shapes)
        self.shapes = [
            Shape(int(lengths[0, group].max()), int(lengths[1, group].max()), self._packed(group))
            for group in self.groups
        ]
        self.steps = int(max(shape.source_steps + shape.target_steps for shape in self.shapes))
        self.uniform = len(self.groups) == 1

    def __len__(self) -> int:
        return -(-len(self.pairs) // self.columns)

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        random = np.random.RandomState(seed)  # unlike Generator, the same in every NumPy
        plan = [
            (members, shape)
            for group, shape in zip(self.groups, self.shapes, strict=True)
            for members in self._deal(random.permutation(group))
        ]
        order, ahead = (
            random.permutation(len(plan))[start:].tolist(),
            -(-AHEAD // (self.steps * self.width)),
        )
        for some in (order[at : at + ahead] for at in range(0, len(order), ahead)):
            by_shape = defaultdict(list)
            for members, shape in map(plan.__getitem__, some):
                by_shape[shape].append(members)
            made = {shape: self._batches(np.array(it), shape) for shape, it in by_shape.items()}
            yield from (next(made[plan[index][1]]) for index in some)

    def _deal(self, group: np.ndarray) -> np.ndarray:
        """The pairs [batches, B] of each batch, with -1 at the end of a short one."""
        ranked = group[np.argsort(-self.targets[group], kind="stable")]
        strata = np.pad(ranked, (0, -len(group) % self.columns), constant_values=-1)
        strata = strata.reshape(self.columns, -1)
        strata[1::2] = strata[1::2, ::-1].copy()  # so that no batch gets the longest of each
        # A shard is a slice of neighbouring columns. Scattering the strata (by the golden ratio)
        # gives each shard both long and short replies. The stratum with padding stays at the end.
        full = len(group) // strata.shape[1]
        mixed = np.argsort(np.arange(full) * 0.618 % 1)
        return np.concatenate([strata[mixed], strata[full:]]).T

    def _packed(self, group: np.ndarray) -> int:
        members = self._deal(group)
        counts = np.where(members >= 0, self.targets[members], 0)
        counts = np.pad(counts, ((0, 0), (0, self.width - self.columns)))
        return int(counts.reshape(len(counts), self.shards, -1).sum(axis=2).max())

    def _batches(self, members: np.ndarray, shape: Shape) -> Iterator[Batch]:
        """From their pairs [batches, B]. They are made as one wide batch, which is then cut up."""
        members = np.pad(members, ((0, 0), (0, self.width - self.columns)), constant_values=-1)
        count, flat = len(members), members.ravel()
        fitting = np.where(flat < 0, flat.max(), flat)  # a padding column is blanked below
        grids, labels = {}, self.pairs.labels
        if labels is None:
            grids = reply_grids(self.pairs.replies.pick(fitting), shape.target_steps, len(flat))
        if shape.source_steps:
            prompts = self.pairs.prompts.pick(fitting)
            grids["source"] = source_grid(prompts, shape.source_steps, len(flat))
        for grid in grids.values():
            grid[:, flat < 0] = -1
        stacks = {
            name: it.reshape(len(it), count, -1).swapaxes(0, 1).copy() for name, it in grids.items()
        }
        if labels is None:
            stacks["positions"] = self._positions(grids["targets"], count, shape.packed)
        else:
            stacks["targets"] = np.where(members < 0, -1, labels[members])[:, None]
        stacks["slots"] = np.tile(np.arange(self.width, dtype=np.int32), (count, 1))
        return (dict(zip(stacks, each, strict=True)) for each in zip(*stacks.values(), strict=True))

    def _positions(self, targets: np.ndarray, count: int, packed: int) -> np.ndarray:
        """Of the targets [T, count * B] within each shard of each of `count` batches."""
        by_shard = (targets >= 0).reshape(len(targets), count * self.shards, -1)
        mask = by_shard.swapaxes(0, 1).reshape(count * self.shards, -1)
        positions = np.full((len(mask), packed), -1, np.int32)
        positions[np.arange(packed) < mask.sum(axis=1)[:, None]] = mask.nonzero()[1]
        return positions.reshape(count, -1)


def _groups(lengths: np.ndarray, batch_size: int, most: int) -> list[np.ndarray]:
    """Splits the pairs again and again, by prompt or reply length, where it saves most padding."""

    def best_split(group: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        options = [(0, group, group[:0])]
        cuts = np.arange(batch_size, len(group), batch_size)  # so only one batch is short
        for side in lengths if len(cuts) else ():
            ranked = group[np.argsort(side[group], kind="stable")]
            saved = (side[ranked[-1]] - side[ranked[cuts - 1]]) * (cuts // batch_size)
            options.append((saved.max(), *np.split(ranked, [cuts[saved.argmax()]])))  # type: ignore[arg-type]
        return max(options, key=lambda option: option[0])

    splits = [best_split(np.arange(lengths.shape[1]))]
    while len(splits) < most:
        splits.sort(key=lambda split: split[0])
        if splits[-1][0] < WORTH_A_SHAPE:
            break
        splits += map(best_split, splits.pop()[1:])
    return [np.concatenate(split[1:]) for split in splits]
