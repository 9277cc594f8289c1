"""Time series of one frequency, concatenated in one array."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rnn7.data.series.frequency import Frequency


@dataclass(frozen=True)
class Panel:
    """Each series has a row for every step from its first to its last. NaN is a missing value."""

    names: list[str]
    frequency: Frequency
    firsts: np.ndarray  # [series]: the position in time of each series' first row
    lengths: np.ndarray  # [series]
    values: np.ndarray  # [rows]
    covariates: np.ndarray  # [rows, covariates]: the future covariates, and then the past ones

    @cached_property
    def starts(self) -> np.ndarray:
        """The index of each series' first row."""
        return self.lengths.cumsum() - self.lengths

    def series(self, index: int) -> np.ndarray:
        start = self.starts[index]
        return self.values[start : start + self.lengths[index]]

    def all_series(self) -> list[np.ndarray]:
        """Return the values of every series."""
        return np.split(self.values, self.starts[1:])

    def until(self, ends: np.ndarray) -> list[np.ndarray]:
        """Return the values of every series before its entry in `ends`."""
        return [values[:end] for values, end in zip(self.all_series(), ends, strict=True)]

    def select(self, series: list[int]) -> "Panel":
        """Return a panel of only these series, in this order."""
        rows = np.concatenate([self.starts[i] + np.arange(self.lengths[i]) for i in series])
        return Panel(
            [self.names[index] for index in series],
            self.frequency,
            self.firsts[series],
            self.lengths[series],
            self.values[rows],
            self.covariates[rows],
        )

    def ends(self) -> np.ndarray:
        """Return each series' length up to its last value. Later rows hold only covariates."""
        return np.array([end_of(values) for values in self.all_series()])


def end_of(values: np.ndarray) -> int:
    """Return the number of steps up to the last one that has a value in any channel."""
    observed_steps = np.nonzero(~np.isnan(values))[0]
    return int(observed_steps[-1]) + 1 if len(observed_steps) else 0
