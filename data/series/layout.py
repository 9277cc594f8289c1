"""Decides which columns of a table are the time, the series ids, the targets and the covariates."""

import itertools
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from rnn7.data.records import choice
from rnn7.data.records.cells import MISSING, split_unit
from rnn7.data.records.columns import Column
from rnn7.data.records.header import YEAR, share
from rnn7.data.series import dates
from rnn7.system.errors import BadInput

IDS = {"unique_id", "id", "series", "series_id", "item_id", "item", "symbol", "ticker", "store"}
CALENDAR = {*dates.PARTS, *"yyyy yr mnth hr weekday dayofweek week quarter season".split()}
ID_WORDS = {"id", "code", "zip"}  # Numbers under such a name are not measurements.
TARGET_NAMES = ("y", "target", "value")
NUMBER_IN_ANY_LOCALE = re.compile(r"[-+]?[\d.,' ]*\d([eE][-+]?\d+)?\.?")
STEP_NAME = re.compile(r"\D{0,2}\d+")  # such as `7`, `V7` or `d_7`
MIN_STEP_COLUMNS = 8  # of a table with a series in each row
MIN_CONSTANT_ROWS = 20  # Fewer may be equal by chance.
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
    # The training files' decimal separator, by their delimiter or, with none, by their suffix.
    decimals: dict[str, str] = field(default_factory=dict)

    def width(self, covariates: Sequence[str]) -> int:
        """Return the number of features of some covariates. A categorical one is one-hot."""
        return sum(len(self.levels[name]) if name in self.levels else 1 for name in covariates)

    @property
    def columns(self) -> set[str]:
        return {*self.values, *self.time, *self.ids, *self.known, *self.past, *self.steps}

    def roles(self) -> dict[str, str]:
        """Return the role of each column, in the words of the report."""
        by_role = {
            "target": self.values,
            "time": self.time,
            "series id": self.ids,
            "future covariate": self.known,
            "past covariate": self.past,
            "step": self.steps,
        }
        return {name: role for role, names in by_role.items() for name in names}

    def adapted(self, columns: list[Column], path: str) -> "Layout":
        """Adapt a model's layout to a new table, by clearing the roles whose columns it lacks."""
        present = {column.name for column in columns}
        if absent := {*self.known, *self.past} - present:
            raise BadInput(f"{path}: has no {min(absent)!r}, which the model reads; add it")
        return replace(
            self,
            values=[name for name in self.values if name in present],
            time=self.time if present.issuperset(self.time) else (),
            ids=self.ids if present.issuperset(self.ids) else (),
            steps=(),
        )


def infer_layout(requested: Layout, columns: list[Column], path: str) -> Layout:
    """Look up the requested columns in a table, and infer the roles that were left empty."""
    filled = [column for column in columns if column.filled]
    listing = "\n".join([f"{path}. Its columns are", *choice.listing(columns)])

    def lookup(entries: Sequence[str], flag: str) -> list[Column]:
        matches = choice.asked(entries, columns)
        for entry, match in zip(entries, matches, strict=True):
            if not match:
                raise BadInput(f"--{flag} {entry}: not in {listing}")
        return list(itertools.chain(*matches))

    targets = lookup(requested.values, "columns")
    ids = lookup(requested.ids, "idColumn")
    future = lookup(requested.known, "knownColumns")
    past = lookup(requested.past, "pastColumns")
    for column in future:
        if column in targets or column in past:
            raise BadInput(
                f"--knownColumns {column.name}: is also a target or a past covariate, so it is "
                "not known ahead; name it in one flag only"
            )
    free = _without(filled, targets + past)
    time = lookup(requested.time, "timeColumn") or dates.time_columns(free)

    if filled and not requested.time and not targets and (steps := _step_columns(filled, time)):
        ids = ids or _row_id_columns(_without(filled, steps))
        if ids and not _identify_rows(ids):
            raise BadInput(
                f"two series have one name in {listing}\nTell them apart with --idColumn"
            )
        return Layout(ids=_names(ids), steps=_names(steps))

    free = _without(free, future + time)
    ids = ids or _id_columns(free, time)
    targets = targets or _target_columns(_without(free, ids), ids, path)
    if not targets:
        raise BadInput(f"no column of numbers in {listing}\nName one with --columns")
    levels = requested.levels or {
        column.name: _levels(column) for column in future + past if not is_numeric(column)
    }
    return Layout(_names(targets), _names(time), _names(ids), _names(future), _names(past), levels)


def _step_columns(columns: list[Column], time: list[Column]) -> list[Column]:
    """Return the columns named by dates or numbers, if the table has a series in each row."""
    steps = [
        column
        for column in columns
        if (dates.DATE.match(column.name) or STEP_NAME.fullmatch(column.name))
        and is_numeric(column)
    ]
    has_date_column = any(not column.is_numbers for column in time)
    if has_date_column or len(steps) < MIN_STEP_COLUMNS or len(steps) <= len(columns) / 2:
        return []
    texts = [column for column in columns if not is_numeric(column)]
    rows_have_names = columns[0] in texts and not _has_many_duplicates(texts)
    is_wider_than_long = len(steps) > len(columns[0].values)
    return steps if rows_have_names or is_wider_than_long else []


