"""What a forecaster remembers of its training series, so that a test scores only later rows."""

from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnn7.data.series.panel import Panel
from rnn7.tasks.preprocessor import Header

# A series is recognised by a weighted mean of its last values, which does not disclose them. The
# weights are irrational, so that other values hardly ever have the same mean.
SIGNATURE_WEIGHTS = np.exp(np.arange(16) / 16) / np.exp(np.arange(16) / 16).sum()
ROUNDING = 1e-12
ARRAY_PREFIX = "history_"


@dataclass(frozen=True, eq=False)
class History:
    """It has an entry for each series that trained or validated the model."""

    names: list[str] = field(default_factory=list)
    ends: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # As positions in time.
    lengths: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    signatures: np.ndarray = field(default_factory=lambda: np.zeros(0))
    scales: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # As in `Windows`.

    @classmethod
    def of(cls, panel: Panel, lengths: np.ndarray, scales: np.ndarray) -> Self:
        """Records the first `lengths` steps of each series."""
        series, all_values = np.flatnonzero(lengths), panel.all_series()
        return cls(
            [panel.names[index] for index in series],
            (panel.firsts + lengths)[series].astype(np.int64),
            lengths[series].astype(np.int64),
            np.array([_signature(all_values[index][: lengths[index]]) for index in series]),
            scales[series],
        )

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns what a model file stores. The names are the bytes of their text."""
        if not self.names:
            return {}
        arrays = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        text = "\0".join(self.names).encode(errors="surrogatepass")
        arrays["names"] = np.frombuffer(text, np.uint8)
        return {ARRAY_PREFIX + name: array for name, array in arrays.items()}

    @classmethod
    def from_header(cls, header: Header) -> Self:
        """The history of a model from before format 4 is empty."""
        arrays = {
            name.removeprefix(ARRAY_PREFIX): np.array(array)
            for name, array in header.get("arrays", {}).items()
        }
        if not arrays:
            return cls()
        names = arrays.pop("names").tobytes().decode(errors="surrogatepass").split("\0")
        return cls(names, **arrays)

    def after(self, earlier: Self) -> Self:
        """Adds the history of the model that this one started from. The later end counts."""
        ends = np.concatenate([earlier.ends, self.ends])
        names = earlier.names + self.names
        latest = {names[index]: index for index in np.argsort(ends, kind="stable")}
        kept = list(latest.values())
        return type(self)(
            list(latest),
            ends[kept],
            np.concatenate([earlier.lengths, self.lengths])[kept],
            np.concatenate([earlier.signatures, self.signatures])[kept],
            np.concatenate([earlier.scales, self.scales])[kept],
        )

    def find(self, panel: Panel, has_times: bool) -> tuple[np.ndarray, np.ndarray]:
        """Returns each series' entry, or -1 if it is new, and how many of its steps were learnt."""
        entry_of = {name: entry for entry, name in enumerate(self.names)}
        entries = np.array([entry_of.get(name, -1) for name in panel.names])
        learnt = np.zeros(len(entries), int)
        for index, values in enumerate(panel.all_series()):
            entry = entries[index]
            if entry < 0:
                continue
            if not has_times:
                learnt[index] = self._end_by_values(entry, values)
                continue
            end = max(self.ends[entry] - panel.firsts[index], 0)
            if self._is_another_series(entry, values, end):
                entries[index] = -1
            else:
                learnt[index] = end
        return entries, learnt

    def _is_another_series(self, entry: int, values: np.ndarray, end: int) -> bool:
        """Two shops' files may both have a `sales`. Revised values differ less than theirs do."""
        if not min(self.lengths[entry], len(SIGNATURE_WEIGHTS)) <= end <= len(values):
            return False
        signature, (_, naive_error) = self.signatures[entry], self.scales[entry]
        tolerance = naive_error + ROUNDING * abs(signature)
        return bool(abs(_signature(values[:end]) - signature) > tolerance)

    def _end_by_values(self, entry: int, values: np.ndarray) -> int:
        """Finds the last learnt values in a series with no times. Without them, it is all later."""
        size = len(SIGNATURE_WEIGHTS)
        padded = np.pad(np.nan_to_num(values), (size - 1, 0))
        signatures = sliding_window_view(padded, size) @ SIGNATURE_WEIGHTS
        ends = 1 + np.flatnonzero(np.isclose(signatures, self.signatures[entry], ROUNDING, 0))
        if not len(ends):
            return 0
        return int(ends[abs(ends - self.lengths[entry]).argmin()])


def _signature(values: np.ndarray) -> float:
    newest = np.nan_to_num(values[-len(SIGNATURE_WEIGHTS) :])
    return float(newest @ SIGNATURE_WEIGHTS[-len(newest) :])
