"""A column of records, and what can be inferred from its values."""

import ast
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import Any

import numpy as np

from rnn7.data.cells import COMPACT_DATE, DATE, MISSING, is_number, share, text_of
from rnn7.data.records import names
from rnn7.data.records.paths import Path
from rnn7.data.records.rows import Rows

# Numbers, links, times, hashes and booleans are not text.
NOT_TEXT = re.compile(r"[\d\W_]*|https?://\S+|[\dTZ:.+ -]+|[\da-f-]{16,}|true|false", re.IGNORECASE)
BOOLEANS = {"0", "1", "0.0", "1.0", "true", "false"}
ID_WORDS = {"id", "index", "idx", "uid"}
SAMPLE_SIZE = 2000  # values from which a column's type is inferred
MAX_ID_DIGITS = 18
MIN_ROWS_OF_ROW_NUMBERS = 10  # Fewer integers may count up by chance.
NEARLY_ALL = 0.9
STEP_TOLERANCE = 1e-4  # The steps of a counter may differ by this share, through rounding.


class Type(StrEnum):
    EMPTY = auto()  # only missing values
    TIME = auto()  # dates, with or without a time of day
    ID = auto()  # named as an id, or the rows' numbers
    NUMBER = auto()  # or booleans
    LABEL = auto()  # short texts that repeat
    TEXT = auto()


def listed_in(cell: str) -> list[Any] | None:
    """Parse a cell that holds a list as pandas writes one, or return None."""
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return list(ast.literal_eval(cell))
    return None


@dataclass(frozen=True, eq=False)
class Column:
    """What a column holds is judged by its `values`, and checked when its `texts` are parsed."""

    path: Path
    values: list[Any]  # of the first records, or of a sample of all the `rows`
    rows: Rows | None = None

    def texts(self) -> Iterator[str]:
        """Yield every cell that has been read."""
        return map(text_of, self.rows.values(self.path) if self.rows else self.values)

    @cached_property
    def type(self) -> Type:
        if not self._present:
            return Type.EMPTY
        has_dates = share(self.sample, DATE.match) > 0.5 and any(map(str.isdigit, self.example))
        if has_dates or share(self.sample, COMPACT_DATE.fullmatch) > NEARLY_ALL:
            return Type.TIME
        if self.is_id:
            return Type.ID
        if self.is_numeric:
            return Type.NUMBER
        return Type.LABEL if self.repeats and not self.is_sentences else Type.TEXT

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def key(self) -> str:
        """The last key of the path, in lower case."""
        return self.path[-1].strip().lower()

    @cached_property
    def words(self) -> set[str]:
        """The words of the last key of the path."""
        return set(names.words(self.path[-1]))

    @cached_property
    def filled(self) -> list[str]:
        """The values as text, without those that are None, NaN or blank."""
        return list(filter(None, map(text_of, self.values)))

    @property
    def example(self) -> str:
        return self.filled[0] if self.filled else ""

    @cached_property
    def distinct(self) -> set[str]:
        return set(self.filled)

    @cached_property
    def sample(self) -> list[str]:
        """An evenly spaced sample of the filled cells."""
        return self.filled[:: len(self.filled) // SAMPLE_SIZE + 1]

    @cached_property
    def _present(self) -> list[str]:
        """The sample without missing values. If that leaves none, all the rows are searched."""
        later = (cell for cell in self.texts() if cell.lower() not in MISSING)
        cells = [cell for cell in self.sample if cell.lower() not in MISSING]
        return cells or list(itertools.islice(later, SAMPLE_SIZE))

    @property
    def repeats(self) -> bool:
        return 2 * len(self.distinct) <= len(self.filled)

    @cached_property
    def length(self) -> float:
        """The mean number of characters in a cell."""
        return sum(map(len, self.sample)) / max(len(self.sample), 1)

    @cached_property
    def vocabulary(self) -> int:
        """The number of distinct words in the sample."""
        return len({word for cell in self.sample for word in cell.split()})

    @cached_property
    def is_text(self) -> bool:
        return share(self.sample, lambda cell: not NOT_TEXT.fullmatch(cell)) > 0.5

    @cached_property
    def is_sentences(self) -> bool:
        """Non-ASCII cells count too, since Chinese has no spaces and is not used for codes."""
        spaced = share(self.sample, lambda cell: " " in cell or not cell.isascii())
        return spaced > 0.5 and self.length > 10

    @cached_property
    def _share_of_numbers(self) -> float:
        return share(self._present, is_number)

    @property
    def is_numbers(self) -> bool:
        return self._share_of_numbers > NEARLY_ALL

    @property
    def is_numeric(self) -> bool:
        """Whether it is meant to hold numbers or booleans, so that any other cell is a fault."""
        return self._share_of_numbers > 0.5 or self.is_boolean

    @cached_property
    def is_boolean(self) -> bool:
        """Whether every filled cell is a boolean."""
        return bool(self.filled) and all(cell.lower() in BOOLEANS for cell in self.distinct)

    @cached_property
    def increments(self) -> np.ndarray:
        """The change from each cell to the next. It is empty unless all are whole numbers."""
        digits = (cell.removeprefix("-") for cell in self.filled)
        are_whole = all(cell.isdecimal() and len(cell) <= MAX_ID_DIGITS for cell in digits)
        return np.diff(list(map(int, self.filled)) if are_whole else [])

    @property
    def is_rising(self) -> bool:
        """Whether it holds whole numbers that only rise, as ids do after rows were removed."""
        return len(self.increments) > 1 and bool(self.increments.min() > 0)

    @property
    def is_counter(self) -> bool:
        """Whether it holds numbers that rise or fall by a constant step, as a timer's do."""
        try:
            steps = np.diff([float(cell.replace(",", ".")) for cell in self.filled])
        except ValueError:
            return False
        is_first_step = np.isclose(steps, steps[:1], rtol=STEP_TOLERANCE, atol=0)
        return len(steps) > 1 and bool(steps[0] and is_first_step.mean() > NEARLY_ALL)

    @cached_property
    def is_id(self) -> bool:
        """Whether it is named as an id, or numbers the rows."""
        if self.words & ID_WORDS and self.words.isdisjoint(names.LABELS):
            # An `index` with decimals or repeats is a measurement, such as a body mass or UV index.
            has_decimals = any("." in cell for cell in self.distinct)
            is_measured = has_decimals or (self.repeats and len(self.words) > 1)
            if "id" in self.words or not (is_measured and self.is_numeric):
                return True
        has_enough_rows = len(self.increments) + 1 >= MIN_ROWS_OF_ROW_NUMBERS
        return has_enough_rows and bool(np.mean(self.increments == 1) > NEARLY_ALL)
