"""Batches of windows from recordings, for truncated BPTT.

A segment is a range of rows that the network reads from a zero state, one window after another.
Segments are queued in the slots of a batch, and the hidden state is carried within each.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rnn7.data.batch import Batch, Batches, Field, Seed, round_up

FIELDS = {
    "series": Field(np.float32, axis=-2, padding=0),  # [T, B, F]
    "steps": Field(bool, padding=False),  # [T, B]: false after the end of a segment.
    "resets": Field(bool, padding=False),  # [B]: true where a segment starts.
    "targets": Field(np.int32, counted=True),  # [T, B]: a class, or 0; -1 where there is none.
    "values": Field(np.float32),  # [K, T, B], if the targets are numbers. NaN is missing.
}
SCORING_WINDOW, SCORING_BATCH = 256, 16
SHORT_WINDOW, MANY_RECORDINGS = 16, 1000  # Many short recordings would be nearly all padding.
MIN_BATCHES = 100  # An epoch has at least so many, so that little data is not validated too often.
MAX_SEGMENT_WINDOWS = 8
WARM_UP_SHARE = 0.25  # of the first window of a segment that starts within its recording


class Segments(NamedTuple):
    """Row numbers, in all recordings end to end. The rows before `scored_from` have no loss."""

    starts: np.ndarray
    scored_from: np.ndarray
    stops: np.ndarray


class Window(NamedTuple):
    """Where one batch comes from."""

    rows: np.ndarray  # [T, B]
    is_real: np.ndarray  # [T, B]
    is_scored: np.ndarray  # [T, B]
    resets: np.ndarray  # [B]

    def inputs(self, features: np.ndarray) -> Batch:
        series = features.take(self.rows, axis=0)
        return {"series": series, "steps": self.is_real, "resets": self.resets}


@dataclass(frozen=True)
class Schedule:
    """For each batch and slot, the part of a segment that is still to be read."""

    remaining: Segments  # Each of its arrays is [batches, B].
    resets: np.ndarray  # [batches, B]
    length: int  # of a window

    @classmethod
    def of(cls, segments: Segments, batch_size: int, length: int, shards: int = 1) -> "Schedule":
        """Gives each segment in turn to the slot that is free first."""
        counts = -(-(segments.stops - segments.starts) // length)
        free = [(0, slot) for slot in range(batch_size)]
        firsts, slots = np.zeros((2, len(counts)), int)
        for index, count in enumerate(counts.tolist()):
            first, slot = free[0]
            heapq.heapreplace(free, (first + count, slot))
            firsts[index], slots[index] = first, slot

        owners = np.arange(len(counts)).repeat(counts)  # This is the segment of each window.
        offsets = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
        places = firsts[owners] + offsets, slots[owners]
        shape = max(free)[0], round_up(batch_size, shards)
        remaining, resets = Segments(*np.zeros((3, *shape), int)), np.ones(shape, bool)
        remaining.starts[places] = segments.starts[owners] + offsets * length
        remaining.scored_from[places] = segments.scored_from[owners]
        remaining.stops[places] = segments.stops[owners]
        resets[places] = offsets == 0
        return cls(remaining, resets, length)

    @classmethod
    def of_recordings(cls, lengths: np.ndarray, shards: int = 1) -> "Schedule":
        """Reads each recording once and whole. The longest go first, so the slots end together."""
        order = np.argsort(-lengths, kind="stable")
        stops = lengths.cumsum()[order]
        starts = stops - lengths[order]
        has_several = lengths.sum() >= SCORING_BATCH // 4 * lengths.max()
        batch_size = SCORING_BATCH if has_several else 1
        are_short = len(lengths) >= MANY_RECORDINGS and lengths.mean() <= 2 * SHORT_WINDOW
        length = SHORT_WINDOW if are_short else SCORING_WINDOW
        return cls.of(Segments(starts, starts, stops), batch_size, length, shards)

    def __len__(self) -> int:
        return len(self.resets)

    @property
    def batch_size(self) -> int:
        return self.resets.shape[1]

    def window(self, number: int) -> Window:
        starts, scored_from, stops = (array[number] for array in self.remaining)
        rows = starts + np.arange(self.length)[:, None]
        is_real = rows < stops
        is_scored = is_real & (rows >= scored_from)
        return Window(np.where(is_real, rows, 0), is_real, is_scored, self.resets[number])


@dataclass(frozen=True)
class EncodedRecordings:
    """A split of recordings, end to end."""

    lengths: np.ndarray
    features: np.ndarray  # [rows, F]
    targets: np.ndarray  # [rows]: a class, or 0 for numbers; -1 where a row has no target.
    values: np.ndarray | None  # [K, rows], if the targets are numbers.
    window_length: int

    def __len__(self) -> int:
        return len(self.scored_rows)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def scored_rows(self) -> np.ndarray:
        return np.flatnonzero(self.targets >= 0)

    def for_training(self, batch_size: int, shards: int) -> Batches:
        length = min(self.window_length, int(self.lengths.max()))
        num_windows = int((-(-self.lengths // length)).sum())
        count = max(-(-num_windows // batch_size), MIN_BATCHES)

        def schedule(seed: Seed) -> Schedule:
            segments = self._random_segments(seed, count, batch_size, length)
            return Schedule.of(segments, batch_size, length, shards)

        def epoch(seed: Seed, start: int) -> Iterator[Batch]:
            windows = map(schedule(seed).window, range(start, count))
            return map(self._batch, windows)

        # Epochs differ a little in their number of targets. Any one serves to scale the loss.
        starts, scored_from, stops = (array[:count] for array in schedule((0, 0)).remaining)
        bounds = np.maximum(starts, scored_from), np.minimum(starts + length, stops)
        firsts, lasts = np.searchsorted(self.scored_rows, bounds)
        num_targets = max(int((lasts - firsts).clip(0).sum()), 1)
        return Batches(epoch, count, num_targets, batch_size, length)

    def for_scoring(self, shards: int) -> Batches:
        schedule = Schedule.of_recordings(self.lengths, shards)

        def epoch(seed: Seed, start: int) -> Iterator[Batch]:
            return map(self._batch, map(schedule.window, range(start, len(schedule))))

        return Batches(epoch, len(schedule), len(self), schedule.batch_size, schedule.length)

    def overlap(self, train: "EncodedRecordings") -> float:
        """Counts the recordings that are copies of training ones."""
        seen = set(train._hashes())
        return float(np.mean([digest in seen for digest in self._hashes()]))

    def _hashes(self) -> Iterator[int]:
        for features in np.split(self.features, self.starts[1:]):
            yield hash(features.tobytes())

    def _random_segments(self, seed: Seed, count: int, batch_size: int, length: int) -> Segments:
        """Draws enough for `count` batches. Each is placed round a row that has a target.

        A segment that starts within its recording cannot know the state there, so its first rows
        only warm the hidden state up.
        """
        random, size = np.random.RandomState(seed), (count + MAX_SEGMENT_WINDOWS) * batch_size
        anchors = self.scored_rows[random.randint(len(self), size=size)]
        lengths = length * random.randint(1, MAX_SEGMENT_WINDOWS + 1, size)
        warm_up = int(WARM_UP_SHARE * length)
        recordings = np.searchsorted(self.starts, anchors, side="right") - 1
        firsts = self.starts[recordings]
        ends = firsts + self.lengths[recordings]
        starts = np.minimum(anchors - random.randint(warm_up, lengths), ends - lengths)
        starts = np.maximum(starts, firsts)
        scored_from = np.where(starts > firsts, starts + warm_up, starts)
        return Segments(starts, scored_from, np.minimum(starts + lengths, ends))

    def _batch(self, window: Window) -> Batch:
        batch = window.inputs(self.features)
        batch["targets"] = np.where(window.is_scored, self.targets[window.rows], np.int32(-1))
        if self.values is not None:
            batch["values"] = self.values.take(window.rows, axis=1)
        return batch | {"slots": np.arange(len(window.resets), dtype=np.int32)}
