"""Describes the columns of a table that was read, for --dryRun."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from rnn7.data.reading import Reading, TableSample
from rnn7.data.records.cells import MISSING, split_unit
from rnn7.data.series.numbers import numbers
from rnn7.system.errors import BadInput

HEADINGS = ("Column", "Type", "Role", "Missing", "First values")
MAX_COLUMNS = 20
SHOWN_VALUES = 3
MAX_VALUE_LENGTH = 20  # characters


def column_table(reading: Reading) -> list[str]:
    """Return the lines of a table about the first table that was read, if there was one."""
    sample = reading.report.sample
    if not sample:
        return []
    names = list(sample.cells)
    rows = [HEADINGS, *(_describe(name, sample, reading) for name in names[:MAX_COLUMNS])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(names) > MAX_COLUMNS:
        lines.append(f"  and {len(names) - MAX_COLUMNS:,} more")
    row_count = len(sample.cells[names[0]])
    return [f"The first {row_count:,} rows of {sample.path}:", *lines, ""]


def _shortened(cell: str) -> str:
    return cell if len(cell) <= MAX_VALUE_LENGTH else f"{cell[:MAX_VALUE_LENGTH]}..."


def _describe(name: str, sample: TableSample, reading: Reading) -> tuple[str, ...]:
    """Return the cells under `HEADINGS`. Only a column that a reader parsed is called numbers."""
    cells = sample.cells[name]
    role = sample.roles.get(name, "not used")
    column_type = "text" if name in sample.roles else ""
    missing_count = cells.count("")
    shown = [repr(_shortened(cell)) for cell in cells[:SHOWN_VALUES]]
    parsed_as = name
    if role == "step":  # A series in a row is parsed as a whole, under its first column's name.
        parsed_as = next(column for column in sample.roles if sample.roles[column] == role)
    if role == "time":
        column_type = "time"
    elif parsed_as in reading.report.decimals:
        decimal = next(iter(reading.report.decimals[parsed_as].values()))
        with suppress(BadInput):  # The reader may have skipped a row that has no number.
            dialect = replace(reading.dialect, decimal=decimal)
            values = numbers(cells, [sample.path] * len(cells), None, dialect)
            missing_count = int(np.isnan(values).sum())
            shown = [f"{value:.10g}" for value in values[:SHOWN_VALUES]]
        units = {split_unit(cell)[1] for cell in cells if cell.lower() not in MISSING} - {""}
        column_type = " in ".join(["number", *sorted(units)[:1]])
        if decimal:
            column_type += ", decimal point" if decimal == "." else ", decimal comma"
    return name, column_type, role, f"{missing_count:,}", ", ".join(shown)
