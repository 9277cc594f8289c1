"""Parses a column of numbers, with the one decimal separator and the one unit that fit it all."""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from rnn7.data.cells import decimal_separators, is_missing, split_unit, text_of, to_float
from rnn7.data.dialect import Dialect
from rnn7.data.files import quoted
from rnn7.data.questions import FlagNeeded
from rnn7.data.reading import Reading
from rnn7.data.records.columns import Column
from rnn7.data.records.delimited import HEAD
from rnn7.data.records.named import Records
from rnn7.data.records.structured import Number
from rnn7.data.summary import MAX_COLUMNS, SUMMARY_ROWS
from rnn7.system.errors import BadInput

Cells = Callable[[], Iterator[str]]  # Each call yields the cells of a column anew.
Locate = Callable[[int], str]  # gives the origin of the cell at an index

BOOLEANS = {"true": 1.0, "false": 0.0}
DECIMAL_NAMES = {".": "point", ",": "comma"}
HUNDREDS = re.compile(r"-?[1-9]\d\d")
LARGEST = 1e30


def parse_numbers(
    cells: Cells, origin: Locate, columns: Sequence[Column], records: Records, reading: Reading
) -> np.ndarray:
    """Parse the cells of some columns as one, with NaN for a missing value, and report it.

    The table's other columns and the training data may settle the decimal separator.
    """
    dialect, report = reading.dialect, reading.report
    report.used_flags.update(("decimal", "na_values"))
    decimal = None if "decimal" in dialect.remembered else dialect.decimal
    if any(_is_float(value) for column in columns for value in column.values[:HEAD]):
        decimal = "."
    elif not decimal:
        decimal = _evident_decimal(cells) or _likely_decimal(cells, origin, records, reading)
    values, unit = _to_floats(cells, origin, decimal or ".", dialect)

    description = f"number in {unit}" if unit else "number"
    if decimal:
        description += f", decimal {DECIMAL_NAMES[decimal]}"
        report.decimals.setdefault(_style(records), (decimal, records.document.path))
    for column, numbers in zip(columns[:MAX_COLUMNS], np.split(values, len(columns)), strict=False):
        texts = [None if np.isnan(value) else f"{value:.10g}" for value in numbers[:SUMMARY_ROWS]]
        report.summary.as_parsed.setdefault(column.name, (description, texts))
    return values


class CellParser:
    """Parses the numbers of a stream, in which only the rows so far show the decimal separator."""

    def __init__(self, dialect: Dialect, delimiter: str) -> None:
        self.dialect, self.delimiter = dialect, delimiter
        self.certain = None if "decimal" in dialect.remembered else dialect.decimal
        self.usual = dialect.decimals.get(delimiter, dialect.decimal)

    def observe(self, cells: Sequence[str]) -> None:
        """Settle the separator by the first row with a cell that can be read in only one way."""
        self.certain = self.certain or _evident_decimal(lambda: iter(cells))

    def parse(self, value: object, origin: str) -> float:
        cell = text_of(value)
        decimal = (self.certain or self.usual) if isinstance(value, str) else "."
        if not decimal and len(decimal_separators(cell)) > 1 and ("," in cell or "." in cell):
            decimal = _decimal_by_context("," if "," in cell else ".", False, self.delimiter, set())
            if not decimal:
                raise BadInput(f"{origin}: {cell} may have thousands or decimals; add --decimal")
        values, _ = _to_floats(lambda: iter([cell]), lambda _: origin, decimal or ".", self.dialect)
        return float(values[0])


def with_decimal_point(cell: str, value: float) -> str:
    """Spell a cell's value so that `float` reads it, with the cell's own digits if possible."""
    text = cell.replace(",", ".")
    with suppress(ValueError):
        if float(text) == value:
            return text
    return str(value)


def _is_float(value: object) -> bool:
    """JSON and Parquet store numbers, and not spellings of them."""
    return isinstance(value, float | Number) and "." in str(value)


def _style(records: Records) -> str:
    """Files share a decimal separator only if they are written alike, as by one program."""
    return records.delimiter or records.document.name.suffix


