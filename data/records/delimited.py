"""Splits CSV and TSV into rows, as spreadsheets and people save them."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

from rnn7.data.files import MAX_LINE

Line = tuple[int, str]
Row = tuple[int, list[str]]

DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
DECLARED = re.compile(r'"?sep=([^"])"?[,;\t]*', re.IGNORECASE)  # Excel's first line
HEAD = 200  # lines or rows that decide a layout
ONE_COLUMN = "\x1f"  # as a delimiter: no text has it, and quotes are still CSV's


class OpenQuoteError(Exception):
    """A quoted cell runs past the limit, or to the end of the file. Its argument is the line."""


def rows(
    lines: Iterable[Line],
    delimiter: str,
    most_lines: int | None = None,
    empty: list[int] | None = None,
) -> Iterator[Row]:
    """The rows that are not blank. A quote that breaks CSV's rules is just a character.

    So is one that is not closed within `most_lines`, if that is given, or in a TSV file.
    The number of a line of empty cells, such as `,,`, is added to `empty`.
    """
    csv.field_size_limit(MAX_LINE)
    lines, ahead = iter(lines), deque[Line]()

    def following() -> Iterator[str]:
        yield from (line for _, line in ahead)
        for each in lines:
            ahead.append(each)
            yield each[1]

    while first := (ahead[0] if ahead else next(lines, None)):
        number, line = first
        ahead.extend(() if ahead else [first])
        cells, used = line.split(delimiter), 1
        for tidy in (str, _unpadded(delimiter)) if '"' in line else ():
            texts = (tidy(each) + "\n" for each in itertools.islice(following(), most_lines))
            reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                quoted = next(reader)
            except csv.Error as error:
                endless = reader.line_num > 1 and re.search("end of data|field limit", str(error))
                if endless and not most_lines and delimiter != "\t":
                    raise OpenQuoteError(number) from None
                continue
            spanning = any("\t" in cell and ("\n" in cell or len(quoted) == 1) for cell in quoted)
            if not (delimiter == "\t" and spanning):  # two stray quotes, with cells between them
                cells, used = quoted, reader.line_num
                break
        for _ in range(used):
            ahead.popleft()
        if any(cells := [cell.strip() for cell in cells]):
            yield number, cells
        elif empty is not None and (line.strip(" ") or delimiter == ONE_COLUMN):
            empty.append(number)


@cache
def _unpadded(delimiter: str) -> Callable[[str], str]:
    """Removes the spaces between a closing quote and the delimiter."""
    return partial(re.compile(f'" +(?={re.escape(delimiter)}|$)').sub, '"')


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths, key=lambda width: (widths[width], -width), default=1)


def own_width(rows: Sequence[Row]) -> int:
    """With no header, the fewest cells that many rows have: more may come of commas in text."""
    widths = sorted(len(cells) for _, cells in rows if len(cells) > 1)
    return widths[len(widths) // 10] if widths else 2
