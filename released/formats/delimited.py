"""How the first release found a table's delimiter, header and columns."""

import re
from collections.abc import Sequence

from data.files import Document
from data.readers import columns
from data.reading import Reading, at
from data.records.delimited import DELIMITERS, Line, Row, usual_width
from data.records.header import TITLE_ROWS
from data.records.names import OF_PAIRS, is_name, words
from system.errors import BadInput


def is_header(cells: Sequence[str], reading: Reading) -> bool:
    """Whether a row names its columns, as far as its own words can tell."""
    lowered = [cell.strip().lower() for cell in cells]
    if reading.columns and all(each.lower() in lowered for each in reading.columns):
        return True
    names = sum(is_name(cell, OF_PAIRS) for cell in cells)
    brief = all(len(cell.split()) <= 2 and words(cell) for cell in cells if cell)
    return names >= 2 or bool(names and brief and columns.find(cells, Reading()))


def has_header(lines: Sequence[str]) -> bool:
    """Whether a file of no telling name starts as a table does."""
    splits = (line.split(delimiter) for line in lines[:1] for delimiter in DELIMITERS)
    return any(is_header(cells, Reading()) and columns.find(cells, Reading()) for cells in splits)


def fitness(
    head: list[Line], rows: list[Row], delimiter: str, reading: Reading
) -> tuple[bool, float, bool]:
    """A delimiter fits if it reveals a header; failing that, by how many rows it cuts alike."""
    width = usual_width(rows)
    alike = sum(len(cells) > 1 and (len(cells) == width or delimiter == "\t") for _, cells in rows)
    named = any(is_header(cells, reading) for _, cells in rows[:TITLE_ROWS])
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
        if is_header(cells, reading) and (index == full[0] or columns.find(cells, reading)):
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
