"""Reads plain texts whose labels are their folders' or files' names, or are in another file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from rnn7.data.cells import is_number
from rnn7.data.files import CODE, COMPRESSED_SUFFIX, Document, compose, file_document
from rnn7.data.readers import lists
from rnn7.data.reading import Reading, at
from rnn7.data.records import formats, structured
from rnn7.data.records.named import Records, collected, records_of
from rnn7.data.records.names import is_name
from rnn7.data.splits import is_split
from rnn7.system.errors import BadInput

RawExample = tuple[str, Any, Any]  # an origin, and a text and its target as the file has them

LABEL_FILE = re.compile(r"(?<![a-z])(labels?|targets?|scores?|y|class(es)?|sentiments?)(?![a-z])")
INDEX_FILE = re.compile(r"(?i).*(label|cat|class|index|meta|truth).*\.(txt|csv|tsv)$")
MAX_ALIGNED_FILES = 6  # in one folder
MAX_NUMBERED_CLASSES = 6
MAX_NUMBERED_SHARE = 0.8  # of the files that are named for classes
MAX_WORDS_PER_LABEL = 3


def file_labels(documents: Sequence[Document]) -> list[str]:
    """Returns the files' names, and drops a suffix if it is `.txt` or if they all have it."""
    names = [
        PurePosixPath(COMPRESSED_SUFFIX.sub("", PurePosixPath(file.path).name))
        for file in documents
    ]
    share_a_suffix = len({name.suffix for name in names}) == 1
    return [name.stem if share_a_suffix or name.suffix == ".txt" else name.name for name in names]


def read(
    documents: Sequence[Document], folders: list[str], reading: Reading
) -> Iterator[RawExample]:
    """Labels texts by their paths. Each file is a text, or each line if a class has one file."""
    code = [document for document in documents if document.name.suffix in CODE]
    if not folders and 2 * len(code) < len(documents):  # A script beside the texts is no class.
        reading.report.unused_files |= {document.path: "source code" for document in code}
        documents = [document for document in documents if document not in code]
    labels = folders or file_labels(documents)
    numbered = sum(1 for label in labels if re.search(r"\d\d|^\d$", label))
    if not folders and numbered > max(MAX_NUMBERED_SHARE * len(labels), MAX_NUMBERED_CLASSES):
        yield from _read_by_index(documents, reading)
        return
    files_per_class = Counter(label for label in labels if label)
    by_line = not folders or all(count == 1 for count in files_per_class.values())
    source = "folder" if folders else "file"
    for document, label in zip(documents, map(compose, labels), strict=True):
        if not label:
            reading.report.unused_files[document.path] = "in no class's folder"
        elif by_line:
            reading.report.found(document, f"a text a line, labelled by its {source}'s name")
            for number, line in lists.items(reading.lines(document), document, reading):
                if line.strip():
                    yield at(document, number), line, label
        else:
            reading.report.found(document, "a text a file, labelled by its folder's name")
            yield document.path, structured.whole_text(document, reading), label


def _read_by_index(documents: Sequence[Document], reading: Reading) -> Iterator[RawExample]:
    """Reads numbered files as texts. An index in their folder or its parent has the labels."""
    folder = Path(documents[0].path).parent
    nearby = [path for near in (folder, folder.parent) if near.is_dir() for path in near.iterdir()]
    for path in sorted(nearby):
        if not (INDEX_FILE.match(path.name) and path.is_file()):
            continue
        index = file_document(path)
        rows = (re.split(r"[\s,;|]+", line.strip()) for _, line in reading.lines(index))
        labels_by_name = {name.removesuffix(".txt"): labels for name, *labels in rows}
        labels = {}
        for document in documents:
            names = document.path.removesuffix(".txt").split("/")
            with_folder = "/".join(names[-2:])
            labels[document] = labels_by_name.get(with_folder, labels_by_name.get(names[-1]))
        if len(list(filter(None, labels.values()))) > len(labels) / 2:
            reading.report.unused_files.pop(index.path, None)
            for document in documents:
                if document.path != index.path:
                    reading.report.found(document, f"a text a file, labelled by {index.path}")
                    yield document.path, structured.whole_text(document, reading), labels[document]
            return
    raise BadInput(
        f"{folder}: its files are numbered, so they are no classes; put each in a folder named for "
        "its class, or add a labels.txt with each file's name and label on a line"
    )


