"""Picks the reader for each file: by its name, and where that says little, by its first lines."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from data.files import Document
from data.readers.corpora import CORNELL_FILES
from released.formats import (
    aligned,
    chatterbot,
    convokit,
    cornell,
    dailydialog,
    records,
    table,
    transcript,
)
from released.formats.delimited import has_header
from released.formats.reading import Conversation, Reading

Reader = Callable[[Document, Reading], Iterator[Conversation]]

BY_SUFFIX: dict[str, Reader] = {
    ".csv": table.read,
    ".tsv": table.read,
    ".json": records.read,
    ".jsonl": records.read,
    ".ndjson": records.read,
    ".yml": chatterbot.read,
    ".yaml": chatterbot.read,
}


def conversations(documents: Sequence[Document], reading: Reading) -> Iterator[Conversation]:
    names = {document.name.name: document for document in documents}
    if names.keys() & CORNELL_FILES:  # these two come with files of other matter beside them
        yield from cornell.read(names, reading)
    elif convokit.FILE in names:
        for document in documents:
            if document.name.name == convokit.FILE:
                yield from convokit.read(document, reading)
    else:
        halves = [document for document in documents if aligned.is_half(document)]
        yield from aligned.read(halves, reading)
        for document in documents:
            if not aligned.is_half(document):
                yield from _reader(document, reading)(document, reading)


def _has_cells(line: str) -> bool:
    """A tab after `Ann:` only sets off a speaker's name."""
    return "\t" in line and not re.match(r"[\w .]{1,30}:\t", line)


def _reader(document: Document, reading: Reading) -> Reader:
    reader = BY_SUFFIX.get(document.name.suffix)
    if reader and reader is not records.read:
        return reader
    start = next(document.pieces(reading.encoding, 2**16), "")
    if not reading.columns and '"text"' in start and re.search(r'[{,]\s*"reply[-_]to"\s*:', start):
        return convokit.read
    if reader or re.match(r'\s*(\[\s*)?(\{\s*"\w+"\s*:|\[\s*")', start):
        return records.read
    if dailydialog.END_OF_TURN in start:
        return dailydialog.read
    head = list(itertools.islice(filter(None, map(str.strip, start.split("\n"))), 100))
    if reading.columns or 2 * sum(map(_has_cells, head)) >= len(head) or has_header(head):
        return table.read
    return transcript.read
