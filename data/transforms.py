"""Changes that are made to batches on their way to the trainer."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from rnn7.data.batch import VALUES_AT_ONCE, Batch, Batches, Fields, Seed
from rnn7.data.vocabulary import UNKNOWN


def with_word_dropout(batches: Batches, rate: float) -> Batches:
    """Replaces a share of the input tokens with the unknown word.

    There is one draw for each token, so neither the padding nor the number of devices matters.
    """

    def epoch(seed: Seed, start: int) -> Iterator[Batch]:
        random = np.random.RandomState()
        for number, batch in enumerate(batches.epoch(seed, start), start):
            random.seed([*seed, number])
            for name in ("source", "spellings", "inputs"):
                if name in batch:
                    is_word = batch[name] > UNKNOWN
                    batch[name][is_word] = _dropped(batch[name][is_word], rate, random)
            yield batch

    return replace(batches, epoch=epoch)


def with_embedding_dropout(batches: Batches, rate: float) -> Batches:
    """Reads a share of a batch's distinct words as new words are read, by their subwords alone."""

    def epoch(seed: Seed, start: int) -> Iterator[Batch]:
        random = np.random.RandomState()
        for number, batch in enumerate(batches.epoch(seed, start), start):
            random.seed([*seed, number, 1])
            is_word = batch["words"] > UNKNOWN
            distinct, inverse = np.unique(batch["words"][is_word], return_inverse=True)
            batch["words"][is_word] = _dropped(distinct, rate, random)[inverse]
            yield batch

    return replace(batches, epoch=epoch)


def with_input_noise(batches: Batches, deviation: float) -> Batches:
    """Adds Gaussian noise to the features of a series, alike for any number of devices."""

    def epoch(seed: Seed, start: int) -> Iterator[Batch]:
        random = np.random.RandomState()
        for number, batch in enumerate(batches.epoch(seed, start), start):
            random.seed([*seed, number])
            series = batch["series"][:, : batches.batch_size]
            series += random.normal(0, deviation, series.shape)
            yield batch

    return replace(batches, epoch=epoch)


def _dropped(ids: np.ndarray, rate: float, random: np.random.RandomState) -> np.ndarray:
    return np.where(random.random(len(ids)) < rate, UNKNOWN, ids)


def with_used_rows(batches: Batches, table_sizes: Mapping[str, int], fields: Fields) -> Batches:
    """For sparse updates, lists the embedding rows that a batch uses, and renumbers its ids."""
    at_once = -(-VALUES_AT_ONCE // (batches.steps * batches.batch_size))
    largest = max(table_sizes.values(), default=0)

    def add_rows(upcoming: list[Batch], name: str, table: str) -> None:
        by_shape = defaultdict(list)
        for batch in upcoming:
            by_shape[batch[name].shape].append(batch)
        for alike in by_shape.values():
            all_ids, all_rows = _renumbered(np.array([batch[name] for batch in alike]), largest)
            for batch, ids, rows in zip(alike, all_ids, all_rows, strict=True):
                batch[name] = ids
                batch["rows"][table] = rows

    def epoch(seed: Seed, start: int) -> Iterator[Batch]:
        source = batches.epoch(seed, start)
        while upcoming := list(itertools.islice(source, at_once)):
            for batch in upcoming:
                batch["rows"] = {}
            for name, field in fields.items():
                if field.table and field.table in table_sizes and name in upcoming[0]:
                    add_rows(upcoming, name, field.table)
            yield from upcoming

    return replace(batches, epoch=epoch)


def _renumbered(ids: np.ndarray, table_size: int) -> tuple[np.ndarray, np.ndarray]:
    """From the ids [K, ...] of K batches, returns their new ids and the rows [K, R] of those."""
    mask = ids >= 0
    batch_numbers = mask.nonzero()[0]
    keys, inverse = np.unique(batch_numbers * table_size + ids[mask], return_inverse=True)
    counts = np.bincount(keys // table_size, minlength=len(ids))
    ids[mask] = inverse - (counts.cumsum() - counts)[batch_numbers]
    past_the_end = np.arange(min(ids[0].size, table_size)) - counts[:, None]
    rows = (table_size + past_the_end).astype(np.int32)
    rows[past_the_end < 0] = keys % table_size
    return ids, rows
