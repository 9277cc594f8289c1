"""A forecaster's windows on its series. They are drawn as they are needed, and never stored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rnn7.data.batch import Batch, Batches, Seed, round_up
from rnn7.data.series.panel import Panel

SCORING_BATCH, MOST_SCORED = 256, 2**16
FEWEST_DRAWS, MOST_DRAWS = 2048, 16_384  # The windows in one epoch.


class Origins(NamedTuple):
    """The points at which forecasts begin, as arrays [N]."""

    series: np.ndarray
    steps: np.ndarray  # These count from the start of the series.
    limits: np.ndarray  # From this step on, the values must not be seen, even as targets.

    def chunks(self, size: int) -> Iterator["Origins"]:
        for start in range(0, len(self.series), size):
            yield Origins(*(array[start : start + size] for array in self))

    def padded(self, size: int) -> "Origins":
        """Fills them up with windows that see nothing."""
        return Origins(*(np.pad(array, (0, size - len(array))) for array in self))


@dataclass(frozen=True)
class Windows:
    """The windows whose targets lie between the steps `firsts` and `limits` of each series."""

    panel: Panel
    firsts: np.ndarray
    limits: np.ndarray
    horizon: int
    scales: np.ndarray  # [series, 2]: the standard deviation, and the seasonal naive error.
    max_scored: int = MOST_SCORED  # If there are more, they are thinned out evenly.
    newest: np.ndarray | None = None  # If it is given, a third of the draws start from here on.

    def __len__(self) -> int:
        return min(int(self._counts(self.firsts, self.horizon).sum()), self.max_scored)

    def scored(self) -> Origins:
        """Returns an origin for each whole horizon that fits, or a single one where none does."""
        counts = self._counts(self.firsts, self.horizon)
        numbers = np.linspace(0, counts.sum() - 1, len(self)).round().astype(int)
        return self._origins(numbers, self.firsts, counts)

    def drawn(self, random: np.random.RandomState, count: int) -> Origins:
        """Returns random origins. Their targets may run past the limit, and are masked there."""

        def draw(firsts: np.ndarray, size: int) -> Origins:
            counts = self._counts(firsts, 1)
            return self._origins(random.randint(counts.sum(), size=size), firsts, counts)

        if self.newest is None:
            return draw(self.firsts, count)
        parts = draw(self.firsts, count - count // 3), draw(self.newest, count // 3)
        return Origins(*map(np.concatenate, zip(*parts, strict=True)))

    def share_with_values(self, lookback: int) -> float:
        """Returns the share of the scored windows that have a value to read and one to forecast."""
        origins = self.scored()
        starts = self.panel.starts[origins.series]
        counts = np.append(0, np.cumsum(~np.isnan(self.panel.values)))  # The values before a row.
        first = counts[starts + np.maximum(origins.steps - lookback, 0)]
        origin = counts[starts + origins.steps]
        last = counts[starts + np.minimum(origins.steps + self.horizon, origins.limits)]
        return float(np.mean((first < origin) & (origin < last)))

    def num_values(self) -> int:
        return int(self._counts(self.firsts, 1).sum())

    def _counts(self, firsts: np.ndarray, num_targets: int) -> np.ndarray:
        fitting = np.maximum(self.limits - firsts - num_targets + 1, 1)
        return np.where(self.limits > firsts, fitting, 0)

    def _origins(self, numbers: np.ndarray, firsts: np.ndarray, counts: np.ndarray) -> Origins:
        """Finds windows by their numbers, which run through all series in turn."""
        ends = counts.cumsum()
        series = np.searchsorted(ends, numbers, "right")
        steps = firsts[series] + numbers - (ends - counts)[series]
        return Origins(series, steps, self.limits[series])


@dataclass(frozen=True)
class EncodedWindows:
    """A split for a forecaster."""

    windows: Windows
    encode: Callable[[Origins], Batch]

    def __len__(self) -> int:
        return len(self.windows)

    def for_training(self, batch_size: int, shards: int) -> Batches:
        draws = int(np.clip(self.windows.num_values(), FEWEST_DRAWS, MOST_DRAWS))
        count = -(-draws // batch_size)

        def epoch(seed: Seed, start: int) -> Iterator[Batch]:
            for number in range(start, count):
                origins = self.windows.drawn(np.random.RandomState([*seed, number]), batch_size)
                yield self._batch(origins, round_up(batch_size, shards))

        num_targets = count * batch_size * self.windows.horizon
        steps = len(next(epoch((0, 0), 0))["segments"])
        return Batches(epoch, count, num_targets, batch_size, steps)

    def for_scoring(self, shards: int) -> Batches:
        chunks = list(self.windows.scored().chunks(SCORING_BATCH))

        def epoch(seed: Seed, start: int) -> Iterator[Batch]:
            for origins in chunks[start:]:
                yield self._batch(origins, round_up(SCORING_BATCH, shards))

        num_targets = sum(int(batch["mask"].sum()) for batch in epoch((0, 0), 0))
        steps = len(next(epoch((0, 0), 0))["segments"])
        return Batches(epoch, len(chunks), num_targets, SCORING_BATCH, steps)

    def overlap(self, train: Any) -> float:
        return 0  # Series are split by time.

    def _batch(self, origins: Origins, width: int) -> Batch:
        return self.encode(origins.padded(width)) | {"slots": np.arange(width, dtype=np.int32)}


def values_before(panel: Panel, origins: Origins, count: int) -> np.ndarray:
    """Returns [B, count]: the past of each origin."""
    return gather(panel.values, panel, origins, range(-count, 0), origins.steps)


def values_from(panel: Panel, origins: Origins, count: int) -> np.ndarray:
    """Returns [B, count]: what a forecast from each origin should have said."""
    return gather(panel.values, panel, origins, range(count), origins.limits)


def gather(
    array: np.ndarray, panel: Panel, origins: Origins, steps: range, limits: np.ndarray
) -> np.ndarray:
    """Returns [B, steps, ...] of a panel's array around each origin, and NaN outside its limits."""
    places = origins.steps[:, None] + np.arange(steps.start, steps.stop)
    values = array.take(places + panel.starts[origins.series, None], axis=0, mode="clip")
    values[(places < 0) | (places >= limits[:, None])] = np.nan
    return values
