"""Parses cells as numbers, with the one decimal separator that fits them all."""

import re
from collections.abc import Sequence

import numpy as np

from rnn7.system.errors import BadInput

MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "?", "#n/a"}
BOOLEANS = {"true": "1", "false": "0"}
DECIMAL_POINT = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([,' ]\d{3})+)(\.\d*)?([eE][-+]?\d+)?")
DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?([eE][-+]?\d+)?")
LARGEST = 1e30


def numbers(cells: Sequence[str], origins: Sequence[str], delimiter: str | None) -> np.ndarray:
    """Parse cells into floats, with NaN for a missing value.

    `delimiter` is that of the CSV file, if the cells come from one. It decides what the cells
    leave open, because a file with semicolons comes from a locale that has decimal commas.
    """
    try:
        values = np.array([cell or "nan" for cell in cells], float)
        if delimiter == ";" and _dots_separate_thousands(cells):
            values = np.array([cell.replace(".", "") or "nan" for cell in cells], float)
    except ValueError:
        decimal_comma = _has_decimal_commas(cells, origins, delimiter)
        pairs = zip(cells, origins, strict=True)
        values = np.array([_parse(cell, origin, decimal_comma) for cell, origin in pairs])
    is_too_large = abs(values) > LARGEST
    if is_too_large.any():
        index = int(is_too_large.argmax())
        raise BadInput(f"{origins[index]}: {cells[index]} is too large; leave its cell empty")
    return values


def _dots_separate_thousands(cells: Sequence[str]) -> bool:
    """Recognise a column such as 994 and 1.091."""
    has_hundreds = any(re.fullmatch(r"-?\d{3}", cell) for cell in cells)
    return has_hundreds and all(DECIMAL_COMMA.fullmatch(cell) for cell in cells if "." in cell)


def _parse(cell: str, origin: str, decimal_comma: bool) -> float:
    if cell.lower() in MISSING:
        return np.nan
    if decimal_comma and DECIMAL_COMMA.fullmatch(cell):
        text = re.sub("[.' ]", "", cell).replace(",", ".")
    elif DECIMAL_POINT.fullmatch(cell):
        text = re.sub("[,' ]", "", cell)
    else:
        text = BOOLEANS.get(cell.lower(), cell)
    try:
        return float(text)
    except ValueError:
        raise BadInput(
            f"{origin}: {cell!r:.40} is not a number; fix it, or empty its cell"
        ) from None


def _has_decimal_commas(
    cells: Sequence[str], origins: Sequence[str], delimiter: str | None
) -> bool:
    """Decide on the decimal separator, and refuse cells that disagree or leave it open."""
    with_point = []
    with_comma = []
    ambiguous = []
    for index, cell in enumerate(cells):
        fits_point = DECIMAL_POINT.fullmatch(cell)
        fits_comma = DECIMAL_COMMA.fullmatch(cell)
        if fits_point and not fits_comma and "." in cell:
            with_point.append(index)
        elif fits_comma and not fits_point:
            with_comma.append(index)
        elif fits_point and fits_comma and "," in cell:
            ambiguous.append(index)
    if with_point and with_comma:
        minority, majority = sorted((with_point, with_comma), key=len)
        raise BadInput(
            f"{origins[minority[0]]}: {cells[minority[0]]} has a different decimal separator "
            f"from {cells[majority[0]]}; fix it"
        )
    if with_point or with_comma or not ambiguous:
        return bool(with_comma)
    if delimiter not in (",", ";"):
        raise BadInput(
            f"{origins[ambiguous[0]]}: the comma in {cells[ambiguous[0]]} may separate thousands "
            "or decimals; save the numbers with a decimal point, and no thousands separator"
        )
    return delimiter == ";"
