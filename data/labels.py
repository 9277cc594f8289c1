"""Judges whether a column of labels holds classes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rnn7.data.settings import DataSettings
from rnn7.data.turns import Example
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

SEVERAL = "\n"  # between the labels of one text. No label holds it
JOINER = re.compile("[,|;]")  # between those in one cell
FEWEST_TO_JUDGE = 20  # examples
MOST_CLASSES = 20  # that a person would name one by one
DECIMAL = re.compile(r"[-+]?\d*(?:[.,](\d+))?(e[-+]?\d+)?", re.IGNORECASE)


def check(train: Sequence[Example], settings: DataSettings) -> list[str]:
    """Refuses labels that are no classes, and returns notes on those that are doubtful."""
    sizes = Counter(each for _, labels in train for each in labels.split(SEVERAL) if each)
    path, given = settings.data, bool(settings.columns)
    advice = "check --columns" if given else "name the text and then the label with --columns"
    if len(sizes) < 2:
        raise BadInput(f"{path}: every label is {listed(sizes)}; add other classes, or {advice}")
    notes = [f"Note: {each}" for each in _lookalikes(sizes)]
    if joined := _joined(sizes):
        problem = (
            f"{path}: a label such as {joined!r:.40} joins others; to give its text each of "
            "them, add --multiLabel"
        )
        if all(each.strip() in sizes for each in JOINER.split(joined)) or len(sizes) > MOST_CLASSES:
            raise BadInput(problem)
        notes.append(f"Note: {problem}")
    are_many = sizes.total() >= FEWEST_TO_JUDGE and 3 * len(sizes) > 2 * sizes.total()
    if all(numbers := list(map(DECIMAL.fullmatch, sizes))):
        digits = max(len(each[1] or "") for each in numbers if each)
        problem = f"{path}: its labels are scores, such as {max(sizes, key=len)}, and not classes"
        if are_many or digits > (4 if given else 0):
            raise BadInput(f"{problem}; use --task regress")
        if digits or len(sizes) > 10 * MOST_CLASSES:
            notes.append(
                f"Note: if {path}'s labels are scores, and not classes, use --task regress"
            )
    if are_many:
        raise BadInput(
            f"{path}: its {sizes.total():,} texts have {len(sizes):,} labels, such as "
            f"{next(iter(sizes))!r:.40}, so those are no classes; {advice}"
        )
    return notes


def _joined(sizes: Counter[str]) -> str | None:
    """A label whose parts stand alone or in other company, unlike those of `Food, drink`."""
    parts = {label: {each.strip() for each in JOINER.split(label)} - {""} for label in sizes}
    uses = Counter(each for found in parts.values() for each in found)
    mixed = [
        it
        for it, found in parts.items()
        if len(found) > 1 and min(map(uses.__getitem__, found)) > 1
    ]
    is_decimal = all(re.fullmatch(r"-?\d+(,\d+)?", each) for each in sizes) and any(
        len(each) > 4 or each.endswith((",0", ",25", ",75")) for each in sizes
    )
    mixed.sort(key=lambda label: not parts[label] <= sizes.keys())
    return mixed[0] if mixed and uses.keys() & sizes.keys() and not is_decimal else None


def _lookalikes(sizes: Counter[str]) -> Iterator[str]:
    spellings = defaultdict(list)
    for label, count in sizes.most_common():
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".。")
        spellings[plain].append(f"{label!r} ({count:,})")
    if alike := [" and ".join(each) for each in spellings.values() if len(each) > 1]:
        yield (
            "these labels differ only in case, width or a final stop, and are learnt as separate "
            f"classes: {listed(alike)}. If they are one, spell them alike"
        )
