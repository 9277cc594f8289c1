"""Holds all the records of a file in about the file's size."""

import copy
import itertools
import pickle
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

from rnn7.data.reading import Origin, line_of
from rnn7.data.records import paths

Record = tuple[str, dict[str, Any]]  # a record's origin, and its values by name

BLOCK_ROWS = 1024
BLOCK_CELLS = 2**18  # A wide table has fewer rows in a block.
SAMPLE_BYTES = 2**22
ABSENT = ...  # in place of a key that a record lacks, which is not the same as JSON's null


class Rows:
    """Stores records by column, in pickled blocks, because a Python string costs 50 bytes more."""

    def __init__(self, records: Iterable[Record], width: int) -> None:
        self.lines = array("i")  # the number of each record's line or row
        self._first_origin = ""
        self._blocks: list[tuple[range, dict[str, bytes]]] = []
        block_rows = min(BLOCK_ROWS, BLOCK_CELLS // max(width, 1) + 1)
        unread = iter(records)
        while block := list(itertools.islice(unread, block_rows)):
            origins, rows = zip(*block, strict=True)
            keys = dict.fromkeys(itertools.chain(*rows))
            columns = {key: pickle.dumps([row.get(key, ABSENT) for row in rows]) for key in keys}
            self._blocks.append((range(len(self), len(self) + len(rows)), columns))
            self._first_origin = self._first_origin or origins[0]
            self.lines.extend(map(line_of, origins))

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[Record]:
        for rows, columns in self._blocks:
            for row, *cells in zip(rows, *map(pickle.loads, columns.values()), strict=True):
                items = zip(columns, cells, strict=True)
                yield self.origin(row), {key: cell for key, cell in items if cell is not ABSENT}

    def sample(self) -> "Rows":
        """Return all the records or, of a large file, evenly spaced blocks of them."""
        size = sum(len(cells) for _, columns in self._blocks for cells in columns.values())
        sample = copy.copy(self)
        sample._blocks = self._blocks[:: size // SAMPLE_BYTES + 1]
        return sample

    def origin(self, row: int) -> str:
        return on_line(self._first_origin, self.lines[row])

    def values(self, path: paths.Path) -> Iterator[Any]:
        """Yield every row's value in a column, which is None if the row has none."""
        key, *inner_keys = path
        for rows, columns in self._blocks:
            cells = pickle.loads(columns[key]) if key in columns else [None] * len(rows)
            if inner_keys:
                cells = [paths.value_at(cell, inner_keys) for cell in cells]
            yield from [None if cell is ABSENT else cell for cell in cells]


def on_line(origin: str, line: int) -> str:
    """Return the origin of another record of the same file, which saves storing one for each."""
    return Origin(origin.source, origin.unit, line) if isinstance(origin, Origin) else origin
