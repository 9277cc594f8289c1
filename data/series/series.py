"""The `Series` type: the numbers of one example, by step and channel."""

import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rnn7.data.cells import MISSING
from rnn7.data.files import quoted
from rnn7.data.series.panel import end_of
from rnn7.system.console import listed
from rnn7.system.errors import BadInput


class Series:
    """A series of numbers. As text, `1,2,3:4,5,6` is two channels of three steps."""

    def __init__(
        self, channels: Sequence[Sequence[Any]], origin: str = "", names: Sequence[str] = ()
    ) -> None:
        """A cell is a number or its text. None, an empty text or a word such as `NA` is missing.

        The channels have `names` if they were the columns of a table.
        """
        self.names = tuple(names)
        values = np.full((max([1, *map(len, channels)]), len(channels)), np.nan)
        # One string takes a tenth of the memory of the cells.
        self._text = ":".join(
            ",".join("?" if cell in (None, "") else str(cell) for cell in cells)
            for cells in channels
        )
        try:
            for column, cells in zip(values.T, channels, strict=True):
                column[: len(cells)] = [_as_number(cell) for cell in cells]
        except (OverflowError, TypeError, ValueError) as error:
            place = origin or f"{quoted(str(self))}"
            raise BadInput(f"{place}: is not a series of numbers ({error}); correct it") from None
        values[np.isinf(values)] = np.nan
        # This is [steps, channels], with NaN where a value is missing, except at the end.
        self.values = values[: max(end_of(values), 1)]

    @classmethod
    def parse(cls, text: str, origin: str = "") -> Self:
        series = cls([re.split(r"[,\s]\s*", part.strip()) for part in text.split(":")], origin)
        series._text = text
        return series

    @classmethod
    def of_steps(cls, steps: Sequence[Any], origin: str = "") -> Self:
        """Takes a list of numbers, or a list of steps that each have a number for every channel."""
        rows = [step if isinstance(step, list | tuple) else [step] for step in steps]
        width = max(map(len, rows), default=1)
        channels = [[row[n] if n < len(row) else None for row in rows] for n in range(width)]
        return cls(channels, origin)

    def with_channels(self, count: int, names: Sequence[str], origin: str = "") -> Self:
        """Matches the channels by name if both sides have names, and otherwise by position."""
        place = origin or f"{quoted(str(self))}"
        if names and self.names and self.names != tuple(names):
            if missing := [name for name in names if name not in self.names]:
                raise BadInput(
                    f"{place}: has no column {missing[0]!r}; name the channels {listed(names)}"
                )
            texts = dict(zip(self.names, str(self).split(":"), strict=True))
            return type(self)([texts[name].split(",") for name in names], origin, names)
        if self.num_channels != count:
            raise BadInput(
                f"{place}: has {self.num_channels} channels; give {count}, with colons between them"
            )
        return self

    @property
    def num_channels(self) -> int:
        return self.values.shape[1]

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.values).all())

    def __len__(self) -> int:
        return len(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Series) and np.array_equal(self.values, other.values, True)

    def __hash__(self) -> int:
        return hash(np.nan_to_num(self.values).tobytes())

    def __str__(self) -> str:
        return self._text


def _as_number(cell: Any) -> float:
    if isinstance(cell, bool):
        raise TypeError(f"{cell} is not a number")
    is_missing = cell is None or (isinstance(cell, str) and cell.lower() in MISSING)
    return np.nan if is_missing else float(cell)
