"""Finds each row's group for --groupColumn, and reads a file without some groups' rows."""

from collections.abc import Sequence
from typing import Any

from rnn7.data.files import Document, compose
from rnn7.data.reading import Reading
from rnn7.data.records import paths, structured
from rnn7.data.records.names import position


def group_key(names: Sequence[str], reading: Reading) -> str | None:
    """Return the one of a table's or a record's names that --groupColumn gives, if any."""
    index = position(reading.dialect.group_column, names) if reading.dialect.group_column else None
    if index is None:
        return None
    reading.report.used_flags.add("group_column")
    return names[index]


def group_name(cell: Any) -> str:
    """Return a cell as a group's name, so that 7, "7" and pandas' 7.0 are one group."""
    name = "" if cell is None else compose(str(cell).strip())
    return name.removesuffix(".0") if name.removesuffix(".0").isdecimal() else name


def filter_values(
    values: structured.Values, document: Document, reading: Reading
) -> structured.Values:
    """Yield the values of JSON or the like, without the document's excluded groups."""
    if not document.excluded_groups:
        yield from values
        return

    def is_kept(record: Any) -> bool:
        key = group_key(list(record), reading) if isinstance(record, dict) else None
        return key is None or group_name(record[key]) not in document.excluded_groups

    for origin, value in values:
        if isinstance(value, dict) and all(isinstance(v, list | dict) for v in value.values()):
            value = paths.as_rows(value, reading.columns or ()) or value
        if isinstance(value, list):
            yield origin, [record for record in value if is_kept(record)]
        elif is_kept(value):
            yield origin, value
