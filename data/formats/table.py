"""CSV and TSV, as spreadsheets and people save them."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence

from data.files import MAX_LINE, Document
from data.formats import columns
from data.formats.reading import Conversation, Reading, at
from errors import BadInput

Line = tuple[int, str]
Row = tuple[int, list[str]]

DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
HEAD = 200  # lines that decide the layout, and the most that one quoted cell may span
TITLE_ROWS = 10


def has_header(lines: Sequence[str]) -> bool:
    """Whether a file of no telling name starts as a table does."""
    splits = (line.split(delimiter) for line in lines[:1] for delimiter in DELIMITERS)
    return any(
        columns.is_header(cells, Reading()) and columns.find(cells, Reading()) for cells in splits
    )


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    csv.field_size_limit(MAX_LINE)
    lines = document.lines(reading.encoding)
    head = list(
        itertools.islice(itertools.dropwhile(lambda line: not line[1].strip(), lines), HEAD)
    )
    if not head:
        return
    if declared := re.fullmatch(r'"?sep=([^"])"?[,;\t]*', head[0][1], re.IGNORECASE):
        delimiter, head = declared[1], head[1:]
    else:
        delimiter = max(DELIMITERS, key=lambda each: _fitness(head, each, reading))
    rows = _rows(itertools.chain(head, lines), delimiter)
    first = list(itertools.islice(rows, HEAD))
    if not first:
        return
    start, names = _header(first, document, reading)
    prompt, reply = _choose(names, first[start:], document, reading)
    labels = [repr(names[index]) if names else index + 1 for index in (prompt, reply)]
    kind = DELIMITERS.get(delimiter, repr(delimiter))
    reading.found(document, f"{kind}-separated, columns {labels[0]} and {labels[1]}")
    # A tab is never part of a sentence, so only other delimiters can be mistaken for text.
    width = MAX_LINE if delimiter == "\t" else len(names) or _own_width(first)
    for number, cells in itertools.chain(first[start:], rows):
        origin = at(document, number)
        if len(cells) <= max(prompt, reply):
            reading.skip("cut-off row", origin, delimiter.join(cells))
        elif any(cells[width:]):
            reading.skip(f"too many cells; quote text with a {kind}", origin, delimiter.join(cells))
        elif cells != names:  # files joined with `cat` repeat their header
            yield Conversation(columns.pair(cells, names, (prompt, reply)), origin)


def _rows(lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    """The rows that are not blank. A quote that breaks CSV's rules is just a character."""
    lines, ahead = iter(lines), deque[Line]()
    while True:
        ahead.extend(itertools.islice(lines, HEAD - len(ahead)))
        if not ahead:
            return
        number, line = ahead[0]
        cells, used = _quoted(ahead, delimiter) if '"' in line else (line.split(delimiter), 1)
        for _ in range(used):
            ahead.popleft()
        if any(cells := [cell.strip() for cell in cells]):
            yield number, cells


def _quoted(ahead: deque[Line], delimiter: str) -> tuple[list[str], int]:
    padding = re.compile(f'" +(?={re.escape(delimiter)}|$)')
    for tidy in (str, lambda line: padding.sub('"', line)):
        texts = (tidy(line) + "\n" for _, line in ahead)
        reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            continue
        spanning = any("\t" in cell and ("\n" in cell or len(cells) == 1) for cell in cells)
        if not (delimiter == "\t" and spanning):  # two stray quotes, with cells between them
            return cells, reader.line_num
    return ahead[0][1].split(delimiter), 1


def _usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(widths, key=lambda width: (widths[width], -width), default=1)


def _own_width(rows: Sequence[Row]) -> int:
    """With no header, the fewest cells that many rows have: more may come of commas in text."""
    widths = sorted(len(cells) for _, cells in rows if len(cells) > 1)
    return widths[len(widths) // 10] if widths else 2


def _fitness(head: list[Line], delimiter: str, reading: Reading) -> tuple[bool, float, bool]:
    """A delimiter fits if it reveals a header; failing that, by how many rows it cuts alike."""
    rows = list(_rows(head, delimiter))
    width = _usual_width(rows)
    alike = sum(len(cells) > 1 and (len(cells) == width or delimiter == "\t") for _, cells in rows)
    header = any(columns.is_header(cells, reading) for _, cells in rows[:TITLE_ROWS])
    # In a sentence a comma or semicolon has a space after it, and between cells seldom.
    tight = any(re.search(f"{re.escape(delimiter)}\\S", line) for _, line in head)
    share = alike / max(len(rows), 1)
    return header and (share >= 0.5 or len(rows) < 6), share, tight


def _header(rows: list[Row], document: Document, reading: Reading) -> tuple[int, list[str]]:
    """Where the data starts, and the columns' names if it has any."""
    width = _usual_width(rows)
    full = [index for index, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1]
    for index in full[:3]:
        cells = rows[index][1]
        if columns.is_header(cells, reading) and (index == full[0] or columns.find(cells, reading)):
            for number, above in (rows[each] for each in full if each < index):
                reading.skip("above the header", at(document, number), above)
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


def _choose(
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
