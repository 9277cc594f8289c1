"""Judges whether a column of labels holds classes."""

from collections import Counter
from collections.abc import Sequence

from data.settings import DataSettings
from data.turns import Example
from system.console import listed
from system.errors import BadInput

SEVERAL = "\n"  # between the labels of one text. No label holds it
FEWEST_TO_JUDGE = 20  # examples


def check(train: Sequence[Example], settings: DataSettings) -> list[str]:
    """Refuses labels that are no classes, and returns notes on those that are doubtful."""
    sizes, path = Counter(label for _, label in train), settings.data
    advice = "name the text and then the label with --columns"
    if len(sizes) < 2:
        raise BadInput(f"{path}: every label is {listed(sizes)}; add other classes, or {advice}")
    if sizes.total() >= FEWEST_TO_JUDGE and 3 * len(sizes) > 2 * sizes.total():
        raise BadInput(
            f"{path}: its {sizes.total():,} texts have {len(sizes):,} labels, such as "
            f"{next(iter(sizes))!r:.40}, so those are no classes; {advice}"
        )
    return []
