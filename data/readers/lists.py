"""Reads lists, such as of names: one example on each line, or the text column of any records."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rnn7.data.files import LONGEST_TEXT, Document, compose, quoted
from rnn7.data.readers import texts
from rnn7.data.reading import Reading, at
from rnn7.data.records import names
from rnn7.data.records.delimited import HEAD
from rnn7.data.saved_text import lines_of
from rnn7.data.turns import Example

NumberedLine = tuple[int, str]

COMMENT = re.compile(r"\s*(#(?!\w)|//|;)")
SEPARATOR = re.compile(r"([%=*~-])\1*")
WRAPPED_IN_A_TAG = re.compile(r"\s*<(\w+)>(.*)</\1>\s*")
MIN_WRAPPED_SHARE = 0.9
MIN_HEADING_LENGTH = 4  # shorter column names, such as `a` or `en`, are often items


def read(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    for document in texts.readable(documents, reading, as_list=True):
        blocks = texts.pieces(document, reading, LONGEST_TEXT, as_list=True)
        lines: Iterator[NumberedLine] = enumerate(lines_of(blocks, LONGEST_TEXT), 1)
        if reading.format == "auto" and not texts.record_format(document, reading, as_list=True):
            lines = items(lines, document, reading)
            first_lines = list(itertools.islice(lines, HEAD))
            _warn_of_heading(first_lines, document, reading)
            lines = itertools.chain(first_lines, lines)
        for _, line in lines:
            if text := compose(line.rstrip()):
                yield (text,)
            else:
                reading.report.skip("blank line", document.path, line)


def items(
    lines: Iterator[NumberedLine], document: Document, reading: Reading
) -> Iterator[NumberedLine]:
    """Removes a plain list's comments, separator lines and tags, unless --format is given."""
    sample = [line.strip() for line in reading.start(document).split("\n") if line.strip()]
    if reading.format != "auto" or not sample:
        return lines
    uncommented = [line for line in sample if not COMMENT.match(line)]
    # If most lines look like comments, they are the items, as in a list of hashtags.
    if COMMENT.match(sample[0]) and len(uncommented) > len(sample) / 2:
        lines = _without_comments(lines, document, reading)
        sample = uncommented
    for separator, count in Counter(filter(SEPARATOR.fullmatch, sample)).most_common(1):
        if count > len(sample) / 10 + 1:
            reading.report.warn(f"in {document.path}, a line of {separator} ends each item")
            lines = _join_between(lines, separator)
    wrapped_lines = sum(1 for line in sample if WRAPPED_IN_A_TAG.fullmatch(line))
    if wrapped_lines >= MIN_WRAPPED_SHARE * len(sample):
        lines = ((number, WRAPPED_IN_A_TAG.sub(r"\2", line)) for number, line in lines)
    return lines


def _without_comments(
    lines: Iterable[NumberedLine], document: Document, reading: Reading
) -> Iterator[NumberedLine]:
    for number, line in lines:
        if COMMENT.match(line):
            reading.report.skip("comment; see --format text", at(document, number), line)
        else:
            yield number, line


def _join_between(lines: Iterable[NumberedLine], separator: str) -> Iterator[NumberedLine]:
    """Joins the lines between two separator lines into one item."""
    for is_separator, group in itertools.groupby(lines, lambda line: line[1].strip() == separator):
        if not is_separator:
            numbers, item_lines = zip(*group, strict=True)
            yield numbers[0], " ".join(" ".join(item_lines).split())


def _warn_of_heading(lines: list[NumberedLine], document: Document, reading: Reading) -> None:
    """Warns if the first line is a column name, or the count that begins a spelling dictionary."""
    lines = [(number, line.strip()) for number, line in lines if line.strip()]
    if len(lines) < 2:
        return
    (number, first), *others = lines
    numbers_are_rare = sum(line.isdecimal() for _, line in others) < len(others) / 10
    is_count = first.isdecimal() and numbers_are_rare
    if is_count or (len(first) >= MIN_HEADING_LENGTH and names.is_name(first)):
        reading.report.warn(
            f"{at(document, number)}: {quoted(first)} is learnt too; if it is a heading, remove it"
        )
