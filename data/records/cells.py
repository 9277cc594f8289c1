"""How a single cell spells a number or a missing value."""

import re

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
DATE = re.compile(r"\d+[-/.:]\w+.*")


def is_missing(cell: str, dialect: Dialect) -> bool:
    return cell.lower() in MISSING or cell in (dialect.na_values or ())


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
    return is_number(cell) or bool(DATE.fullmatch(cell))


def to_float(cell: str, decimal: str) -> float | None:
    """Return a cell's number without its unit, or None if it has none with this separator."""
    digits, _ = split_unit(cell)
    if not NUMBER_WITH[decimal].fullmatch(digits):
        return None
    thousands = "[,' ]" if decimal == "." else "[.' ]"
    return float(re.sub(thousands, "", digits).replace(",", "."))
