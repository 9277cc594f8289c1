"""Reads tables of numbers into a panel: wide, long, a series in each row, or one bare column."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rnn7.data.files import Document
from rnn7.data.reading import Origin, Reading, line_of
from rnn7.data.records import formats
from rnn7.data.records.columns import Column
from rnn7.data.records.header import YEAR
from rnn7.data.records.named import Record, Records, records_of
from rnn7.data.series import dates
from rnn7.data.series.frequency import COUNT, Frequency, infer_frequency
from rnn7.data.series.layout import Layout, infer_layout
from rnn7.data.series.numbers import read_column
from rnn7.data.series.panel import Panel, end_of
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

CHUNK_CELLS = 2**18  # that are converted at a time
LAYOUT_CELLS = 2**20  # from which the layout is inferred
MAX_STEPS_PER_ROW = 20  # With more, nearly all the values of a panel would be missing.

Key = tuple[str, ...]  # the cells that name a series, or that give a time


class Observations(NamedTuple):
    """Rows of one series and one time each, in the order of the files."""

    series: np.ndarray  # [rows]: an index into the distinct series
    times: np.ndarray  # [rows]: an index into the distinct times or, without any, the step
    values: np.ndarray  # [rows, targets + covariates]
    lines: np.ndarray  # [rows]: the line number, for messages


def _concatenate(chunks: Iterable[Observations]) -> Observations:
    return Observations(*map(np.concatenate, zip(*chunks, strict=True)))


class KeyIndex(dict[Key, int]):
    """Numbers its keys in the order in which they are first looked up."""

    def __missing__(self, key: Key) -> int:
        self[key] = len(self)
        return self[key]

    def encode(self, keys: Iterable[Key]) -> np.ndarray:
        return np.array([self[key] for key in keys], np.int32)


class PanelReader:
    """Gathers files into a panel. A series without times continues from the file before."""

    def __init__(self, layout: Layout, reading: Reading, of_a_model: bool = False) -> None:
        """`layout` comes from the flags or, with `of_a_model`, from a trained model."""
        self.layout = layout
        self.reading = reading
        self._of_a_model = of_a_model
        self._series = KeyIndex()
        self._times = KeyIndex()
        self._last_steps: dict[int, int] = {}  # of each series, if there are no times
        self._chunks: list[Observations] = []
        self._chunk_origins: list[str] = []  # of the first row of each chunk
        self._first_path = ""
        self._row_numbers = itertools.count(1)  # They name series in rows that have no ids.

    def add(self, documents: Sequence[Document]) -> None:
        """Read the files of one split. Without ids, its nth series continues the last split's."""
        self._row_numbers = itertools.count(1)
        ordered = list(documents)
        if self.layout.known:
            # The first file decides the layout, and a file of future covariates has no targets.
            ordered.sort(key=lambda document: -document.stored_size)
        for document in ordered:
            format = formats.evident_format(document, self.reading) or "table"
            default_name = (document.name.stem,) if len(documents) > 1 else ()
            for records in records_of(document, format, self.reading, expect_numbers=True):
                self._add_table(records, default_name)
        if not self._chunks:
            raise BadInput(f"{documents[0].path}: holds no rows; check the file")

    def panel(
        self, model_frequency: Frequency | None = None, training_frequency: Frequency | None = None
    ) -> Panel:
        """Put the rows so far on a regular grid of times.

        Its frequency is inferred, and checked against any `model_frequency`. Once held-out rows
        have been added, give the `training_frequency`, so that they have no say in it.
        """
        rows = _concatenate(self._chunks)
        keys = list(self._series)
        if not self.layout.ids and len(self._times) / len(rows.times) > 0.9:
            # The files hardly overlap in time, so they are parts of one series.
            rows = rows._replace(series=np.zeros_like(rows.series))
            keys = [()]
        times, are_dates = self._parse_times(rows)

        order = np.lexsort((times, rows.series))
        series = rows.series[order]
        times = times[order]
        same_series = np.diff(series) == 0  # for each pair of neighbouring rows
        self._refuse_duplicates(same_series & (np.diff(times) == 0), order, rows, "occurs twice")
        intervals = np.diff(times)[same_series]
        if training_frequency:
            frequency = training_frequency
            self._refuse_skipped_times(order[frequency.skips(times)], rows)
            collision = f"falls in one step of the training data's frequency, {frequency}"
        else:
            frequency = self._frequency(model_frequency, times, intervals, are_dates)
            collision = f"falls in one step of {frequency}"
        positions = frequency.positions(times)
        same_step = same_series & (np.diff(positions) == 0)
        self._refuse_duplicates(same_step, order, rows, collision)

        firsts = positions[np.append(True, ~same_series)]
        lasts = positions[np.append(~same_series, True)]
        lengths = lasts - firsts + 1
        if lengths.sum() > MAX_STEPS_PER_ROW * len(series):
            raise BadInput(
                f"{self._first_path}: at a frequency of {frequency}, nearly all its rows are "
                "missing; check its first and last times, or resample it to even steps"
            )
        starts = lengths.cumsum() - lengths
        grid_rows = np.empty(len(order), int)
        grid_rows[order] = starts[series] + positions - firsts[series]
        grid = np.full((lengths.sum(), rows.values.shape[1]), np.nan)
        grid[grid_rows] = rows.values

        # Each target column of each series becomes a series of its own.
        targets = self.layout.values or [""]
        count = len(targets)
        return Panel(
            names=[_series_name(key, target, count) for target in targets for key in keys],
            frequency=frequency,
            firsts=np.tile(firsts, count),
            lengths=np.tile(lengths, count),
            values=grid[:, :count].T.ravel(),
            covariates=np.tile(grid[:, count:].astype(np.float32), (count, 1)),
        )

    def _add_table(self, records: Records, default_name: Key) -> None:
        """Read a table. `default_name` names its series if it has no id column."""
        if self._chunks:
            columns = records.columns()
            self._match_first_table(records, columns)
        else:
            records = records.with_longer_head(LAYOUT_CELLS)
            columns = records.columns()
            self._first_path = records.document.path
            self._infer_layout(columns)
        self._report_table(records, columns)
        rows = self._rows_with_times(records)
        chunk_size = CHUNK_CELLS // len(self.layout.columns) + 1
        previous_line = line_of(records.head[0][0]) - 1
        while chunk := list(itertools.islice(rows, chunk_size)):
            self._chunk_origins.append(chunk[0][0])
            if self.layout.steps:
                self._chunks.append(self._read_series_rows(chunk, records))
            else:
                self._chunks.append(
                    self._read_step_rows(chunk, records, default_name, previous_line)
                )
            previous_line = line_of(chunk[-1][0])

    def _infer_layout(self, columns: list[Column]) -> None:
        requested = self.layout
        if self._of_a_model:
            requested = requested.adapted(columns, self._first_path)
        if self.reading.columns:
            requested = replace(requested, values=self.reading.columns)
        self.layout = infer_layout(requested, columns, self._first_path)

    def _match_first_table(self, records: Records, columns: list[Column]) -> None:
        """Check that a later table has the first one's columns. Its step columns may differ."""
        layout = self.layout
        if layout.steps:
            first = layout.steps[0]
            start = records.names.index(first) if first in records.names else len(layout.ids)
            self.layout = replace(layout, steps=records.names[start:])
        required = {*layout.time, *layout.ids}
        if not layout.known:  # A file of future covariates needs no targets.
            required.update(layout.values)
        if absent := required.difference(column.name for column in columns):
            raise BadInput(
                f"{records.document.path}: has no {min(absent)!r}, unlike the first; add it"
            )

    def _report_table(self, records: Records, columns: list[Column]) -> None:
        report = self.reading.report
        suffix = ", a series a row" if self.layout.steps else ""
        report.found(records.document, records.description + suffix)
        records.report_roles(self.layout.roles(), self.reading)
        used = self.layout.columns
        report.skip_columns(
            column.name
            for column in columns
            if column.name not in used and (column.filled or not column.name.isdecimal())
        )
        are_integers = all(column.example.isdecimal() for column in columns)
        if list(self.layout.values) == ["1", "2"] and are_integers:
            report.warn("it is read as two series; if its commas are decimal commas, use points")

    def _rows_with_times(self, records: Records) -> Iterator[Record]:
        """Skip the rows whose time has no digit, such as a total or a remark below the table."""
        time = self.layout.time
        for origin, record in records:
            if not time or re.search(r"\d", _cell(record, time[0])):
                yield origin, record
            else:
                self.reading.report.skip("no time", origin, list(record.values()))

    def _read_step_rows(
        self, chunk: list[Record], records: Records, default_name: Key, previous_line: int
    ) -> Observations:
        """Read rows that each hold one time step. The row before them was at `previous_line`."""
        layout = self.layout
        origins = [origin for origin, _ in chunk]
        lines = np.array(list(map(line_of, origins)), np.int32)
        cells = {name: [_cell(record, name) for _, record in chunk] for name in layout.columns}

        def keys(names: Sequence[str]) -> Iterable[Key]:
            return zip(*(cells[name] for name in names), strict=True)

        series = self._series.encode(
            keys(layout.ids) if layout.ids else [default_name] * len(chunk)
        )
        if layout.time:
            times = self._times.encode(keys(layout.time))
        else:
            strides = np.ones(len(chunk), int)
            if len(records.names) == 1:  # In a bare column, a blank line is a missing value.
                strides = np.diff(lines, prepend=previous_line)
            times = np.array(list(map(self._advance, series.tolist(), strides.tolist())), np.int32)
        features: list[np.ndarray] = []
        for name in (*layout.values, *layout.known, *layout.past):
            if levels := layout.levels.get(name):
                features += self._one_hot(name, cells[name], levels)
            else:
                features.append(read_column(name, cells[name], origins, self.reading, records))
        return Observations(series, times, np.stack(features, axis=1, dtype=float), lines)

    def _one_hot(self, name: str, cells: list[str], levels: list[str]) -> list[np.ndarray]:
        if unseen := set(cells).difference(levels, [""]):
            self.reading.report.warn(
                f"{name!r} has {listed(sorted(unseen))}, which the model takes for empty"
            )
        column = np.array(cells)
        return [column == level for level in levels]

    def _read_series_rows(self, chunk: list[Record], records: Records) -> Observations:
        """Read rows that each hold a series. Trailing empty cells are not missing values."""
        steps = self.layout.steps
        are_dates = all(dates.DATE.match(name) or YEAR.fullmatch(name) for name in steps)
        rows = []
        for origin, record in chunk:
            ids = tuple(_cell(record, name) for name in self.layout.ids)
            series = self._series[ids or (str(next(self._row_numbers)),)]
            cells = [_cell(record, name) for name in steps]
            values = read_column(steps[0], cells, [origin] * len(cells), self.reading, records)
            values = values[: max(end_of(values), 1)]
            length = len(values)
            if are_dates:
                times = self._times.encode((name,) for name in steps[:length])
            else:
                last_step = self._advance(series, length)
                times = np.arange(last_step - length, last_step) + 1
            lines = np.full(length, line_of(origin))
            rows.append(Observations(np.full(length, series), times, values[:, None], lines))
        return _concatenate(rows)

    def _advance(self, series: int, steps: int) -> int:
        """Extend a series that has no times by some steps, and return its last step."""
        self._last_steps[series] = self._last_steps.get(series, 0) + steps
        return self._last_steps[series]

    def _parse_times(self, rows: Observations) -> tuple[np.ndarray, bool]:
        """Return the time of each row, and whether the times are dates."""
        if not self._times:
            return rows.times.astype(float), False
        _, first_rows = np.unique(rows.times, return_index=True)
        distinct_times, are_dates = dates.seconds(
            list(self._times), self.layout.time, lambda index: self._origin(first_rows[index], rows)
        )
        return distinct_times[rows.times], are_dates

    def _frequency(
        self, expected: Frequency | None, times: np.ndarray, intervals: np.ndarray, are_dates: bool
    ) -> Frequency:
        """Infer the data's frequency, and check it against a model's if one is `expected`."""
        if expected and not len(intervals):
            return expected
        inferred = Frequency()
        if self._times:
            inferred = infer_frequency(np.unique(times), intervals, are_dates, self._first_path)
        if expected is None:
            return inferred
        are_counts = expected.unit == COUNT and inferred.unit == COUNT
        if not are_counts and (inferred.unit, inferred.step) != (expected.unit, expected.step):
            raise BadInput(
                f"{self._first_path}: its frequency is {inferred}, and the model's is {expected}; "
                "give a table at the model's frequency"
            )
        # A short table cannot show which times of the week never occur, but the model knows.
        fits_expected = np.array_equal(expected.times(expected.positions(times)), times)
        return expected if expected.open and fits_expected else inferred

    def _refuse_skipped_times(self, skipped_rows: np.ndarray, rows: Observations) -> None:
        if len(skipped_rows):
            row = skipped_rows.min()
            time = " ".join(list(self._times)[rows.times[row]])
            raise BadInput(
                f"{self._origin(row, rows)}: {time} is at a time of the week that the training "
                "data never has; remove such rows, or add some to the training data"
            )

    def _refuse_duplicates(
        self, is_duplicate: np.ndarray, order: np.ndarray, rows: Observations, problem: str
    ) -> None:
        """`is_duplicate` has an entry for each pair of neighbours among the rows in `order`."""
        if is_duplicate.any():
            index = int(is_duplicate.argmax())
            first, second = sorted(order[index : index + 2])
            time = " ".join(list(self._times)[rows.times[second]]) if self._times else "its step"
            raise BadInput(
                f"{self._origin(second, rows)}: {time} {problem}, with line {rows.lines[first]}; "
                "remove one, add them up, or tell the series apart with --idColumn"
            )

    def _origin(self, row: int, rows: Observations) -> str:
        """Rebuild the origin of a row from that of its chunk, which saves storing one for each."""
        chunk_ends = np.cumsum([len(chunk.series) for chunk in self._chunks])
        origin = self._chunk_origins[np.searchsorted(chunk_ends, row, "right")]
        if isinstance(origin, Origin):
            return Origin(origin.source, origin.unit, rows.lines[row])
        return origin


