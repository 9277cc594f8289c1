"""Texts with their labels: from tables, JSON, intents files, or a folder or file for each class."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from data.files import PACKED, Document, compose
from data.readers import columns, detection, texts
from data.readers.delimited import HEAD
from data.reading import Reading, at
from data.records import structured
from data.splits import is_split, several_splits
from data.turns import Example, tidy
from system.console import listed
from system.errors import BadInput

Record = dict[str, Any]
Found = Iterator[tuple[str, Any, Any]]  # an origin, a text and a label, as the file has them

FORMATS = texts.FORMATS
TEXTS = (
    "text content sentence utterance review message query question tweet comment body "
    "patterns examples utterances phrases"
).split()
LABELS = "label labels category intent class tag sentiment topic target".split()
NAMED_LABELS = ("label_text", "label_name")  # beside a `label` that is only their number
UNLABELLED = ("unsup", "unlabeled", "unlabelled")  # folders that are no class
FASTTEXT = re.compile(r"(?<!\S)__label__(\S+)")
RASA_ENTITY = re.compile(r"\[([^\]]*)\](\([^)]*\)|\{[^}]*\})")


def read(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    for origin, text, label in _found(documents, reading):
        if isinstance(label, list) and len(label) > 1:
            raise BadInput(f"{origin}: has {len(label)} labels; give each text one")
        label = label[0] if label and isinstance(label, list) else label
        if not isinstance(label, str | int | float) or not str(label).strip() or label != label:
            reading.report.skip("no label", origin, text)
        elif isinstance(text, str) and (text.strip() or reading.keep_empty):
            yield tidy(text.encode(errors="ignore").decode()), _label(label)
        else:
            reading.report.skip("no text", origin, label)


def _label(value: object) -> str:
    """pandas writes 1 as 1.0 in a column that has a gap."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", tidy(str(value).encode(errors="ignore").decode()))


def _found(documents: Sequence[Document], reading: Reading) -> Found:
    folders = _folder_labels(documents, reading)
    formats = [_format(each, reading, by_name=bool(folders)) for each in documents]
    if reading.columns and set(formats) <= {"text", "fasttext"}:
        raise BadInput(f"--columns: {documents[0].path} has no columns or keys; leave it out")
    if set(formats) == {"text"}:
        yield from _by_place(documents, folders, reading)
        return
    for document, name in zip(documents, formats, strict=True):
        if name == "text":
            reading.report.unused_files[document.path] = "plain text, with no labels"
        elif name == "fasttext":
            reading.report.found(document, "fastText's lines")
            for number, line in reading.lines(document):
                if line.strip():
                    yield (
                        at(document, number),
                        FASTTEXT.sub("", line),
                        FASTTEXT.findall(line) or None,
                    )
        else:
            for kind, head, records in texts.record_groups(document, name, reading, TEXTS + LABELS):
                yield from _from_records(kind, head, records, document, reading)


def _format(document: Document, reading: Reading, by_name: bool) -> str:
    """In a class's folder a file is a text, whatever it looks like, unless its name says not."""
    if reading.format != "auto":
        return reading.format
    if by_name:
        name = detection.BY_SUFFIX.get(document.name.suffix)
    elif FASTTEXT.search(reading.start(document).lstrip().partition("\n")[0]):
        return "fasttext"
    else:
        lines = reading.start(document).splitlines()[:HEAD]
        tabbed = 2 * sum("\t" in line.strip() for line in lines) > len(lines)
        name = detection.evident_format(document, reading)
        name = name or ("table" if reading.columns or tabbed else None)
    return name if name in FORMATS else "text"


# Labels that are places.


def _folder_labels(documents: Sequence[Document], reading: Reading) -> list[str]:
    """Each file's folder, if those are classes: they differ, or training had that class."""
    folders = [PurePosixPath(each.path).parent for each in documents]
    if len(set(folders)) == 1:
        return [each.name for each in folders if each.name in reading.report.class_folders]
    top = os.path.commonpath(folders)
    places = [each.relative_to(top).parts for each in folders]
    if all(is_split(parts[0]) for parts in places if parts):
        places = [parts[1:] for parts in places]
    labels = [parts[0] if parts else "" for parts in places]
    reading.report.class_folders.update(filter(None, labels))
    return ["" if each.lower() in UNLABELLED else each for each in labels] if any(labels) else []


def _file_labels(documents: Sequence[Document]) -> list[str]:
    """Their names, less a suffix that says nothing: `comp.os.txt` is comp.os, `a.pos` is a.pos."""
    names = [PurePosixPath(PACKED.sub("", PurePosixPath(each.path).name)) for each in documents]
    shared = len({each.suffix for each in names}) == 1
    return [each.stem if shared or each.suffix == ".txt" else each.name for each in names]


