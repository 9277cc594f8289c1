"""Finds what parts a text file's lines into cells: a delimiter, some other mark, or spaces."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records import delimited, header, names
from rnn7.data.records.delimited import DELIMITERS, HEAD, ONE_COLUMN, Line, Row

NEARLY_ALL = 0.9
MARK = re.compile(r"""[^\w\s"'.,;!?()\[\]{}<-][^\w\s"'(\[{]*|;;+|(?<= )-+>?(?= )""")
KEY = re.compile(r"(?:^|\s)([A-Z]{2,}):\s")  # as in `IN: walk OUT: WALK`
GAPS = r"\s{2,}|\s(?=-?[\d.,]+(?:\s|$))", r"\s{2,}", r"\s+"
SPACES, AFTER_A_WORD, BEFORE_A_WORD = BY_SPACES = (
    "columns parted by spaces",
    "a word and the rest of its line",
    "a line and its last word",
)
BY_A_WORD = AFTER_A_WORD, BEFORE_A_WORD  # as any text can be cut


class Separator(NamedTuple):
    """One that knows no quotes."""

    kind: str
    split: Callable[[str], list[str]]
    names: tuple[str, ...] = ()

    def cut(self, line: str) -> list[str]:
        return [cell.strip() for cell in self.split(line.strip())]


class Fit(NamedTuple):
    """How well a delimiter fits. The first three rank it."""

    named: bool  # it reveals a header
    alike: float  # the share of rows that it cuts alike
    tight: bool  # in a sentence a comma has a space after it, and between cells seldom
    cut: float  # the share of rows that it cuts at all


def find(
    lines: Callable[[], Iterator[Line]], document: Document, reading: Reading
) -> str | Separator:
    """A delimiter of CSV's, if one fits or nothing else does."""
    head = [text.strip() for _, text in itertools.islice(lines(), HEAD) if text.strip()]
    fits = {each: _fit(lines(), head, each, reading) for each in DELIMITERS}
    best = max(fits, key=lambda each: fits[each][:3])
    fit = fits[best]
    if fit.named or not head:
        return best
    wants_more = any(each != "1" and each.isdecimal() for each in reading.columns or ())
    is_single = fit.cut < 0.5 or (fit.cut < NEARLY_ALL and names.is_name(head[0]))
    if not is_single and (best == "\t" or document.name.suffix in (".csv", ".tsv")):
        return best
    if document.name.suffix in (".csv", ".tsv") and not wants_more:
        return ONE_COLUMN
    marked = by_keys(head) or _by_mark(head)
    if marked and (fit.alike < NEARLY_ALL or best in marked.kind or not fit.tight):
        return marked
    if fit.cut >= NEARLY_ALL:
        return best
    if reading.format == "table" and not reading.columns:
        return ONE_COLUMN if is_single else best
    return _by_spaces(head)


def _fit(lines: Iterator[Line], head: list[str], delimiter: str, reading: Reading) -> Fit:
    rows: list[Row] = []
    with suppress(delimited.OpenQuoteError):
        rows += itertools.islice(delimited.rows(lines, delimiter), HEAD)
    width, count = delimited.usual_width(rows), max(len(rows), 1)
    widths = [len(cells) for _, cells in rows if len(cells) > 1]
    alike = (len(widths) if delimiter == "\t" else widths.count(width)) / count
    tops = (cells for _, cells in rows[: header.TITLE_ROWS] if len(cells) > 1)
    named = any(header.has_names(cells, reading) for cells in tops)
    tight = any(re.search(f"{re.escape(delimiter)}\\S", line) for line in head)
    if delimiter == "," and all(";" in it and not re.search(r"\D,|,\D", it) for it in head):
        tight = False  # those are decimal commas
    return Fit(named and (alike >= 0.5 or len(rows) < 6), alike, tight, len(widths) / count)


def by_keys(lines: Sequence[str]) -> Separator | None:
    keys = KEY.findall(lines[0])
    if len(keys) > 1 and all(KEY.match(line) and KEY.findall(line) == keys for line in lines):
        return Separator("cells after their keys", lambda it: KEY.split(it)[2::2], tuple(keys))
    return None


def _by_mark(lines: Sequence[str]) -> Separator | None:
    """Such as ` ||| `, `::` or `@`: it stands in every line, and as often in nearly all."""
    for mark in sorted(set(MARK.findall(lines[-1][:10_000])), key=lambda it: (-len(it), it)):
        spaced = f" {mark} "
        mark = spaced if all(spaced in line for line in lines) else mark
        found = Separator(f"separated by {mark.strip()!r}", partial(str.split, sep=mark))
        rows = list(map(found.cut, lines))
        # `LOC:city Where` begins with a word that has a colon in it.
        firsts = {cells[0] for cells in rows}
        within_a_word = (
            mark in (":", "/") and 2 * len(firsts) <= len(rows) and " " not in "".join(firsts)
        )
        within_a_word &= all(re.match(r"\S+[:/]\w+ ", line) for line in lines)
        if mark not in DELIMITERS and not within_a_word and _are_alike(rows):
            return found
    return None


def _by_spaces(lines: Sequence[str]) -> Separator:
    """In columns if the lines agree on them, else one word is set off from a text."""
    for gap in GAPS:
        found = Separator(SPACES, re.compile(gap).split)
        rows = list(map(found.cut, lines))
        by_chance = gap == GAPS[-1] and len(rows) < 20  # a few sentences may be equally long
        if _are_alike(rows) and not by_chance:
            return found
    firsts, lasts = ({line.split()[place] for line in lines} for place in (0, -1))
    if len(lasts) < len(firsts) and 2 * len(lasts) <= len(lines) and all(map(is_code, lasts)):
        return Separator(BEFORE_A_WORD, partial(str.rsplit, maxsplit=1))
    return Separator(AFTER_A_WORD, partial(str.split, maxsplit=1))


def is_code(word: str) -> bool:
    """Whether it is written as labels are, and as the words of a sentence are not."""
    return bool(re.fullmatch(r"[-+]?\d+(\.\d+)?|[A-Z]{2,}|\w+([:_]\w+)+", word))


def _are_alike(rows: Sequence[list[str]]) -> bool:
    widths = Counter(len(cells) if cells[0] and cells[-1] else 0 for cells in rows)
    ((width, count),) = widths.most_common(1)
    return width > 1 and count >= NEARLY_ALL * len(rows)
