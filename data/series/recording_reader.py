"""Reads tables as recordings, whose rows are the steps in the order of the file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rnn7.data.files import Document
from rnn7.data.questions import FlagNeeded
from rnn7.data.reading import Reading
from rnn7.data.records.columns import Column, Type
from rnn7.data.records.groups import group_name
from rnn7.data.records.typed import Key, TypedTable, typed_tables
from rnn7.data.series import dates, recording_layout
from rnn7.data.series.recording_layout import RecordingLayout
from rnn7.data.series.recordings import Recordings
from rnn7.system.errors import BadInput

CHECKED_ROWS = 2000  # The order is checked on so many first rows, and on so many more throughout.
# Summer time sets a clock back by an hour, but only now and then.
CLOCK_CHANGE_SECONDS, MAX_CLOCK_CHANGES = 3600, 20


class RecordedTable(NamedTuple):
    recordings: Recordings
    order: np.ndarray  # For each of the recordings' rows, its index among the table's.
    lines: np.ndarray  # For each of the table's rows, its line in the file.


class RecordingReader:
    """Reads files with one layout: a model's, or else that of the first table.

    With a model's layout, `reading.columns` may give other names for its inputs and targets.
    """

    def __init__(
        self, reading: Reading, trained: RecordingLayout | None = None, id_names: Sequence[str] = ()
    ) -> None:
        self.reading, self.layout, self.id_names = reading, trained, id_names
        self.renamed: Sequence[str] = ()
        if trained and reading.columns:
            self.renamed = reading.columns
        elif trained:
            self.reading = replace(reading, columns=trained.header_hint)

    def adapt_layout(self, documents: Sequence[Document]) -> None:
        """Gives a model's layout the names and the ids of the data that fine-tunes it."""
        assert self.layout
        if table := next(_tables(documents, self.reading.with_new_report()), None):
            self.layout = self.layout.adapted(table, self.renamed, self.id_names)
            self.renamed = ()

    def read(self, documents: Sequence[Document], needs_targets: bool = True) -> Recordings:
        parts = [table.recordings for table in self.tables(documents, needs_targets)]
        return Recordings.joined(parts)

    def tables(self, documents: Sequence[Document], needs_targets: bool) -> list[RecordedTable]:
        """Without `needs_targets`, a target that a table lacks is missing in all its rows."""
        recorded = []
        for table in _tables(documents, self.reading):
            if not self.layout:
                later_tables = _tables(documents[1:], self.reading.with_new_report())
                self.layout = recording_layout.infer_layout(table, self.id_names, later_tables)
            recorded.append(self._recorded(table, self.layout, needs_targets))
        if not recorded:
            raise BadInput(f"{documents[0].path}: holds no rows; check the file")
        return recorded

    def _recorded(
        self, table: TypedTable, layout: RecordingLayout, needs_targets: bool
    ) -> RecordedTable:
        named = layout.find(table, self.renamed, needs_targets)
        inputs, targets = list(named.inputs.values()), list(named.targets.values())
        ids = table.find(self.id_names, "--idColumn") or layout.find_ids(table, inputs)
        groups = [col for col in recording_layout.group_columns(table) if col not in inputs]
        time = recording_layout.time_columns(table, inputs, targets)
        table.assign(
            {"time": time, "group": groups, "recording id": ids, "input": inputs, "target": targets}
        )
        if not ids and not groups:
            _warn_of_unused_id(table, inputs + targets)

        rows_by_key = table.groups([*groups, *ids])
        _refuse_rows_with_no_id(table, [*groups, *ids], rows_by_key)
        lengths = np.array([len(rows) for rows in rows_by_key.values()])
        order = np.concatenate(list(rows_by_key.values()))
        if time and _is_newest_first(table, time, order, lengths):
            self.reading.report.warn(f"{table.path}: is newest first, so it is read from its end")
            order = np.concatenate([rows[::-1] for rows in rows_by_key.values()])

        def cells(name: str, column: Column | None) -> np.ndarray:
            if name in layout.texts:
                return table.texts(column)[order] if column else np.full(len(table), "", object)
            return table.numbers([column])[order, 0] if column else np.full(len(table), np.nan)

        names = [
            f"{table.path} ({'+'.join(dict.fromkeys(key))})" if key else table.path
            for key in rows_by_key
        ]
        recordings = Recordings(
            {name: cells(name, named.inputs[name]) for name in layout.inputs},
            {name: cells(name, named.targets.get(name)) for name in layout.targets},
            np.array(names, object),
            lengths,
            np.array([group_name(key[0]) for key in rows_by_key] if groups else names, object),
        )
        return RecordedTable(recordings, order, np.asarray(table.rows.lines))