def _by_place(documents: Sequence[Document], folders: list[str], reading: Reading) -> Found:
    """A file is a text but, where each class has only one file, a line is."""
    if len(documents) == 1 and not folders:
        raise BadInput(
            f"{documents[0].path}: has no labels; put a tab or comma between each text and its "
            "label (and add --format table), or give a folder with a folder or file for each class"
        )
    labels = folders or _file_labels(documents)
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


# Labels that stand in records.


def _from_records(
    kind: str,
    head: list[Record],
    rest: Iterator[texts.Record],
    document: Document,
    reading: Reading,
) -> Found:
    records = [(origin, _spread(record)) for origin, record in rest]
    if len(head) == 1 and (transposed := _transposed(head[0])):
        records = [(records[0][0], each) for each in transposed]
    elif len(head) == 1 and not _fields(head, reading):  # the file is one object
        records = list(_within(*records[0]))
    rows = [record for _, record in records]
    if not (chosen := _fields(rows, reading) or _guess(rows, reading)):
        raise BadInput(
            f"{document.path}: its columns or keys are {listed(_keys(rows or head), 12)}; name "
            "the text and then the label with --columns"
        )
    text, label = chosen
    if text.isdecimal() and _is_heading(rows, label):
        reading.report.skip("taken for a header", records.pop(0)[0], list(rows[0].values()))
    reading.report.found(document, f"{kind}, the text of {text!r} and the label of {label!r}")
    reading.report.leave_columns(key for key in _keys(rows) if key not in chosen)
    for origin, record in records:
        value = record.get(text)
        if "intent" in record and isinstance(value, str) and value.startswith("- "):  # Rasa's
            value = [line[2:] for line in RASA_ENTITY.sub(r"\1", value).splitlines()]
        elif isinstance(value, list) and text.lower() in ("tokens", "words"):
            value = " ".join(map(str, value))
        for each in value if isinstance(value, list) else [value]:
            yield origin, each.get("text") if isinstance(each, dict) else each, record.get(label)


def _spread(record: Record) -> Record:
    """A record that is just a list, such as ["Hi", "greeting"], is a row with no header."""
    cells = record["text"] if list(record) == ["text"] else None
    return {str(n): it for n, it in enumerate(cells, 1)} if isinstance(cells, list) else record


def _transposed(whole: Record) -> list[Record]:
    """The rows of an object that holds columns, one of which repeats itself as labels do."""
    found = [list(each.values()) if isinstance(each, dict) else each for each in whole.values()]
    are_columns = all(isinstance(each, list) and len(each) == len(found[0]) for each in found)
    if not are_columns or len(found) < 2:
        return []
    if all(2 * len(set(map(str, each))) > len(each) for each in found):
        return []
    return [dict(zip(whole, cells, strict=True)) for cells in zip(*found, strict=True)]


def _within(origin: str, whole: Record) -> Iterator[texts.Record]:
    """The one list of records in an object, or else its lists of texts, each under its label."""
    lists = {key: value for key, value in whole.items() if isinstance(value, list) and value}
    if any(map(is_split, lists)) and len(lists) > 1:
        raise several_splits(origin, lists)
    nested = [value for value in lists.values() if all(isinstance(it, dict) for it in value)]
    if len(nested) == 1:
        yield from ((origin, each) for each in nested[0])
    elif len(lists) == len(whole) and not nested:
        yield from ((origin, {"text": value, "label": key}) for key, value in lists.items())


def _keys(rows: list[Record]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _fields(rows: list[Record], reading: Reading) -> tuple[str, str] | None:
    """By --columns, or by their usual names if no other has such a name."""
    keys = _keys(rows)
    if reading.columns:
        text, label = (texts.named(keys, each) for each in reading.columns)
    else:
        text, spelled, label = (
            [key for key in keys if key.strip().lower() in names]
            for names in (TEXTS, NAMED_LABELS, LABELS)
        )
        text, label = texts.named(text, "text") or text, spelled or label
    return (text[0], label[0]) if len(text) == len(label) == 1 and text != label else None


def _guess(rows: list[Record], reading: Reading) -> tuple[str, str] | None:
    """Of just two columns, the label is the one with far fewer different values."""
    values = {
        key: {str(row.get(key) or "") for row in rows} - {""}
        for key in _keys(rows)
        if key.lower() not in ("", "id", "index")
    }
    filled = sorted(
        (
            key
            for key, found in values.items()
            if 20 * sum(bool(it.get(key)) for it in rows) > len(rows) and found
        ),
        key=lambda key: -len(values[key]),
    )
    if reading.columns or len(filled) != 2 or columns.find(filled, Reading()):
        return None
    text, label = filled
    return (text, label) if len(values[text]) >= 1.5 * len(values[label]) else None


def _is_heading(rows: list[Record], label: str) -> bool:
    """In a table with no usual names, the first row is a header if only its label stands once."""
    first, *others = (str(row.get(label)) for row in rows)
    are_names = all(str(cell).isidentifier() for cell in rows[0].values())
    return are_names and first not in others and 5 * len(set(others)) <= len(others)
