"""Turns a file into records with named columns, whatever its format."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rnn7.data.cells import decimal_separators
from rnn7.data.files import MAX_LINE, Document
from rnn7.data.reading import Origin, Reading, at
from rnn7.data.records import delimited, formats, paths, splitting, structured
from rnn7.data.records.columns import Column
from rnn7.data.records.delimited import HEAD
from rnn7.data.records.header import Header, find_header
from rnn7.data.records.kinds import Kind
from rnn7.data.records.rows import BLOCK_CELLS, Record, Rows
from rnn7.data.records.tables import Table, body
from rnn7.data.splits import is_split, several_splits
from rnn7.system.errors import BadInput


@dataclass(frozen=True)
class Records:
    """The records of a table, a sheet or a JSON file. They are read as they are iterated over.

    That is possible only once, unless `whole` has stored them.
    """

    document: Document
    description: str  # of the format, for the report
    head: Sequence[Record]  # the first records
    rest: Iterator[Record]
    names: tuple[str, ...] = ()  # a table's columns in order; an unnamed one has its number
    delimiter: str | None = None  # of a CSV or TSV file; None for any other format
    kind: Kind = Kind.ORDINARY
    rows: Rows | None = None  # all the records, if they have been stored

    def __iter__(self) -> Iterator[Record]:
        return iter(self.rows or itertools.chain(self.head, self.rest))

    @cached_property
    def columns(self) -> list[Column]:
        """The columns, which are judged by a sample of the stored rows, or else by the head."""
        if not self.names:
            return self._nested_columns(by_entries=False)
        rows = self.rows or Rows(self.head, len(self.names))
        samples = {(name,): list(rows.values((name,), only_sample=True)) for name in self.names}
        return [Column(path, values, self.rows) for path, values in samples.items()]

    def views(self) -> list[list[Column]]:
        """Return the columns and, for JSON, those that it has if an object's keys are data."""
        return [self.columns] if self.names else [self.columns, self._nested_columns(True)]

    def _nested_columns(self, by_entries: bool) -> list[Column]:
        sample = self.rows.records(only_sample=True) if self.rows else self.head
        by_path = paths.flatten([record for _, record in sample], by_entries)
        return [Column(path, values, self.rows) for path, values in by_path.items() if path]

    @cached_property
    def decimals(self) -> set[str]:
        """The decimal separators that cells of the first records are certain to have."""
        cells = {cell for column in self.columns for cell in column.filled[:HEAD]}
        return {".", ","}.intersection(map(decimal_separators, cells))

    def whole(self) -> "Records":
        """Store all the records, since the start of a sorted file has only one label."""
        return self.replaced_by(self) if self.rows is None else self

    def replaced_by(self, records: Iterable[Record], names: Sequence[str] = ()) -> "Records":
        """Store other records as those of the same file. They may have other `names`."""
        rows = Rows(records, len(self.head[0][1]) if self.head else 0)
        head = list(itertools.islice(rows, HEAD))
        return replace(self, head=head, rows=rows, names=tuple(names or self.names))


def records_of(
    document: Document, format: str, reading: Reading, expect_numbers: bool = False
) -> Iterator[Records]:
    """Yield the records of a file in one of `formats.FORMATS`, or of each sheet of a workbook.

    With `expect_numbers`, a header that is recognised by the numbers below it gets no warning.
    """
    if format == "table":
        for table in splitting.tables_of_split(document, reading):
            header = header_of(table, reading)
            if expect_numbers and header.evidence and header.evidence.is_above_numbers:
                header = header._replace(evidence=None)
            records = of_table(table, header, document, reading)
            if records.head:
                yield records
    else:
        description, _ = formats.PARSERS[format]
        values = splitting.values_of_split(document, format, reading)
        records = collected(document, description, _as_records(values, reading))
        if records.head:
            yield records


