"""Splits CSV and TSV into rows, as spreadsheets and people save them, and finds their header."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

from data.files import MAX_LINE, Document
from data.readers import columns
from data.reading import Reading, at
from system.errors import BadInput

Line = tuple[int, str]
Row = tuple[int, list[str]]

DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
DECLARED = re.compile(r'"?sep=([^"])"?[,;\t]*', re.IGNORECASE)  # Excel's first line
HEAD = 200  # rows that decide the layout
TITLE_ROWS = 10


class OpenQuoteError(Exception):
    """A quoted cell runs past the limit, or to the end of the file. Its argument is the line."""


def has_header(lines: Sequence[str]) -> bool:
    """Whether a file of no telling name starts as a table does."""
    splits = (line.split(delimiter) for line in lines[:1] for delimiter in DELIMITERS)
    return any(
        columns.is_header(cells, Reading()) and columns.find(cells, Reading()) for cells in splits
    )


def rows(lines: Iterable[Line], delimiter: str, most_lines: int | None = None) -> Iterator[Row]:
    """The rows that are not blank. A quote that breaks CSV's rules is just a character.

    So is one that is not closed within `most_lines`, if that is given, or in a TSV file.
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


def fitness(
    head: list[Line], rows: list[Row], delimiter: str, reading: Reading
) -> tuple[bool, float, bool]:
    """A delimiter fits if it reveals a header; failing that, by how many rows it cuts alike."""
    width = usual_width(rows)
    alike = sum(len(cells) > 1 and (len(cells) == width or delimiter == "\t") for _, cells in rows)
    named = any(columns.is_header(cells, reading) for _, cells in rows[:TITLE_ROWS])
    # In a sentence a comma or semicolon has a space after it, and between cells seldom.
    tight = any(re.search(f"{re.escape(delimiter)}\\S", line) for _, line in head)
    share = alike / max(len(rows), 1)
    return named and (share >= 0.5 or len(rows) < 6), share, tight


def header(rows: list[Row], document: Document, reading: Reading) -> tuple[int, list[str]]:
    """Where the data starts, and the columns' names if it has any."""
    width = usual_width(rows)
    full = [index for index, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1]
    for index in full[:3]:
        cells = rows[index][1]
        if columns.is_header(cells, reading) and (index == full[0] or columns.find(cells, reading)):
            for number, above in (rows[each] for each in full if each < index):
                reading.report.skip("above the header", at(document, number), above)
            return index + 1, cells
    named = [
        all(cell.isascii() and cell.isidentifier() for cell in rows[index][1][:width])
        for index in full
    ]
    stands_out = len(named) > 5 and named[0] and not any(named[1:])
    if stands_out and document.name.suffix == ".csv" and not reading.columns:
        number, cells = rows[full[0]]
        raise BadInput(
            f"{at(document, number)}: is {cells[:4]} a header? If so, name two columns, as in "
            f"--columns {cells[0]},{cells[1]}; if it is a pair, add --columns 1,2"
        )
    return 0, []


def choose(
    names: list[str], rows: list[Row], document: Document, reading: Reading
) -> tuple[int, int]:
    width = len(names) or max((len(cells) for _, cells in rows), default=0)
    if chosen := columns.find(names or [""] * width, reading):
        return chosen
    has = (
        f"its columns are {', '.join(names)}" if names else f"it has {width} columns and no header"
    )
    if reading.columns:
        raise BadInput(f"--columns {','.join(reading.columns)}: not in {document.path}; {has}")
    filled = [index for index in range(width) if any(any(cells[index:][:1]) for _, cells in rows)]
    if width < 2:
        raise BadInput(
            f"{document.path}: has one column; put a comma or tab between prompt and reply"
        )
    prompt, reply, *others = filled if len(filled) > 1 else (0, 1)
    numbered = others and all(cells[0].isdecimal() for _, cells in rows)
    if numbered or (names and columns.speak_against(names, prompt, reply)):
        raise BadInput(f"{document.path}: {has}; choose the prompt and the reply with --columns")
    return prompt, reply
