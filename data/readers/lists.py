"""Lists, such as of names: an example a line, or the text column of any records."""

import itertools
import re
from collections.abc import Iterator, Sequence

from data.files import LONGEST_TEXT, Document, compose
from data.readers import texts
from data.reading import Reading, at
from data.records import header
from data.saved_text import lines_of
from data.turns import Example

COMMENT = re.compile(r"\s*(#|//|;;)")
HEAD = 200  # lines


def read(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    for document in texts.readable(documents, reading, texts.LINES):
        blocks = texts.pieces(document, reading, LONGEST_TEXT, texts.LINES)
        lines = enumerate(lines_of(blocks, LONGEST_TEXT), 1)
        head = list(itertools.islice(lines, HEAD))
        is_plain = reading.format == "auto" and not texts.format_of(document, reading, texts.LINES)
        has_comments = is_plain and _has_comments(document, reading)
        if is_plain and not has_comments:
            _doubt_the_first(head, document, reading)
        for number, line in itertools.chain(head, lines):
            if has_comments and COMMENT.match(line):
                reading.report.skip("comment; see --format text", at(document, number), line)
            elif text := compose(line.rstrip()):
                yield (text,)
            else:
                reading.report.skip("blank line", document.path, line)


def _has_comments(document: Document, reading: Reading) -> bool:
    """It begins with one, and most lines are none, as they would be in a list of hashtags."""
    lines = [line for line in reading.start(document).split("\n") if line.strip()]
    marked = [bool(COMMENT.match(line)) for line in lines]
    return marked[:1] == [True] and 2 * sum(marked) < len(marked)


def _doubt_the_first(head: list[tuple[int, str]], document: Document, reading: Reading) -> None:
    rows = [(number, [line.strip()]) for number, line in head if line.strip()]
    found = header.find(rows, Reading())
    is_count = len(rows) > 5 and [cells[0].isdecimal() for _, cells in rows].count(True) == 1
    if (found.names and found.sure) or (is_count and rows[0][1][0].isdecimal()):
        number, (line,) = rows[0]
        reading.report.doubt(
            f"{at(document, number)}: {line!r:.40} is learnt too; if it is a heading, remove it"
        )
