"""Finds labels in folders' names, and checks that labels are classes, not scores or ids."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from rnn7.data.files import Document, quoted
from rnn7.data.reading import Reading
from rnn7.data.roles import LABEL_DELIMITER
from rnn7.data.settings import DataSettings
from rnn7.data.splits import is_split
from rnn7.data.turns import Example
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

LABEL_SEPARATOR = "\n"  # joins the labels of one example, as no label can contain it
UNLABELLED_FOLDERS = ("unsup", "unlabeled", "unlabelled")
MIN_EXAMPLES_TO_JUDGE = 20
MAX_CLASSES_IF_JOINED = 20  # with more classes, labels that look joined are refused
MAX_NUMBERED_CLASSES = 200  # more than this may be scores
MAX_DECIMALS_IF_NAMED = 4  # in the numeric labels of a column that --columns names
DECIMAL = re.compile(r"[-+]?\d*(?:[.,](?P<decimals>\d+))?(e[-+]?\d+)?", re.IGNORECASE)


def labels_of_folders(documents: Sequence[Document], reading: Reading) -> list[str]:
    """Returns each file's folder as its label, or an empty list if the folders are not classes.

    They are classes if they differ, or if the training data had a class of that name.
    """
    folders = [PurePosixPath(document.path).parent for document in documents]
    if len(set(folders)) == 1:
        return [folder.name for folder in folders if folder.name in reading.report.class_folders]
    root = os.path.commonpath(folders)
    subfolders = [folder.relative_to(root).parts for folder in folders]
    if all(is_split(names[0]) for names in subfolders if names):
        subfolders = [names[1:] for names in subfolders]
    labels = [names[0] if names else "" for names in subfolders]
    reading.report.class_folders.update(labels)
    if not any(labels):
        return []
    return ["" if label.lower() in UNLABELLED_FOLDERS else label for label in labels]


def check(train: Sequence[Example], settings: DataSettings) -> list[str]:
    """Refuses labels that cannot be classes, and returns warnings about those that may not be."""
    counts = Counter(
        label for _, labels in train for label in labels.split(LABEL_SEPARATOR) if label
    )
    path = settings.data
    advice = "name the text and then the label with --columns"
    if settings.columns:
        advice = "check --columns"
    if len(counts) < 2:
        raise BadInput(f"{path}: every label is {listed(counts)}; add other classes, or {advice}")

    warnings = []
    if lookalikes := _lookalikes(counts):
        warnings.append(
            "these labels differ only in case, width or a final stop, and are learnt as separate "
            f"classes: {listed(lookalikes)}. If they are one, spell them alike"
        )
    if joined := _joined_label(counts):
        problem = (
            f"{path}: a label such as {quoted(joined)} joins others; to give its text each of "
            "them, add --multiLabel"
        )
        parts_are_classes = all(part.strip() in counts for part in LABEL_DELIMITER.split(joined))
        if parts_are_classes or len(counts) > MAX_CLASSES_IF_JOINED:
            raise BadInput(problem)
        warnings.append(problem)

    total = counts.total()
    are_mostly_unique = are_too_varied(len(counts), total)
    numbers = [match for match in map(DECIMAL.fullmatch, counts) if match]
    if len(numbers) == len(counts):
        decimals = max(len(number["decimals"] or "") for number in numbers)
        if are_mostly_unique or decimals > (MAX_DECIMALS_IF_NAMED if settings.columns else 0):
            raise BadInput(
                f"{path}: its labels are scores, such as {max(counts, key=len)}, and not classes; "
                "use --task regress"
            )
        if decimals or len(counts) > MAX_NUMBERED_CLASSES:
            warnings.append(f"if {path}'s labels are scores, and not classes, use --task regress")
    if are_mostly_unique:
        raise BadInput(
            f"{path}: its {total:,} texts have {len(counts):,} labels, such as "
            f"{quoted(next(iter(counts)))}, so those are no classes; {advice}"
        )
    return [f"Note: {warning}" for warning in warnings]


def are_too_varied(label_count: int, example_count: int) -> bool:
    """Tells whether too few examples share a label for the labels to be classes."""
    return example_count >= MIN_EXAMPLES_TO_JUDGE and 3 * label_count > 2 * example_count


def _joined_label(counts: Counter[str]) -> str | None:
    """Returns a label whose parts all occur in other labels too, unlike those of `Food, drink`."""
    are_decimal_commas = all(re.fullmatch(r"-?\d+(,\d+)?", label) for label in counts) and any(
        len(label) > 4 or label.endswith((",0", ",25", ",75")) for label in counts
    )
    parts = {
        label: {part.strip() for part in LABEL_DELIMITER.split(label)} - {""} for label in counts
    }
    labels_per_part = Counter(part for label in counts for part in parts[label])
    if are_decimal_commas or labels_per_part.keys().isdisjoint(counts):
        return None
    joined = [
        label
        for label in counts
        if len(parts[label]) > 1 and all(labels_per_part[part] > 1 for part in parts[label])
    ]
    made_of_classes = [label for label in joined if parts[label] <= counts.keys()]
    return next(iter(made_of_classes or joined), None)


def _lookalikes(counts: Counter[str]) -> list[str]:
    """Describes each group of labels that differ only in case, width or a final full stop."""
    spellings = defaultdict(list)
    for label, count in counts.most_common():
        normalized = unicodedata.normalize("NFKC", label).casefold().rstrip(".。")
        spellings[normalized].append(f"{label!r} ({count:,})")
    return [" and ".join(group) for group in spellings.values() if len(group) > 1]
