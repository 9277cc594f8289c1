"""Splits a file with no header into columns as a model's training data was split."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress

from rnn7.data.files import Document
from rnn7.data.reading import Reading, line_of
from rnn7.data.records import delimited, formats, named
from rnn7.data.records.header import Header
from rnn7.data.records.named import Records
from rnn7.data.records.tables import Table
from rnn7.data.records.tables import tables as tables_in
from rnn7.data.roles import Roles, headerless_width
from rnn7.system.errors import BadInput


def table_as_in_training(document: Document, reading: Reading) -> tuple[Table, Header] | None:
    """Returns a file's table if it is laid out as a model's training data with no header was.

    That takes as many columns, and the model's targets in the same one. A short file cannot show
    its own delimiter, so that of the training data is tried too.
    """
    roles = reading.report.roles
    if not roles or not roles.delimiter or roles.classes is None or reading.columns:
        return None
    if reading.format == "text" or formats.evident_format(document, reading) in formats.PARSERS:
        return None
    position = int(roles.targets[0]) - 1
    for table in _candidate_tables(document, reading, roles):
        targets = [cells[position] for _, cells in table.head if len(cells) == roles.width]
        if 2 * len(targets) <= len(table.head):
            continue
        has_no_header = reading.dialect.header_row is None and roles.are_targets(targets[:1])
        header = Header() if has_no_header else named.header_of(table, reading)
        if roles.are_targets(targets[header.start :]):
            return table, header
    return None


def _candidate_tables(document: Document, reading: Reading, roles: Roles) -> Iterator[Table]:
    if document.name.suffix in formats.BINARY:
        return
    with suppress(BadInput):
        yield from tables_in(document, reading.with_new_report())
    # Any further delimiters are part of the text, which is at the other end from the target.
    split = str.split if roles.targets == ("1",) else str.rsplit
    rows = (
        (number, [cell.strip() for cell in split(line.strip(), roles.delimiter, roles.width - 1)])
        for number, line in reading.lines(document)
        if line.strip()
    )
    head = list(itertools.islice(rows, delimited.HEAD))
    yield Table(head, rows, f"separated by {roles.delimiter!r}, as in training")


def headerless_delimiter(records: Records, reading: Reading) -> str:
    """Returns what the first line of a text file with no header has between its first two cells."""
    if headerless_width(records.names) < 2 or records.document.name.suffix in formats.BINARY:
        return ""
    if records.delimiter:
        return records.delimiter
    origin, record = records.head[0]
    first, second = (re.escape(record.get(name, "")) for name in records.names[:2])
    lines = (line for number, line in reading.lines(records.document) if number == line_of(origin))
    match = re.match(rf"\s*{first}(.+?){second}", next(lines, ""))
    return match[1] if match else ""
