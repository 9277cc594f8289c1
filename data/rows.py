"""Renumbers a batch's ids by the embedding rows that it uses, so that only those are updated."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from rnn7.data.batch import AHEAD, Batch, Batches, Fields


class WithRows:
    """Batches that name, under `rows`, the rows of each of `tables` that their ids refer to."""

    def __init__(
        self, batches: Batches, tables: Sequence[str], table_size: int, fields: Fields
    ) -> None:
        self.batches, self.tables, self.table_size = batches, tables, table_size
        self.fields = fields
        self.tokens, self.columns, self.uniform = batches.tokens, batches.columns, batches.uniform
        self.steps = batches.steps

    def __len__(self) -> int:
        return len(self.batches)

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        batches = self.batches.epoch(seed, start)
        while some := list(itertools.islice(batches, -(-AHEAD // (self.steps * self.columns)))):
            for batch in some:
                batch["rows"] = {}
            readers = {it.table: name for name, it in self.fields.items() if name in some[0]}
            for table in self.tables:
                name, by_shape = readers[table], defaultdict(list)
                for batch in some:
                    by_shape[batch[name].shape].append(batch)
                for alike in by_shape.values():
                    found = self._renumbered(np.array([batch[name] for batch in alike]))
                    for batch, ids, rows in zip(alike, *found, strict=True):
                        batch[name], batch["rows"][table] = ids, rows
            yield from some

    def _renumbered(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the ids [K, T, B] of several batches to their new ids and their rows [K, R]."""
        mask, size = ids >= 0, self.table_size
        batch = mask.nonzero()[0]
        keys, places = np.unique(batch * size + ids[mask], return_inverse=True)
        counts = np.bincount(keys // size, minlength=len(ids))
        ids[mask] = places - (counts.cumsum() - counts)[batch]
        beyond = np.arange(min(ids[0].size, size)) - counts[:, None]
        rows = (size + beyond).astype(np.int32)
        rows[beyond < 0] = keys % size
        return ids, rows
