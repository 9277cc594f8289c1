"""Which columns of a labelled table are its inputs and its targets, as training decided."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from rnn7.data.cells import is_number

LABEL_DELIMITER = re.compile("[,|;]")  # separates the labels in one cell of a file
NO_TARGET = ("", "?", "nan")


@dataclass(frozen=True)
class Roles:
    """The first training file decides these. Later files follow them, and a model saves them."""

    inputs: tuple[str, ...]  # An unnamed column has its number. An older model has no columns.
    targets: tuple[str, ...]
    width: int = 0  # the number of columns of a table with no header, and otherwise 0
    delimiter: str = ""  # between the cells of a text file with no header
    unused: tuple[str, ...] = ()  # the other columns of a table of series
    is_file_a_sample: bool = False  # whether a file is one series, with a row for each step
    # A trained model's classes, which are empty if it predicts numbers. Training has None.
    classes: tuple[str, ...] | None = None

    @classmethod
    def from_header(cls, stored: dict[str, Any]) -> Self:
        lists = {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
        fields: dict[str, Any] = stored | lists
        return cls(**fields)

    def to_header(self) -> dict[str, Any]:
        """Leaves out the classes, which a model saves with its targets."""
        return {name: value for name, value in asdict(self).items() if name != "classes"}

    def as_flag(self) -> tuple[str, str]:
        """Returns the value of --columns that names the same columns."""
        return "+".join(self.inputs), "+".join(self.targets)

    def are_targets(self, cells: Iterable[str]) -> bool:
        """Tells whether most cells hold a trained model's classes, or numbers if it has none."""

        def is_target(cell: str) -> bool:
            if not self.classes or len(self.targets) > 1:
                return is_number(cell)
            labels = {plain_label(part.strip("[]'\" ")) for part in LABEL_DELIMITER.split(cell)}
            return cell in self.classes or labels.issubset(self.classes)

        verdicts = [is_target(cell) for cell in cells if cell.lower() not in NO_TARGET]
        return 2 * sum(verdicts) > len(verdicts) or not verdicts


def plain_label(text: str) -> str:
    """UCR's older files write the label 1 as 1.0000000e+00, and pandas may write it as 1.0."""
    return f"{float(text):.12g}" if re.fullmatch(r"-?\d+\.\d*(e.\d+)?", text) else text


def headerless_width(names: Sequence[str]) -> int:
    """Returns the number of a table's columns if none has a name, and otherwise 0."""
    are_positions = all(name == str(number) for number, name in enumerate(names, 1))
    return len(names) if are_positions else 0


def numbered_names(names: Sequence[str], at_least: int) -> set[str]:
    """Returns the names that differ from enough others only by a number, as `t0` and `t1` do."""
    patterns = {name: re.sub(r"\d+", "0", name) for name in names}
    counts = Counter(patterns.values())
    return {name for name in names if counts[patterns[name]] >= at_least}
