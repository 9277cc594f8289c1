"""Finds a table's header: by its words, or as a first row that is unlike the rest."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rnn7.data.reading import Reading
from rnn7.data.records import names
from rnn7.data.records.delimited import Row, usual_width

TITLE_ROWS = 10
FEWEST_ROWS = 3  # below a first row, for it to be unlike them
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
YEAR = re.compile(r"(1[7-9]|2[01])\d\d")
OVER_NUMBERS = "stands over numbers"
WORD = re.compile(r"([^\W\d][\w.-]*)?")
IDENTIFIER = re.compile(r"[A-Za-z]+(_\w+|\d\d?)|[a-z]+[A-Z][a-z]\w*")  # guest_note, v1 or isRude
TYPE = re.compile(
    r"|[cdimstw]|class|meta|ignore|weight|(dis|con)(crete|tinuous)|str(ing)?|text|nominal|numeric"
    r"|int(eger)?|float|bool(ean)?|(meta )?\w+=\w+"
)
LANGUAGE_CODE = re.compile(r"([a-z]{2,3})([-_][a-z]{2,4})?", re.IGNORECASE)


class Header(NamedTuple):
    start: int = 0  # the index of the first row below it
    names: tuple[str, ...] = ()  # none if the table has no header
    sign: str = ""  # what sets it apart from the rows, if its words do not
    sure: bool = True


def find(rows: Sequence[Row], reading: Reading) -> Header:
    """Rows that give the columns' types or roles, as Orange's do, belong to it."""
    found = _names(rows, reading)
    below = (cells for _, cells in rows[found.start :][:2]) if len(found.names) > 1 else ()
    of_types = itertools.takewhile(lambda cells: all(map(TYPE.fullmatch, cells)), below)
    return found._replace(start=found.start + len(list(of_types)))


def _names(rows: Sequence[Row], reading: Reading) -> Header:
    least = min(usual_width(rows), 2) if _has_columns(rows) else 1
    top = [cells for _, cells in rows[:TITLE_ROWS]]
    full = [index for index, cells in enumerate(top) if sum(map(bool, cells)) >= least]
    if top and _is_indexed([cells for _, cells in rows]):
        return Header(1, tuple(top[0]))
    for index in full[: 3 if least > 1 else 1]:
        cells, below = top[index], [each for _, each in rows[index + 1 :] if each != top[index]]
        if _has_asked(cells, reading) or _has_years(cells):
            return Header(index + 1, tuple(cells))
        count = sum(map(names.is_name, cells))
        if count > 2 or (count == 2 and not _recurs(cells, below)):
            return Header(index + 1, tuple(cells))
    if not full:
        return Header()
    cells, start = top[full[0]], full[0] + 1
    below = [each for _, each in rows[start:] if each != cells]
    is_named = has_names(cells, reading) and not _recurs(cells, below)
    if is_named and any(names.is_name(cell, names.OF_PAIRS) for cell in cells):
        return Header(start, tuple(cells))
    if sign := _sure_sign(cells, below):
        return Header(start, tuple(cells), sign * (not is_named))
    if is_named or _stands_out(cells, below):
        sign = "" if is_named and len(cells) == 1 else "it is not written as the rest are"
        return Header(start, tuple(cells), sign, sure=False)
    return Header()


def has_names(cells: Sequence[str], reading: Reading, one_will_do: bool = True) -> bool:
    """Whether a row's own words say that it names its columns."""
    if _has_asked(cells, reading):
        return True
    known = [cell for cell in cells if names.is_name(cell)]
    others = (cell for cell in cells if names.KNOWN.isdisjoint(names.words(cell)[-1:]))
    is_brief = all(WORD.fullmatch(it) or (it.istitle() and names.words(it)) for it in others)
    telling = [each for each in known if len(each) > 3 or each.lower() == "id"]
    return len(known) > 1 or bool(one_will_do and telling and is_brief)


