"""A whole table as typed columns: the step between a file's records and a task's roles.

    for table in typed_tables(document, reading):  # A workbook has a table for each sheet.
        ids = table.find(["machine"], "--idColumn")
        targets = table.find(["fault"], "--columns")
        inputs = [
            column
            for column in table.columns
            if column.type is Type.NUMBER and column not in ids + targets
        ]
        table.assign({"id": ids, "input": inputs, "target": targets})  # for the report
        features = table.numbers(inputs)  # [rows, inputs], with NaN where a value is missing
        labels = table.texts(targets[0])  # [rows], with "" where a label is missing
        for key, rows in table.groups(ids).items():  # The rows are in the file's order.
            ...

A column's type is a guess from a sample that spans the file. `numbers` parses every cell, and
refuses the first that does not fit, by its line.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from rnn7.data.cells import is_missing_text
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records import choice, formats
from rnn7.data.records.columns import Column
from rnn7.data.records.named import Records, records_of
from rnn7.data.records.numbers import parse_numbers
from rnn7.system.errors import BadInput

Key = tuple[str, ...]  # a row's cells in some columns, such as those that name a series


class KeyIndex(dict[Key, int]):
    """Numbers its keys in the order in which they are first looked up."""

    def __missing__(self, key: Key) -> int:
        self[key] = len(self)
        return self[key]

    def encode(self, keys: Iterable[Key]) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, keys), np.int32)


class TypedTable:
    """All the rows of a table, a sheet or a JSON file."""

    def __init__(self, records: Records, reading: Reading) -> None:
        self.records = records.whole()
        assert self.records.rows is not None
        self.rows = self.records.rows
        self.columns = self.records.columns
        self.path = records.document.path
        self.reading = reading

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, entries: Sequence[str], flag: str) -> list[Column]:
        """Return the columns that a flag gives by name, number or path, or refuse the flag."""
        matches = choice.asked(entries, self.columns)
        for entry, match in zip(entries, matches, strict=True):
            if not match:
                raise BadInput(f"{flag} {entry}: not in {self.listing()}")
        return list(itertools.chain(*matches))

    def listing(self) -> str:
        """Return the part of a message that names the file and shows its columns."""
        return "\n".join([f"{self.path}. Its columns are", *choice.listing(self.columns)])

    def assign(self, roles: Mapping[str, Sequence[Column]], layout: str = "") -> None:
        """Report the role of each column that is used, and any words on the table's layout."""
        choice.report_roles(self.records, self.columns, roles, layout, self.reading)

    def numbers(self, columns: Sequence[Column], are_steps: bool = False) -> np.ndarray:
        """Return [rows, columns], with NaN for a missing value.

        Each column has its own decimal separator and unit, unless they are the steps of a series.
        """
        values = np.empty((len(columns), len(self)))
        for index, group in enumerate([columns] if are_steps else zip(columns)):
            values[index : index + len(group)] = self._parse_together(group)
        return values.T

    def _parse_together(self, columns: Sequence[Column]) -> np.ndarray:
        return parse_numbers(
            lambda: itertools.chain.from_iterable(column.texts() for column in columns),
            lambda index: self.rows.origin(index % len(self)),
            columns,
            self.records,
            self.reading,
        ).reshape(len(columns), -1)

    def texts(self, column: Column) -> np.ndarray:
        """Return a column's cells, which are empty if missing. Equal ones share one object."""
        dialect, index = self.reading.dialect, KeyIndex()
        self.reading.report.used_flags.add("na_values")
        codes = index.encode(self.keys([column]))
        distinct = ["" if is_missing_text(cell, dialect) else cell for (cell,) in index]
        return np.array(distinct, object)[codes]

    def keys(self, columns: Sequence[Column]) -> Iterator[Key]:
        """Yield each row's cells in some columns."""
        if not columns:
            return itertools.repeat((), len(self))
        return zip(*(column.texts() for column in columns), strict=True)

    def groups(self, columns: Sequence[Column]) -> dict[Key, np.ndarray]:
        """Return the rows of each key, in the file's order. With no columns, all are one group."""
        index = KeyIndex()
        codes = index.encode(self.keys(columns))
        rows = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum())
        return dict(zip(index, rows, strict=False))

    def where(self, is_kept: np.ndarray) -> "TypedTable":
        """Return the table of some of the rows. Its columns are typed anew."""
        if is_kept.all():
            return self
        kept = itertools.compress(self.rows, is_kept)
        return TypedTable(self.records.replaced_by(kept), self.reading)


def typed_tables(document: Document, reading: Reading) -> Iterator[TypedTable]:
    """Yield a file's table, or each sheet of a workbook, unless it has no rows."""
    format = formats.evident_format(document, reading) or "table"
    for records in records_of(document, format, reading, expect_numbers=True):
        yield TypedTable(records, reading)
