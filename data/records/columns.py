"""A column of records, and what its values look like."""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rnn7.data.records import names
from rnn7.data.records.header import NUMBER
from rnn7.data.records.paths import Path

NO_TEXT = re.compile(r"[\d\W_]*|https?://\S+|[\dTZ:.+ -]+|[\da-f-]{16,}|true|false", re.IGNORECASE)
SWITCHES = {"0", "1", "0.0", "1.0", "true", "false"}
SAMPLE = 2000  # values by which a column's looks are judged


def listed_in(cell: str) -> list[Any] | None:
    """The list that a cell spells, as pandas writes one."""
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return list(ast.literal_eval(cell))
    return None


@dataclass(frozen=True, eq=False)
class Column:
    path: Path
    values: list[Any]  # of the records that were looked at

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def key(self) -> str:
        """Its own name, less the way to it."""
        return self.path[-1].strip().lower()

    @cached_property
    def words(self) -> set[str]:
        return set(names.words(self.path[-1]))

    @cached_property
    def filled(self) -> list[str]:
        found = (str(each).strip() for each in self.values if each is not None and each == each)
        return list(filter(None, found))

    @property
    def example(self) -> str:
        return self.filled[0] if self.filled else ""

    @cached_property
    def distinct(self) -> set[str]:
        return set(self.filled)

    @cached_property
    def sample(self) -> list[str]:
        return self.filled[:: len(self.filled) // SAMPLE + 1]

    @cached_property
    def length(self) -> float:
        """In characters, on average."""
        return sum(map(len, self.sample)) / max(len(self.sample), 1)

    @cached_property
    def vocabulary(self) -> int:
        return len({word for each in self.sample for word in each.split()})

    @cached_property
    def is_text(self) -> bool:
        return 2 * sum(not NO_TEXT.fullmatch(each) for each in self.sample) > len(self.sample)

    @cached_property
    def is_sentences(self) -> bool:
        """Chinese has no spaces, but no id or code is written in it."""
        spaced = sum(" " in each or not each.isascii() for each in self.sample)
        return 2 * spaced > len(self.sample) and self.length > 10

    @cached_property
    def is_numbers(self) -> bool:
        return 10 * sum(bool(NUMBER.fullmatch(it)) for it in self.sample) > 9 * len(self.sample)

    @cached_property
    def is_switch(self) -> bool:
        return bool(self.filled) and all(each.lower() in SWITCHES for each in self.distinct)

    @cached_property
    def is_id(self) -> bool:
        """By its name, or as numbers that only rise."""
        is_named = self.words & {"id", "index", "idx", "uid"}
        if is_named and not self.words.intersection(names.LABELS):
            return True
        numbers = [int(each) for each in self.sample if each.isdecimal() and len(each) < 20]
        return len(numbers) == len(self.sample) > 2 and numbers == sorted(set(numbers))
