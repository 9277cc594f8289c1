"""Finds how a table holds series with targets: one in each cell, row, id or file."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rnn7.data.cells import DATE
from rnn7.data.files import Document
from rnn7.data.records import choice, names
from rnn7.data.records.columns import MIN_ROWS_OF_ROW_NUMBERS, Column, Type
from rnn7.data.records.groups import group_key
from rnn7.data.records.named import Records
from rnn7.data.records.typed import KeyIndex, TypedTable
from rnn7.data.roles import Roles, headerless_width, numbered_names, plain_label
from rnn7.data.series import dates
from rnn7.data.series.layout import names_series, with_empty_steps
from rnn7.data.series.series import Series
from rnn7.system.errors import BadInput

TARGET_NAMES = (*names.LABELS, "activity", "y", "score", "number")
SERIES_AS_TEXT = re.compile(r"(?:[-+.\deE?]+|NaN)(?:[,:](?:[-+.\deE?]+|NaN)){3,}")
LONGEST_TIME = 33  # characters
FEWEST_STEPS = 6  # A table needs so many columns of numbers, to be read as one series a row.
TIME_WORDS = {"time", "timestamp", "datetime", "date", "seconds", "millis", "elapsed"}
LAYOUT_EXAMPLE = (
    "A target for every row needs --task signal. Otherwise a series needs a row for each step, "
    "with its id and its target, as in\n"
    "  id,x,y,target\n  1,0.12,0.02,3\n  1,0.20,0.18,3\n"
    "or a file of its own, in a folder that is named for its class"
)


class Sample(NamedTuple):
    origin: str
    series: Series
    target: Any
    record: dict[str, Any]  # What the file has of it, which --predict prints again.


@dataclass
class SeriesTable:
    """A table that may hold series, each with a label or a number."""

    table: TypedTable
    needs_target: bool  # A file to predict on needs none.
    folder_class: str | None  # as `_folder_classes` gives it

    def samples(self) -> Iterator[Sample] | None:
        """Returns None if there are no series, or a column of text that --columns leaves in."""
        all_columns = self.table.columns
        group_column = group_key([column.name for column in all_columns], self.table.reading)
        group = next((column for column in all_columns if column.name == group_column), None)
        columns = [
            column
            for column in all_columns
            if column.type is not Type.EMPTY and column is not group
        ]
        asked = choice.asked(self.table.reading.columns or (), all_columns)
        if not all(asked) or not columns:
            return None
        roles = None if asked else self.table.reading.report.roles
        target = asked[-1][0] if asked and self.needs_target else _named_target(columns)
        known_inputs = []
        if roles and not roles.width:
            known_inputs = _inputs_as_before(all_columns, roles)
            if target and target.name in roles.inputs:
                target = None
            target = next((column for column in columns if column.name in roles.targets), target)
        others = [column for column in columns if column is not target]
        if not (asked or known_inputs) and any(map(_is_text, others)):
            return None
        inputs = list(asked[0]) if asked else known_inputs or others
        for column in inputs:
            if _holds_whole_series(column, self.table.records):
                return self._read_cells(column, target or columns[-1])
        numeric = [column for column in inputs if column.is_numeric]
        if asked and numeric != inputs:
            return None

        repetitive = [column for column in others if column.repeats]
        ids = [column for column in repetitive if names_series(column)]
        if group and (ids or _has_a_series_for_each_group(group, others, target)):
            ids.insert(0, group)  # Two patients may each have a recording 1.
        is_one_sample = roles.is_file_a_sample if roles else self._is_one_sample(columns, target)
        if any(len(column.distinct) > 1 for column in ids):
            is_one_sample = False
        if ids or is_one_sample:
            times = _time_columns([column for column in others if column not in ids])
            channels = [column for column in numeric if column not in (*ids, *times)]
            if not (asked or known_inputs):
                channels = [
                    column
                    for column in channels
                    if not (_is_pandas_index(column, columns) or column.is_id)
                ]
            labels = [column for column in repetitive if column not in (*ids, *times, *numeric)]
            if labels and not target and not (is_one_sample and self.folder_class):
                target = labels[-1]
            if channels and (target or is_one_sample or not self.needs_target):
                return self._read_steps([] if is_one_sample else ids, times, channels, target)

        if len(numeric) < FEWEST_STEPS and not (known_inputs and len(numeric) > 1):
            return None
        if asked or known_inputs:
            return self._read_rows(inputs, target)
        if len(inputs) - len(numeric) > 1:
            return None
        if roles and roles.width and roles.width == headerless_width(self.table.records.names):
            target_column = all_columns[int(roles.targets[0]) - 1]
            if roles.inputs and holds_target(roles, roles.width, target_column.filled):
                steps = [all_columns[int(name) - 1] for name in roles.inputs]
                return self._read_rows(steps, target_column)
        columns = [column for column in columns if not _is_bookkeeping(column, columns)]
        return self._read_unnamed(columns, target, roles)

    def _is_one_sample(self, columns: list[Column], target: Column | None) -> bool:
        """Tells whether this file, among others, is one series with a row for each step."""
        names = self.table.records.names
        if self.folder_class is None or not names or len(self.table) < 2:
            return False
        if not headerless_width(names) and numbered_names(names, FEWEST_STEPS):
            has_steps_across = not any(map(_is_time, columns))
            if has_steps_across or not self.folder_class:
                return False
        ends = (columns[0], columns[-1]) if len(columns) > FEWEST_STEPS else ()
        label = target or next(filter(_holds_classes, ends), None)
        if not label:
            return bool(self.folder_class)
        is_constant = len(label.distinct) == 1
        if any(map(_is_time, columns)):
            return is_constant or (bool(self.folder_class) and not target)
        return is_constant and bool(self.folder_class) and not headerless_width(names)

    def _read_unnamed(
        self, columns: list[Column], target: Column | None, roles: Roles | None
    ) -> Iterator[Sample]:
        """Reads a series a row. A target with no usual name is the first or the last column."""
        names = [column.name for column in columns]
        end = min(columns[0], columns[-1], key=lambda end: (end.is_numeric, len(end.distinct)))
        if roles and (roles.targets or roles.classes) and not target:
            if roles.width:
                is_target_last = roles.targets == (str(roles.width),)
                end = columns[-1] if is_target_last else columns[0]
            is_a_step = not roles.width and end.name in roles.inputs and not end.name.isdecimal()
            if not is_a_step and holds_target(roles, len(self.table.records.names), end.filled):
                target = end
        elif self.needs_target and not target:
            numbered = numbered_names(names, FEWEST_STEPS)
            follows_steps = numbered and end.name not in numbered
            # With a time, and no steps across, the rows are likelier the steps of a recording.
            is_recording = not numbered and any(map(_is_time, self.table.columns))
            is_plain = (
                _holds_classes(end) or follows_steps or headerless_width(self.table.records.names)
            )
            if is_recording or not is_plain:
                raise self._unclear_target_error(columns)
            target = end
        steps = [column for column in columns if column.is_numeric and column is not target]
        yield from self._read_rows(with_empty_steps(self.table, steps), target)

    def _unclear_target_error(self, columns: list[Column]) -> BadInput:
        *inputs, last = columns
        message = (
            f"{self.table.path}: it is not clear which column is the target, for none has a name "
            f"such as `label` or `target`. {LAYOUT_EXAMPLE}"
        )
        are_numbers = all(column.is_numeric for column in columns)
        if self.folder_class is None and len(inputs) >= FEWEST_STEPS and are_numbers:
            task = "classify" if _holds_classes(last) else "regress"
            message += (
                f". To predict {last.name!r} from the rest of its row, use --task {task} --columns "
                f"{choice.as_flag([tuple(inputs), (last,)], self.table.records)}"
            )
        return choice.UnknownColumns(message)

    def _read_cells(self, column: Column, target: Column) -> Iterator[Sample]:
        """Reads a table with a whole series in each cell of a column."""
        self._report(f"the series of {column.name!r}", [column], target)
        for origin, record in self.table.rows:
            cell = record.get(column.name)
            if isinstance(cell, list):
                series = Series.of_steps(cell, origin)
            else:
                series = Series.parse(str(cell), origin)
            yield Sample(origin, series, record.get(target.name), record)

    def _read_rows(self, steps: list[Column], target: Column | None) -> Iterator[Sample]:
        """Reads a table with a row for each series, and a column for each step."""
        if self.needs_target and not target:
            raise no_target_error(self.table.records.document)
        self._report(f"a series a row in {steps[0].name} to {steps[-1].name}", steps, target)
        values = self.table.numbers(steps, are_steps=True)
        for (origin, record), row in zip(self.table.rows, values, strict=True):
            label = record.get(target.name) if target else None
            yield Sample(origin, _series(row[:, None], origin), label, record)

    def _read_steps(
        self, ids: list[Column], times: list[Column], channels: list[Column], target: Column | None
    ) -> Iterator[Sample]:
        """Reads a row for each step and a column for each channel. With no ids it is one series."""
        table = self.table
        id_names = [column.name for column in ids]
        channel_names = [column.name for column in channels]
        layout = f"a series for each {', '.join(id_names) or 'file'}, of {', '.join(channel_names)}"
        if self.folder_class and not target:
            layout += "; the target is its folder's name"
        self._report(layout, channels, target, ids, times, is_file_a_sample=not ids)
        values = table.numbers(channels)
        seconds = self._seconds(times) if times else np.zeros(len(table))
        targets = np.array(list(target.texts()) if target else [], object)
        for key, rows in table.groups(ids).items():
            origin = table.rows.origin(rows[0])
            record: dict[str, Any] = dict(zip(id_names, key, strict=True)) or {"path": table.path}
            label = self.folder_class
            if target:
                labels = set(targets[rows]) - {""}
                if len(labels) > 1:
                    raise BadInput(
                        f"{origin}: its series has {len(labels)} values of {target.name!r}; "
                        "give each one"
                    )
                label = record[target.name] = min(labels, default=None)
            rows = rows[np.argsort(seconds[rows], kind="stable")]
            yield Sample(origin, _series(values[rows], origin, channel_names), label, record)

    def _seconds(self, times: list[Column]) -> np.ndarray:
        index = KeyIndex()
        codes = index.encode(self.table.keys(times))
        return dates.seconds(
            list(index),
            [column.name for column in times],
            lambda code: self.table.rows.origin(int((codes == code).argmax())),
        ).utc[codes]

    def _report(
        self,
        layout: str,
        inputs: list[Column],
        target: Column | None,
        ids: Sequence[Column] = (),
        times: Sequence[Column] = (),
        is_file_a_sample: bool = False,
    ) -> None:
        """Says how the table is read and, if it is the first, records its roles."""
        table, report = self.table, self.table.reading.report
        targets = [target] if target else []
        if target:
            layout += f"; the target is {target.name!r}"
        table.assign({"id": ids, "time": times, "input": inputs, "target": targets}, layout)
        used = {*ids, *times, *inputs, *targets}
        report.roles = report.roles or Roles(
            tuple(column.name for column in inputs),
            tuple(column.name for column in targets),
            0 if is_file_a_sample else headerless_width(table.records.names),
            unused=tuple(col.name for col in table.columns if col.filled and col not in used),
            is_file_a_sample=is_file_a_sample,
        )


def _series(values: np.ndarray, origin: str, names: Sequence[str] = ()) -> Series:
    """Makes a series of [steps, channels]."""
    channels = [
        [None if math.isnan(value) else value for value in row] for row in values.T.tolist()
    ]
    return Series(channels, origin, names)


def _inputs_as_before(columns: list[Column], roles: Roles) -> list[Column]:
    """Returns the training data's inputs, if all are present, and any later steps."""
    by_name = {column.name: column for column in columns}
    are_positions = all(name.isdecimal() for name in roles.inputs)  # These shift with the layout.
    if are_positions or set(roles.inputs) - set(by_name):
        return []
    seen = {*roles.inputs, *roles.targets, *roles.unused}
    numbered = numbered_names(list(by_name), FEWEST_STEPS)
    has_steps = numbered.issuperset(roles.inputs)
    later_steps = [name for name in by_name if has_steps and name in numbered and name not in seen]
    return [by_name[name] for name in (*roles.inputs, *later_steps)]


