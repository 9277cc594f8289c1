"""Parses a column of numbers, with the one decimal separator and the one unit that fit it all."""

import re
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rnn7.data.dialect import Dialect
from rnn7.data.reading import Reading
from rnn7.data.records.cells import MISSING, decimal_separators, split_unit, to_float
from rnn7.data.records.named import Records
from rnn7.system.errors import BadInput

BOOLEANS = {"true": 1.0, "false": 0.0}
HUNDREDS = re.compile(r"-?[1-9]\d\d")
LARGEST = 1e30


def read_column(
    name: str,
    cells: Sequence[str],
    origins: Sequence[str],
    reading: Reading,
    records: Records | None = None,
    training_decimal: str | None = None,
) -> np.ndarray:
    """Parse cells as `numbers` does, and record in the report that the flags were applied.

    A column that is read in several calls keeps one decimal separator within a file. If its cells
    leave the separator open, earlier files, the other columns of `records` and a model's
    `training_decimal` are consulted. A --decimal that a model remembers is only one more such clue.
    """
    reading.report.used_flags.update(("decimal", "na_values"))
    by_file = reading.report.decimals.setdefault(name, {})
    path = records.document.path if records else ""
    delimiter = records.delimiter if records else None
    given_decimal = None if "decimal" in reading.dialect.remembered else reading.dialect.decimal
    decimal = given_decimal or by_file.get(path)
    if records and name in records.float_columns:  # JSON and Parquet store numbers, not spellings.
        decimal = "."
    if not decimal:
        nearby_decimals = {mark for mark in (*by_file.values(), reading.dialect.decimal) if mark}
        if records:
            nearby_decimals |= records.decimals
        decimal = _find_decimal(cells, origins, delimiter, nearby_decimals, training_decimal)
    by_file[path] = decimal
    return numbers(cells, origins, delimiter, replace(reading.dialect, decimal=decimal or "."))


def with_decimal_point(cell: str, value: float) -> str:
    """Spell a cell's value so that `float` reads it, with the cell's own digits if possible."""
    text = cell.replace(",", ".")
    with suppress(ValueError):
        if float(text) == value:
            return text
    return str(value)


def numbers(
    cells: Sequence[str],
    origins: Sequence[str],
    delimiter: str | None,
    dialect: Dialect | None = None,
) -> np.ndarray:
    """Parse cells into floats, with NaN for a missing value.

    `delimiter` is that of the CSV file, if the cells come from one.
    """
    dialect = dialect or Dialect()
    na_values = dialect.na_values or ()
    if na_values:
        cells = ["" if cell in na_values else cell for cell in cells]
    decimal = dialect.decimal or _find_decimal(cells, origins, delimiter) or "."
    values = _plain_floats(cells) if decimal == "." else None
    if values is None:
        _check_one_unit(cells, origins)
        pairs = zip(cells, origins, strict=True)
        values = np.array([_parse(cell, origin, decimal) for cell, origin in pairs])
    for number in dialect.missing_numbers():
        values[values == number] = np.nan
    is_too_large = abs(values) > LARGEST
    if is_too_large.any():
        index = int(is_too_large.argmax())
        raise BadInput(f"{origins[index]}: {cells[index]} is too large; {_advice(cells[index])}")
    return values


def _plain_floats(cells: Sequence[str]) -> np.ndarray | None:
    """Parse the cells quickly if they are all written as Python writes numbers."""
    try:
        return np.array([cell or "nan" for cell in cells], float)
    except ValueError:
        return None


def _parse(cell: str, origin: str, decimal: str) -> float:
    if cell.lower() in MISSING:
        return np.nan
    if cell.lower() in BOOLEANS:
        return BOOLEANS[cell.lower()]
    value = to_float(cell, decimal)
    if value is not None:
        return value
    if separators := decimal_separators(cell):
        raise BadInput(
            f"{origin}: {cell} does not have the decimal separator {decimal!r}; fix it or, if "
            f"all the numbers are written so, give --decimal {separators[0]}"
        )
    raise BadInput(f"{origin}: {cell!r:.40} is not a number; {_advice(cell)}")


def _advice(cell: str) -> str:
    if "," in cell:  # --naValues would split it.
        return "fix it, or empty its cell"
    return f"fix it or, if it means a missing value, add --naValues={shlex.quote(cell[:40])}"


def _check_one_unit(cells: Sequence[str], origins: Sequence[str]) -> None:
    """Refuse two currencies in a column, and percentages beside other numbers."""
    first_with_unit: dict[str, int] = {}
    for index, cell in enumerate(cells):
        digits, unit = split_unit(cell)
        if unit not in first_with_unit and digits != "0" and decimal_separators(cell):
            first_with_unit[unit] = index
    if "%" not in first_with_unit:
        first_with_unit.pop("", None)
    if len(first_with_unit) > 1:
        first, second, *_ = first_with_unit.values()
        raise BadInput(
            f"{origins[second]}: {cells[second]} has a different unit from {cells[first]}; "
            "convert the column to one unit"
        )


def _find_decimal(
    cells: Sequence[str],
    origins: Sequence[str],
    delimiter: str | None,
    table_decimals: Collection[str] = (),
    training_decimal: str | None = None,
) -> str | None:
    """Return the decimal separator, or None if no cell has a point or a comma.

    `table_decimals` are the separators that other cells of the table are known to have.
    """
    has_commas = any("," in cell for cell in cells)
    indices: dict[str, list[int]] = {".": [], ",": [], ".,": [], "": []}
    for index, cell in enumerate(cells):
        if "." in cell or "," in cell:
            separators = decimal_separators(cell)
            if separators == "." and not has_commas:
                return "."
            indices[separators].append(index)
    if indices["."] and indices[","]:
        minority, majority = sorted((indices["."], indices[","]), key=len)
        raise BadInput(
            f"{origins[minority[0]]}: {cells[minority[0]]} has a different decimal separator "
            f"from {cells[majority[0]]}; fix it"
        )
    if indices["."] or indices[","]:
        return "." if indices["."] else ","
    if not indices[".,"]:
        return None
    if training_decimal and set(table_decimals) <= {training_decimal}:
        return training_decimal

    index = indices[".,"][0]
    mark, other = (",", ".") if "," in cells[index] else (".", ",")
    has_hundreds = any(HUNDREDS.fullmatch(split_unit(cell)[0]) for cell in cells)
    if decimal := _decimal_by_context(mark, has_hundreds, delimiter, set(table_decimals)):
        return decimal
    raise BadInput(
        f"{origins[index]}: the {'comma' if mark == ',' else 'point'} in {cells[index]} may "
        f"separate thousands or decimals; add --decimal {other} for thousands, or "
        f"--decimal {mark} for decimals"
    )


def _decimal_by_context(
    mark: str, has_hundreds: bool, delimiter: str | None, table_decimals: set[str]
) -> str | None:
    """Decide on a column such as 1.091, in which `mark` always has three digits after it.

    The answer is None if the clues disagree, or if there is none for a comma.
    """
    clues = set(table_decimals)
    if has_hundreds and table_decimals != {mark}:  # Beside 994, 1.091 is likely to be 1091.
        clues.add("." if mark == "," else ",")
    if delimiter == ";" and not table_decimals:  # Locales with decimal commas use semicolons.
        clues.add(",")
    if delimiter == "," and mark == "," and not table_decimals:
        clues.add(".")
    if mark == "." and "," in clues:
        # Three decimals after a point are so common that only a file of semicolons outweighs it.
        return "," if delimiter == ";" and has_hundreds else None
    if mark == ".":
        return "."
    return clues.pop() if len(clues) == 1 else None
