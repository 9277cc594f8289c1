"""Plain texts whose labels lie elsewhere: in their folders' or files' names, or in a twin file."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from rnn7.data.files import PACKED, Document, compose, file_document
from rnn7.data.readers import plain
from rnn7.data.reading import Reading, at
from rnn7.data.records import formats, structured
from rnn7.data.records.header import NUMBER
from rnn7.data.records.named import Records, collected, records_of
from rnn7.data.records.names import is_name
from rnn7.data.splits import is_split
from rnn7.system.errors import BadInput

UNLABELLED = ("unsup", "unlabeled", "unlabelled")  # folders that are no class
OF_LABELS = re.compile(r"(?<![a-z])(labels?|targets?|scores?|y|class(es)?|sentiments?)(?![a-z])")
INDEX = re.compile(r"(?i).*(label|cat|class|index|meta|truth).*\.(txt|csv|tsv)$")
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
) -> Iterator[tuple[str, str, Any]]:
    """Origins, texts and labels. A file is a text but, where each class has only one, a line is."""
    labels = folders or file_labels(documents)
    numbered = sum(bool(re.search(r"\d\d|^\d$", each)) for each in labels)
    if not folders and numbered > max(0.8 * len(labels), MOST_TWINS):
        yield from _by_index(documents, reading)
        return
    by_line = not folders or max(Counter(filter(None, labels)).values(), default=1) == 1
    place = "folder" if folders else "file"
    for document, label in zip(documents, map(compose, labels), strict=True):
        if not label:
            reading.report.unused_files[document.path] = "in no class's folder"
        elif by_line:
            reading.report.found(document, f"a text a line, labelled by its {place}'s name")
            lines = plain.items(reading.lines(document), document, reading)
            yield from ((at(document, n), line, label) for n, line in lines if line.strip())
        else:
            reading.report.found(document, "a text a file, labelled by its folder's name")
            yield document.path, structured.whole_text(document, reading), label


def _by_index(documents: Sequence[Document], reading: Reading) -> Iterator[tuple[str, str, Any]]:
    """Files with numbers for names are texts. Another, nearby, has a line of labels for each."""
    folder = Path(documents[0].path).parent
    nearby = (it for each in (folder, folder.parent) if each.is_dir() for it in each.iterdir())
    for index in (
        file_document(it) for it in sorted(nearby) if INDEX.match(it.name) and it.is_file()
    ):
        rows = (re.split(r"[\s,;|]+", line.strip()) for _, line in reading.lines(index))
        listing = {name.removesuffix(".txt"): labels for name, *labels in rows}
        names = {it: it.path.removesuffix(".txt").split("/")[-2:] for it in documents}
        found = {
            it: listing.get("/".join(name), listing.get(name[-1])) for it, name in names.items()
        }
        if 2 * sum(map(bool, found.values())) > len(found):
            reading.report.unused_files.pop(index.path, None)
            for document in (each for each in documents if each.path != index.path):
                reading.report.found(document, f"a text a file, labelled by {index.path}")
                yield document.path, structured.whole_text(document, reading), found[document]
            return
    raise BadInput(
        f"{folder}: its files are numbered, so they are no classes; put each in a folder named for "
        "its class, or add a labels.txt with each file's name and label on a line"
    )


def twins(documents: Sequence[Document], reading: Reading) -> list[Records]:
    """For each folder whose files have a line for each example, those files as columns."""
    folders = defaultdict(list)
    for document in documents:
        folders[PurePosixPath(document.path).parent].append(document)
    groups = (each for each in folders.values() if 1 < len(each) <= MOST_TWINS)
    return list(filter(None, (_as_columns(each, reading) for each in groups)))


def _as_columns(documents: list[Document], reading: Reading) -> Records | None:
    lines = {each: lines_of(each, reading) for each in documents}
    labels = [each for each in documents if _are_labels(each, lines[each])]
    texts = [each for each in documents if each not in labels]
    if not (labels and texts):
        return None
    first = max(labels, key=lambda each: len(lines[each]))
    alike = [each for each in documents if len(lines[each]) == len(lines[first])]
    if not set(alike) & set(texts):
        is_askew = (
            len(documents) == 2
            and OF_LABELS.search(first.name.name)
            and 2 * len(lines[first]) > len(lines[texts[0]])
        )
        if not is_askew:
            return None
        alike = [first, *texts]
    others = (each.path for each in documents if each not in alike)
    reading.report.unused_files |= dict.fromkeys(others, "no line for each example")
    return side_by_side({each: lines[each] for each in alike})


def side_by_side(lines: Mapping[Document, list[str]]) -> Records:
    """Each file is a column."""
    first, *others = lines
    if other := next((each for each in others if len(lines[each]) != len(lines[first])), None):
        raise BadInput(
            f"{first.path} has {len(lines[first]):,} lines and {other.path} has "
            f"{len(lines[other]):,}, so they may be out of step; give each a line for each text"
        )
    names = list(map(_column_name, lines))
    rows = list(enumerate(map(list, zip(*lines.values(), strict=True)), 1))
    if len(rows) > 1 and sum(map(is_name, rows[0][1])) == len(names):  # each has a header
        del rows[0]
    records = ((at(first, number), dict(zip(names, cells, strict=True))) for number, cells in rows)
    return collected(first, "files side by side", records, names)


def lines_of(document: Document, reading: Reading) -> list[str]:
    """Of plain text, or the last column of a table."""
    if document.name.suffix in formats.BY_SUFFIX:
        tables = records_of(document, "table", reading.afresh())
        return [record.get(each.names[-1], "") for each in tables for _, record in each]
    lines = [line.strip() for _, line in reading.lines(document)]
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _are_labels(document: Document, lines: list[str]) -> bool:
    """Brief lines that repeat: some, if the file's name says so too, and else very many."""
    if not lines:
        return False
    is_brief = sum(len(each.split()) for each in lines) <= 3 * len(lines)
    if is_named := OF_LABELS.search(document.name.name):
        repeats = is_brief and 3 * len(set(lines)) <= 2 * len(lines)
        if repeats or all(map(NUMBER.fullmatch, lines[1:])):
            return True
    return bool(is_named or is_brief) and 10 * len(set(lines)) <= len(lines)


def _column_name(document: Document) -> str:
    """Without its split, so that one --columns fits them all: `train_text.txt` is `text`."""
    name = re.sub(r"\.(txt|csv|tsv)$", "", document.name.name)
    parts = re.split(r"(?<=[-_.])|(?=[-_.])", name)
    return "".join(each for each in parts if not is_split(each)).strip("-_.") or "text"
