"""Formats every CSV that rnn7 writes, so that a spreadsheet runs none of its text as a formula.

A spreadsheet may split a line at semicolons or tabs, and then ignores the quotes of a CSV. A new
cell can thus begin after any of those, or after a line break, within one of ours.
"""

import re
from collections.abc import Iterable

NUMBER = re.compile(r" *[-+]?[\d.,]+([eE][-+]?\d+)? *")
CELL_START = r"\A|(?<=[;\t\r\n])"
IGNORED = r'(?:(?![\t\r\n])[\s"\x00])*'  # A spreadsheet may drop these before it reads a cell.
FORMULA_START = "[-+=@－＋＝＠]"  # Excel takes the full-width signs too, in some languages.
BEFORE_A_FORMULA = re.compile(rf"(?:{CELL_START})(?={IGNORED}{FORMULA_START})|\A(?=[\t\r])")
NEEDS_QUOTES = re.compile('[,;"\t\r\n]')


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Returns a line for each row. None is an empty cell, and a number stays as it is."""
    return "".join(_line(["" if cell is None else str(cell) for cell in row]) for row in rows)


def _line(cells: list[str]) -> str:
    if cells == [""]:
        return '""\n'  # A blank line would be no row.
    # Unless it is split at commas, `-1,5+A1` is one formula. `-1,"5+A1"` is not.
    starts_with_a_sign = bool(cells) and cells[0].lstrip().startswith(("-", "+"))
    return ",".join(_cell(text, starts_with_a_sign) for text in cells) + "\n"


def _cell(text: str, quotes_all_text: bool) -> str:
    is_text = bool(text) and not NUMBER.fullmatch(text)
    if is_text:
        text = BEFORE_A_FORMULA.sub("'", text)
    if NEEDS_QUOTES.search(text) or (is_text and quotes_all_text):
        return '"' + text.replace('"', '""') + '"'
    return text
