"""Detects what separates the cells of a text file: a CSV delimiter, another symbol, or spaces."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from rnn7.data.cells import is_number, is_number_or_date, share
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records import delimited, header, names
from rnn7.data.records.delimited import DELIMITERS, HEAD, ONE_COLUMN, Line, Row
from rnn7.data.records.kinds import Kind

NEARLY_ALL = 0.9
MIN_ROWS_TO_JUDGE = 6  # Fewer rows cannot speak against a header.
MIN_ROWS_OF_WORDS = 20  # Fewer sentences may have the same number of words by chance.
MAX_SEARCHED = 10_000  # characters of a line that are searched for a symbol
SYMBOL = re.compile(r"""[^\w\s"'.,;!?()\[\]{}<-][^\w\s"'(\[{]*|;;+|(?<= )-+>?(?= )""")
KEY = re.compile(r"(?:^|\s)([A-Z]{2,}):\s")  # as in `IN: walk OUT: WALK`
WIDE_SPACE_OR_BEFORE_NUMBER = re.compile(r"\s{2,}|\s(?=-?[\d.,]+(?:\s|$))")
WIDE_SPACE = re.compile(r"\s{2,}")
ANY_SPACE = re.compile(r"\s+")


class Separator(NamedTuple):
    """A way to split lines that, unlike CSV, has no quoting."""

    description: str  # of the format, for the report
    split: Callable[[str], list[str]]
    names: tuple[str, ...] = ()  # of the columns, if the lines give them
    symbol: str = ""  # between the cells, if there is one
    kind: Kind = Kind.ORDINARY

    def cells(self, line: str) -> list[str]:
        return [cell.strip() for cell in self.split(line.strip())]


class DelimiterFit(NamedTuple):
    """How well a CSV delimiter fits the first rows of a file."""

    reveals_header: bool
    consistent_share: float  # of the rows, which it splits into the usual number of cells
    is_unspaced: bool  # A comma in a sentence has a space after it; one between cells seldom has.
    split_share: float  # of the rows, which it splits at all

    def rank(self) -> tuple[bool, float, bool]:
        return self.reveals_header, self.consistent_share, self.is_unspaced


def detect(
    lines: Callable[[], Iterator[Line]], document: Document, reading: Reading
) -> str | Separator:
    """Return a CSV delimiter if one fits or nothing else does, and otherwise a `Separator`."""
    head = [text.strip() for _, text in itertools.islice(lines(), HEAD) if text.strip()]
    needs_several = any(entry != "1" and entry.isdecimal() for entry in reading.columns or ())
    if reading.dialect.decimal == "," and not needs_several and _is_a_number_a_line(head):
        return ONE_COLUMN
    fits = {delimiter: _fit(lines(), head, delimiter, reading) for delimiter in DELIMITERS}
    best = max(fits, key=lambda delimiter: fits[delimiter].rank())
    fit = fits[best]
    if fit.reveals_header or not head:
        return best
    has_csv_suffix = document.name.suffix in (".csv", ".tsv")
    splits_nearly_all = fit.split_share >= NEARLY_ALL
    is_one_column = fit.split_share < 0.5 or (not splits_nearly_all and names.is_name(head[0]))
    if not is_one_column and (best == "\t" or has_csv_suffix):
        return best
    if has_csv_suffix and not needs_several and not _are_spaced_numbers(head[1:]):
        return ONE_COLUMN
    other = by_keys(head) or _by_symbol(head)
    fits_well = fit.consistent_share >= NEARLY_ALL and fit.is_unspaced
    if other and (not fits_well or best in other.symbol):
        return other
    if splits_nearly_all:
        return best
    if reading.format == "table" and not reading.columns:
        return ONE_COLUMN if is_one_column else best
    return _by_spaces(head)


def _fit(lines: Iterator[Line], head: list[str], delimiter: str, reading: Reading) -> DelimiterFit:
    rows: list[Row] = []
    with suppress(delimited.OpenQuoteError):  # The rows before an unclosed quote are kept.
        rows.extend(itertools.islice(delimited.rows(lines, delimiter), HEAD))
    row_count = max(len(rows), 1)
    widths = [len(cells) for _, cells in rows if len(cells) > 1]
    consistent = len(widths) if delimiter == "\t" else widths.count(delimited.usual_width(rows))
    consistent_share = consistent / row_count
    has_names = any(
        len(cells) > 1 and header.has_names(cells, reading)
        for _, cells in rows[: header.TITLE_ROWS]
    )
    reveals_header = has_names and (consistent_share >= 0.5 or len(rows) < MIN_ROWS_TO_JUDGE)
    is_unspaced = any(re.search(rf"{re.escape(delimiter)}\S", line) for line in head)
    if delimiter == "," and all(";" in line and not re.search(r"\D,|,\D", line) for line in head):
        is_unspaced = False  # These are decimal commas.
    return DelimiterFit(reveals_header, consistent_share, is_unspaced, len(widths) / row_count)


def by_keys(lines: Sequence[str]) -> Separator | None:
    """Detect lines that all have the same keys before their cells, as in `IN: walk OUT: WALK`."""
    keys = KEY.findall(lines[0])
    if len(keys) > 1 and all(KEY.match(line) and KEY.findall(line) == keys for line in lines):
        return Separator("cells after their keys", lambda line: KEY.split(line)[2::2], tuple(keys))
    return None


def _by_symbol(lines: Sequence[str]) -> Separator | None:
    """Detect a symbol such as ` ||| `, `::` or `@` that nearly all lines have equally often."""
    words = lines[-1][:MAX_SEARCHED].split(" ")  # The symbol of `1e+03` or `$5` separates nothing.
    symbols = set(SYMBOL.findall(" ".join("0" if is_number(word) else word for word in words)))
    for symbol in sorted(symbols, key=lambda symbol: (-len(symbol), symbol)):
        description = f"separated by {symbol!r}"
        if all(f" {symbol} " in line for line in lines):
            symbol = f" {symbol} "
        separator = Separator(description, partial(str.split, sep=symbol), symbol=symbol)
        rows = list(map(separator.cells, lines))
        is_within_labels = symbol in (":", "/") and _begin_with_compound_labels(lines, rows)
        if symbol not in DELIMITERS and not is_within_labels and _have_one_width(rows):
            return separator
    return None


def _begin_with_compound_labels(lines: Sequence[str], rows: Sequence[list[str]]) -> bool:
    """Return whether lines begin like `LOC:city Where`, where the colon is part of a label."""
    first_cells = {cells[0] for cells in rows}
    are_labels = len(first_cells) <= len(rows) / 2 and " " not in "".join(first_cells)
    return are_labels and all(re.match(r"\S+[:/]\w+ ", line) for line in lines)


def _by_spaces(lines: Sequence[str]) -> Separator:
    """Split into columns if the lines agree on them, or else split off the first or last word."""
    patterns = [WIDE_SPACE_OR_BEFORE_NUMBER, WIDE_SPACE]
    if len(lines) >= MIN_ROWS_OF_WORDS:
        patterns.append(ANY_SPACE)
    for pattern in patterns:
        separator = Separator("columns separated by spaces", pattern.split, kind=Kind.SPACES)
        rows = list(map(separator.cells, lines))
        if _have_one_width(rows):
            # A header may have single spaces where the aligned rows below it have several.
            words = [line.split() for line in lines]
            is_header_unsplit = rows[0] != words[0] and len(words[0]) == len(rows[-1])
            if is_header_unsplit and rows[1:] == words[1:]:
                return separator._replace(split=ANY_SPACE.split)
            return separator
    # A table of numbers may have many lines of notes above it.
    rows = list(itertools.dropwhile(_has_words, (line.split() for line in lines)))
    if len(rows) >= max(len(lines) / 2, MIN_ROWS_TO_JUDGE) and _have_one_width(rows):
        return Separator("columns separated by spaces", ANY_SPACE.split, kind=Kind.SPACES)
    first_words = {line.split()[0] for line in lines}
    last_words = {line.split()[-1] for line in lines}
    last_words_repeat = len(last_words) < len(first_words) and len(last_words) <= len(lines) / 2
    if last_words_repeat and all(map(is_code, last_words)):
        description, split = "a line and its last word", str.rsplit
    else:
        description, split = "a word and the rest of its line", str.split
    return Separator(description, partial(split, maxsplit=1), kind=Kind.BY_A_WORD)


def _is_a_number_a_line(lines: Sequence[str]) -> bool:
    """Return whether the lines are numbers such as `201,5`, perhaps below one column's name."""
    with_commas = [line for line in lines if "," in line]
    return share(lines[1:], is_number) >= NEARLY_ALL and all(map(is_number, with_commas))


def _are_spaced_numbers(lines: Sequence[str]) -> bool:
    """Return whether spaces divide the lines into numbers, and do not merely group thousands."""
    rows = [line.split() for line in lines]
    if len(rows) < MIN_ROWS_TO_JUDGE or all(map(is_number, lines)) or not _have_one_width(rows):
        return False
    return all(is_number(cells[-1]) and not _has_words(cells) for cells in rows)


def _has_words(cells: Sequence[str]) -> bool:
    return not all(map(is_number_or_date, cells))


def is_code(word: str) -> bool:
    """Return whether a word is written like a label, such as `3`, `POS` or `LOC:city`."""
    return bool(re.fullmatch(r"[-+]?\d+(\.\d+)?|[A-Z]{2,}|\w+([:_]\w+)+", word))


def _have_one_width(rows: Sequence[list[str]]) -> bool:
    """Return whether nearly all rows have the same several cells, the first and last filled."""
    widths = Counter(len(cells) if cells[0] and cells[-1] else 0 for cells in rows)
    width, count = widths.most_common(1)[0]
    return width > 1 and count >= NEARLY_ALL * len(rows)
