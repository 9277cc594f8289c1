"""Public corpora with formats of their own: Cornell Movie-Dialogs and DailyDialog."""

import html
import re
from collections import deque
from collections.abc import Iterator, Mapping

from rnn7.data.files import Document
from rnn7.data.readers.messages import MISSING, Conversation, Message, turns
from rnn7.data.reading import Reading, at
from rnn7.system.errors import BadInput

LINES, CONVERSATIONS = CORNELL_FILES = "movie_lines.txt", "movie_conversations.txt"
SEPARATOR = " +++$+++"
MARKUP = re.compile(r"</?(?:[ubi]|html|pre)>", re.IGNORECASE)
END_OF_TURN = "__eou__"


def read_cornell(named: Mapping[str, Document], reading: Reading) -> Iterator[Conversation]:
    """One file has the lines, and the other lists them by conversation."""
    if not named.keys() >= set(CORNELL_FILES):
        present = next(iter(named.values()))
        raise BadInput(
            f"{present.path}: give the folder or zip that holds {' and '.join(CORNELL_FILES)}"
        )
    encoding = reading.encoding or _own_encoding(named[LINES])
    lines, document = _lines(named[LINES], encoding, reading), named[CONVERSATIONS]
    reading.report.found(named[LINES], "Cornell Movie-Dialogs")
    for number, line in document.lines(encoding):
        origin, listed = at(document, number), line.rpartition(SEPARATOR)[2].strip()
        if listed.endswith("]"):
            messages = []
            for name in re.findall(r"L\d+", listed):
                if found := lines.get(name):
                    speaker, _, text = found.partition("\n")
                    messages.append(Message(text, speaker))
                else:
                    reading.report.skip("dangling line id", origin, name)
                    messages.append(Message("", role=MISSING))
            yield Conversation(messages, origin, in_turns=True)
        elif line.strip():
            reading.report.skip("cut-off row", origin, line)


def read_dailydialog(document: Document, reading: Reading) -> Iterator[Conversation]:
    """A conversation a line, each turn closed by a marker, then maybe labels."""
    reading.report.found(document, "DailyDialog")
    for number, line in reading.lines(document):
        *texts, rest = line.split(END_OF_TURN)
        if last := rest.partition("\t")[0].strip():
            texts.append(last)
        if texts:
            yield turns(texts, at(document, number))


def _lines(document: Document, encoding: str, reading: Reading) -> dict[str, str]:
    """By id: the speaker and, on a line of its own, the text. One string takes the least memory."""
    lines = {}
    for number, line in document.lines(encoding):
        fields = line.split(SEPARATOR, 4)
        if len(fields) == 5:
            text = fields[4]
            if "<" in text or "&" in text:
                text = html.unescape(MARKUP.sub("", text))
            lines[fields[0].strip()] = f"{fields[3].strip()}\n{text}"
        elif line.strip():
            reading.report.skip("cut-off row", at(document, number), line)
    return lines


def _own_encoding(document: Document) -> str:
    """The corpus is cp1252, but a copy saved as UTF-8 would pass for that too, garbled."""
    try:
        deque(document.pieces("utf-8"), maxlen=0)
    except BadInput:
        return "cp1252"
    return "utf-8"
