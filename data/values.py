"""The types of an example's input and target, besides `str` for a text or a label.

A reader's text is parsed into one of these once. `str` gives that text back, for --saveData,
--score and the data's fingerprint.
"""

import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rnn7.data.labels import LABEL_SEPARATOR
from rnn7.data.series.numbers import MISSING
from rnn7.data.series.panel import end_of
from rnn7.system.errors import BadInput


class ParsedNumber(float):
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text


class LabelSet(tuple[str, ...]):
    def __str__(self) -> str:
        return LABEL_SEPARATOR.join(self)


class Tags(tuple[str, ...]):
    def __str__(self) -> str:
        return " ".join(self)


class Series:
    """A series of numbers. As text, `1,2,3:4,5,6` is two channels of three steps."""

    def __init__(self, channels: Sequence[Sequence[Any]], origin: str = "") -> None:
        """A cell is a number or its text. None, an empty text or a word such as `NA` is missing."""
        values = np.full((max([1, *map(len, channels)]), len(channels)), np.nan)
        # One string takes a tenth of the memory of the cells.
        self._text = ":".join(
            ",".join("?" if cell in (None, "") else str(cell) for cell in cells)
            for cells in channels
        )
        try:
            for column, cells in zip(values.T, channels, strict=True):
                column[: len(cells)] = ["nan" if _is_missing(cell) else cell for cell in cells]
        except (TypeError, ValueError) as error:
            place = origin or f"{str(self)!r:.40}"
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

    def check_channels(self, count: int, origin: str = "") -> None:
        if self.values.shape[1] != count:
            place = origin or f"{str(self)!r:.40}"
            raise BadInput(
                f"{place}: has {self.values.shape[1]} channels; give {count}, with colons between "
                "them"
            )

    def __len__(self) -> int:
        return len(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Series) and np.array_equal(self.values, other.values, True)

    def __hash__(self) -> int:
        return hash(np.nan_to_num(self.values).tobytes())

    def __str__(self) -> str:
        return self._text


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.lower() in MISSING)


def is_blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()
