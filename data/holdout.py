"""Reads the training, validation and test examples, and holds some out if no file validates."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rnn7.data import saved
from rnn7.data.clips import is_sound
from rnn7.data.grouping import Read, choose_groups, split_by_group, training_groups
from rnn7.data.reading import Reading
from rnn7.data.records.choice import UnknownColumns
from rnn7.data.settings import DataSettings
from rnn7.data.sources import NO_SPLIT_IN_NAME, Sources, find_sources
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

MAX_RAISED_PERCENT = 15  # To hold out more would leave too little to learn from.

Item = TypeVar("Item")  # An example, or a conversation whose examples must stay together.
HoldOut = Callable[[Any, float], tuple[Sequence[Any], Sequence[Any]]]


@dataclass(frozen=True)
class RawData:
    """A task's data as it was read, before anything has been fitted to it."""

    examples: dict[str, Any]  # By split. `train` comes first, and an empty split is absent.
    reading: Reading
    notes: list[str]
    # This replaced the default --validFraction, if that would have held out too few examples.
    raised_fraction: float | None = field(default=None, kw_only=True)

    def save(self, folder: str, fields: Sequence[str]) -> None:
        """Writes the examples for --saveData."""
        records = {
            name: (dict(zip(fields, map(str, example), strict=True)) for example in examples)
            for name, examples in self.examples.items()
        }
        self.notes.append(saved.write(Path(folder), records))


def open_sources(settings: DataSettings) -> tuple[Sources, Reading]:
    """Finds the files of a task whose data is continuous, and not separate examples."""
    if settings.dialect.group_column:
        raise BadInput(
            "--groupColumn: this task holds out the end of a text or of each series, and not "
            "whole groups; leave it out"
        )
    return open_splits(settings)


def open_splits(
    settings: DataSettings, has_classes: bool = False, takes_sound: bool = False
) -> tuple[Sources, Reading]:
    """Finds the files of each split, and starts the report on them."""
    sources = find_sources(settings, has_classes, takes_sound)
    reading = settings.reading()
    reading.report.unused_files |= sources.skipped_files
    return sources, reading


def random_split(items: Sequence[Item], fraction: float) -> tuple[list[Item], list[Item]]:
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
    takes_sound: bool = False,
) -> RawData:
    """`read` is given the files of a split, and its name. An empty file stands for no split."""
    sources, reading = open_splits(settings, "label" in fields, takes_sound)
    if reading.dialect.group_column and is_sound(sources.train[0].path):
        raise BadInput("--groupColumn: folders have no columns; list the clips in a table")
    group_sizes = training_groups(sources, reading) if reading.dialect.group_column else None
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
    raised_fraction = None
    if not sources.valid:
        raised_fraction = _raised_fraction(splits["train"], hold_out, settings)
        settings = replace(settings, valid_fraction=raised_fraction or settings.valid_fraction)
    group_notes = []
    if group_sizes and not sources.valid and settings.valid_fraction:
        held_out = choose_groups(group_sizes, settings)
        splits["train"], splits["valid"] = split_by_group(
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
    notes = [*reading.notes(), *group_notes, *sources.notes(reading)]
    if "valid" not in splits and settings.valid_fraction and not sources.valid:
        notes.append("Too few examples to hold any out, so there is no validation")
    return RawData(splits, reading, notes, raised_fraction=raised_fraction)


def _raised_fraction(
    examples: Sequence[Any], hold_out: HoldOut, settings: DataSettings
) -> float | None:
    """A dozen examples would often pick a lucky early epoch as the best, so more are held out.

    Data that is too small to spare any example at the usual fraction is all trained on.
    """
    percent = min(math.ceil(100 * settings.min_valid_examples / len(examples)), MAX_RAISED_PERCENT)
    fraction = percent / 100
    if fraction > settings.valid_fraction and hold_out(examples, settings.valid_fraction)[1]:
        return fraction
    return None
