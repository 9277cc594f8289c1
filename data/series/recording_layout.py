"""Decides which columns of a table are a signal's inputs, its targets, its ids and its time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnn7.data.cells import share
from rnn7.data.records import choice
from rnn7.data.records.columns import NEARLY_ALL, Column, Type
from rnn7.data.records.groups import group_key
from rnn7.data.records.typed import TypedTable
from rnn7.data.roles import headerless_width
from rnn7.data.series import dates, layout
from rnn7.system.errors import BadInput

STEP_NAMES = {"time", "t", "timestamp", "step", "cycle", "cycles"}  # of a time that is a number
TIME_UNITS = {"s", "sec", "secs", "seconds", "ms", "us", "min", "h", "elapsed"}  # as in `time_ms`
NUMBER_LIKE = re.compile(r"\W*\d+([.,]\d+ ?\D{0,3}|\W*)")  # such as `(16)`, `4.5-` or `3.7 V`


class NamedColumns(NamedTuple):
    """A table's column for each of a layout's names. A target that it lacks is left out."""

    inputs: dict[str, Column]
    targets: dict[str, Column]


@dataclass(frozen=True)
class RecordingLayout:
    """The names of the columns in each role. Model files store these fields by name."""

    inputs: Sequence[str]
    targets: Sequence[str]
    ids: Sequence[str]
    texts: Sequence[str]  # These are the inputs and targets that are not read as numbers.
    width: int  # This counts the columns of a table that has no header, and is otherwise 0.

    @property
    def header_hint(self) -> tuple[str]:
        """A value for --columns that shows which row is the header, however few are below it."""
        names = [name for name in self.inputs if "+" not in name] or self.inputs[:1]
        return ("+".join(names[:2]),)

    def find(self, table: TypedTable, renamed: Sequence[str], needs_targets: bool) -> NamedColumns:
        """`renamed` is --columns, if it has the table's names for the inputs, and any targets."""
        if renamed:
            inputs = self._renamed(self.inputs, renamed[0], table)
        elif not needs_targets and [col.name for col in table.columns] == list(self.inputs):
            # An array has only the inputs, so a name such as `2` is no position in it.
            return NamedColumns(dict(zip(self.inputs, table.columns, strict=True)), {})
        else:
            self.check_width(len(table.columns), table.listing())
            inputs = _by_name(self.inputs, table, is_needed=True)
        if len(renamed) > 1:
            return NamedColumns(inputs, self._renamed(self.targets, renamed[1], table))
        return NamedColumns(inputs, _by_name(self.targets, table, needs_targets))

    def find_ids(self, table: TypedTable, inputs: list[Column]) -> list[Column]:
        """In a table that lacks the ids, an input may stand at the position of one."""
        matches = zip(self.ids, choice.asked(self.ids, table.columns), strict=True)
        return [
            match[0]
            for name, match in matches
            if match and (name in self.inputs or match[0] not in inputs)
        ]

    def adapted(
        self, table: TypedTable, renamed: Sequence[str], id_names: Sequence[str]
    ) -> "RecordingLayout":
        """Returns the same roles, with the names and the ids that a new table has."""
        named = self.find(table, renamed, needs_targets=True)
        inputs, targets = list(named.inputs.values()), list(named.targets.values())
        ids = table.find(id_names, "--idColumn") or self.find_ids(table, inputs)
        texts = [(named.inputs | named.targets)[name] for name in self.texts]
        return _layout_of(table, inputs, targets, ids or _id_columns(table, inputs, targets), texts)

    def check_width(self, width: int, source: str) -> None:
        """Without a header, only the columns after the last input can be safely left out."""
        if self.width in (0, width):
            return
        is_cut_short = max(map(int, self.inputs)) < min(map(int, self.targets))
        if not is_cut_short or width > self.width:
            raise BadInput(
                f"the training data had {self.width} columns and no header, unlike {source}\n"
                "Name the inputs and the targets with --columns"
            )

    def check_new_names(self, names: Sequence[str], new_names: Sequence[str]) -> None:
        """Refuses to read one of the model's own columns in the place of another."""
        advice = f"give {'+'.join(self.inputs)},{'+'.join(self.targets)} or other names for them"
        if len(new_names) != len(names):
            raise BadInput(f"--columns: has {len(new_names)} for {'+'.join(names)}; {advice}")
        known = {name.lower() for name in (*self.inputs, *self.targets) if not name.isdecimal()}
        for name, new_name in zip(names, new_names, strict=True):
            if new_name.lower() in known - {name.lower()}:
                raise BadInput(f"--columns: has {new_name!r} in the place of {name!r}; {advice}")

    def _renamed(self, names: Sequence[str], entry: str, table: TypedTable) -> dict[str, Column]:
        columns = table.find([entry], "--columns")
        self.check_new_names(names, [column.name for column in columns])
        return dict(zip(names, columns, strict=True))


def _by_name(names: Sequence[str], table: TypedTable, is_needed: bool) -> dict[str, Column]:
    matches = dict(zip(names, choice.asked(names, table.columns), strict=True))
    if is_needed and (absent := [name for name in names if not matches[name]]):
        raise BadInput(
            f"the column {absent[0]!r} is not in {table.listing()}\nIf the columns have other "
            "names there, give those to --columns"
        )
    return {name: match[0] for name, match in matches.items() if match}


