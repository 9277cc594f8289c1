"""Holds out whole groups of rows, such as speakers or patients, for --groupColumn."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records import formats
from rnn7.data.records.groups import group_key, group_name
from rnn7.data.records.named import records_of
from rnn7.data.settings import DataSettings
from rnn7.data.sources import Sources
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

Read = Callable[[Sequence[Document], Reading, str], Sequence[Any]]


def training_groups(sources: Sources, reading: Reading) -> Counter[str]:
    """Counts the rows of each training group, and refuses files of two splits that share one."""
    sizes = Counter[str]()
    first_seen: dict[str, tuple[str, str]] = {}  # group -> its split, and the origin of a row
    files = {"training": sources.train, "validation": sources.valid, "test": sources.test}
    for split, documents in files.items():
        for document in documents:
            for origin, group in _row_groups(document, reading, is_required=split == "training"):
                first_split, first_origin = first_seen.setdefault(group, (split, origin))
                if first_split != split:
                    raise BadInput(
                        f"--groupColumn: {group!r} is in the {first_split} data ({first_origin}) "
                        f"and in the {split} data ({origin}); move its rows to one split, or leave "
                        "the flag out"
                    )
                if split == "training":
                    sizes[group] += 1
    return sizes


def _row_groups(
    document: Document, reading: Reading, is_required: bool
) -> Iterator[tuple[str, str]]:
    """Yields each row's origin and group. A held-out file without the column gets a warning."""
    flag = f"--groupColumn {reading.dialect.group_column}"
    format_name = formats.evident_format(document, reading) or "table"
    for records in records_of(document, format_name, reading.with_new_report()):
        names = records.names or list({key: None for _, row in records.head for key in row})
        key = group_key(names, reading)
        if key is None and is_required:
            raise BadInput(
                f"{flag}: {document.path} has no such column; name one of {listed(names)}, or "
                "leave the flag out"
            )
        if key is None:
            reading.report.warn(
                f"{document.path} has no column {reading.dialect.group_column!r}, so it may share "
                "groups with the training data"
            )
            continue
        requested = {name for entry in reading.columns or () for name in entry.lower().split("+")}
        if requested & {key.lower(), str(names.index(key) + 1)}:
            raise BadInput(
                f"{flag}: a group is never an input or a target, but --columns names it; name it "
                "in one flag only"
            )
        for origin, record in records:
            cell = record.get(key)
            if isinstance(cell, list | dict) or not group_name(cell):
                raise BadInput(f"{flag}: {origin} needs one value there; fill it in")
            yield origin, group_name(cell)


def choose_groups(sizes: Counter[str], settings: DataSettings) -> frozenset[str]:
    """Picks at least one group to hold out, and about --validFraction of the rows."""
    if settings.dataset:
        raise BadInput("--dataset: would cut the groups of --groupColumn short; leave one out")
    groups = sorted(sizes)
    if len(groups) == 1:
        raise BadInput(
            f"--groupColumn: every row is in the group {groups[0]!r}, so none can be held out; "
            "name another column, or add --validFraction 0"
        )
    np.random.RandomState(0).shuffle(groups)
    rows_wanted = settings.valid_fraction * sizes.total()
    held_out = []
    for group in groups:
        if sizes[group] < 2 * rows_wanted:  # With this group, the count is nearer to its aim.
            held_out.append(group)
            rows_wanted -= sizes[group]
    return frozenset(held_out[: len(groups) - 1] or [min(groups, key=lambda name: sizes[name])])


def split_by_group(
    items: Sequence[Any],
    held_out: frozenset[str],
    documents: Sequence[Document],
    read: Read,
    reading: Reading,
) -> tuple[list[Any], list[Any]]:
    """Reads the files again without the held-out groups. The items that vanish are the validation.

    No reader has to know of groups, and none has to judge a file's layout by a few held-out rows.
    An item that only the second reading has shows that an example spans several groups.
    """
    refusal = BadInput(
        f"--groupColumn {reading.dialect.group_column}: the examples of {documents[0].path} "
        "cannot be divided by it, for that takes a table in which all the rows of an example or a "
        "conversation have one value there; name another column, or leave the flag out"
    )
    if held_out.intersection(reading.report.speakers):
        raise refusal
    filtered = [replace(document, excluded_groups=held_out) for document in documents]
    remaining = Counter(map(_hashable, read(filtered, copy.deepcopy(reading), "train")))
    train, valid = [], []
    for item in items:
        if remaining[_hashable(item)]:
            remaining[_hashable(item)] -= 1
            train.append(item)
        else:
            valid.append(item)
    if remaining.total() or not (train and valid):
        raise refusal
    return train, valid


def _hashable(item: Any) -> Any:
    return tuple(item) if isinstance(item, list) else item
