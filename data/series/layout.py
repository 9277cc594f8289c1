"""Decides which columns of a table are the time, the series ids, the targets and the covariates."""

import itertools
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rnn7.data.cells import DATE, YEAR, text_of
from rnn7.data.questions import FlagNeeded
from rnn7.data.records.columns import Column, Type
from rnn7.data.records.typed import TypedTable
from rnn7.data.series import dates
from rnn7.system.errors import BadInput

IDS = {"unique_id", "id", "series", "series_id", "item_id", "item", "symbol", "ticker", "store"}
CALENDAR = {*dates.PARTS, *"time yyyy yr mnth weekday dayofweek week quarter season of".split()}
HOURS = {f"{hour:0{width}}" for hour in range(25) for width in (1, 2)}
ID_WORDS = {"id", "code", "zip"}  # Numbers under such a name are not measurements.
TARGET_NAMES = ("y", "target", "value")
STEP_NAME = re.compile(r"\D{0,2}\d+")  # such as `7`, `V7` or `d_7`
MIN_STEP_COLUMNS = 8  # of a table with a series in each row
MIN_CONSTANT_ROWS = 20  # Fewer may be equal by chance.
MIN_DISTINCT_SHARE = 0.9  # A few duplicate rows are mistakes, but many mean that an id is absent.
MAX_MONTH_LENGTH = 31
MAX_LEVELS = 32  # of a categorical covariate


@dataclass(frozen=True)
class Layout:
    """The names of the columns in each role. Model files store these fields by name."""

    values: Sequence[str] = ()  # the targets
    time: Sequence[str] = ()
    ids: Sequence[str] = ()
    known: Sequence[str] = ()  # the future covariates
    past: Sequence[str] = ()  # the past covariates
    levels: dict[str, list[str]] = field(default_factory=dict)  # of each categorical covariate
    steps: Sequence[str] = ()  # the columns of values, if each row is a series

    def width(self, covariates: Sequence[str]) -> int:
        """Return the number of features of some covariates. A categorical one is one-hot."""
        return sum(len(self.levels[name]) if name in self.levels else 1 for name in covariates)

    def roles(self, table: TypedTable) -> dict[str, list[Column]]:
        """Return a table's columns in each role, by the words of the report."""
        by_name = {column.name: column for column in table.columns}
        by_role = {
            "target": self.values,
            "time": self.time,
            "series id": self.ids,
            "future covariate": self.known,
            "past covariate": self.past,
            "step": self.steps,
        }
        return {
            role: [by_name[name] for name in names if name in by_name]
            for role, names in by_role.items()
        }

    def adapted(self, table: TypedTable) -> "Layout":
        """Adapt a model's layout to a new table, by clearing the roles whose columns it lacks."""
        present = {column.name for column in table.columns}
        if absent := {*self.known, *self.past} - present:
            raise BadInput(f"{table.path}: has no {min(absent)!r}, which the model reads; add it")
        return replace(
            self,
            values=[name for name in self.values if name in present],
            time=self.time if present.issuperset(self.time) else (),
            ids=self.ids if present.issuperset(self.ids) else (),
            steps=(),
        )


