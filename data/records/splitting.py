"""Splits that lie within one file: by a column, by a workbook's sheets, or by an object's keys."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rnn7.data.files import Document
from rnn7.data.reading import Reading, at
from rnn7.data.records import formats, header, paths, separators, structured
from rnn7.data.records.delimited import HEAD, Row
from rnn7.data.records.names import LABELS
from rnn7.data.records.tables import Table, tables
from rnn7.data.splits import split_named
from rnn7.system.errors import BadInput

KEYS = {"split", "set", "subset", "partition", "dataset", "data_split", "split_name", "fold"}
MENTION = re.compile(r"(?i)(?<![a-z])(train|val|dev|test|eval|held|hold)")
NO_SPLIT = "in no split"


def splits_in(document: Document, reading: Reading) -> set[str]:
    """Empty unless it has a training split and another. A file's faults are left to its reader."""
    found: set[str | None] = set()
    with suppress(BadInput):
        if _may_have_splits(document, reading):
            found.update(_splits(document, reading))
    splits = set(filter(None, found))
    return splits if "train" in splits and len(splits) > 1 else set()


def own_tables(document: Document, reading: Reading) -> Iterator[Table]:
    """With only the rows of the document's split, and those that stand above them all."""
    for table in tables(document, reading):
        if document.split is None:
            yield table
        elif column := _column(table, reading):
            rows = _own_rows(table, *column, document, reading)
            yield table._replace(head=list(itertools.islice(rows, HEAD)), rest=rows)
        elif (_of_sheet(table) or "train") == document.split:
            yield table


def own_values(document: Document, name: str, reading: Reading) -> structured.Values:
    """Those of a file in one of `formats.PARSERS`, less the records of other splits."""
    if document.split is None:
        return formats.PARSERS[name][1](document, reading)
    values = _values(document, name, reading)
    kept = ((origin, _own(value, origin, document.split, reading)) for origin, value in values)
    return ((origin, value) for origin, value in kept if value is not None)


def _may_have_splits(document: Document, reading: Reading) -> bool:
    """Without reading it all. What --columns asks for is data, whatever it is called."""
    asked = (each.lower().rpartition(".") for each in reading.columns or ())
    if any(key in KEYS or way.startswith(paths.ENTRIES) for way, _, key in asked):
        return False
    if document.name.suffix in formats.BINARY:
        return True
    start = reading.start(document)
    if formats.evident_format(document, reading):
        return bool(MENTION.search(start))
    lines = start.splitlines()
    return reading.format == "auto" and 2 * sum(map(bool, map(MENTION.search, lines))) > len(lines)


def _splits(document: Document, reading: Reading) -> Iterator[str | None]:
    if (name := formats.evident_format(document, reading)) in formats.PARSERS:
        for _, value in _values(document, name, reading.afresh()):
            yield from _named_in(value)
        return
    for table in tables(document, reading):
        yield _of_sheet(table)
        if table.kind not in separators.BY_A_WORD and (column := _column(table, reading)):
            cells = (cells[column[0] :] for _, cells in itertools.chain(table.head, table.rest))
            yield from (split_named(each[0]) for each in cells if each)


def _values(document: Document, name: str, reading: Reading) -> structured.Values:
    """With a table by columns as its rows."""
    for origin, value in formats.PARSERS[name][1](document, reading):
        is_table = isinstance(value, dict) and (_split_key(value) or "columns" in value)
        yield origin, (is_table and paths.as_rows(value, ())) or value


def _of_sheet(table: Table) -> str | None:
    return split_named(table.kind.removeprefix("sheet ").strip("'"))


def _column(table: Table, reading: Reading) -> tuple[int, int] | None:
    """The place of the one that names splits and is no label, and the rows above its values."""
    found = header.find(table.head, reading)
    rows = [cells for _, cells in table.head[found.start :]]
    for place in range(max(map(len, rows), default=0)):
        name = found.names[place].lower() if place < len(found.names) else ""
        named = sum(bool(split_named(cells[place])) for cells in rows if cells[place:])
        is_data = name in LABELS or {name, str(place + 1)} & set(reading.columns or ())
        if named > (0.3 if name in KEYS else 0.95) * len(rows) and not is_data:
            return place, found.start
    return None


def _own_rows(
    table: Table, place: int, start: int, document: Document, reading: Reading
) -> Iterator[Row]:
    yield from table.head[:start]
    for number, cells in itertools.chain(table.head[start:], table.rest):
        split = split_named(cells[place]) if cells[place:] else None
        if split == document.split:
            yield number, [*cells[:place], "", *cells[place + 1 :]]
        elif split is None and document.split == "train":
            reading.report.skip(NO_SPLIT, at(document, number), cells)


def _split_key(record: dict[str, Any]) -> str | None:
    return next((key for key in record if key.lower() in KEYS), None)


def _by_key(value: dict[str, Any]) -> dict[str, str | None]:
    """The split that each of an object's collections is named for."""
    return {
        key: split_named(key) for key, it in value.items() if it and isinstance(it, list | dict)
    }


def _named_in(value: Any) -> Iterator[str | None]:
    if isinstance(value, dict) and (key := _split_key(value)) and isinstance(value[key], str):
        yield split_named(value[key])
    elif isinstance(value, dict) and "train" in (named := _by_key(value).values()):
        yield from named
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _named_in(each)


def _own(value: Any, origin: str, split: str, reading: Reading) -> Any:
    """None for a record of another split."""
    if isinstance(value, list):
        kept = ((each, _own(each, origin, split, reading)) for each in value)
        return [own for each, own in kept if own is not None or each is None]
    if not isinstance(value, dict):
        return value
    if (key := _split_key(value)) and isinstance(value[key], str):
        if (named := split_named(value[key])) is None and split == "train":
            reading.report.skip(NO_SPLIT, origin, value)
        return {name: it for name, it in value.items() if name != key} if named == split else None
    if "train" in (parts := _by_key(value)).values():
        reading.report.leave_columns(key for key in parts if parts[key] is None)
        return next((value[key] for key in parts if parts[key] == split), None)
    return {key: _own(each, origin, split, reading) for key, each in value.items()}