def collected(
    document: Document,
    description: str,
    records: Iterable[Record],
    names: Sequence[str] = (),
    kind: Kind = Kind.ORDINARY,
) -> Records:
    """Read the head of some records, and leave the rest unread."""
    rest = iter(records)
    head_size = HEAD  # One JSON record may be as long as a book.
    if names:
        head_size = min(10 * HEAD, max(HEAD, BLOCK_CELLS // len(names)))
    head = list(itertools.islice(rest, head_size))
    return Records(document, description, head, rest, tuple(names), kind=kind)


def header_of(table: Table, reading: Reading) -> Header:
    return Header(0, table.names) if table.names else find_header(table.head, reading)


def report_header(header: Header, table: Table, document: Document, reading: Reading) -> None:
    """Report the rows above the data, except for a title and an obvious header."""
    header_row = reading.dialect.header_row or 0
    if header_row > 1 and header.start:
        reading.report.warn(f"{document.path}: --headerRow ignores all above line {header_row}")
    reason = "above the header"
    for number, cells in table.head[: header.start]:
        origin = at(document, number)
        if tuple(cells) == header.names:
            reason = "the columns' types"
            if header.evidence:
                reading.report.warn(f"{origin} is taken for a header: {header.evidence.text}")
        elif delimited.count_filled(cells) > 1:
            reading.report.skip(reason, origin, cells)


def column_names(header: Header, table: Table) -> list[str]:
    """Return unique names. A column whose name is absent or repeated is named by its number."""
    rows = table.head[header.start :]
    if header.names:
        width = len(header.names)
    elif table.delimiter == "\t":
        width = delimited.usual_width(rows)
    elif table.delimiter == delimited.ONE_COLUMN:
        width = 1
    else:
        width = delimited.width_without_header(rows)
    # A small number is no name either, because --columns would take it for a position.
    unusable = {"", *map(str, range(width + 1))}
    names = []
    for number, name in enumerate(header.names or [""] * width, 1):
        names.append(str(number) if name in unusable else name)
        unusable.add(name)
    return names


def of_table(
    table: Table, header: Header, document: Document, reading: Reading, ragged: bool = False
) -> Records:
    """Return a table's records. If `ragged`, a row with too many tabs is truncated."""
    report_header(header, table, document, reading)
    names = column_names(header, table)
    widest = max((len(cells) for _, cells in table.head[header.start :]), default=len(names))
    if table.kind is Kind.SPACES and len(header.names) > widest:
        raise BadInput(
            f"{document.path}: its header has {len(names)} names and its rows have {widest} "
            "cells, so spaces do not show which is which; give each column a name of one word"
        )
    max_width = MAX_LINE if ragged and table.delimiter == "\t" else len(names)
    rows = (
        (origin, dict(zip(names, cells, strict=False)))
        for origin, cells in body(
            table, header.start, list(header.names), max_width, document, reading
        )
    )
    records = collected(document, table.description, rows, names, table.kind)
    return replace(records, delimiter=table.delimiter if table.is_csv else None)


def _as_records(values: structured.Values, reading: Reading) -> Iterator[Record]:
    """Yield a record for each line of JSON Lines, or for each item of a file's only value."""
    first_two = list(itertools.islice(values, 2))
    values = itertools.chain(first_two, values)
    if len(first_two) == 1:
        source, whole = first_two[0]
        items = _items(source, whole, reading)
        if items is not None:
            numbered = enumerate(items, 1)
            values = ((Origin(source, "record", number), item) for number, item in numbered)
    for origin, value in values:
        if isinstance(value, list) and not all(isinstance(item, dict) for item in value):
            yield origin, {str(number): cell for number, cell in enumerate(value, 1)}
        else:
            for item in paths.as_list(value):
                yield origin, item if isinstance(item, dict) else {"text": item}


def _items(origin: str, whole: Any, reading: Reading) -> list[Any] | None:
    """Return the items of a list, the rows of an object that holds a table, or else None."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else None
    splits = [key for key in paths.collection_keys(whole) if is_split(key)]
    if len(splits) > 1:
        raise several_splits(origin, splits)
    return paths.as_rows(whole, reading.columns or ())
