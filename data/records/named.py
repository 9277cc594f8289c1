"""Turns a file into records with named columns, whatever its format."""

import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from rnn7.data.files import MAX_LINE, Document
from rnn7.data.reading import Origin, Reading, TableSample, at, line_of
from rnn7.data.records import delimited, formats, paths, splitting, structured
from rnn7.data.records.cells import decimal_separators
from rnn7.data.records.columns import Column
from rnn7.data.records.delimited import HEAD
from rnn7.data.records.header import Header, find_header
from rnn7.data.records.kinds import Kind
from rnn7.data.records.tables import Table, body
from rnn7.data.splits import is_split, several_splits

Record = tuple[str, dict[str, Any]]  # a record's origin, and its values by name
SAMPLE_ROWS = 1000  # that --dryRun describes
REMEMBERED_CELLS = 2**12  # A cell that equals one of so many recent ones is stored only once.


class TableRows(Sequence[Record]):
    """Stores a table's records by column, since a dict and an origin outweigh most rows' text."""

    def __init__(self, document: Document, names: Sequence[str], records: Iterable[Record]) -> None:
        self._document = document
        self._lines = array("q")
        # A row that is too short has None in its last columns.
        self.cells: dict[str, list[str | None]] = {name: [] for name in names}
        deduplicated = lru_cache(REMEMBERED_CELLS)(lambda cell: cell)
        for origin, record in records:
            self._lines.append(line_of(origin))
            for name, column in self.cells.items():
                column.append(deduplicated(record.get(name)))

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        origin = at(self._document, self._lines[index])
        columns = self.cells.items()
        return origin, {name: cells[index] for name, cells in columns if cells[index] is not None}


@dataclass(frozen=True)
class Records:
    """The records of a table, a sheet or a JSON file. They can be iterated over only once."""

    document: Document
    description: str  # of the format, for the report
    head: Sequence[Record]  # the first records, from which the columns' types are inferred
    rest: Iterator[Record]
    names: tuple[str, ...] = ()  # a table's columns in order; an unnamed one has its number
    delimiter: str | None = None  # of a CSV or TSV file; None for any other format
    kind: Kind = Kind.ORDINARY

    def __iter__(self) -> Iterator[Record]:
        return itertools.chain(self.head, self.rest)

    def columns(self, by_entries: bool = False) -> list[Column]:
        """Return the columns of the head. `by_entries` is as for `paths.flatten`."""
        if isinstance(self.head, TableRows):
            return [Column((name,), self.head.cells[name]) for name in self.names]
        records = [record for _, record in self.head]
        if self.names:
            return [Column((name,), [row.get(name) for row in records]) for name in self.names]
        by_path = paths.flatten(records, by_entries)
        return [Column(path, values) for path, values in by_path.items() if path]

    @cached_property
    def decimals(self) -> set[str]:
        """The decimal separators that cells of the first records are certain to have."""
        cells = {str(cell) for _, record in self.head[:HEAD] for cell in record.values()}
        return {".", ","}.intersection(map(decimal_separators, cells))

    @cached_property
    def float_columns(self) -> set[str]:
        """The names under which the first records hold floats, as opposed to text."""
        items = (item for _, record in self.head[:HEAD] for item in record.items())
        return {name for name, value in items if is_float(value)}

    def report_roles(self, roles: dict[str, str], reading: Reading) -> None:
        """Keep a sample of the first table for --dryRun, with the role of each used column."""
        if self.names and not reading.report.sample:
            rows = [record for _, record in self.head[:SAMPLE_ROWS]]
            cells = {name: [str(row.get(name, "")) for row in rows] for name in self.names}
            reading.report.sample = TableSample(self.document.path, cells, roles)

    def whole(self) -> "Records":
        """Read all records into the head, since the start of a sorted file has only one label."""
        return self._with_head(self)

    def with_longer_head(self, cells: int) -> "Records":
        """Read about so many more cells into the head."""
        width = max(len(self.head[0][1]), 1)
        return self._with_head(itertools.islice(self, len(self.head) + cells // width))

    def _with_head(self, records: Iterable[Record]) -> "Records":
        if isinstance(self.head, TableRows):
            return replace(self, head=TableRows(self.document, self.names, records))
        return replace(self, head=list(records))


def is_float(value: Any) -> bool:
    """Return whether JSON or the like stores a value as a number that has a decimal point."""
    return isinstance(value, float | structured.Number) and "." in str(value)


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
    head_size = 10 * HEAD if names else HEAD  # One JSON record may be as long as a book.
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
    max_width = MAX_LINE if ragged and table.delimiter == "\t" else len(names)
    rows = (
        (origin, dict(zip(names, cells, strict=False)))
        for origin, cells in body(
            table, header.start, list(header.names), max_width, document, reading
        )
    )
    records = collected(document, table.description, rows, names, table.kind)
    head = TableRows(document, names, records.head)
    return replace(records, head=head, delimiter=table.delimiter if table.is_csv else None)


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
