"""Plain texts whose labels lie elsewhere: in their folders' or files' names, or in a twin file."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from data.files import PACKED, Document, compose
from data.reading import Reading, at
from data.records import structured
from data.records.named import Record, Records, collected
from data.splits import is_split
from system.errors import BadInput

UNLABELLED = ("unsup", "unlabeled", "unlabelled")  # folders that are no class
OF_LABELS = re.compile(r"(?<![a-z])(labels?|targets?|scores?)(?![a-z])")
MOST_TWINS = 6  # files in a folder


def folder_labels(documents: Sequence[Document], reading: Reading) -> list[str]:
    """Each file's folder, if those are classes: they differ, or training had that class."""
    folders = [PurePosixPath(each.path).parent for each in documents]
    if len(set(folders)) == 1:
        return [each.name for each in folders if each.name in reading.report.class_folders]
    top = os.path.commonpath(folders)
    places = [each.relative_to(top).parts for each in folders]
    if all(is_split(parts[0]) for parts in places if parts):
        places = [parts[1:] for parts in places]
    labels = [parts[0] if parts else "" for parts in places]
    reading.report.class_folders.update(labels)
    return ["" if each.lower() in UNLABELLED else each for each in labels] if any(labels) else []


def file_labels(documents: Sequence[Document]) -> list[str]:
    """Their names, less a suffix that says nothing: `comp.os.txt` is comp.os, `a.pos` is a.pos."""
    names = [PurePosixPath(PACKED.sub("", PurePosixPath(each.path).name)) for each in documents]
    shared = len({each.suffix for each in names}) == 1
    return [each.stem if shared or each.suffix == ".txt" else each.name for each in names]


def by_place(
    documents: Sequence[Document], folders: list[str], reading: Reading
) -> Iterator[tuple[str, str, str]]:
    """Origins, texts and labels. A file is a text but, where each class has only one, a line is."""
    labels = folders or file_labels(documents)
    by_line = not folders or max(Counter(filter(None, labels)).values(), default=1) == 1
    place = "folder" if folders else "file"
    for document, label in zip(documents, map(compose, labels), strict=True):
        if not label:
            reading.report.unused_files[document.path] = "in no class's folder"
        elif by_line:
            reading.report.found(document, f"a text a line, labelled by its {place}'s name")
            lines = reading.lines(document)
            yield from ((at(document, n), line, label) for n, line in lines if line.strip())
        else:
            reading.report.found(document, "a text a file, labelled by its folder's name")
            yield document.path, structured.whole_text(document, reading), label


def twins(documents: Sequence[Document], reading: Reading) -> list[Records]:
    """For each folder whose files have a line for each example, those files as columns."""
    folders = defaultdict(list)
    for document in documents:
        folders[PurePosixPath(document.path).parent].append(document)
    groups = (each for each in folders.values() if 1 < len(each) <= MOST_TWINS)
    return list(filter(None, (_as_columns(each, reading) for each in groups)))


def _as_columns(documents: list[Document], reading: Reading) -> Records | None:
    lines = {each: _lines(each, reading) for each in documents}
    labels = [each for each in documents if _are_labels(each, lines[each])]
    texts = [each for each in documents if each not in labels]
    if not (labels and texts):
        return None
    first = max(labels, key=lambda each: len(lines[each]))
    alike = [each for each in documents if len(lines[each]) == len(lines[first])]
    if not set(alike) & set(texts):
        if len(texts) == 1 and 2 * len(lines[first]) > len(lines[texts[0]]):
            raise BadInput(
                f"{first.path} has {len(lines[first]):,} lines and {texts[0].path} has "
                f"{len(lines[texts[0]]):,}, so the labels may be out of step; give each a line "
                "for each text"
            )
        return None
    others = (each.path for each in documents if each not in alike)
    reading.report.unused_files |= dict.fromkeys(others, "no line for each example")
    names = [_column_name(each) for each in alike]
    rows = enumerate(zip(*map(lines.__getitem__, alike), strict=True), 1)
    records: Iterator[Record] = (
        (at(first, number), dict(zip(names, cells, strict=True))) for number, cells in rows
    )
    return collected(first, "files side by side", records, names)


def _lines(document: Document, reading: Reading) -> list[str]:
    lines = [line.strip() for _, line in reading.lines(document)]
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _are_labels(document: Document, lines: list[str]) -> bool:
    is_named = OF_LABELS.search(document.name.name)
    return (
        bool(lines)
        and bool(is_named or 3 * len(set(lines)) <= len(lines) > 5)
        and _are_brief(lines)
    )


def _are_brief(lines: list[str]) -> bool:
    return sum(len(each.split()) for each in lines) <= 3 * len(lines)


def _column_name(document: Document) -> str:
    """Without its split, so that one --columns fits them all: `train_text.txt` is `text`."""
    name = document.name.name.removesuffix(".txt")
    parts = re.split(r"(?<=[-_.])|(?=[-_.])", name)
    return "".join(each for each in parts if not is_split(each)).strip("-_.") or "text"
