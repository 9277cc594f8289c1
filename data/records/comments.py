"""Leaves out the lines of `#` comments above the rows of a table of numbers."""

import itertools
import re
from collections.abc import Iterator

from rnn7.data.cells import share
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records.delimited import DELIMITERS, HEAD, Line

# `#1` is data, and in `#,a,b` or `# of items` the sign belongs to a column's name.
COMMENT_MARK = re.compile(r"#+(?![\w#,;|\t]| of\b) *")
NUMBER_START = re.compile(r'[\s"]*[-+]?\.?\d')
QUOTED = re.compile(r'"[^"]*"?')
MIN_NUMERIC_SHARE = 0.9  # of the lines below the comments, which begin with a number or a date


def without_comments(lines: Iterator[Line], document: Document, reading: Reading) -> Iterator[Line]:
    """Keep a comment only if it is the header, which is how NumPy's `savetxt` writes one."""
    head = list(itertools.islice(lines, HEAD))
    above = list(itertools.takewhile(lambda line: not NUMBER_START.match(line[1]), head))
    rows = [text for _, text in head[len(above) :] if text.strip()]
    comments = {
        number: text[mark.end() :] for number, text in above if (mark := COMMENT_MARK.match(text))
    }
    if not comments or share(rows, NUMBER_START.match) < MIN_NUMERIC_SHARE:
        return itertools.chain(head, lines)
    kept = [(number, text) for number, text in above if number not in comments and text.strip()]
    header_row = reading.dialect.header_row
    if header_row in comments:
        kept.insert(0, (header_row, comments.pop(header_row)))
    elif not kept and header_row is None and (number := _header_among(comments, rows[0])):
        kept = [(number, comments.pop(number))]
    if comments:
        reading.report.warn(f"{document.path}: the `#` comments above its rows are ignored")
    return itertools.chain(kept, head[len(above) :], lines)


def _header_among(comments: dict[int, str], row: str) -> int | None:
    """Return the line of the comment with the fewest words that has a cell for each column."""
    delimiters = [delimiter for delimiter in DELIMITERS if delimiter in row] or [" "]
    fitting = [
        number
        for number, text in comments.items()
        if any(_width(text, delimiter) == _width(row, delimiter) for delimiter in delimiters)
    ]
    return min(reversed(fitting), key=lambda number: len(comments[number].split()), default=None)


def _width(line: str, delimiter: str) -> int:
    return len(QUOTED.sub("x", line).split(None if delimiter == " " else delimiter))
