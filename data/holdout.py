"""Reads the training, validation and test examples, and holds some out if no file validates."""

import copy
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rnn7.data import saved
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records import formats
from rnn7.data.records.choice import UnknownColumns
from rnn7.data.records.groups import FilteredDocument, group_key, group_name
from rnn7.data.records.named import records_of
from rnn7.data.settings import DataSettings
from rnn7.data.sources import NO_SPLIT_IN_NAME, Sources, find_sources
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

Item = TypeVar("Item")  # An example, or a conversation whose examples must stay together.
HoldOut = Callable[[list[Any], float], tuple[list[Any], list[Any]]]
Read = Callable[[Sequence[Document], Reading, str], list[Any]]


@dataclass(frozen=True)
class RawData:
    """A task's data as it was read, before anything has been fitted to it."""

    examples: dict[str, Any]  # By split. `train` comes first, and an empty split is absent.
    reading: Reading
    notes: list[str]

    def save(self, folder: str, fields: Sequence[str]) -> None:
        """Writes the examples for --saveData."""
        records = {
            name: (dict(zip(fields, map(str, example), strict=True)) for example in examples)
            for name, examples in self.examples.items()
        }
        self.notes.append(saved.write(Path(folder), records))


def open_sources(settings: DataSettings) -> tuple[Sources, Reading]:
    """Finds the files of a task whose data is continuous, and not separate examples."""
    if settings.reading().group_column:
        raise BadInput(
            "--groupColumn: this task holds out the end of a text or of each series, and not "
            "whole groups; leave it out"
        )
    return _open_sources(settings, has_classes=False)


def _open_sources(settings: DataSettings, has_classes: bool) -> tuple[Sources, Reading]:
    sources = find_sources(settings, has_classes)
    reading = settings.reading()
    reading.report.unused_files |= sources.skipped_files
    return sources, reading


def random_split(items: list[Item], fraction: float) -> tuple[list[Item], list[Item]]:
    """Returns the items to train on and to validate on. The run's seed has no effect on them."""
    count = min(round(fraction * len(items)), len(items) - 1)
    is_held_out = np.random.RandomState(0).permutation(len(items)) < count
    train = list(itertools.compress(items, ~is_held_out))
    return train, list(itertools.compress(items, is_held_out))


def stratified_split(examples: list[Any], fraction: float) -> tuple[list[Any], list[Any]]:
    """Holds out a share of each label's distinct inputs, together with all their duplicates.

    It holds out nothing if most inputs belong to classes that are too small to spare one.
    """
    by_label = defaultdict(list)
    for example in dict.fromkeys(examples):
        by_label[example[1:]].append(example[0])
    held_out = set()
    for inputs in by_label.values():
        held_out.update(random_split(inputs, fraction)[1])
    train = [example for example in examples if example[0] not in held_out]
    valid = [example for example in examples if example[0] in held_out]
    num_covered = sum(len(by_label[label]) for label in {example[1:] for example in valid})
    if train and 2 * num_covered > sum(map(len, by_label.values())):
        return train, valid
    return examples, []


def read_splits(
    settings: DataSettings,
    read: Read,
    hold_out: HoldOut,
    fields: Sequence[str],
) -> RawData:
    """`read` is given the files of a split, and its name. An empty file stands for no split."""
    sources, reading = _open_sources(settings, has_classes="label" in fields)
    group_sizes = _training_groups(sources, reading) if reading.dialect.group_column else None
    try:
        splits = {"train": read(sources.train, reading, "train")}
    except BadInput as refusal:  # The labels, or the other classes, may be in an unused file.
        unused = [path for path, why in sources.skipped_files.items() if why == NO_SPLIT_IN_NAME]
        if not unused:
            raise
        raise BadInput(f"{refusal}\nNot used ({NO_SPLIT_IN_NAME}): {listed(unused)}") from None
    if not splits["train"]:
        problem = f"{settings.data}: holds no {' with a '.join(fields)}; check the file"
        raise BadInput("\n".join([problem, *reading.notes()]))
    group_notes = []
    if group_sizes and not sources.valid and settings.valid_fraction:
        held_out = _choose_groups(group_sizes, settings)
        splits["train"], splits["valid"] = _group_split(
            splits["train"], held_out, sources.train, read, reading
        )
        group_notes.append(
            f"Validation: {len(held_out):,} of the {len(group_sizes):,} groups in "
            f"{reading.dialect.group_column!r}: {listed(sorted(held_out))}"
        )
    elif not sources.valid:
        splits["train"], splits["valid"] = hold_out(splits["train"], settings.valid_fraction)
    elif any(document.stored_size for document in sources.valid):
        splits["valid"] = read(sources.valid, reading, "valid")
    if any(document.stored_size for document in sources.test):
        try:
            splits["test"] = read(sources.test, reading, "test")
        except UnknownColumns:  # A competition's test file has no labels.
            if settings.test_data:
                raise
            sources = sources._replace(test=[])
    splits = {name: items for name, items in splits.items() if items}
    notes = [*reading.notes(), *group_notes, *sources.notes()]
    if "valid" not in splits and settings.valid_fraction and not sources.valid:
        notes.append("Too few examples to hold any out, so there is no validation")
    return RawData(splits, reading, notes)


def _training_groups(sources: Sources, reading: Reading) -> Counter[str]:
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
                        f"--groupColumn {reading.dialect.group_column}: {group!r} is in the {first_split} "
                        f"data ({first_origin}) and in the {split} data ({origin}); move its rows "
                        "to one split, or leave the flag out"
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
                f"{document.path} has no column {reading.dialect.group_column!r}, so it may share groups "
                "with the training data"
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


def _choose_groups(sizes: Counter[str], settings: DataSettings) -> frozenset[str]:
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


def _group_split(
    items: list[Item],
    held_out: frozenset[str],
    documents: Sequence[Document],
    read: Read,
    reading: Reading,
) -> tuple[list[Item], list[Item]]:
    """Reads the files again without the held-out groups. The items that vanish are the validation.

    No reader has to know of groups, and none has to judge a file's layout by a few held-out rows.
    An item that only the second reading has shows that an example spans several groups.
    """
    refusal = BadInput(
        f"--groupColumn {reading.dialect.group_column}: the examples of {documents[0].path} cannot be "
        "divided by it, for that takes a table in which all the rows of an example or a "
        "conversation have one value there; name another column, or leave the flag out"
    )
    if held_out.intersection(reading.report.speakers):
        raise refusal
    filtered = [FilteredDocument.of(document, held_out) for document in documents]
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