def _id_columns(free: list[Column], time: list[Column]) -> list[Column]:
    """Return the columns that are named as ids, or that tell apart the rows of one time."""
    categorical = [
        column
        for column in free
        if len(column.filled) == len(column.values)
        and len(column.distinct) <= len(column.filled) / 2
    ]
    named = [column for column in categorical if column.key in IDS or "id" in column.words]
    texts = [column for column in _without(categorical, named) if not is_numeric(column)]
    if not time:
        grouped = [column for column in texts if _is_grouped(column)]
        return (named or grouped or _numbered_series(free))[:1]
    ids = named[:1]
    for column in named[1:] + texts:
        if not _has_many_duplicates(time + ids):
            break
        ids.append(column)
    return named[:1] if _has_many_duplicates(time + ids) else ids


def _numbered_series(free: list[Column]) -> list[Column]:
    """Return the first column if it numbers the series, and the second counts each one's steps.

    Their lengths must differ, and not as months do, because parts of a date would fit too.
    """
    if len(free) <= 2 or not _is_grouped(free[0]) or YEAR.fullmatch(free[0].example):
        return []
    lengths = [len(list(run)) for _, run in itertools.groupby(free[0].filled)]
    steps = [str(step) for length in lengths for step in range(1, length + 1)]
    differ_in_length = max(lengths) > MAX_MONTH_LENGTH and len(set(lengths[:-1])) > 1
    return free[:1] if free[1].filled == steps and differ_in_length else []


def _is_grouped(column: Column) -> bool:
    """Return whether a column has several values, each in one run of consecutive rows."""
    run_count = len(list(itertools.groupby(column.filled)))
    return run_count > 1 and run_count == len(column.distinct)


def _row_id_columns(free: list[Column]) -> list[Column]:
    """Return as many of the first columns as it takes to tell the rows apart."""
    for count in range(1, len(free)):
        if _identify_rows(free[:count]):
            return free[:count]
    return free


def _rows(columns: list[Column]) -> list[tuple[str, ...]]:
    return list(zip(*(map(str, column.values) for column in columns), strict=False))


def _identify_rows(columns: list[Column]) -> bool:
    return len(set(_rows(columns))) == len(columns[0].values)


def _has_many_duplicates(columns: list[Column]) -> bool:
    """A few duplicate rows are mistakes in the data, but many mean that an id is absent."""
    rows = _rows(columns)
    return 10 * len(set(rows)) < 9 * len(rows)


def _target_columns(free: list[Column], ids: list[Column], path: str) -> list[Column]:
    """Return a column with a usual name, or else all the numbers that seem to be measurements."""
    numeric = [column for column in free if is_numeric(column)]
    measured = numeric
    for is_excluded in (dates.is_counter, _is_code, partial(_is_identifier, ids), _is_percentage):
        measured = [column for column in measured if not is_excluded(column)] or measured
    named = [column for name in TARGET_NAMES for column in numeric if column.key == name][:1]
    if named and named[0].key == "target" and not ids and _without(measured, named):
        # In a spreadsheet, a target is as often a goal for the column beside it.
        others = ",".join(_names(_without(measured, named)))
        raise BadInput(
            f"{path}: {named[0].name!r} may be the column to forecast, or a goal for the others; "
            f"add --columns {named[0].name} or --columns {shlex.quote(others)}"
        )
    return named or measured


def _is_identifier(ids: list[Column], column: Column) -> bool:
    """Recognise a column that is named as an id, or has one number a series, as a latitude does.

    Zeros do not count, because a series that has not begun yet is often filled with them.
    """
    if column.words & ID_WORDS:
        return True
    rows = {row for row in _rows([*ids, column]) if row[-1] not in ("", "None")}
    is_constant = len(rows) == len({row[:-1] for row in rows})
    has_enough_rows = len(column.filled) >= max(MIN_CONSTANT_ROWS, 2 * len(rows))
    return is_constant and has_enough_rows and any(re.search("[1-9]", row[-1]) for row in rows)


def _is_percentage(column: Column) -> bool:
    """A percentage beside other numbers is usually derived from them, as a daily change is."""
    return any(cell.endswith("%") for cell in column.sample)


def _is_code(column: Column) -> bool:
    return column.key in CALENDAR or (column.is_boolean and len(column.distinct) > 1)


def is_numeric(column: Column) -> bool:
    """Return whether a column holds booleans, or mostly numbers, apart from missing values."""
    cells = [split_unit(cell)[0] for cell in column.sample if cell.lower() not in MISSING]
    return column.is_boolean or share(cells, NUMBER_IN_ANY_LOCALE.fullmatch) > 0.5


def _levels(column: Column) -> list[str]:
    if len(column.distinct) > MAX_LEVELS:
        raise BadInput(
            f"{column.name!r} has too many different texts to be a covariate; leave it out"
        )
    return sorted(column.distinct)


def _without(columns: list[Column], excluded: list[Column]) -> list[Column]:
    return [column for column in columns if column not in excluded]


def _names(columns: list[Column]) -> list[str]:
    return [column.name for column in columns]
