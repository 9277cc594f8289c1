"""Splits CSV and TSV into rows, tolerating what spreadsheets and people write."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from rnn7.data.files import MAX_LINE

Line = tuple[int, str]  # a line's number and text
Row = tuple[int, list[str]]  # the number of a row's first line, and its cells

DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
EXCEL_DECLARATION = re.compile(r'"?sep=([^"])"?[,;\t]*', re.IGNORECASE)
HEAD = 200  # lines or rows from which a layout is detected
ONE_COLUMN = "\x1f"  # No text has this delimiter, so it reads one column with CSV's quoting.
MAX_MISFIT_SHARE = 0.03  # of a table's rows, which may be skipped for their number of cells
TOLERATED_MISFITS = 2  # rows that may be skipped however short the table is


class OpenQuoteError(Exception):
    """A quoted cell runs past the size limit, or to the end of the file."""

    def __init__(self, line: int) -> None:
        self.line = line


def rows(
    lines: Iterable[Line], delimiter: str, empty_rows: list[int] | None = None
) -> Iterator[Row]:
    """Yield the rows that are not blank. A quote that breaks CSV's rules is just a character.

    The line number of each row of empty cells, such as `,,`, is appended to `empty_rows`.
    """
    csv.field_size_limit(MAX_LINE)
    unread = iter(lines)
    buffered: deque[Line] = deque()  # A failed attempt to parse quotes must not consume lines.

    def lookahead() -> Iterator[str]:
        yield from (text for _, text in buffered)
        for number, text in unread:
            buffered.append((number, text))
            yield text

    def next_line() -> Line | None:
        return buffered.popleft() if buffered else next(unread, None)

    while line := next_line():
        number, text = line
        cells = text.split(delimiter)
        if '"' in text:
            buffered.appendleft(line)
            cells, line_count = _quoted_row(lookahead, delimiter, number) or (cells, 1)
            for _ in range(line_count):
                buffered.popleft()
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield number, cells
        elif empty_rows is not None and (text.strip(" ") or delimiter == ONE_COLUMN):
            empty_rows.append(number)


def _quoted_row(
    lookahead: Callable[[], Iterator[str]], delimiter: str, number: int
) -> tuple[list[str], int] | None:
    """Return a row's cells and its number of lines, or None if it breaks CSV's rules."""
    as_written = lookahead()
    unpadded = (_padded_quote(delimiter).sub('"', text) for text in lookahead())
    for texts in (as_written, unpadded):
        lines = (text + "\n" for text in texts)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            # The csv module has one type of error, so only its text tells the cause.
            is_unclosed = reader.line_num > 1 and re.search("end of data|field limit", str(error))
            if is_unclosed and delimiter != "\t":
                raise OpenQuoteError(number) from None
            continue
        # In TSV, two stray quotes would swallow the cells between them.
        swallows_cells = any("\t" in cell and ("\n" in cell or len(cells) == 1) for cell in cells)
        if delimiter != "\t" or not swallows_cells:
            return cells, reader.line_num
    return None


@cache
def _padded_quote(delimiter: str) -> re.Pattern[str]:
    """Match a closing quote with the spaces between it and the delimiter."""
    return re.compile(f'" +(?={re.escape(delimiter)}|$)')


def split_single_quoted(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, quotechar="'", skipinitialspace=True))


def split_unless_spaced(line: str, delimiter: str) -> list[str]:
    """Split a line of CSV, but take a delimiter that has a space after it for punctuation."""
    masked = line.replace(f"{delimiter} ", ONE_COLUMN)
    cells = next(csv.reader([masked], delimiter=delimiter))
    return [cell.replace(ONE_COLUMN, f"{delimiter} ") for cell in cells]


def are_too_many(misfit_count: int, row_count: int) -> bool:
    """Return whether so many rows of the wrong width mean that a table has been misread."""
    return misfit_count > max(TOLERATED_MISFITS, MAX_MISFIT_SHARE * row_count)


def usual_width(rows: Sequence[Row]) -> int:
    """Return the most common number of cells among the rows that have several."""
    counts = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(counts, key=lambda width: (counts[width], -width), default=1)


def width_without_header(rows: Sequence[Row]) -> int:
    """Return the tenth percentile of the widths, since commas in text make some rows too wide."""
    widths = sorted(len(cells) for _, cells in rows if len(cells) > 1)
    return widths[len(widths) // 10] if widths else 2


def count_filled(cells: Sequence[str]) -> int:
    return sum(cell != "" for cell in cells)
