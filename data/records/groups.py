"""Finds each row's group for --groupColumn, and reads a file without some groups' rows."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from rnn7.data.files import Document, compose
from rnn7.data.reading import Reading
from rnn7.data.records import paths, structured
from rnn7.data.records.delimited import HEAD, Row
from rnn7.data.records.header import find_header
from rnn7.data.records.tables import Table


@dataclass(frozen=True)
class FilteredDocument(Document):
    """A file that is read without the rows of some groups."""

    excluded_groups: frozenset[str] = frozenset()

    @classmethod
    def of(cls, document: Document, excluded_groups: frozenset[str]) -> Self:
        values = {field.name: getattr(document, field.name) for field in fields(Document)}
        return cls(**values, excluded_groups=excluded_groups)


def group_key(names: Iterable[str], reading: Reading) -> str | None:
    """Return the one of a table's or a record's names that --groupColumn gives, if any."""
    if reading.dialect.group_column is None:
        return None
    for number, name in enumerate(names, 1):
        if reading.dialect.group_column.lower() in (name.lower(), str(number)):
            reading.report.used_flags.add("group_column")
            return name
    return None


def group_name(cell: Any) -> str:
    """Return a cell as a group's name, so that 7, "7" and pandas' 7.0 are one group."""
    name = "" if cell is None else compose(str(cell).strip())
    return name.removesuffix(".0") if name.removesuffix(".0").isdecimal() else name


def filter_table(table: Table, document: Document, reading: Reading) -> Table:
    """Return a table without the rows of the document's excluded groups."""
    if not isinstance(document, FilteredDocument):
        return table
    header = find_header(table.head, reading)
    start = 0 if table.names else header.start
    width = max(len(cells) for _, cells in table.head)
    names: Sequence[str] = table.names or header.names or [str(n + 1) for n in range(width)]
    key = group_key(names, reading)
    if key is None:
        return table
    position = names.index(key)

    def rows() -> Iterator[Row]:
        yield from table.head[:start]
        for number, cells in itertools.chain(table.head[start:], table.rest):
            cell = cells[position] if position < len(cells) else None
            if group_name(cell) not in document.excluded_groups:
                yield number, cells

    kept = rows()
    return table._replace(head=list(itertools.islice(kept, HEAD)), rest=kept)


def filter_values(
    values: structured.Values, document: Document, reading: Reading
) -> structured.Values:
    """Yield the values of JSON or the like, without the document's excluded groups."""
    if not isinstance(document, FilteredDocument):
        yield from values
        return

    def is_kept(record: Any) -> bool:
        key = group_key(record, reading) if isinstance(record, dict) else None
        return key is None or group_name(record[key]) not in document.excluded_groups

    for origin, value in values:
        if isinstance(value, dict) and all(isinstance(v, list | dict) for v in value.values()):
            value = paths.as_rows(value, reading.columns or ()) or value
        if isinstance(value, list):
            yield origin, [record for record in value if is_kept(record)]
        elif is_kept(value):
            yield origin, value
