"""Recordings: tables whose rows are steps in time, and how some are held out for validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rnn7.system.console import listed
from rnn7.system.errors import BadInput

MIN_RECORDINGS = 3  # With fewer, validation takes the end of each, and not whole ones.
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
    recordings: Recordings, fraction: float, by_group: bool
) -> tuple[Recordings, Recordings, str]:
    """Returns the training data, the validation data, and a note that says which that is.

    Neighbouring rows are nearly alike, so rows that were drawn at random would test nothing. It
    holds out whole groups or, if they are few and not the user's own, the end of each.
    """
    has_targets = np.add.reduceat(recordings.has_target(), recordings.starts, dtype=int) > 0
    groups = np.array(list(dict.fromkeys(recordings.groups[has_targets])), object)
    if by_group and len(groups) < 2:
        raise BadInput(
            "--groupColumn: there is only one group, so none can be held out; name another "
            "column, or add --validFraction 0"
        )
    if len(groups) < MIN_RECORDINGS and not by_group:
        note = f"Validation: the last {100 * fraction:g}% of each recording"
        return *_hold_out_ends(recordings, fraction), note
    count = min(max(round(fraction * len(groups)), 1), len(groups) - 1)
    chosen = groups[np.sort(np.random.RandomState(0).permutation(len(groups))[:count])]
    held_out = set(chosen)
    is_held_out = np.repeat([group in held_out for group in recordings.groups], recordings.lengths)
    note = f"Validation: {listed(chosen, 3)}"
    return recordings.only(~is_held_out), recordings.only(is_held_out), note


def _hold_out_ends(recordings: Recordings, fraction: float) -> tuple[Recordings, Recordings]:
    """Holds out the last targets of each recording. The rows before them stay as context."""
    cuts = []
    for has_target in np.split(recordings.has_target(), recordings.starts[1:]):
        steps = np.append(np.flatnonzero(has_target), len(has_target))
        num_targets = len(steps) - 1
        cuts.append(steps[max(num_targets - round(fraction * num_targets), min(num_targets, 1))])
    after_cut = recordings.steps() - np.repeat(cuts, recordings.lengths)
    is_read = after_cut >= -CONTEXT_ROWS
    valid, is_context = recordings.only(is_read), after_cut[is_read] < 0
    targets = {
        name: np.where(is_context, "" if is_text(column) else np.nan, column)
        for name, column in valid.targets.items()
    }
    return recordings.only(after_cut < 0), replace(valid, targets=targets)