def infer_layout(requested: Layout, table: TypedTable, needs_time: bool) -> Layout:
    """Look up the requested columns in a table, and infer the roles that were left empty.

    With `needs_time`, a column that only looks like the time is taken for it, so that it is either
    parsed or stops the run.
    """
    targets = table.find(requested.values, "--columns")
    ids = table.find(requested.ids, "--idColumn")
    future = table.find(requested.known, "--knownColumns")
    past = table.find(requested.past, "--pastColumns")
    for column in future:
        if column in targets or column in past:
            raise BadInput(
                f"--knownColumns {column.name}: is also a target or a past covariate, so it is "
                "not known ahead; name it in one flag only"
            )
    filled = [column for column in table.columns if column.type is not Type.EMPTY]
    free = _without(filled, targets + past)
    time = table.find(requested.time, "--timeColumn") or dates.time_columns(free)

    if filled and not requested.time and not targets and (steps := _step_columns(table, time)):
        ids = ids or _row_id_columns(table, _without(filled, steps))
        if ids and distinct_share(table, ids) < 1:
            raise BadInput(
                f"two series have one name in {table.listing()}\nRename one or, to train, tell "
                "them apart with --idColumn"
            )
        return Layout(ids=_names(ids), steps=_names(steps))

    free = _without(free, future + time)
    if needs_time and not time:
        others = _without(free, ids)
        time = [col for col in others if dates.looks_like_time(col, col is table.columns[0])][:1]
        free = _without(free, time)
    ids = ids or id_columns(table, free, time)
    targets = targets or _target_columns(_without(free, ids), ids, table.path)
    if not targets:
        raise FlagNeeded(
            f"no column of numbers in {table.listing()}", "Name one with --columns", "columns", {}
        )
    levels = requested.levels or {
        column.name: _levels(column) for column in future + past if not column.is_numeric
    }
    return Layout(_names(targets), _names(time), _names(ids), _names(future), _names(past), levels)


def _step_columns(table: TypedTable, time: list[Column]) -> list[Column]:
    """Return the columns named by dates or numbers, if the table has a series in each row."""
    columns = [column for column in table.columns if column.type is not Type.EMPTY]
    steps = [
        column
        for column in columns
        if (DATE.match(column.name) or STEP_NAME.fullmatch(column.name)) and column.is_numeric
    ]
    has_date_column = any(not column.is_numbers for column in time)
    if has_date_column or len(steps) < MIN_STEP_COLUMNS or len(steps) <= len(columns) / 2:
        return []
    # A column whose heading repeats is named by its number, which does not make it a step.
    between = _without(columns[columns.index(steps[0]) : columns.index(steps[-1])], steps)
    if between and steps[-1].name == str(table.columns.index(steps[-1]) + 1):
        return []
    texts = [column for column in columns if not column.is_numeric]
    rows_have_names = columns[0] in texts and distinct_share(table, texts) >= MIN_DISTINCT_SHARE
    return with_empty_steps(table, steps) if rows_have_names or len(steps) > len(table) else []


def with_empty_steps(table: TypedTable, steps: list[Column]) -> list[Column]:
    """Add the empty columns between some steps, which are missing values.

    Among named steps, a column with no name only spaces them out.
    """
    columns = table.columns
    unnamed = {column for number, column in enumerate(columns, 1) if column.name == str(number)}
    empty = {column for column in columns if column.type is Type.EMPTY}
    kept = {*steps, *(empty if steps[-1] in unnamed else empty - unnamed)}
    span = columns[columns.index(steps[0]) : columns.index(steps[-1]) + 1]
    return [column for column in span if column in kept]


def names_series(column: Column) -> bool:
    return column.key in IDS or "id" in column.words


def id_columns(table: TypedTable, free: list[Column], time: list[Column]) -> list[Column]:
    """Return the columns that are named as ids, or that tell apart the rows of one time."""
    categorical = [col for col in free if len(col.filled) == len(col.values) and col.repeats]
    named = [column for column in categorical if names_series(column)]
    texts = [column for column in _without(categorical, named) if not column.is_numeric]
    if not time:
        grouped = [column for column in texts if _is_grouped(column)]
        return (named or grouped or numbered_series(table, free))[:1]
    candidates = named + texts
    for count in range(len(named[:1]), len(candidates) + 1):
        if distinct_share(table, time + candidates[:count]) >= MIN_DISTINCT_SHARE:
            return candidates[:count]
    return named[:1]


