"""CSV and TSV, as spreadsheets and people save them."""

import itertools
from collections.abc import Iterator

from data.files import MAX_LINE, Document
from data.readers import columns
from data.records import delimited
from data.records.delimited import DELIMITERS
from released.formats.delimited import choose, fitness, header
from released.formats.reading import Conversation, Reading, at

HEAD = 200  # lines that decide the layout, and the most that one quoted cell may span


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    lines = document.lines(reading.encoding)
    head = list(
        itertools.islice(itertools.dropwhile(lambda line: not line[1].strip(), lines), HEAD)
    )
    if not head:
        return
    if declared := delimited.DECLARED.fullmatch(head[0][1]):
        delimiter, head = declared[1], head[1:]
    else:
        cut = {each: list(delimited.rows(head, each, HEAD)) for each in DELIMITERS}
        delimiter = max(cut, key=lambda each: fitness(head, cut[each], each, reading))
    rows = delimited.rows(itertools.chain(head, lines), delimiter, HEAD)
    first = list(itertools.islice(rows, HEAD))
    if not first:
        return
    start, names = header(first, document, reading)
    prompt, reply = choose(names, first[start:], document, reading)
    labels = [repr(names[index]) if names else index + 1 for index in (prompt, reply)]
    kind = DELIMITERS.get(delimiter, repr(delimiter))
    reading.report.found(document, f"{kind}-separated, columns {labels[0]} and {labels[1]}")
    # A tab is never part of a sentence, so only other delimiters can be mistaken for text.
    width = MAX_LINE if delimiter == "\t" else len(names) or delimited.own_width(first)
    for number, cells in itertools.chain(first[start:], rows):
        origin = at(document, number)
        if len(cells) <= max(prompt, reply):
            reading.report.skip("cut-off row", origin, delimiter.join(cells))
        elif any(cells[width:]):
            reading.report.skip(
                f"too many cells; quote text with a {kind}", origin, delimiter.join(cells)
            )
        elif cells != names:  # files joined with `cat` repeat their header
            yield Conversation(columns.pair(cells, names, (prompt, reply)), origin)
