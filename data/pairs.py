"""Prompts and replies as ids, and their batches."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rnn7.data.batch import VALUES_AT_ONCE, Batch, Batches, Seed, Shape, round_up
from rnn7.data.samplers import BucketSampler
from rnn7.data.sequences import Sequences
from rnn7.data.vocabulary import END, UNKNOWN

TRAINING_BUCKETS, SCORING_BUCKETS, SCORING_BATCH = 8, 3, 64


@dataclass(frozen=True)
class Pairs:
    """A split for a decoder. For a model of separate lines, the prompts are empty."""

    prompts: Sequences
    replies: Sequences
    num_truncated: int = 0  # So many texts were cut to --maxLength.

    def __len__(self) -> int:
        return len(self.prompts.lengths)

    def for_training(self, batch_size: int, shards: int) -> Batches:
        return self._batches(batch_size, shards, TRAINING_BUCKETS)

    def for_scoring(self, shards: int) -> Batches:
        return self._batches(SCORING_BATCH, shards, SCORING_BUCKETS)

    def overlap(self, train: "Pairs") -> float:
        counts = Counter(self._as_bytes())
        return sum(counts.pop(pair, 0) for pair in train._as_bytes()) / len(self)

    def target_counts(self, vocab_size: int) -> np.ndarray:
        """Counts how often each token is a target. The replies lie among the prompts' ids."""
        ids, starts, lengths = self.replies
        edges = np.zeros(len(ids) + 1, np.int8)
        edges[starts] += 1
        edges[starts + lengths] -= 1
        is_in_a_reply = edges.cumsum(dtype=np.int8)[:-1] > 0
        counts = np.bincount(ids[is_in_a_reply], minlength=vocab_size)
        counts[END] += len(self)
        return counts

    def unknown_rate(self) -> float:
        """Returns the share of unknown tokens. With one vocabulary, it counts the replies' too."""
        return float(np.mean(self.prompts.ids == UNKNOWN))

    def _as_bytes(self) -> Iterator[tuple[bytes, bytes]]:
        return zip(self.prompts.as_bytes(), self.replies.as_bytes(), strict=True)

    def _batches(self, batch_size: int, shards: int, max_buckets: int) -> Batches:
        batch_size = min(batch_size, len(self))
        width = round_up(batch_size, shards)
        padding = (0, 0), (0, width - batch_size)
        target_lengths = self.replies.lengths + 1
        sampler = BucketSampler(self.prompts.lengths, target_lengths, batch_size, max_buckets)

        def shape_of(bucket: np.ndarray) -> Shape:
            members = np.pad(sampler.deal(bucket), padding, constant_values=-1)
            lengths = np.where(members >= 0, target_lengths[members], 0)
            packed = lengths.reshape(len(lengths), shards, -1).sum(axis=2).max()
            return Shape(int(self.prompts.lengths[bucket].max()), int(lengths.max()), int(packed))

        shapes = [shape_of(bucket) for bucket in sampler.buckets]
        steps = max(shape.source_steps + shape.target_steps for shape in shapes)
        at_once = -(-VALUES_AT_ONCE // (steps * width))

        def epoch(seed: Seed, start: int) -> Iterator[Batch]:
            plan = sampler.epoch(seed)
            for first in range(start, len(plan), at_once):
                upcoming, by_bucket = plan[first : first + at_once], defaultdict(list)
                for bucket, members in upcoming:
                    by_bucket[bucket].append(members)
                collated = {}
                for bucket, rows in by_bucket.items():
                    members = np.pad(rows, padding, constant_values=-1)
                    collated[bucket] = self._collate(members, shapes[bucket], shards)
                yield from (next(collated[bucket]) for bucket, _ in upcoming)

        count, num_targets = -(-len(self) // batch_size), int(target_lengths.sum())
        return Batches(epoch, count, num_targets, batch_size, steps, len(shapes) == 1, shapes)

    def _collate(self, members: np.ndarray, shape: Shape, shards: int) -> Iterator[Batch]:
        """Makes the batches of `members` [batches, B] as one wide batch, and then cuts that up."""
        (count, width), flat = members.shape, members.ravel()
        wide = self.replies.for_batch(flat).for_decoder(shape.target_steps)
        for grid in wide.values():
            grid[:, flat < 0] = -1
        if shape.source_steps:
            wide["source"] = self.prompts.for_batch(flat).reversed(shape.source_steps)
        stacks = {
            name: grid.reshape(len(grid), count, width).swapaxes(0, 1).copy()
            for name, grid in wide.items()
        }
        positions = _target_positions(wide["targets"], count * shards, shape.packed)
        stacks["positions"] = positions.reshape(count, -1)
        stacks["slots"] = np.tile(np.arange(width, dtype=np.int32), (count, 1))
        for index in range(count):
            yield {name: stack[index] for name, stack in stacks.items()}


def _target_positions(targets: np.ndarray, shards: int, packed: int) -> np.ndarray:
    """Returns [shards, packed]: the flat indices of the targets [T, B] within each shard."""
    by_shard = (targets >= 0).reshape(len(targets), shards, -1)
    mask = by_shard.swapaxes(0, 1).reshape(shards, -1)
    positions = np.full((shards, packed), -1, np.int32)
    positions[np.arange(packed) < mask.sum(axis=1)[:, None]] = mask.nonzero()[1]
    return positions
