"""The items of a plain file that has one a line, less comments, separators and wrapping tags."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from rnn7.data.files import Document
from rnn7.data.reading import Reading, at

Line = tuple[int, str]

COMMENT = re.compile(r"\s*(#(?!\w)|//|;)")
SEPARATOR = re.compile(r"([%=*~-])\1*")
WRAPPED = re.compile(r"\s*<(\w+)>(.*)</\1>\s*")


def items(lines: Iterable[Line], document: Document, reading: Reading) -> Iterator[Line]:
    """`--format text` takes the lines as they are."""
    head = [line.strip() for line in reading.start(document).split("\n") if line.strip()]
    if reading.format != "auto" or not head:
        return iter(lines)
    # In a list of hashtags most lines begin so.
    if COMMENT.match(head[0]) and 2 * sum(bool(COMMENT.match(it)) for it in head) < len(head):
        lines = _uncommented(lines, document, reading)
        head = list(itertools.filterfalse(COMMENT.match, head))
    marks = Counter(filter(SEPARATOR.fullmatch, head))
    if (mark := max(marks, key=marks.__getitem__, default="")) and marks[mark] > len(head) / 10 + 1:
        reading.report.warn(f"in {document.path}, a line of {mark} ends each item")
        lines = _between(lines, mark)
    if sum(bool(WRAPPED.fullmatch(each)) for each in head) >= 0.9 * len(head):
        lines = ((number, WRAPPED.sub(r"\2", line)) for number, line in lines)
    return iter(lines)


def _uncommented(lines: Iterable[Line], document: Document, reading: Reading) -> Iterator[Line]:
    for number, line in lines:
        if COMMENT.match(line):
            reading.report.skip("comment; see --format text", at(document, number), line)
        else:
            yield number, line


def _between(lines: Iterable[Line], mark: str) -> Iterator[Line]:
    for is_mark, group in itertools.groupby(lines, lambda line: line[1].strip() == mark):
        if not is_mark:
            numbers, texts = zip(*group, strict=True)
            yield numbers[0], " ".join(" ".join(texts).split())
