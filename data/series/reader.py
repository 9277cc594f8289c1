"""Reads tables of numbers into a panel: wide, long, a series in each row, or one bare column."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rnn7.data.files import Document
from rnn7.data.reading import Origin, Reading, line_of
from rnn7.data.records import formats
from rnn7.data.records.columns import Column
from rnn7.data.records.header import YEAR
from rnn7.data.records.kinds import Kind
from rnn7.data.records.named import Record, Records, records_of
from rnn7.data.series import dates
from rnn7.data.series.frequency import Frequency
from rnn7.data.series.layout import Layout, infer_layout
from rnn7.data.series.numbers import read_column
from rnn7.data.series.panel import Panel, end_of
from rnn7.data.series.timeline import Timeline
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

CHUNK_CELLS = 2**18  # that are converted at a time
LAYOUT_CELLS = 2**20  # from which the layout is inferred
MAX_BLANK_TIMES = 0.05  # as a share of the rows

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
        self._training_decimals = layout.decimals
        self._series = KeyIndex()
        self._times = KeyIndex()
        self._last_steps: dict[int, int] = {}  # of each series, if there are no times
        self._chunks: list[Observations] = []
        self._chunk_origins: list[str] = []  # of the first row of each chunk
        self._split_sizes: list[int] = []  # in rows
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
                self._add_table(self._unpivoted(records), default_name)
        if not self._chunks:
            raise BadInput(f"{documents[0].path}: holds no rows; check the file")
        num_rows = sum(len(chunk.series) for chunk in self._chunks)
        self._split_sizes.append(num_rows - sum(self._split_sizes))

    def panel(
        self, model_frequency: Frequency | None = None, training_frequency: Frequency | None = None
    ) -> Panel:
        """Put the rows so far on a regular grid of times.

        Its frequency is inferred, and checked against any `model_frequency`. Once held-out rows
        have been added, give the `training_frequency`, so that they have no say in it.
        """
        rows = _concatenate(self._chunks)
        bounds = np.cumsum([len(chunk.series) for chunk in self._chunks[:-1]], dtype=int)
        views = zip(*(np.split(array, bounds) for array in rows), strict=True)
        self._chunks = [Observations(*arrays) for arrays in views]  # The rows are held only once.
        keys = list(self._series)
        if not self.layout.ids and len(self._times) / len(rows.times) > 0.9:
            # The files hardly overlap in time, so they are parts of one series.
            rows = rows._replace(series=np.zeros_like(rows.series))
            keys = [()]
        self._warn_of_similar_names(keys)
        timeline = Timeline(
            series=rows.series,
            splits=np.arange(len(self._split_sizes), dtype=np.int8).repeat(self._split_sizes),
            times=self._parse_times(rows, training_frequency or model_frequency),
            has_times=bool(self._times),
            values=rows.values,
            num_targets=len(self.layout.values) or 1,
            reading=self.reading,
            path=self._first_path,
            locate=self._locator(rows),
        )
        if not self._times and not self.layout.steps and self._is_one_table(rows):
            timeline.refuse_leaks(rows.lines, np.arange(len(rows.lines)))
        frequency = training_frequency or timeline.frequency(model_frequency)
        firsts, lengths, grid = timeline.grid(frequency)
        if not training_frequency and not model_frequency:
            timeline.check_absent_rows(frequency)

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

    def _warn_of_similar_names(self, keys: list[Key]) -> None:
        """Warn where one series seems to have been split in two by the spelling of its name."""
        first_spellings: dict[str, str] = {}
        for name in map("/".join, keys):
            normalized = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            first = first_spellings.setdefault(normalized, name)
            if first != name:
                self.reading.report.warn(
                    f"{self._first_path}: {first!a} and {name!a} are read as two series; if they "
                    "are one, spell them alike"
                )

    def _is_one_table(self, rows: Observations) -> bool:
        """Return whether the rows of all splits are lines of one table, as with a split column."""
        sources = {getattr(origin, "source", origin) for origin in self._chunk_origins}
        return len(sources) == 1 and len(np.unique(rows.lines)) == len(rows.lines)

    def _unpivoted(self, records: Records) -> Records:
        """Turn a table with a year in each row and a month or a quarter in each column long."""
        months = [name for name in records.names if dates.MONTH.fullmatch(name)]
        periods = months or [name for name in records.names if dates.QUARTER.fullmatch(name)]
        requested = self.reading.columns or self.layout.values
        if len(periods) != (12 if months else 4) or set(requested).difference(["value"]):
            return records
        others = [column for column in records.columns() if column.name not in periods]
        years = [column.name for column in others if dates.holds_years(column)]
        if not years:
            return records
        ids = [column.name for column in others if column.is_text or column.name in self.layout.ids]
        used = {years[0], *ids}
        self.reading.report.skip_columns(col.name for col in others if col.name not in used)

        def long_rows() -> Iterator[Record]:
            for origin, record in records:
                year = _cell(record, years[0])
                for period in periods:
                    cells = {"date": f"{year} {period}", "value": record.get(period)}
                    if YEAR.fullmatch(year):
                        yield origin, {name: record.get(name) for name in ids} | cells
                if not YEAR.fullmatch(year):
                    self.reading.report.skip("no time", origin, list(record.values()))

        return replace(records, head=list(long_rows()), names=("date", *ids, "value"))

    def _add_table(self, records: Records, default_name: Key) -> None:
        """Read a table. `default_name` names its series if it has no id column."""
        if self._chunks:
            columns = records.columns()
            self._match_first_table(records, columns)
        else:
            records = records.with_longer_head(LAYOUT_CELLS)
            columns = records.columns()
            self._first_path = records.document.path
            self._infer_layout(records)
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
            chunk.clear()  # It would otherwise stay in memory while the next one is read.
        by_column = self.reading.report.decimals.values()
        marks = {mark for by_file in by_column if (mark := by_file.get(records.document.path))}
        if len(marks) == 1:
            decimals = {_decimals_key(records): marks.pop()} | self.layout.decimals
            self.layout = replace(self.layout, decimals=decimals)

    def _numbers(
        self, name: str, cells: list[str], origins: list[str], records: Records
    ) -> np.ndarray:
        training_decimal = self._training_decimals.get(_decimals_key(records))
        return read_column(name, cells, origins, self.reading, records, training_decimal)

    def _infer_layout(self, records: Records) -> None:
        columns = records.columns()
        if records.kind is Kind.BY_A_WORD and _holds_unsplit_cells(columns[-1]):
            raise BadInput(
                f"{self._first_path}: its lines do not split into the same columns. If a header "
                "names each column, give its line with --headerRow. Otherwise replace any notes "
                "above the rows by such a header:\n  date sales\n  2024-01-01 17\n  2024-01-02 21"
            )
        if time := dates.time_columns(columns):  # A row of totals has no say in the layout.
            has_time = [_has_time(record, time[0].name) for _, record in records.head]
            if not all(has_time) and not self.layout.time:
                head = list(itertools.compress(records.head, has_time))
                columns = replace(records, head=head).columns()
        requested = self.layout
        is_untimed_model = self._of_a_model and not requested.time
        if self._of_a_model:
            requested = requested.adapted(columns, self._first_path)
        if self.reading.columns:
            requested = replace(requested, values=self.reading.columns)
        self.layout = infer_layout(requested, columns, self._first_path)
        if self.reading.dialect.date_format == dates.NO_DATES:
            self.layout = replace(self.layout, time=())
        elif not self.layout.time and not self.layout.steps and not is_untimed_model:
            # A column that looks like the time must be parsed, or else stop the run.
            named = {*requested.columns, *self.layout.values, *self.layout.known, *self.layout.past}
            for column in columns:
                if column.name not in named and dates.looks_like_time(column, column is columns[0]):
                    requested = replace(requested, time=[column.name])
                    self.layout = infer_layout(requested, columns, self._first_path)
                    break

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
        num_rows = 0
        blank_origins: list[str] = []
        num_blank_above = 0  # Those below the last time are remarks, and so do not count.
        for origin, record in records:
            if not time or _has_time(record, time[0]):
                num_rows += 1
                num_blank_above = len(blank_origins)
                yield origin, record
            else:
                self.reading.report.skip("no time", origin, list(record.values()))
                if not _cell(record, time[0]):
                    blank_origins.append(origin)
        if num_blank_above > max(MAX_BLANK_TIMES * num_rows, 2):
            raise BadInput(
                f"{blank_origins[0]}: {time[0]!r} is empty, as in {len(blank_origins):,} rows; "
                f"fill it in, or give --dateFormat {dates.NO_DATES} to read the rows as steps"
            )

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
                features.append(self._numbers(name, cells[name], origins, records))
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
            values = self._numbers(steps[0], cells, [origin] * len(cells), records)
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

    def _parse_times(self, rows: Observations, trained: Frequency | None) -> dates.Times:
        """Return the time of each row. `trained` is the training data's frequency, if known."""
        dialect = self.reading.dialect
        if not self._times:
            if trained is None and dialect.date_format not in (None, dates.NO_DATES):
                raise BadInput(
                    f"--dateFormat: {self._first_path} has no time column; give --timeColumn"
                )
            steps = rows.times.astype(float)
            return dates.Times(steps, steps, are_dates=False)
        locate = self._locator(rows)
        times = dates.seconds(
            list(self._times),
            self.layout.time,
            lambda index: locate(int((rows.times == index).argmax()))[0],
            dialect,
            trained.date_format if trained else None,
        )
        return times._replace(utc=times.utc[rows.times], local=times.local[rows.times])

    def _locator(self, rows: Observations) -> Callable[[int], tuple[str, str]]:
        """Return a function that gives a row's origin, and its time as it was written."""
        chunk_ends = np.cumsum([len(chunk.series) for chunk in self._chunks])
        times = list(self._times)

        def locate(row: int) -> tuple[str, str]:
            # An origin is rebuilt from that of its chunk, which saves storing one for each row.
            origin = self._chunk_origins[np.searchsorted(chunk_ends, row, "right")]
            if isinstance(origin, Origin):
                origin = Origin(origin.source, origin.unit, rows.lines[row])
            return origin, " ".join(times[rows.times[row]]) if times else "its row"

        return locate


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


def _holds_unsplit_cells(column: Column) -> bool:
    """Return whether most rows have several words in a column, which are not one number."""
    spaced_count = sum(" " in cell for cell in column.filled)
    return spaced_count > len(column.values) / 2 and not column.is_numbers


def _decimals_key(records: Records) -> str:
    """Files share a decimal separator only if they are written alike, as by one program."""
    return records.delimiter or records.document.name.suffix


def _has_time(record: dict[str, Any], name: str) -> bool:
    return bool(re.search(r"\d", _cell(record, name)))


def _cell(record: dict[str, Any], name: str) -> str:
    value = record.get(name)
    return "" if value is None else str(value).strip()
