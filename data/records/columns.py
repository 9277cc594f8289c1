"""A column of records, and what can be inferred from its values."""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rnn7.data.records import names
from rnn7.data.records.cells import MISSING, is_number
from rnn7.data.records.header import share
from rnn7.data.records.paths import Path

# Numbers, links, times, hashes and booleans are not text.
NOT_TEXT = re.compile(r"[\d\W_]*|https?://\S+|[\dTZ:.+ -]+|[\da-f-]{16,}|true|false", re.IGNORECASE)
BOOLEANS = {"0", "1", "0.0", "1.0", "true", "false"}
ID_WORDS = {"id", "index", "idx", "uid"}
SAMPLE_SIZE = 2000  # values from which a column's type is inferred
MAX_ID_DIGITS = 19


def listed_in(cell: str) -> list[Any] | None:
    """Parse a cell that holds a list as pandas writes one, or return None."""
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return list(ast.literal_eval(cell))
    return None


@dataclass(frozen=True, eq=False)
class Column:
    path: Path
    values: list[Any]  # of the records in the head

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
        texts = (
            str(value).strip() for value in self.values if value is not None and value == value
        )
        return [text for text in texts if text]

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
    def is_numbers(self) -> bool:
        cells = [cell for cell in self.sample if cell.lower() not in MISSING]
        return share(cells, is_number) > 0.9

    @cached_property
    def is_boolean(self) -> bool:
        """Whether every filled cell is a boolean."""
        return bool(self.filled) and all(cell.lower() in BOOLEANS for cell in self.distinct)

    @cached_property
    def is_id(self) -> bool:
        """Whether the column is named as an id, or holds strictly increasing integers."""
        if self.words & ID_WORDS and self.words.isdisjoint(names.LABELS):
            return True
        if not all(cell.isdecimal() and len(cell) <= MAX_ID_DIGITS for cell in self.sample):
            return False
        numbers = list(map(int, self.sample))
        return len(numbers) > 2 and numbers == sorted(set(numbers))