def _has_asked(cells: Sequence[str], reading: Reading) -> bool:
    lowered = {cell.lower() for cell in cells}
    asked = [each.lower() for each in reading.columns or () if not each.isdecimal()]
    return bool(asked) and all(it in lowered or lowered >= set(it.split("+")) for it in asked)


def _has_years(cells: Sequence[str]) -> bool:
    years = [int(each) for each in cells if YEAR.fullmatch(each)]
    return len(years) > 4 and {abs(b - a) for a, b in itertools.pairwise(years)} == {1}


def _has_columns(rows: Sequence[Row]) -> bool:
    return 3 * sum(sum(map(bool, cells)) > 1 for _, cells in rows) >= len(rows)


def _is_indexed(rows: Sequence[list[str]]) -> bool:
    """pandas writes its index first, in a column with no name, and numbers unnamed columns."""
    first, *below = rows
    if len(first) < 2 or not below:
        return False
    numbered = first == [str(each) for each in range(len(first))]
    if numbered and not all(map(NUMBER.fullmatch, below[0])):
        return True
    return not first[0] and all(first[1:]) and all(cells[0].isdecimal() for cells in below)


def _recurs(cells: Sequence[str], below: Sequence[list[str]]) -> bool:
    """A label such as `question` stands again in its column, and a name does not."""
    counts = Counter(
        index
        for each in below
        for index, (name, cell) in enumerate(zip(cells, each, strict=False))
        if name and name == cell
    )
    return 100 * max(counts.values(), default=0) > len(below)


def _sure_sign(cells: Sequence[str], below: Sequence[list[str]]) -> str:
    is_wide = len(cells) > 2 * FEWEST_ROWS  # then its columns make up for rows
    if len(below) < (1 if is_wide else FEWEST_ROWS) or any(map(NUMBER.fullmatch, cells)):
        return ""
    codes = [LANGUAGE_CODE.fullmatch(cell) for cell in cells]
    is_brief = all(len(cell.split()) <= 3 and not cell.endswith((".", "!")) for cell in cells)
    are_words = all(map(WORD.fullmatch, cells))
    for index, cell in enumerate(cells):
        column = [each[index] for each in below if index < len(each) and each[index]]
        if not cell or not column:
            continue
        counts = Counter(column)
        if _share(column, NUMBER) >= 0.98 and cell.lower() not in ("na", "n/a", "nan", "?", "-"):
            return f"{cell!r} {OVER_NUMBERS}"
        is_identifier = IDENTIFIER.fullmatch(cell) and (are_words or ("_" in cell and is_brief))
        if is_identifier and _share(column, WORD) < 0.2:
            return f"{cell!r} stands over sentences"
        is_class = 5 * len(counts) <= len(column) and len(cells) > 1 and cell not in counts
        is_alone = min(counts.values()) > 1 and not cell.endswith((".", "!"))
        in_other_case = all(cell[0].isupper() != each[0].isupper() for each in counts)
        if is_class and (are_words or (is_alone and (is_brief or in_other_case))):
            return f"no other row has {cell!r}"
    found = [each[1].lower() for each in codes if each]
    # `hi` and `no` are words too, so one of them must be the code for English.
    if len(found) == len(cells) > 1 and {"en", "eng"}.intersection(found):
        return "its cells are language codes"
    return ""


def _stands_out(cells: Sequence[str], below: Sequence[list[str]]) -> bool:
    """Single words above sentences, or lower case above names."""
    if not below or not all(map(WORD.fullmatch, cells)) or _recurs(cells, below):
        return False
    are_sentences = sum(" " in "".join(each) for each in below)
    capitals = sum(each[0][:1].isupper() for each in below)
    is_lower = cells[0].islower() and capitals >= max(0.95 * len(below), FEWEST_ROWS)
    return 2 * are_sentences > len(below) or is_lower


def _share(cells: Sequence[str], pattern: re.Pattern[str]) -> float:
    return sum(bool(pattern.fullmatch(cell)) for cell in cells) / len(cells)
