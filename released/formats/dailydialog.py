"""DailyDialog: a conversation a line, each turn closed by a marker, then maybe labels."""

from collections.abc import Iterator

from data.files import Document
from released.formats.reading import Conversation, Reading, at

END_OF_TURN = "__eou__"


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    reading.report.found(document, "DailyDialog")
    for number, line in document.lines(reading.encoding):
        *turns, rest = line.split(END_OF_TURN)
        if last := rest.partition("\t")[0].strip():
            turns.append(last)
        if turns:
            yield Conversation(list(turns), at(document, number))
