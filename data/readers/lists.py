"""Lists, such as of names: an example a line, or the text column of any records."""

import itertools
from collections.abc import Iterator, Sequence

from rnn7.data.files import LONGEST_TEXT, Document, compose
from rnn7.data.readers import plain, texts
from rnn7.data.reading import Reading, at
from rnn7.data.records import names
from rnn7.data.records.delimited import HEAD
from rnn7.data.saved_text import lines_of
from rnn7.data.turns import Example


def read(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    for document in texts.readable(documents, reading, texts.LINES):
        blocks = texts.pieces(document, reading, LONGEST_TEXT, texts.LINES)
        lines: Iterator[plain.Line] = enumerate(lines_of(blocks, LONGEST_TEXT), 1)
        if reading.format == "auto" and not texts.format_of(document, reading, texts.LINES):
            lines = plain.items(lines, document, reading)
            head = list(itertools.islice(lines, HEAD))
            _doubt_the_first([line for line in head if line[1].strip()], document, reading)
            lines = itertools.chain(head, lines)
        for _, line in lines:
            if text := compose(line.rstrip()):
                yield (text,)
            else:
                reading.report.skip("blank line", document.path, line)


def _doubt_the_first(head: list[plain.Line], document: Document, reading: Reading) -> None:
    """It may be a column's name, or the count that a spelling dictionary begins with."""
    if len(head) < 2:
        return
    (number, first), *others = ((number, line.strip()) for number, line in head)
    is_count = first.isdecimal() and sum(each.isdecimal() for _, each in others) < len(others) / 10
    if is_count or (len(first) > 3 and names.is_name(first)):
        reading.report.warn(
            f"{at(document, number)}: {first!r:.40} is learnt too; if it is a heading, remove it"
        )