def _tables(documents: Sequence[Document], reading: Reading) -> Iterator[TypedTable]:
    for document in documents:
        yield from typed_tables(document, reading)


def _warn_of_unused_id(table: TypedTable, used: list[Column]) -> None:
    """A model that was trained with a file for each recording knows no column of ids."""
    unused = [col for col in table.columns if col not in used and len(col.distinct) > 1]
    for column in recording_layout.named_ids(table, unused):
        table.reading.report.warn(
            f"{table.path}: is read as one recording, whatever its {column.name!r}; if it holds "
            "several, give each its own file"
        )


def _refuse_rows_with_no_id(
    table: TypedTable, ids: list[Column], rows_by_key: dict[Key, np.ndarray]
) -> None:
    """Such rows would be taken out of their recordings, and joined as another."""
    blank = ("",) * len(ids)
    if blank in rows_by_key and len(rows_by_key) > 1:
        origin = table.rows.origin(rows_by_key[blank][0])
        raise BadInput(f"{origin}: has no {ids[-1].name!r}, which names its recording; fill it in")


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
    are_dates = time[0].type is Type.TIME
    if are_dates:
        times = _seconds(table, time, {row: cells[row] for row in rows})
    else:
        times = table.numbers(time)[rows, 0]

    is_same_recording = np.diff(np.searchsorted(lengths.cumsum(), places, side="right")) == 0
    intervals = np.where(is_same_recording, np.nan_to_num(np.diff(times)), 0)
    is_reversed = np.count_nonzero(intervals < 0) > np.count_nonzero(intervals > 0)
    steps_back = intervals if is_reversed else -intervals
    may_be_clock_changes = are_dates and np.count_nonzero(steps_back > 0) <= MAX_CLOCK_CHANGES
    if steps_back.max() > (CLOCK_CHANGE_SECONDS if may_be_clock_changes else 0):
        origin = table.rows.origin(rows[steps_back.argmax() + 1])
        raise BadInput(
            f"{origin}: the time in {time[0].name!r} has gone back. If the file holds several "
            "recordings, give each its own file or, to train, name their column with --idColumn; "
            "otherwise sort it by time or, to take the rows as they come, add --dateFormat none"
        )
    return bool(is_reversed)


def _seconds(table: TypedTable, time: list[Column], cells_by_row: dict[int, Key]) -> np.ndarray:
    """Parses some rows' dates. Of formats that give the rows the same order, any one will do."""
    rows, dialect = list(cells_by_row), table.reading.dialect
    table.reading.report.used_flags.add("date_format")
    training_format = dialect.date_format if "date_format" in dialect.remembered else None

    def parse(date_format: str | None) -> np.ndarray:
        return dates.seconds(
            list(cells_by_row.values()),
            [column.name for column in time],
            lambda index: table.rows.origin(rows[index]),
            replace(dialect, date_format=date_format),
            training_format,
        ).utc

    try:
        return parse(dialect.date_format)
    except FlagNeeded as question:
        alternatives = list(map(parse, question.choices))
        directions = {tuple(np.sign(np.diff(times))) for times in alternatives}
        if len(directions) != 1:
            raise
        return alternatives[0]
