"""Stores all the records of a file by column, so that they can be read many times."""

import itertools
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rnn7.data.reading import Origin, line_of
from rnn7.data.records import paths

Record = tuple[str, dict[str, Any]]  # a record's origin, and its values by name

BLOCK_ROWS = 1024
BLOCK_CELLS = 2**18  # A wide table has fewer rows in a block.
SAMPLE_BYTES = 2**22  # More than this is also moved from memory to a temporary file.
ABSENT = ...  # in place of a key that a record lacks, which is not the same as JSON's null


class Block(NamedTuple):
    rows: range
    offsets: dict[str, int]  # of each key's pickled list of values


class Rows:
    """Records in pickled blocks. As Python objects, they would take ten times a file's size."""

    def __init__(self, records: Iterable[Record], width: int) -> None:
        self.lines = array("i")  # the number of each record's line or row
        self._first_origin = ""
        self._blocks: list[Block] = []
        self._file = tempfile.SpooledTemporaryFile(SAMPLE_BYTES)  # noqa: SIM115 (closed below)
        weakref.finalize(self, self._file.close)
        block_rows = min(BLOCK_ROWS, BLOCK_CELLS // max(width, 1) + 1)
        unread = iter(records)
        while block := list(itertools.islice(unread, block_rows)):
            origins, rows = zip(*block, strict=True)
            offsets = {}
            for key in dict.fromkeys(itertools.chain(*rows)):
                offsets[key] = self._file.tell()
                self._file.write(pickle.dumps([row.get(key, ABSENT) for row in rows]))
            self._blocks.append(Block(range(len(self), len(self) + len(rows)), offsets))
            self._first_origin = self._first_origin or origins[0]
            self.lines.extend(map(line_of, origins))
        # The sample is every block of a small file, and evenly spaced blocks of a large one.
        self._sample = self._blocks[:: self._file.tell() // SAMPLE_BYTES + 1]

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[Record]:
        return self.records()

    def records(self, only_sample: bool = False) -> Iterator[Record]:
        for rows, offsets in self._sample if only_sample else self._blocks:
            for row, *cells in zip(rows, *map(self._load, offsets.values()), strict=True):
                items = zip(offsets, cells, strict=True)
                yield self.origin(row), {key: cell for key, cell in items if cell is not ABSENT}

    def values(self, path: paths.Path, only_sample: bool = False) -> Iterator[Any]:
        """Yield each row's value in a column, which is None if the row has none."""
        key, *inner_keys = path
        for rows, offsets in self._sample if only_sample else self._blocks:
            cells = self._load(offsets[key]) if key in offsets else [None] * len(rows)
            if inner_keys:
                cells = [paths.value_at(cell, inner_keys) for cell in cells]
            yield from [None if cell is ABSENT else cell for cell in cells]

    def origin(self, row: int) -> str:
        return on_line(self._first_origin, self.lines[row])

    def _load(self, offset: int) -> Any:
        self._file.seek(offset)
        return pickle.load(self._file)


def on_line(origin: str, line: int) -> str:
    """Return the origin of another record of the same file, which saves storing one for each."""
    return Origin(origin.source, origin.unit, line) if isinstance(origin, Origin) else origin