def infer_layout(
    table: TypedTable, id_names: Sequence[str], later_tables: Iterator[TypedTable]
) -> RecordingLayout:
    """If --columns names only the targets, every other column of measurements is an input.

    A column that is empty in this table is judged by the later ones.
    """
    if not table.reading.columns:
        raise BadInput(
            f"--columns is needed, to name the inputs and the target in {table.listing()}\n"
            "Give a+b,c to predict c from a and b, or only c to predict it from all the others"
        )
    *input_entries, target_entry = table.reading.columns
    if any("0" in entry.split("+") for entry in table.reading.columns):
        raise BadInput("--columns: counts the columns from 1; add 1 to each number")
    inputs = table.find(input_entries, "--columns")
    targets = table.find([target_entry], "--columns")
    if both := [column.name for column in inputs if column in targets]:
        raise BadInput(f"--columns: {both[0]!r} is both an input and a target; name it once")
    typical = _typical_columns(inputs + targets if inputs else table.columns, later_tables)
    ids = table.find(id_names, "--idColumn") or _id_columns(table, inputs, targets)
    if not inputs:
        unusable = targets + ids + time_columns(table, inputs, targets) + group_columns(table)
        measured = [col for col in table.columns if typical[col].type in (Type.NUMBER, Type.LABEL)]
        inputs = [column for column in measured if column not in unusable]
    if not inputs:
        raise BadInput(f"no column to predict from in {table.listing()}")
    texts = [column for column in inputs + targets if _holds_categories(typical[column])]
    texts += [col for col in targets if typical[col].is_boolean and typical[col].example.isalpha()]
    return _layout_of(table, inputs, targets, ids, texts)


def _typical_columns(
    columns: list[Column], later_tables: Iterator[TypedTable]
) -> dict[Column, Column]:
    """Maps each column to itself or, if it is empty, to the first of its name that has values."""
    typical = {column: column for column in columns}
    empty = {column.name: column for column in columns if column.type is Type.EMPTY}
    while empty and (table := next(later_tables, None)):
        for column in table.columns:
            if column.name in empty and column.type is not Type.EMPTY:
                typical[empty.pop(column.name)] = column
    return typical


def _layout_of(
    table: TypedTable,
    inputs: list[Column],
    targets: list[Column],
    ids: list[Column],
    texts: list[Column],
) -> RecordingLayout:
    """A column that pandas calls 0, 1 or 2 is stored by its position, as --columns counts it."""
    positions = {str(number) for number in range(len(table.columns) + 1)}
    name_of = {
        column: str(number) if column.name in positions else column.name
        for number, column in enumerate(table.columns, 1)
    }

    def names(columns: list[Column]) -> list[str]:
        return [name_of[column] for column in columns]

    width = headerless_width(names(table.columns))
    return RecordingLayout(names(inputs), names(targets), names(ids), names(texts), width)


def group_columns(table: TypedTable) -> list[Column]:
    """Returns the column of --groupColumn, if the table has it."""
    key = group_key([column.name for column in table.columns], table.reading)
    return [column for column in table.columns if column.name == key]


def _id_columns(table: TypedTable, inputs: list[Column], targets: list[Column]) -> list[Column]:
    """Returns the columns that tell a table's recordings apart, within any --groupColumn."""
    time, groups = time_columns(table, inputs, targets), group_columns(table)
    free = [column for column in table.columns if column not in inputs + targets + groups]
    untimed = [column for column in free if column not in time and column.type is not Type.TIME]
    if groups:
        return named_ids(table, untimed)
    ids = layout.id_columns(table, untimed, time)
    if not any(map(layout.names_series, ids)):
        ids = named_ids(table, untimed) or ids
    return ids or [col for col in layout.numbered_series(table, table.columns) if col in free]


def named_ids(table: TypedTable, columns: list[Column]) -> list[Column]:
    """Returns the first column that is named as an id, unless it only numbers the rows."""
    for column in filter(layout.names_series, columns):
        is_filled = len(column.filled) > NEARLY_ALL * len(column.values)
        if is_filled and layout.distinct_share(table, [column]) < layout.MIN_DISTINCT_SHARE:
            return [column]
    return []


def time_columns(table: TypedTable, inputs: list[Column], targets: list[Column]) -> list[Column]:
    """An input called `T` is likelier a temperature, whose fall must not reverse the rows."""
    if table.reading.dialect.date_format == dates.NO_DATES:
        return []
    temperatures = [column for column in inputs if column.key == "t"]
    columns = [column for column in table.columns if column not in targets + temperatures]
    if any(column.type is Type.TIME for column in columns):
        return dates.time_columns(columns)
    return [column for column in columns if _is_named_as_time(column) and column.is_numbers][:1]


def _is_named_as_time(column: Column) -> bool:
    return column.key in STEP_NAMES or column.words - TIME_UNITS in ({"time"}, {"timestamp"})


def _holds_categories(column: Column) -> bool:
    """Numbers in an unknown spelling are no categories, so that parsing them stops the run."""
    if column.type is Type.EMPTY or column.is_numeric:
        return False
    return share(column.sample, NUMBER_LIKE.fullmatch) <= 0.5
