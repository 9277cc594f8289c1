"""How a single cell spells a number, a date or a missing value."""

import re
from collections.abc import Callable, Sequence

from rnn7.data.dialect import Dialect

MISSING = {"", *"na n/a #n/a nan null none ? : . .. ... - -- --- \u2013 \u2014".split()}
EXPONENT = r"([eE][-+]?\d+)?"
# The keys are decimal separators. Thousands may be grouped as in 1,234,567, or as in 12,34,567.
NUMBER_WITH = {
    ".": re.compile(
        r"[-+]?(?=\.?\d)(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?" + EXPONENT
    ),
    ",": re.compile(r"[-+]?(?=,?\d)(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?" + EXPONENT),
}
UNIT = re.compile(
    r"^(?P<sign>[-+]?)(?P<before>[A-Z]{0,2}[$£¥\u20a0-\u20bf]) ?| ?(?P<after>[%$£¥\u20a0-\u20bf])$"
)
# Typographers have their own minus sign, spaces and apostrophe.
TO_ASCII = str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")
YEAR = re.compile(r"(1[7-9]|2[01])\d\d")
MONTH = re.compile(
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(r?uary|ch|il|e|y|ust|t|t?ember|ober)?(?![a-z])\.?",
    re.IGNORECASE,
)
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
DATE = re.compile(
    rf"({WEEKDAY})?(\d{{4}}[-/]\d\d$|\d\d?/\d{{4}}$|\d{{4}}/\d$|\d{{4}}年|\d{{8}}[T ]\d\d"
    r"|(\d{4}|\d\d?)[-/.] ?[0-3]?\d[-/.] ?(\d{4}|\d\d?)(?!\d)"
    r"|\d{4}[ -]?(Q[1-4]|[WM]\d\d?)$|Q[1-4][ -]?\d{4}$"
    rf"|(\d{{1,4}}(st|nd|rd|th)?[ /-]?)?{MONTH.pattern}(,?[ /-]?\d|$))",
    re.IGNORECASE,
)
COMPACT_DATE = re.compile(
    r"((?:1[89]|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T ]?([0-2]\d)([0-5]\d)?([0-5]\d)?(Z)?)?"
)
DIGITS_AND_MORE = re.compile(r"\d+[-/.:]\w+.*")  # as a date or a time in any format begins


def text_of(value: object) -> str:
    """Return the value of a table or of JSON as a cell, which is empty for None and NaN."""
    return "" if value is None or value != value else str(value).strip()


def is_missing(cell: str, dialect: Dialect) -> bool:
    return cell.lower() in MISSING or cell in (dialect.na_values or ())


def is_missing_text(cell: str, dialect: Dialect) -> bool:
    """Among texts, `none` is a value like any other, as in a column of faults."""
    return is_missing(cell, dialect) and (
        cell.lower() != "none" or cell in (dialect.na_values or ())
    )


def split_unit(cell: str) -> tuple[str, str]:
    """Split a cell such as `-$1,200` into `-1,200` and `$`. Accountants write it `($1,200)`."""
    if not cell.isascii():
        cell = cell.translate(TO_ASCII)
    is_bracketed = cell.startswith("(") and cell.endswith(")")
    text = f"-{cell[1:-1]}" if is_bracketed else cell
    match = UNIT.search(text)
    if not match:  # Without a unit, brackets may as well mark an estimate or a footnote.
        return cell, ""
    digits = text[: match.start()] + (match["sign"] or "") + text[match.end() :]
    return digits, match["before"] or match["after"]


def decimal_separators(cell: str) -> str:
    """Return the decimal separators with which a cell is a number: `.`, `,`, both or none."""
    digits, _ = split_unit(cell)
    return "".join(mark for mark, pattern in NUMBER_WITH.items() if pattern.fullmatch(digits))


def is_number(cell: str) -> bool:
    return bool(decimal_separators(cell))


def is_number_or_date(cell: str) -> bool:
    return is_number(cell) or bool(DIGITS_AND_MORE.fullmatch(cell))


def to_float(cell: str, decimal: str) -> float | None:
    """Return a cell's number without its unit, or None if it has none with this separator."""
    digits, _ = split_unit(cell)
    if not NUMBER_WITH[decimal].fullmatch(digits):
        return None
    thousands = "[,' ]" if decimal == "." else "[.' ]"
    return float(re.sub(thousands, "", digits).replace(",", "."))


def share(cells: Sequence[str], test: Callable[[str], object]) -> float:
    """Return the fraction of the cells that pass a test, which is 0 if there are none."""
    return sum(1 for cell in cells if test(cell)) / max(len(cells), 1)