def numbered_series(table: TypedTable, free: list[Column]) -> list[Column]:
    """Return the first column if it numbers the series, and the second counts each one's steps.

    Their lengths must differ, and not as months do, because parts of a date would fit too.
    """
    if len(free) <= 2 or not _is_grouped(free[0]) or YEAR.fullmatch(free[0].example):
        return []
    lengths = [len(list(run)) for _, run in itertools.groupby(free[0].texts())]
    steps = [str(step) for length in lengths for step in range(1, length + 1)]
    differ_in_length = max(lengths) > MAX_MONTH_LENGTH and len(set(lengths[:-1])) > 1
    return free[:1] if list(free[1].texts()) == steps and differ_in_length else []


def _is_grouped(column: Column) -> bool:
    """Return whether a column has several values, each in one run of consecutive rows."""
    run_count = len(list(itertools.groupby(column.filled)))
    return run_count > 1 and run_count == len(column.distinct)


def _row_id_columns(table: TypedTable, free: list[Column]) -> list[Column]:
    """Return as many of the first columns as it takes to tell the rows apart."""
    for count in range(1, len(free)):
        if distinct_share(table, free[:count]) == 1:
            return free[:count]
    return free


def distinct_share(table: TypedTable, columns: list[Column]) -> float:
    """Return 1 if some columns tell all the rows apart, and less the more rows they confuse."""
    return len(np.unique(np.fromiter(map(hash, table.keys(columns)), np.int64))) / len(table)


def _target_columns(free: list[Column], ids: list[Column], path: str) -> list[Column]:
    """Return a column with a usual name, or else all the numbers that seem to be measurements."""
    numeric = [column for column in free if column.is_numeric]
    measured = numeric
    for is_excluded in (_is_counter, _is_code, partial(_is_identifier, ids), _is_percentage):
        measured = [column for column in measured if not is_excluded(column)] or measured
    named = [column for name in TARGET_NAMES for column in numeric if column.key == name][:1]
    if named and named[0].key == "target" and not ids and _without(measured, named):
        # In a spreadsheet, a target is as often a goal for the column beside it.
        others = ",".join(_names(_without(measured, named)))
        raise FlagNeeded(
            f"{path}: {named[0].name!r} may be the column to forecast, or a goal for the others",
            f"add --columns {named[0].name} or --columns {shlex.quote(others)}",
            "columns",
            {names: f"Forecast {names}" for names in (named[0].name, others)},
        )
    return named or measured


def _is_identifier(ids: list[Column], column: Column) -> bool:
    """Recognise a column that is named as an id, or has one number a series, as a latitude does.

    Zeros do not count, because a series that has not begun yet is often filled with them.
    """
    if column.words & ID_WORDS:
        return True
    cells = (map(text_of, other.values) for other in [*ids, column])
    rows = {row for row in zip(*cells, strict=False) if row[-1]}
    is_constant = len(rows) == len({row[:-1] for row in rows})
    has_enough_rows = len(column.filled) >= max(MIN_CONSTANT_ROWS, 2 * len(rows))
    return is_constant and has_enough_rows and any(re.search("[1-9]", row[-1]) for row in rows)


def _is_counter(column: Column) -> bool:
    return column.is_counter


def _is_percentage(column: Column) -> bool:
    """A percentage beside other numbers is usually derived from them, as a daily change is."""
    return any(cell.endswith("%") for cell in column.sample)


def _is_code(column: Column) -> bool:
    """Recognise a part of the calendar or a flag. With other values, `hr` is a heart rate."""
    is_hour = column.key == "hr" and column.distinct <= HOURS
    is_calendar = column.key in CALENDAR or ("of" in column.words and column.words <= CALENDAR)
    return is_hour or is_calendar or (column.is_boolean and len(column.distinct) > 1)


def _levels(column: Column) -> list[str]:
    levels = set(column.texts()) - {""}
    if len(levels) > MAX_LEVELS:
        raise BadInput(
            f"{column.name!r} has too many different texts to be a covariate; leave it out"
        )
    return sorted(levels)


def _without(columns: list[Column], excluded: list[Column]) -> list[Column]:
    return [column for column in columns if column not in excluded]


def _names(columns: list[Column]) -> list[str]:
    return [column.name for column in columns]