def describe(panel: Panel, layout: Layout) -> list[str]:
    """Return the report's lines on the times, series, missing values and covariates."""
    ends = panel.ends()
    span = np.array([panel.firsts.min(), (panel.firsts + ends).max() - 1])
    first, last = panel.frequency.labels(span)
    time = "+".join(layout.time) or ("the columns" if layout.steps else "the order of the rows")
    sizes = "1 series of " if len(ends) == 1 else f"{len(ends):,} series, each of "
    sizes += f"{ends.min():,}"
    if ends.max() > ends.min():
        sizes += f" to {ends.max():,}"
    missing = []
    for name, values, end in zip(panel.names, panel.all_series(), ends, strict=True):
        if count := int(np.isnan(values[:end]).sum()):
            missing.append(f"{name} ({count:,})")
    lines = [
        f"Time: {time}, from {first} to {last}, at a frequency of {panel.frequency}",
        f"{sizes} steps: {listed(panel.names)}",
        f"Missing values, which are masked: {listed(missing)}" if missing else "No missing values",
    ]
    if layout.known:
        lines.append(f"Future covariates: {listed(layout.known)}")
    if layout.past:
        lines.append(f"Past covariates: {listed(layout.past)}")
    return lines


def _series_name(key: Key, target: str, target_count: int) -> str:
    """Name a series by its ids, and also by its target column if there are several or no ids."""
    parts = [cell for cell in key if cell]
    if target and (target_count > 1 or not parts):
        parts.append(target)
    return "/".join(parts) or "1"


def _cell(record: dict[str, Any], name: str) -> str:
    value = record.get(name)
    return "" if value is None else str(value).strip()