def alignment_candidates(documents: Sequence[Document]) -> list[list[Document]]:
    """Groups files by folder, and keeps the groups that are small enough to be columns."""
    by_folder = defaultdict(list)
    for document in documents:
        by_folder[PurePosixPath(document.path).parent].append(document)
    return [group for group in by_folder.values() if len(group) <= MAX_ALIGNED_FILES]


def aligned_tables(documents: Sequence[Document], reading: Reading) -> list[Records]:
    """Makes a table of each folder whose files hold texts and their labels, line by line."""
    groups = [group for group in alignment_candidates(documents) if len(group) > 1]
    return [records for group in groups if (records := _aligned_table(group, reading))]


def _aligned_table(documents: list[Document], reading: Reading) -> Records | None:
    lines = {document: column_of(document, reading) for document in documents}
    label_files = [document for document in documents if _holds_labels(document, lines[document])]
    text_files = [document for document in documents if document not in label_files]
    if not (label_files and text_files):
        return None
    label_file = max(label_files, key=lambda document: len(lines[document]))
    aligned = [document for document in documents if len(lines[document]) == len(lines[label_file])]
    if set(aligned).isdisjoint(text_files):
        is_misaligned_pair = (
            len(documents) == 2
            and LABEL_FILE.search(label_file.name.name)
            and len(lines[label_file]) > len(lines[text_files[0]]) / 2
        )
        if not is_misaligned_pair:
            return None
        aligned = [label_file, *text_files]  # `side_by_side` refuses these, with their line counts
    for document in documents:
        if document not in aligned:
            reading.report.unused_files[document.path] = "no line for each example"
    return side_by_side({document: lines[document] for document in aligned})


def side_by_side(lines: Mapping[Document, list[str]]) -> Records:
    """Makes a table in which each file's lines are a column."""
    first, *others = lines
    for other in others:
        if len(lines[other]) != len(lines[first]):
            raise BadInput(
                f"{first.path} has {len(lines[first]):,} lines and {other.path} has "
                f"{len(lines[other]):,}, so they may be out of step; give each a line for each text"
            )
    names = list(map(_column_name, lines))
    rows = list(enumerate(zip(*lines.values(), strict=True), 1))
    if len(rows) > 1 and all(is_name(column[0]) for column in lines.values()):
        del rows[0]  # each file has a header
    records = ((at(first, number), dict(zip(names, cells, strict=True))) for number, cells in rows)
    return collected(first, "files side by side", records, names)


def column_of(document: Document, reading: Reading) -> list[str]:
    """Returns the lines of a plain file, or the last column of a table."""
    if document.name.suffix in formats.BY_SUFFIX:
        tables = records_of(document, "table", reading.with_new_report())
        return [record.get(table.names[-1], "") for table in tables for _, record in table]
    lines = [line.strip() for _, line in reading.lines(document)]
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _holds_labels(document: Document, lines: list[str]) -> bool:
    """Looks for short lines that repeat. A file that is named for labels needs less evidence."""
    if not lines:
        return False
    are_short = sum(len(line.split()) for line in lines) <= MAX_WORDS_PER_LABEL * len(lines)
    many_repeat = len(set(lines)) <= len(lines) / 10
    if not LABEL_FILE.search(document.name.name):
        return are_short and many_repeat
    some_repeat = 3 * len(set(lines)) <= 2 * len(lines)
    return many_repeat or (are_short and some_repeat) or all(map(is_number, lines[1:]))


def _column_name(document: Document) -> str:
    """Names `train_text.txt` just `text`, so that one --columns fits every split."""
    name = re.sub(r"\.(txt|csv|tsv)$", "", document.name.name)
    parts = re.split(r"(?<=[-_.])|(?=[-_.])", name)
    return "".join(part for part in parts if not is_split(part)).strip("-_.") or "text"
