"""Reads cells as numbers, by the one way of marking decimals that fits them all."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from rnn7.system.errors import BadInput

MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "?", "#n/a"}
SWITCHES = {"true": "1", "false": "0"}
DECIMAL_POINT = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([,' ]\d{3})+)(\.\d*)?([eE][-+]?\d+)?")
DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?([eE][-+]?\d+)?")
LARGEST = 1e30


def numbers(cells: Sequence[str], origins: Sequence[str], kind: str) -> np.ndarray:
    """NaN for a gap. `kind` is the table's, which settles what the cells leave open."""
    try:
        found = np.array([each or "nan" for each in cells], float)
        if kind.startswith("semicolon") and _has_dots_for_thousands(cells):
            found = np.array([each.replace(".", "") or "nan" for each in cells], float)
    except ValueError:
        found = np.array(list(_spelled(cells, origins, kind)))
    if (is_too_large := abs(found) > LARGEST).any():
        place = int(is_too_large.argmax())
        raise BadInput(f"{origins[place]}: {cells[place]} is too large; leave its cell empty")
    return found


def _has_dots_for_thousands(cells: Sequence[str]) -> bool:
    """As where 994 stands beside 1.091."""
    marked = (each for each in cells if "." in each)
    has_hundreds = any(re.fullmatch(r"-?\d{3}", each) for each in cells)
    return has_hundreds and all(map(DECIMAL_COMMA.fullmatch, marked))


def _spelled(cells: Sequence[str], origins: Sequence[str], kind: str) -> Iterator[float]:
    by_comma = _has_decimal_commas(cells, origins, kind)
    for origin, cell in zip(origins, cells, strict=True):
        text = SWITCHES.get(cell.lower(), cell)
        if by_comma and DECIMAL_COMMA.fullmatch(cell):
            text = re.sub("[.' ]", "", cell).replace(",", ".")
        elif DECIMAL_POINT.fullmatch(cell):
            text = re.sub("[,' ]", "", cell)
        try:
            yield np.nan if cell.lower() in MISSING else float(text)
        except ValueError:
            raise BadInput(
                f"{origin}: {cell!r:.40} is no number; mend it, or empty its cell"
            ) from None


def _has_decimal_commas(cells: Sequence[str], origins: Sequence[str], kind: str) -> bool:
    fits = [(DECIMAL_POINT.fullmatch(it), DECIMAL_COMMA.fullmatch(it)) for it in cells]
    points = [place for place, (point, comma) in enumerate(fits) if point and not comma]
    points = [place for place in points if "." in cells[place]]
    commas = [place for place, (point, comma) in enumerate(fits) if comma and not point]
    if points and commas:
        (odd, *_), (usual, *_) = sorted((points, commas), key=len)
        raise BadInput(
            f"{origins[odd]}: {cells[odd]} marks its decimals unlike {cells[usual]}; mend it"
        )
    unsettled = [place for place, each in enumerate(fits) if all(each) and "," in cells[place]]
    if points or commas or not unsettled:
        return bool(commas)
    if not kind.startswith(("comma", "semicolon")):
        raise BadInput(
            f"{origins[unsettled[0]]}: the comma in {cells[unsettled[0]]} may mark thousands or "
            "decimals; save the numbers with a decimal point, and no other marks"
        )
    return kind.startswith("semicolon")