def _is_pandas_index(column: Column, columns: list[Column]) -> bool:
    """pandas leaves its index's name empty, and calls it `Unnamed: 0` after reading it back."""
    unnamed = [other.name for other in columns if other.name.isdecimal()]
    is_only_unnamed = unnamed == ["1"] and column.name == "1" and len(columns) > 1
    return is_only_unnamed or column.key.startswith("unnamed: 0")


def _is_bookkeeping(column: Column, columns: list[Column]) -> bool:
    """Tells whether a column of a table with a series a row numbers, names or dates the rows."""
    is_row_time = _is_time(column) and (column is columns[0] or column.words & TIME_WORDS)
    if is_row_time or _is_pandas_index(column, columns):
        return True
    if column.is_id:
        return not all(other.is_id for other in columns[1:-1])
    # An index that was filtered or shuffled is still all different, and unlike the steps. It
    # could also be a number to predict, unless another column is plainly the target.
    has_whole_numbers = len(column.increments) + 1 >= MIN_ROWS_OF_ROW_NUMBERS
    if (
        column is not columns[0]
        or not has_whole_numbers
        or len(column.distinct) < len(column.filled)
    ):
        return False
    has_target = _named_target(columns[1:]) or any(map(_holds_classes, (columns[1], columns[-1])))
    is_unlike_steps = column.is_rising or not any(len(step.increments) for step in columns[2:-1])
    return bool(has_target) and is_unlike_steps


