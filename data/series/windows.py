"""Windows on a panel, which are drawn as they are needed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.corpus import padded_to
from rnn7.data.series.panel import Panel

SCORING_BATCH = 256
FEWEST_DRAWS, MOST_DRAWS = 2048, 16_384  # in an epoch


class Origins(NamedTuple):
    """Each is where a forecast begins, in steps from its series' start."""

    series: np.ndarray
    steps: np.ndarray
    limits: np.ndarray  # from which on its series' values are not to be seen, even as targets

    def pick(self, which: np.ndarray | slice) -> "Origins":
        return Origins(*(each[which] for each in self))


@dataclass(frozen=True)
class Windows:
    """Those whose targets lie within each series' steps from `firsts` up to `limits`."""

    panel: Panel
    firsts: np.ndarray
    limits: np.ndarray
    horizon: int
    encode: Callable[[Panel, Origins], Batch]
    scales: np.ndarray  # [series, 2]: the deviation, and the seasonal naive forecast's error
    most: int = 2**16  # that are scored; more are thinned evenly
    newest: np.ndarray | None = None  # steps from which on a third of the draws are made

    def __len__(self) -> int:
        return min(int(self._counts(self.firsts, self.horizon).sum()), self.most)

    def scored(self) -> Origins:
        """One for each whole horizon that fits, or one where none does."""
        counts = self._counts(self.firsts, self.horizon)
        return self._at(
            np.linspace(0, counts.sum() - 1, len(self)).round().astype(int), self.firsts, counts
        )

    def drawn(self, random: np.random.RandomState, count: int) -> Origins:
        """A window may run past its limit, where its targets are masked."""
        parts = (
            [(self.firsts, count)]
            if self.newest is None
            else [(self.firsts, count - count // 3), (self.newest, count // 3)]
        )
        found = []
        for firsts, size in parts:
            counts = self._counts(firsts, 1)
            found.append(self._at(random.randint(counts.sum(), size=size), firsts, counts))
        return Origins(*map(np.concatenate, zip(*found, strict=True)))

    def for_training(self, batch_size: int, shards: int) -> "WindowBatches":
        draws = int(np.clip(self._counts(self.firsts, 1).sum(), FEWEST_DRAWS, MOST_DRAWS))
        return WindowBatches(self, batch_size, shards, -(-draws // batch_size), None)

    def for_scoring(self, shards: int) -> "WindowBatches":
        return WindowBatches(
            self, SCORING_BATCH, shards, -(-len(self) // SCORING_BATCH), self.scored()
        )

    def share_in(self, other: Any) -> float:
        return 0  # splits are by time

    def _counts(self, firsts: np.ndarray, room: int) -> np.ndarray:
        return np.where(self.limits > firsts, np.maximum(self.limits - firsts - room + 1, 1), 0)

    def _at(self, numbers: np.ndarray, firsts: np.ndarray, counts: np.ndarray) -> Origins:
        series = np.searchsorted(ends := counts.cumsum(), numbers, "right")
        return Origins(
            series, firsts[series] + numbers - (ends - counts)[series], self.limits[series]
        )


class WindowBatches:
    uniform = True

    def __init__(
        self, windows: Windows, size: int, shards: int, count: int, fixed: Origins | None
    ) -> None:
        self.windows, self.count, self.fixed = windows, count, fixed
        self.columns, self.width = size, padded_to(size, shards)
        self.tokens = count * size * windows.horizon
        if fixed is not None:
            self.tokens = sum(int(each["mask"].sum()) for each in self.epoch((0, 0), 0))
        self.steps = len(next(self.epoch((0, 0), 0))["segments"])

    def __len__(self) -> int:
        return self.count

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        for number in range(start, self.count):
            if self.fixed is None:
                origins = self.windows.drawn(np.random.RandomState([*seed, number]), self.columns)
            else:
                origins = self.fixed.pick(slice(number * self.columns, (number + 1) * self.columns))
            batch = self.windows.encode(self.windows.panel, padded(origins, self.width))
            yield batch | {"slots": np.arange(self.width, dtype=np.int32)}


def padded(origins: Origins, width: int) -> Origins:
    """With windows that see nothing."""
    return Origins(*(np.pad(each, (0, width - len(each))) for each in origins))


def gather(
    array: np.ndarray, panel: Panel, origins: Origins, steps: range, limits: np.ndarray
) -> np.ndarray:
    """[B, steps, ...] of a panel's array around each origin, with NaN outside 0 to `limits`."""
    places = origins.steps[:, None] + np.arange(steps.start, steps.stop)
    found = array.take(places + panel.starts[origins.series, None], axis=0, mode="clip")
    found[(places < 0) | (places >= limits[:, None])] = np.nan
    return found
