"""Cornell Movie-Dialogs: one file of lines, and one that lists them by conversation."""

import html
import re
from collections import deque
from collections.abc import Iterator, Mapping

from data.files import Document
from data.formats.reading import Conversation, Reading, at
from errors import BadInput

LINES, CONVERSATIONS = FILES = "movie_lines.txt", "movie_conversations.txt"
SEPARATOR = " +++$+++"
MARKUP = re.compile(r"</?(?:[ubi]|html|pre)>", re.IGNORECASE)


def read(named: Mapping[str, Document], reading: Reading) -> Iterator[Conversation]:
    if not named.keys() >= set(FILES):
        present = next(named[name] for name in FILES if name in named)
        raise BadInput(f"{present.path}: give the folder or zip that holds {' and '.join(FILES)}")
    encoding = reading.encoding or _own_encoding(named[LINES])
    texts = _texts(named[LINES], encoding, reading)
    document = named[CONVERSATIONS]
    reading.found(named[LINES], "Cornell Movie-Dialogs")
    for number, line in document.lines(encoding):
        origin, listed = at(document, number), line.rpartition(SEPARATOR)[2].strip()
        if listed.endswith("]"):
            ids = re.findall(r"L\d+", listed)
            for missing in (each for each in ids if each not in texts):
                reading.skip("dangling line id", origin, missing)
            yield Conversation([texts.get(each) for each in ids], origin)
        elif line.strip():
            reading.skip("cut-off row", origin, line)


def _texts(document: Document, encoding: str, reading: Reading) -> dict[str, str]:
    texts = {}
    for number, line in document.lines(encoding):
        fields = line.split(SEPARATOR, 4)
        if len(fields) == 5:
            texts[fields[0].strip()] = html.unescape(MARKUP.sub("", fields[4]))
        elif line.strip():
            reading.skip("cut-off row", at(document, number), line)
    return texts


def _own_encoding(document: Document) -> str:
    """The corpus is cp1252, but a copy saved as UTF-8 would pass for that too, garbled."""
    try:
        deque(document.pieces("utf-8"), maxlen=0)
    except BadInput:
        return "cp1252"
    return "utf-8"
