"""Turns a file into records with named columns, whatever its format."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rnn7.data.files import Document
from rnn7.data.reading import Reading, at
from rnn7.data.records import delimited, formats, header, paths, splitting
from rnn7.data.records.columns import Column
from rnn7.data.records.delimited import HEAD
from rnn7.data.records.header import Header
from rnn7.data.records.tables import Table, body
from rnn7.data.splits import is_split, several_splits

Record = tuple[str, dict[str, Any]]  # with its origin


@dataclass(frozen=True)
class Records:
    """Those of a table, a sheet or a JSON file. They can be gone through once."""

    document: Document
    kind: str  # for the report
    head: list[Record]  # by which the columns are judged
    rest: Iterator[Record]
    names: tuple[str, ...] = ()  # a table's, in order; the number of a column that has none

    def __iter__(self) -> Iterator[Record]:
        return itertools.chain(self.head, self.rest)

    def columns(self, by_entries: bool = False) -> list[Column]:
        """`by_entries` takes an object's keys for data."""
        records = [record for _, record in self.head]
        if self.names:
            return [Column((it,), [each.get(it) for each in records]) for it in self.names]
        return [Column(*each) for each in paths.outline(records, by_entries).items() if each[0]]

    def whole(self) -> "Records":
        """With all in its head, for the start of a sorted file shows only one of its labels."""
        return replace(self, head=list(self))

    def widened(self, cells: int) -> "Records":
        """With about so many more in its head."""
        more = itertools.islice(self.rest, cells // max(len(self.head[0][1]), 1))
        return replace(self, head=[*self.head, *more])


def records_of(document: Document, name: str, reading: Reading) -> Iterator[Records]:
    """`name` is one of `formats.FORMATS`. A workbook gives those of each sheet."""
    if name == "table":
        tables = splitting.own_tables(document, reading)
        found = (of_table(it, header_of(it, reading), document, reading) for it in tables)
    else:
        roots = _roots(splitting.own_values(document, name, reading), reading)
        found = (collected(document, formats.PARSERS[name][0], it) for it in [roots])
    return (each for each in found if each.head)


def collected(
    document: Document, kind: str, records: Iterable[Record], names: Sequence[str] = ()
) -> Records:
    rest, most = iter(records), 10 * HEAD if names else HEAD  # a record of JSON may be a book
    return Records(document, kind, list(itertools.islice(rest, most)), rest, tuple(names))


def header_of(table: Table, reading: Reading) -> Header:
    return Header(0, table.names) if table.names else header.find(table.head, reading)


def report_header(found: Header, table: Table, document: Document, reading: Reading) -> None:
    """Says which rows are not learnt, unless that is plain."""
    reason = "above the header"
    for number, cells in table.head[: found.start]:
        if tuple(cells) == found.names:
            reason = "the columns' types"
            if found.sign:
                reading.report.warn(f"{at(document, number)} is taken for a header: {found.sign}")
        elif sum(map(bool, cells)) > 1:
            reading.report.skip(reason, at(document, number), cells)


def column_names(found: Header, table: Table) -> list[str]:
    """Each once. A column with no name of its own goes by its number."""
    rows = table.head[found.start :]
    width = len(found.names) or (delimited.usual_width(rows) if table.delimiter == "\t" else 0)
    if not width:
        width = 1 if table.delimiter == delimited.ONE_COLUMN else delimited.own_width(rows)
    numbers = set(map(str, range(width + 1)))  # as --columns would take for places
    given = ["" if each in numbers else each for each in [*found.names, *[""] * width][:width]]
    return [
        name if name and name not in given[:place] else str(place + 1)
        for place, name in enumerate(given)
    ]


def of_table(
    table: Table, found: Header, document: Document, reading: Reading, ragged: bool = False
) -> Records:
    """`ragged` keeps a row with more tabs than the others have, less its last cells."""
    report_header(found, table, document, reading)
    named = column_names(found, table)

    def rows() -> Iterator[Record]:
        for origin, cells in body(table, found.start, list(found.names), document, reading):
            if any(cells[len(named) :]) and not ragged:
                reading.report.skip("too many cells; quote text with a tab", origin, cells)
            else:
                yield origin, dict(zip(named, cells, strict=False))

    return collected(document, table.kind, rows(), named)


def _roots(values: Iterator[tuple[str, Any]], reading: Reading) -> Iterator[Record]:
    """A record for each line of JSON Lines, or each item of a file's one list."""
    first = list(itertools.islice(values, 2))
    if len(first) == 1 and (items := _items(*first[0], reading)) is not None:
        path, _ = first.pop()
        values = ((f"{path}, record {number}", each) for number, each in enumerate(items, 1))
    for origin, value in itertools.chain(first, values):
        if isinstance(value, list) and not all(isinstance(each, dict) for each in value):
            yield origin, {str(number): each for number, each in enumerate(value, 1)}
        else:
            items = value if isinstance(value, list) else [value]
            yield from ((origin, it if isinstance(it, dict) else {"text": it}) for it in items)


def _items(origin: str, whole: Any, reading: Reading) -> list[Any] | None:
    """Of a list, or of an object that holds a table."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else None
    nested = [key for key, it in whole.items() if it and isinstance(it, list | dict)]
    if sum(map(is_split, nested)) > 1:
        raise several_splits(origin, filter(is_split, nested))
    return paths.as_rows(whole, reading.columns or ())
