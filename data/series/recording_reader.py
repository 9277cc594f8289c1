"""Reads tables as recordings, whose rows are the steps in the order of the file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rnn7.data.cells import share
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records import choice
from rnn7.data.records.columns import Column, Type
from rnn7.data.records.groups import group_key, group_name
from rnn7.data.records.typed import TypedTable, typed_tables
from rnn7.data.roles import headerless_width
from rnn7.data.series import dates, layout
from rnn7.data.series.recordings import Recordings
from rnn7.system.errors import BadInput

STEP_NAMES = {"time", "t", "timestamp", "step", "cycle", "cycles"}  # of a time that is a number
NUMBER_LIKE = re.compile(r"\W*\d+([.,]\d+ ?\D{0,3}|\W*)")  # such as `(16)`, `4.5-` or `3.7 V`
CHECKED_ROWS = 2000  # The order is checked on so many first rows, and on so many more throughout.
# Summer time sets a clock back by an hour, but only now and then.
CLOCK_CHANGE, CLOCK_CHANGES = 3600, 20


@dataclass(frozen=True)
class RecordingLayout:
    """The names of the columns in each role. Model files store these fields by name."""

    inputs: Sequence[str]
    targets: Sequence[str]
    ids: Sequence[str]
    texts: Sequence[str]  # These are the inputs and targets that are not read as numbers.
    width: int  # This counts the columns of a table that has no header, and is otherwise 0.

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


class RecordedTable(NamedTuple):
    recordings: Recordings
    lines: np.ndarray  # For each of the recordings' rows, its line in the file.


class RecordingReader:
    """Reads files with one layout: a model's, or else that of the first table.

    With a model's layout, `reading.columns` may give other names for its inputs and targets.
    """

    def __init__(
        self, reading: Reading, trained: RecordingLayout | None = None, ids: Sequence[str] = ()
    ) -> None:
        self.reading, self.layout, self.ids = reading, trained, ids
        self.renamed = reading.columns or () if trained else ()

    def read(self, documents: Sequence[Document]) -> Recordings:
        parts = [table.recordings for document in documents for table in self.tables(document)]
        if not parts:
            raise BadInput(f"{documents[0].path}: holds no rows; check the file")
        return Recordings.joined(parts)

    def tables(self, document: Document, needs_targets: bool = True) -> Iterator[RecordedTable]:
        for table in typed_tables(document, self.reading):
            self.layout = self.layout or self._first_layout(table)
            yield self._recordings(table, self.layout, needs_targets)

    def _first_layout(self, table: TypedTable) -> RecordingLayout:
        """If --columns names only the targets, every other column of measurements is an input."""
        if not self.reading.columns:
            raise BadInput(
                f"--columns is needed, to name the inputs and the target in {table.listing()}\n"
                "Give a+b,c to predict c from a and b, or only c to predict it from all the others"
            )
        *input_entries, target_entry = self.reading.columns
        inputs = table.find(input_entries, "--columns")
        targets = table.find([target_entry], "--columns")
        if both := [column.name for column in inputs if column in targets]:
            raise BadInput(f"--columns: {both[0]!r} is both an input and a target; name it once")
        free = [column for column in table.columns if column not in inputs + targets]
        time = _time_columns(table, targets)
        ids = table.find(self.ids, "--idColumn") or self._group_columns(table)
        untimed = [col for col in free if col not in time and col.type is not Type.TIME]
        ids = ids or layout.id_columns(table, untimed, time)
        ids = ids or [col for col in layout.numbered_series(table, table.columns) if col in free]
        if not inputs:
            is_measured = Type.NUMBER, Type.LABEL
            unusable = ids + time + self._group_columns(table)
            inputs = [col for col in free if col.type in is_measured and col not in unusable]
        if not inputs:
            raise BadInput(f"no column to predict from in {table.listing()}")
        texts = [col for col in inputs + targets if _holds_categories(col)]
        texts += [col for col in targets if col.is_boolean and col.example.isalpha()]
        width = headerless_width(_names(table.columns))
        return RecordingLayout(_names(inputs), _names(targets), _names(ids), _names(texts), width)

    def _recordings(
        self, table: TypedTable, trained: RecordingLayout, needs_targets: bool
    ) -> RecordedTable:
        inputs, targets = self._inputs_and_targets(table, trained, needs_targets)
        present = {column.name: column for column in table.columns}
        ids = table.find(self.ids, "--idColumn")
        ids = ids or [present[name] for name in trained.ids if name in present]
        groups = self._group_columns(table)
        time = _time_columns(table, list(targets.values()))
        roles = {"time": time, "group": groups, "recording id": ids}
        table.assign(roles | {"input": list(inputs.values()), "target": list(targets.values())})

        rows_by_key = table.groups([*groups, *ids])
        lengths = np.array([len(rows) for rows in rows_by_key.values()])
        order = np.concatenate(list(rows_by_key.values()))
        if time and _is_newest_first(table, time, order, lengths):
            self.reading.report.warn(f"{table.path}: is newest first, so it is read from its end")
            order = np.concatenate([rows[::-1] for rows in rows_by_key.values()])

        def cells(name: str, column: Column) -> np.ndarray:
            is_text = name in trained.texts
            return (table.texts(column) if is_text else table.numbers([column])[:, 0])[order]

        names = [
            f"{table.path} ({'+'.join(dict.fromkeys(key))})" if key else table.path
            for key in rows_by_key
        ]
        recordings = Recordings(
            {name: cells(name, column) for name, column in inputs.items()},
            {name: cells(name, column) for name, column in targets.items()},
            np.array(names, object),
            lengths,
            np.array([group_name(key[0]) for key in rows_by_key] if groups else names, object),
        )
        return RecordedTable(recordings, np.asarray(table.rows.lines)[order])

    def _inputs_and_targets(
        self, table: TypedTable, trained: RecordingLayout, needs_targets: bool
    ) -> tuple[dict[str, Column], dict[str, Column]]:
        """Finds the table's column for each of the layout's. Unneeded targets may be absent."""
        if not self.renamed:
            trained.check_width(len(table.columns), table.listing())
        roles = []
        for index, names in enumerate((trained.inputs, trained.targets)):
            is_needed = needs_targets or names is trained.inputs
            if index < len(self.renamed):
                columns = table.find([self.renamed[index]], "--columns")
                if len(columns) != len(names):
                    raise BadInput(
                        f"--columns {self.renamed[index]}: must name {len(names)}, in place of the "
                        f"model's {'+'.join(names)}"
                    )
                roles.append(dict(zip(names, columns, strict=True)))
                continue
            matches = dict(zip(names, choice.asked(names, table.columns), strict=True))
            if is_needed and (absent := [name for name in names if not matches[name]]):
                raise BadInput(
                    f"the column {absent[0]!r} is not in {table.listing()}\nIf the columns have "
                    "other names there, give those to --columns"
                )
            roles.append({name: match[0] for name, match in matches.items() if match})
        return roles[0], roles[1]

    def _group_columns(self, table: TypedTable) -> list[Column]:
        key = group_key(_names(table.columns), self.reading)
        return [column for column in table.columns if column.name == key]


def _names(columns: Sequence[Column]) -> list[str]:
    return [column.name for column in columns]


def _holds_categories(column: Column) -> bool:
    """Numbers in an unknown spelling are no categories, so that parsing them stops the run."""
    if column.type is Type.EMPTY or column.is_numeric:
        return False
    return share(column.sample, NUMBER_LIKE.fullmatch) <= 0.5


def _time_columns(table: TypedTable, targets: list[Column]) -> list[Column]:
    if table.reading.dialect.date_format == dates.NO_DATES:
        return []
    columns = [column for column in table.columns if column not in targets]
    if any(column.type is Type.TIME for column in columns):
        return dates.time_columns(columns)
    return [column for column in columns if column.key in STEP_NAMES and column.is_numbers][:1]


def _is_newest_first(
    table: TypedTable, time: list[Column], order: np.ndarray, lengths: np.ndarray
) -> bool:
    """Tells by a sample of the times, and refuses a recording that goes both ways."""
    spread = np.linspace(0, len(order) - 1, CHECKED_ROWS).astype(int)
    places = np.union1d(np.arange(min(CHECKED_ROWS, len(order))), spread)
    sampled = set(order[places].tolist())
    cells = {row: key for row, key in enumerate(table.keys(time)) if row in sampled and all(key)}
    places = places[[row in cells for row in order[places]]]
    rows = order[places].tolist()
    if len(rows) < 2:
        return False
    if time[0].type is Type.TIME:
        names, dialect = _names(time), table.reading.dialect
        keys = [cells[row] for row in rows]
        times = dates.seconds(
            keys, names, lambda index: table.rows.origin(rows[index]), dialect
        ).utc
    else:
        times = table.numbers(time)[rows, 0]
    is_within = np.diff(np.searchsorted(lengths.cumsum(), places, side="right")) == 0
    changes = np.where(is_within, np.nan_to_num(np.diff(times)), 0)
    is_reversed = np.count_nonzero(changes < 0) > np.count_nonzero(changes > 0)
    against = changes if is_reversed else -changes
    is_clock_change = time[0].type is Type.TIME and np.count_nonzero(against > 0) <= CLOCK_CHANGES
    if against.max() > (CLOCK_CHANGE if is_clock_change else 0):
        origin = table.rows.origin(rows[against.argmax() + 1])
        raise BadInput(
            f"{origin}: the time in {time[0].name!r} has gone back. If the file holds several "
            "recordings, give each its own file or, to train, name their column with --idColumn; "
            "otherwise sort it by time or, to take the rows as they come, add --dateFormat none"
        )
    return bool(is_reversed)
