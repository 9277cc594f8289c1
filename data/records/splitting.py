"""Finds the splits within one file: by a column, a workbook's sheets, or an object's keys."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from rnn7.data.cells import share
from rnn7.data.files import Document
from rnn7.data.reading import Reading, at
from rnn7.data.records import formats, groups, paths, structured
from rnn7.data.records.delimited import HEAD, Row
from rnn7.data.records.header import find_header
from rnn7.data.records.kinds import Kind
from rnn7.data.records.names import LABELS
from rnn7.data.records.tables import Table, tables
from rnn7.data.splits import split_named
from rnn7.system.errors import BadInput

SPLIT_KEYS = {"split", "set", "subset", "partition", "dataset", "data_split", "split_name", "fold"}
SPLIT_MENTION = re.compile(r"(?i)(?<![a-z])(train|val|dev|test|eval|held|hold)")
NO_SPLIT = "in no split"


class SplitColumn(NamedTuple):
    position: int
    first_row: int  # the index of the first row of data

    def split_of(self, cells: list[str]) -> str | None:
        return split_named(cells[self.position]) if self.position < len(cells) else None


def splits_in(document: Document, reading: Reading) -> set[str]:
    """Return the splits that a file holds, or none unless it has a training split and another."""
    splits = set()
    with suppress(BadInput):  # The file's reader will report what is wrong with it.
        if _may_have_splits(document, reading):
            for split in _splits_in_file(document, reading):
                if split:
                    splits.add(split)
    return splits if "train" in splits and len(splits) > 1 else set()


def tables_of_split(document: Document, reading: Reading) -> Iterator[Table]:
    """Yield a document's tables, with only their headers and the rows of the document's split."""
    for table in tables(document, reading):
        if document.split is None:
            yield table
        elif column := _split_column(table, reading):
            rows = _rows_of_split(table, column, document, reading)
            yield table._replace(head=list(itertools.islice(rows, HEAD)), rest=rows)
        elif (_split_of_sheet(table) or "train") == document.split:
            yield table


def values_of_split(document: Document, format: str, reading: Reading) -> structured.Values:
    """Parse a file in one of `formats.PARSERS`, and leave out the records of other splits."""
    split = document.split
    if split is None:
        _, parse = formats.PARSERS[format]
        return groups.filter_values(parse(document, reading), document, reading)
    values = groups.filter_values(_row_wise_values(document, format, reading), document, reading)
    kept = ((origin, _keep_split(value, split, origin, reading)) for origin, value in values)
    return ((origin, value) for origin, value in kept if value is not None)


def _may_have_splits(document: Document, reading: Reading) -> bool:
    """Check cheaply, from the start of the file. What --columns names is data, not a split."""
    for entry in reading.columns or ():
        parents, _, key = entry.lower().rpartition(".")
        if key in SPLIT_KEYS or parents.startswith(paths.ENTRIES):
            return False
    if document.name.suffix in formats.BINARY:
        return True
    start = reading.start(document)
    if formats.evident_format(document, reading):
        return bool(SPLIT_MENTION.search(start))
    return reading.format == "auto" and share(start.splitlines(), SPLIT_MENTION.search) > 0.5


def _splits_in_file(document: Document, reading: Reading) -> Iterator[str | None]:
    format = formats.evident_format(document, reading)
    if format in formats.PARSERS:
        for _, value in _row_wise_values(document, format, reading.with_new_report()):
            yield from _splits_in_value(value)
        return
    for table in tables(document, reading):
        yield _split_of_sheet(table)
        if table.kind is not Kind.BY_A_WORD and (column := _split_column(table, reading)):
            for _, cells in itertools.chain(table.head, table.rest):
                yield column.split_of(cells)


def _row_wise_values(document: Document, format: str, reading: Reading) -> structured.Values:
    """Parse a file, and turn a table that is stored by columns into a list of rows."""
    _, parse = formats.PARSERS[format]
    for origin, value in parse(document, reading):
        if isinstance(value, dict) and (_split_key(value) or "columns" in value):
            value = paths.as_rows(value, ()) or value
        yield origin, value


def _split_of_sheet(table: Table) -> str | None:
    return split_named(table.sheet) if table.sheet.isprintable() else None


def _split_column(table: Table, reading: Reading) -> SplitColumn | None:
    """Find the column that names each row's split, unless it is a label or --columns names it."""
    header = find_header(table.head, reading)
    rows = [cells for _, cells in table.head[header.start :]]
    for position in range(max(map(len, rows), default=0)):
        name = header.names[position].lower() if position < len(header.names) else ""
        if name in LABELS or {name, str(position + 1)}.intersection(reading.columns or ()):
            continue
        column = SplitColumn(position, header.start)
        min_share = 0.3 if name in SPLIT_KEYS else 0.95
        if sum(1 for cells in rows if column.split_of(cells)) > min_share * len(rows):
            return column
    return None


def _rows_of_split(
    table: Table, column: SplitColumn, document: Document, reading: Reading
) -> Iterator[Row]:
    """Yield the header and the rows of the document's split, with their split cells emptied."""
    yield from table.head[: column.first_row]
    for number, cells in itertools.chain(table.head[column.first_row :], table.rest):
        split = column.split_of(cells)
        if split == document.split:
            yield number, [*cells[: column.position], "", *cells[column.position + 1 :]]
        elif split is None and document.split == "train":  # Only one pass reports it.
            reading.report.skip(NO_SPLIT, at(document, number), cells)


def _split_key(record: dict[str, Any]) -> str | None:
    return next((key for key in record if key.lower() in SPLIT_KEYS), None)


def _splits_by_key(value: dict[str, Any]) -> dict[str, str | None]:
    """Return the split that each collection in an object is named for, if one is for training."""
    splits = {key: split_named(key) for key in paths.collection_keys(value)}
    return splits if "train" in splits.values() else {}


def _splits_in_value(value: Any) -> Iterator[str | None]:
    if isinstance(value, list):
        for item in value:
            yield from _splits_in_value(item)
    elif isinstance(value, dict):
        key = _split_key(value)
        if key and isinstance(value[key], str):
            yield split_named(value[key])
        elif splits := _splits_by_key(value):
            yield from splits.values()
        else:
            for child in value.values():
                yield from _splits_in_value(child)


def _keep_split(value: Any, split: str, origin: str, reading: Reading) -> Any:
    """Return a value without the records of other splits, or None if it is such a record."""
    if isinstance(value, list):
        pairs = ((item, _keep_split(item, split, origin, reading)) for item in value)
        return [kept for item, kept in pairs if kept is not None or item is None]
    if not isinstance(value, dict):
        return value
    split_key = _split_key(value)
    if split_key and isinstance(value[split_key], str):
        record_split = split_named(value[split_key])
        if record_split == split:
            return {key: child for key, child in value.items() if key != split_key}
        if record_split is None and split == "train":  # Only one pass reports it.
            reading.report.skip(NO_SPLIT, origin, value)
        return None
    if splits := _splits_by_key(value):
        reading.report.skip_columns(key for key in splits if splits[key] is None)
        return next((value[key] for key in splits if splits[key] == split), None)
    return {key: _keep_split(child, split, origin, reading) for key, child in value.items()}
