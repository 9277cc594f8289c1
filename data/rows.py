"""Renumbers a batch's ids by the embedding rows that it uses, so that only those are updated."""

from collections.abc import Iterator, Sequence

import numpy as np

from batch import Batch, Batches

READERS = {"encoder": "source", "decoder": "inputs"}  # the ids that each table is read by


class WithRows:
    """Batches that name, under `rows`, the rows of each of `tables` that their ids refer to."""

    def __init__(self, batches: Batches, tables: Sequence[str], vocab_size: int) -> None:
        self.batches, self.tables, self.vocab_size = batches, tables, vocab_size
        self.tokens, self.columns, self.uniform = batches.tokens, batches.columns, batches.uniform
        self.steps = batches.steps

    def __len__(self) -> int:
        return len(self.batches)

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        for batch in self.batches.epoch(seed, start):
            batch["rows"] = {}
            for table in self.tables:
                ids = batch[READERS[table]]
                used = np.unique(ids[ids >= 0])
                spare = np.arange(min(ids.size, self.vocab_size) - len(used)) + self.vocab_size
                batch["rows"][table] = np.concatenate([used, spare], dtype=np.int32)
                batch[READERS[table]] = np.where(ids >= 0, used.searchsorted(ids), -1).astype(
                    np.int32
                )
            yield batch
