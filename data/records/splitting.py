"""Splits that lie within one file: by a column, by a workbook's sheets, or by an object's keys."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from data.files import Document
from data.reading import Reading, at
from data.records import formats, structured
from data.records.delimited import Row
from data.records.tables import HEAD, Table, tables
from data.splits import WORDS, split_named
from system.errors import BadInput

KEYS = {"split", "set", "subset", "partition", "dataset", "data_split", "split_name", "fold"}
MENTION = re.compile(
    rf"""(?:^|[\t,;|"': ])({"|".join(WORDS.values())})(?:$|[\t,;|"':])""", re.I | re.M
)
NO_SPLIT = "in no split"


def splits_in(document: Document, reading: Reading) -> set[str]:
    """Empty unless it has a training split and another. A file's faults are left to its reader."""
    found: set[str | None] = set()
    with suppress(BadInput):
        if document.name.suffix not in formats.BINARY and not MENTION.search(
            reading.start(document)
        ):
            return set()
        name = formats.evident_format(document, reading)
        if name in formats.PARSERS:
            for _, value in formats.PARSERS[name][1](document, reading.afresh()):
                found.update(_named_in(value))
        elif name or (reading.format == "auto" and formats.is_tabbed(document, reading)):
            for table in tables(document, reading):
                found.add(_of_sheet(table))
                if (place := _column(table.head, reading)) is not None:
                    rows = itertools.chain(table.head, table.rest)
                    found.update(split_named(cells[place]) for _, cells in rows if cells[place:])
    splits = set(filter(None, found))
    return splits if "train" in splits and len(splits) > 1 else set()


def own_tables(document: Document, reading: Reading) -> Iterator[Table]:
    """With only the rows of the document's split, and those that stand above them all."""
    for table in tables(document, reading):
        if document.split is None:
            yield table
        elif (place := _column(table.head, reading)) is not None:
            rows = _own_rows(itertools.chain(table.head, table.rest), place, document, reading)
            yield table._replace(head=list(itertools.islice(rows, HEAD)), rest=rows)
        elif (_of_sheet(table) or "train") == document.split:
            yield table


def own_values(document: Document, name: str, reading: Reading) -> structured.Values:
    """Those of a file in one of `formats.PARSERS`, less the records of other splits."""
    values = formats.PARSERS[name][1](document, reading)
    if document.split is None:
        return values
    kept = ((origin, _own(value, origin, document.split, reading)) for origin, value in values)
    return ((origin, value) for origin, value in kept if value is not None)


def _of_sheet(table: Table) -> str | None:
    return split_named(table.kind.removeprefix("sheet ").strip("'"))


def _column(head: Sequence[Row], reading: Reading) -> int | None:
    """The one that holds the names of splits, unless --columns asks for it."""
    (_, first), *below = head
    for place, name in enumerate(first):
        named = sum(bool(split_named(cells[place])) for _, cells in below if cells[place:])
        asked = {name.lower(), str(place + 1)} & set(map(str.lower, reading.columns or ()))
        if named > (0.3 if name.lower() in KEYS else 0.95) * len(below) and not asked:
            return place
    return None


def _own_rows(
    rows: Iterable[Row], place: int, document: Document, reading: Reading
) -> Iterator[Row]:
    for index, (number, cells) in enumerate(rows):
        split = split_named(cells[place]) if cells[place:] else None
        if split == document.split or not (split or index):
            yield number, [*cells[:place], "" if split else cells[place], *cells[place + 1 :]]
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
