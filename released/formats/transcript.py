"""One turn a line, and a blank line between conversations."""

import itertools
from collections.abc import Iterator

from data.files import Document
from released.formats.reading import Conversation, Reading, at


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    reading.report.found(document, "a transcript, one turn a line (if it is prose, use --task lm)")
    lines = document.lines(reading.encoding)
    for spoken, group in itertools.groupby(lines, key=lambda line: bool(line[1].strip())):
        if spoken:
            numbers, turns = zip(*group, strict=True)
            yield Conversation(list(turns), at(document, numbers[0]))
