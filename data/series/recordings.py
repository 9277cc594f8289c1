"""Recordings: tables whose rows are steps in time, and how some are held out for validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rnn7.system.console import listed
from rnn7.system.errors import BadInput

MIN_RECORDINGS = 3  # With fewer, validation takes the end of each, and not whole ones.
MAX_SIZE_RATIO = 4  # between the mean sizes of the held-out recordings and of the others
NUM_DRAWS = 20  # So many random choices of recordings are tried.
CONTEXT_ROWS = 2048  # So many training rows warm up the hidden state before a held-out end.


@dataclass(frozen=True)
class Recordings:
    """The rows of all recordings, end to end.

    A column of numbers is float64, with NaN where a value is missing. A column of text holds str
    objects, and an empty one is missing.
    """

    inputs: dict[str, np.ndarray]
    targets: dict[str, np.ndarray]
    names: np.ndarray  # This and the next two have an entry for each recording.
    lengths: np.ndarray
    groups: np.ndarray  # Recordings of one group stay in one split.

    def __len__(self) -> int:
        """Counts the rows that have a target."""
        return int(self.has_target().sum())

    @property
    def starts(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    def steps(self) -> np.ndarray:
        """Numbers the rows of each recording from 0."""
        return np.arange(self.lengths.sum()) - self.starts.repeat(self.lengths)

    def has_target(self) -> np.ndarray:
        has_any = np.zeros(self.lengths.sum(), bool)
        for column in self.targets.values():
            has_any |= ~is_missing(column)
        return has_any

    def only(self, is_kept: np.ndarray) -> Self:
        """Keeps some rows. A recording that loses all of its own is left out."""
        lengths = np.add.reduceat(is_kept, self.starts, dtype=int)
        remains = lengths > 0
        return type(self)(
            {name: column[is_kept] for name, column in self.inputs.items()},
            {name: column[is_kept] for name, column in self.targets.items()},
            self.names[remains],
            lengths[remains],
            self.groups[remains],
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        first = parts[0]
        return cls(
            {name: np.concatenate([part.inputs[name] for part in parts]) for name in first.inputs},
            {
                name: np.concatenate([part.targets[name] for part in parts])
                for name in first.targets
            },
            np.concatenate([part.names for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.groups for part in parts]),
        )


def is_text(column: np.ndarray) -> bool:
    return column.dtype == object


def is_missing(column: np.ndarray) -> np.ndarray:
    return column == "" if is_text(column) else np.isnan(column)


def hold_out(
    recordings: Recordings, fraction: float, by_group: bool, are_labels: bool
) -> tuple[Recordings, Recordings, str]:
    """Returns the training data, the validation data, and a note that says which that is.

    Neighbouring rows are nearly alike, so rows that were drawn at random would test nothing. It
    holds out whole groups or, if none will do and they are not the user's own, the end of each
    recording. Training keeps some rows of every label.
    """
    labels = _label_numbers(recordings, are_labels)
    is_scored = labels >= 0
    has_targets = np.add.reduceat(is_scored, recordings.starts, dtype=int) > 0
    names = list(dict.fromkeys(recordings.groups[has_targets]))
    number_of = {name: number for number, name in enumerate(names)}
    groups = np.array([number_of.get(name, -1) for name in recordings.groups], np.int32)
    groups = groups.repeat(recordings.lengths)

    chosen = None
    if len(names) >= (2 if by_group else MIN_RECORDINGS):
        chosen = _choose_groups(groups[is_scored], labels[is_scored], fraction, by_group)
    if chosen is not None:
        is_held_out = np.isin(groups, chosen)
        train, valid = recordings.only(~is_held_out), recordings.only(is_held_out)
        return train, valid, f"Validation: {listed((names[number] for number in chosen), 3)}"
    if by_group:
        problem = "each group has a label of its own" if names[1:] else "there is only one group"
        raise BadInput(
            f"--groupColumn: {problem}, so none can be held out; name another column, or add "
            "--validFraction 0"
        )
    train, valid = _hold_out_ends(recordings, labels, fraction)
    if not len(valid):
        return train, valid, "Too few targets to hold any out, so there is no validation"
    return train, valid, f"Validation: the last {100 * fraction:g}% of each recording"


def _label_numbers(recordings: Recordings, are_labels: bool) -> np.ndarray:
    """Numbers each row's label from 0. A number counts as label 0, and no target as -1."""
    has_target = recordings.has_target()
    numbers = np.where(has_target, np.int32(0), np.int32(-1))
    if are_labels:
        labels = next(iter(recordings.targets.values()))[has_target].tolist()
        number_of = {label: number for number, label in enumerate(dict.fromkeys(labels))}
        numbers[has_target] = [number_of[label] for label in labels]
    return numbers


def _choose_groups(
    groups: np.ndarray, labels: np.ndarray, fraction: float, must_choose: bool
) -> np.ndarray | None:
    """Draws the groups to hold out, given the group and the label of each row with a target.

    A draw is good if its groups are about as large as the others. If none is, there is no choice
    or, with `must_choose`, it is the draw that is nearest to `fraction` of the rows.
    """
    sizes = np.bincount(groups)
    count = min(max(round(fraction * len(sizes)), 1), len(sizes) - 1)
    random, uneven_draws = np.random.RandomState(0), []
    for _ in range(NUM_DRAWS):
        order = random.permutation(len(sizes))
        # Of the groups that have a label, the last in this order stays in training.
        last_places = np.zeros(labels.max() + 1, int)
        np.maximum.at(last_places, labels, np.argsort(order)[groups])
        chosen = np.sort(np.delete(order, last_places)[:count])
        if not len(chosen):
            continue
        size_ratio = sizes[chosen].mean() / np.delete(sizes, chosen).mean()
        if 1 / MAX_SIZE_RATIO <= size_ratio <= MAX_SIZE_RATIO:
            return chosen
        uneven_draws.append(chosen)
    if not (must_choose and uneven_draws):
        return None
    return min(uneven_draws, key=lambda draw: abs(sizes[draw].sum() - fraction * sizes.sum()))


def _hold_out_ends(
    recordings: Recordings, labels: np.ndarray, fraction: float
) -> tuple[Recordings, Recordings]:
    """Holds out the last targets of each recording. The rows before them stay as context."""
    cuts = []
    for has_target in np.split(labels >= 0, recordings.starts[1:]):
        steps = np.append(np.flatnonzero(has_target), len(has_target))
        num_targets = len(steps) - 1
        cuts.append(steps[max(num_targets - round(fraction * num_targets), min(num_targets, 1))])
    trained_labels = labels[recordings.steps() < np.repeat(cuts, recordings.lengths)]
    for label in np.setdiff1d(labels[labels >= 0], trained_labels):
        # A label that comes only at the end, as a failure does, is shared between the splits.
        rows = np.flatnonzero(labels == label)
        middle = rows[(len(rows) - 1) // 2]
        recording = np.searchsorted(recordings.starts, middle, side="right") - 1
        cuts[recording] = max(cuts[recording], middle - recordings.starts[recording] + 1)

    after_cut = recordings.steps() - np.repeat(cuts, recordings.lengths)
    is_read = after_cut >= -CONTEXT_ROWS
    valid, is_context = recordings.only(is_read), after_cut[is_read] < 0
    targets = {
        name: np.where(is_context, "" if is_text(column) else np.nan, column)
        for name, column in valid.targets.items()
    }
    return recordings.only(after_cut < 0), replace(valid, targets=targets)