def _is_time(column: Column) -> bool:
    """Tells whether a column has a time's name, and holds dates or numbers that only rise."""
    is_a_step = bool(re.search(r"\d", column.name))
    if is_a_step or not (column.key in dates.TIME_NAMES or column.words & TIME_WORDS):
        return False
    try:
        times = list(map(float, column.filled))
    except ValueError:
        return not column.repeats
    return times == sorted(times) and not column.repeats


def _time_columns(columns: list[Column]) -> list[Column]:
    named = [column for column in columns if _is_time(column) and column.is_numbers]
    return dates.time_columns(columns) or named[:1]


def _holds_classes(column: Column) -> bool:
    """Classes are words, or whole numbers that repeat."""
    if not column.is_numeric:
        return not DATE.match(column.example) or column.repeats
    are_whole = all(plain_label(cell).lstrip("-").isdecimal() for cell in column.distinct)
    return column.is_boolean or (are_whole and 3 * len(column.distinct) <= 2 * len(column.filled))


def _has_a_series_for_each_group(
    group: Column, others: list[Column], target: Column | None
) -> bool:
    """Says whether a group's rows are the steps of one series, and not a series each."""
    if target and len(set(zip(group.filled, target.filled, strict=False))) > len(group.distinct):
        return False
    has_steps_across = numbered_names([column.name for column in others], FEWEST_STEPS)
    is_id = names_series(group)
    return group.repeats and (bool(_time_columns(others)) or (is_id and not has_steps_across))