def _to_floats(
    cells: Cells, origin: Locate, decimal: str, dialect: Dialect
) -> tuple[np.ndarray, str]:
    """Return the numbers and their unit, if they have one."""
    na_values = {"", *(dialect.na_values or ())}
    units = {""}

    def parse(index: int, cell: str) -> float:
        if cell in na_values:
            return np.nan
        if decimal == ".":
            try:  # Most cells are written as Python writes numbers, and this is much faster.
                return float(cell)
            except ValueError:
                pass
        if is_missing(cell, dialect):
            return np.nan
        units.add(split_unit(cell)[1])
        value = BOOLEANS.get(cell.lower(), to_float(cell, decimal))
        if value is None:
            raise _not_a_number(origin(index), cell, cells, decimal, dialect)
        return value

    values = np.fromiter(itertools.starmap(parse, enumerate(cells())), float)
    if len(units) > 1:
        _check_one_unit(cells, origin, dialect)
    values[np.isin(values, dialect.missing_numbers())] = np.nan
    for index in np.flatnonzero(abs(values) > LARGEST).tolist():
        cell = next(itertools.islice(cells(), index, None))
        raise _maybe_missing(f"{origin(index)}: {cell} is too large", cell, dialect)
    return values, max(units)


def _not_a_number(origin: str, cell: str, cells: Cells, decimal: str, dialect: Dialect) -> BadInput:
    separator = decimal_separators(cell)
    if not separator:
        return _maybe_missing(f"{origin}: {quoted(cell)} is not a number", cell, dialect)
    problem = f"{origin}: {cell} does not have the decimal separator {decimal!r}"
    if other := next((other for other in cells() if decimal_separators(other) == decimal), None):
        return BadInput(f"{problem}, as {other} does; fix it")
    choices = {separator: f"Read it with a decimal {DECIMAL_NAMES[separator[0]]}"}
    return FlagNeeded(problem, f"give --decimal {separator}", "decimal", choices)


def _maybe_missing(problem: str, cell: str, dialect: Dialect) -> BadInput:
    if "," in cell:  # --naValues would split it.
        return BadInput(f"{problem}; fix it, or empty its cell")
    spellings = ",".join([*(dialect.na_values or ()), cell[:40]])
    advice = f"fix it or, if it means a missing value, add --naValues={shlex.quote(spellings)}"
    return FlagNeeded(problem, advice, "naValues", {spellings: "It means a missing value"})


def _check_one_unit(cells: Cells, origin: Locate, dialect: Dialect) -> None:
    """Refuse two currencies in a column, and percentages beside other numbers."""
    first_with_unit: dict[str, tuple[int, str]] = {}
    for index, cell in enumerate(cells()):
        digits, unit = split_unit(cell)
        if unit not in first_with_unit and digits != "0" and not is_missing(cell, dialect):
            first_with_unit[unit] = index, cell
    if "%" not in first_with_unit:
        first_with_unit.pop("", None)
    if len(first_with_unit) > 1:
        (_, first), (index, second), *_ = first_with_unit.values()
        raise BadInput(
            f"{origin(index)}: {second} has a different unit from {first}; convert the column to "
            "one unit"
        )


def _with_separators(cells: Cells) -> Iterator[tuple[int, str]]:
    return ((index, cell) for index, cell in enumerate(cells()) if "." in cell or "," in cell)


def _evident_decimal(cells: Cells) -> str | None:
    """Return the usual separator of the first cells that can be read in only one way."""
    readings = (decimal_separators(cell) for _, cell in _with_separators(cells))
    counts = Counter(itertools.islice(filter(DECIMAL_NAMES.get, readings), HEAD))
    return counts.most_common(1)[0][0] if counts else None


def _likely_decimal(cells: Cells, origin: Locate, records: Records, reading: Reading) -> str | None:
    """Decide on a column such as 1.091, or ask. The answer is None for whole numbers."""
    ambiguous = (item for item in _with_separators(cells) if decimal_separators(item[1]))
    index, cell = next(ambiguous, (0, ""))
    if not cell:
        return None
    clues = records.decimals.union(reading.dialect.decimal or ())  # It may be a model's.
    usual = reading.usual_decimal(_style(records), records.document)
    if usual and clues <= {usual}:
        return usual
    mark, other = (",", ".") if "," in cell else (".", ",")
    has_hundreds = any(HUNDREDS.fullmatch(split_unit(cell)[0]) for cell in cells())
    if decimal := _decimal_by_context(mark, has_hundreds, records.delimiter, clues):
        return decimal
    raise FlagNeeded(
        f"{origin(index)}: the {DECIMAL_NAMES[mark]} in {cell} may separate thousands or decimals",
        f"add --decimal {other} for thousands, or --decimal {mark} for decimals",
        "decimal",
        {other: "Thousands", mark: "Decimals"},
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
