"""Describes the columns of the first table that was read, for --dryRun."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rnn7.data.files import quoted

HEADINGS = ("Column", "Type", "Role", "Missing", "First values")
SUMMARY_ROWS = 1000
MAX_COLUMNS = 20
SHOWN_VALUES = 3
MAX_VALUE_LENGTH = 20  # characters

FirstValues = Sequence[str | None]  # of a column, with None for a missing value


@dataclass
class TableSummary:
    """Each dict has a column's name for its key. The first table to give an entry keeps it."""

    path: str = ""
    roles: dict[str, str] = field(default_factory=dict)  # of every column, used or not
    as_written: dict[str, tuple[str, FirstValues]] = field(default_factory=dict)  # with its type
    as_parsed: dict[str, tuple[str, FirstValues]] = field(default_factory=dict)

    def lines(self) -> list[str]:
        if not self.path:
            return []
        rows = [HEADINGS, *map(self._row, self.as_written)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if len(self.roles) > MAX_COLUMNS:
            lines.append(f"  and {len(self.roles) - MAX_COLUMNS:,} more")
        row_count = max(len(cells) for _, cells in self.as_written.values())
        return [f"The first {row_count:,} rows of {self.path}:", *lines, ""]

    def _row(self, name: str) -> tuple[str, ...]:
        column_type, values = self.as_written[name]
        shown = [quoted(cell or "", MAX_VALUE_LENGTH) for cell in values[:SHOWN_VALUES]]
        if name in self.as_parsed:
            column_type, parsed = self.as_parsed[name]
            values = parsed[: len(values)]
            shown = [value or "nan" for value in values[:SHOWN_VALUES]]
        return name, column_type, self.roles[name], f"{values.count(None):,}", ", ".join(shown)