def _named_target(columns: list[Column]) -> Column | None:
    by_key = {column.key: column for column in columns}
    if "x" in by_key:  # Beside an `x`, a `y` is a channel.
        by_key.pop("y", None)
    return next((by_key[name] for name in TARGET_NAMES if name in by_key), None)


def _is_text(column: Column) -> bool:
    """Ids, times and series do not count as text."""
    is_varied = 2 * len(column.distinct) > len(column.filled) or column.is_sentences
    is_words = bool(choice.text_columns([column])) or column.example.startswith("http")
    is_time = DATE.match(column.example) and column.length < LONGEST_TIME
    return is_varied and is_words and not is_time and not SERIES_AS_TEXT.fullmatch(column.example)


def _holds_whole_series(column: Column, records: Records) -> bool:
    first_record = records.head[0][1]
    if isinstance(first_record.get(column.name), list) and column.is_numbers:
        return True
    return column.key == "series" and bool(SERIES_AS_TEXT.fullmatch(column.example))


def holds_target(roles: Roles, width: int, cells: Sequence[str]) -> bool:
    """Tells whether `cells`, the column where training had its target, is not a step here."""
    if width == roles.width - 1:
        return False
    if roles.classes:
        return roles.are_targets(cells)
    is_training = roles.classes is None
    # A number to predict looks like any step, so only the number of columns can show it.
    return is_training or width == roles.width or not roles.targets


def no_target_error(document: Document) -> BadInput:
    return choice.UnknownColumns(
        f"{document.path}: has the steps of the training data, but no target; add one, so that it "
        "has the columns of the training data"
    )
