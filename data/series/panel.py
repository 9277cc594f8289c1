"""Series of one clock, end to end in one array."""

from dataclasses import dataclass

import numpy as np

from rnn7.data.series.frequency import Frequency


@dataclass(frozen=True)
class Panel:
    """A series has a row for every step from its first to its last. NaN is a gap."""

    names: list[str]
    clock: Frequency
    firsts: np.ndarray  # [series]: the clock's position at each one's first row
    lengths: np.ndarray  # [series]
    values: np.ndarray  # [rows]
    inputs: np.ndarray  # [rows, inputs]: those known ahead, and then those known only so far

    @property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    def series(self, number: int) -> np.ndarray:
        start = self.lengths[:number].sum()
        return self.values[start : start + self.lengths[number]]

    def each(self) -> list[np.ndarray]:
        return np.split(self.values, self.starts[1:])

    def ends(self) -> np.ndarray:
        """Each one's steps up to its last value. Later rows hold only inputs."""
        return np.array([end_of(each) for each in self.each()])


def end_of(values: np.ndarray) -> int:
    """The steps up to the last that has a value, in any channel."""
    steps = np.nonzero(~np.isnan(values))[0]
    return int(steps[-1]) + 1 if len(steps) else 0
