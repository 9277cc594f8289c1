"""Reads tables of numbers into a panel: wide, long, a series in each row, or one bare column."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rnn7.data.cells import DATE, MONTH, YEAR, text_of
from rnn7.data.files import Document
from rnn7.data.questions import FlagNeeded
from rnn7.data.reading import Reading
from rnn7.data.records.columns import Column, Type
from rnn7.data.records.kinds import Kind
from rnn7.data.records.rows import Record, on_line
from rnn7.data.records.typed import Key, KeyIndex, TypedTable, typed_tables
from rnn7.data.series import dates
from rnn7.data.series.frequency import Frequency
from rnn7.data.series.layout import Layout, infer_layout
from rnn7.data.series.panel import Panel, end_of
from rnn7.data.series.timeline import Timeline
from rnn7.data.summary import SUMMARY_ROWS
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

MAX_BLANK_TIMES = 0.05  # as a share of the rows
DIGIT = re.compile(r"\d")


class Observations(NamedTuple):
    """Rows of one series and one time each, in the order of the files."""

    series: np.ndarray  # [rows]: an index into the distinct series
    times: np.ndarray  # [rows]: an index into the distinct times or, without any, the step
    values: np.ndarray  # [rows, targets + covariates]
    lines: np.ndarray  # [rows]: the line number, for messages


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
        self._tables: list[Observations] = []
        self._origins: list[str] = []  # of the first row of each table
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
            default_name = (document.name.stem,) if len(documents) > 1 else ()
            for table in typed_tables(document, self.reading):
                self._add_table(self._unpivoted(table), default_name)
        if not self._tables:
            raise BadInput(f"{documents[0].path}: holds no rows; check the file")
        num_rows = sum(len(table.series) for table in self._tables)
        self._split_sizes.append(num_rows - sum(self._split_sizes))

    def panel(
        self, model_frequency: Frequency | None = None, training_frequency: Frequency | None = None
    ) -> Panel:
        """Put the rows so far on a regular grid of times.

        Its frequency is inferred, and checked against any `model_frequency`. Once held-out rows
        have been added, give the `training_frequency`, so that they have no say in it.
        """
        rows = Observations(*map(np.concatenate, zip(*self._tables, strict=True)))
        bounds = np.cumsum([len(table.series) for table in self._tables[:-1]], dtype=int)
        views = zip(*(np.split(array, bounds) for array in rows), strict=True)
        self._tables = [Observations(*arrays) for arrays in views]  # The rows are held only once.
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
            takes_id_column=not self._of_a_model,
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
        sources = {getattr(origin, "source", origin) for origin in self._origins}
        return len(sources) == 1 and len(np.unique(rows.lines)) == len(rows.lines)

    def _unpivoted(self, table: TypedTable) -> TypedTable:
        """Turn a table with a year in each row and a month or a quarter in each column long."""
        names = table.records.names
        months = [name for name in names if MONTH.fullmatch(name)]
        periods = months or [name for name in names if dates.QUARTER.fullmatch(name)]
        requested = self.reading.columns or self.layout.values
        if len(periods) != (12 if months else 4) or set(requested).difference(["value"]):
            return table
        others = [column for column in table.columns if column.name not in periods]
        years = [column.name for column in others if dates.holds_years(column)]
        if not years:
            return table
        ids = [column.name for column in others if column.is_text or column.name in self.layout.ids]
        used = {years[0], *ids}
        self.reading.report.skip_columns(col.name for col in others if col.name not in used)

        def long_rows() -> Iterator[Record]:
            for origin, record in table.rows:
                year = text_of(record.get(years[0]))
                if not YEAR.fullmatch(year):
                    self.reading.report.skip("no time", origin, list(record.values()))
                    continue
                for period in periods:
                    cells = {"date": f"{year} {period}", "value": record.get(period)}
                    yield origin, {name: record.get(name) for name in ids} | cells

        long = table.records.replaced_by(long_rows(), names=("date", *ids, "value"))
        return TypedTable(long, self.reading)

    def _add_table(self, table: TypedTable, default_name: Key) -> None:
        """Read a table. `default_name` names its series if it has no id column."""
        if self._tables:
            self._match_first_table(table)
        else:
            self._first_path = table.path
            self._infer_layout(table)
        if self.layout.time:
            table = self._rows_with_times(table)
        if not len(table):
            return
        roles = self.layout.roles(table)
        table.assign(roles, "a series a row" if self.layout.steps else "")
        self._origins.append(table.rows.origin(0))
        if self.layout.steps:
            self._tables.append(self._read_series_rows(table, roles["series id"], roles["step"]))
        else:
            rows = self._read_step_rows(table, roles["series id"], roles["time"], default_name)
            self._tables.append(rows)

    def _infer_layout(self, table: TypedTable) -> None:
        if table.records.kind is Kind.BY_A_WORD and _holds_unsplit_cells(table.columns[-1]):
            raise BadInput(
                f"{table.path}: its lines do not split into the same columns. If a header "
                "names each column, give its line with --headerRow. Otherwise replace any notes "
                "above the rows by such a header:\n  date sales\n  2024-01-01 17\n  2024-01-02 21"
            )
        if not (self.reading.columns or self.reading.dialect.decimal) and _may_be_decimals(table):
            raise FlagNeeded(
                f"{table.path}: its commas may separate two columns, or the decimals of one",
                "add --decimal . for two columns, or --decimal , for one",
                "decimal",
                {".": "Two columns", ",": "Decimals"},
            )
        if not self.layout.time and (time := dates.time_columns(table.columns)):
            table = table.where(_has_time(time[0]))  # A row of totals has no say in the layout.
        requested = self.layout.adapted(table) if self._of_a_model else self.layout
        requested = replace(requested, values=self.reading.columns or requested.values)
        ignores_time = self.reading.dialect.date_format == dates.NO_DATES
        is_untimed_model = self._of_a_model and not self.layout.time
        self.layout = infer_layout(requested, table, not (ignores_time or is_untimed_model))
        if ignores_time:
            self.layout = replace(self.layout, time=())

    def _match_first_table(self, table: TypedTable) -> None:
        """Check that a later table has the first one's columns. Its step columns may differ."""
        layout = self.layout
        names = [column.name for column in table.columns]
        if layout.steps:
            start = names.index(layout.steps[0]) if layout.steps[0] in names else len(layout.ids)
            self.layout = replace(layout, steps=names[start:])
        required = {*layout.time, *layout.ids}
        if not layout.known:  # A file of future covariates needs no targets.
            required.update(layout.values)
        if absent := required.difference(names):
            raise BadInput(f"{table.path}: has no {min(absent)!r}, unlike the first; add it")

    def _rows_with_times(self, table: TypedTable) -> TypedTable:
        """Skip the rows whose time has no digit, such as a total or a remark below the table."""
        time = self.layout.roles(table)["time"][0]
        has_time = _has_time(time)
        if has_time.all():
            return table
        # Empty cells below the last time belong to remarks, and so do not count.
        above_last = itertools.islice(time.texts(), np.flatnonzero(has_time).max(initial=0))
        blank_rows = [row for row, cell in enumerate(above_last) if not cell]
        if len(blank_rows) > max(MAX_BLANK_TIMES * has_time.sum(), 2):
            raise BadInput(
                f"{table.rows.origin(blank_rows[0])}: {time.name!r} is empty, as in "
                f"{len(blank_rows):,} rows; fill it in, or give --dateFormat {dates.NO_DATES} to "
                "read the rows as steps"
            )
        for origin, record in itertools.compress(table.rows, ~has_time):
            self.reading.report.skip("no time", origin, list(record.values()))
        return table.where(has_time)

    def _read_step_rows(
        self, table: TypedTable, ids: list[Column], time: list[Column], default_name: Key
    ) -> Observations:
        """Read rows that each hold one time step."""
        lines = np.array(table.rows.lines)
        series, times = np.empty((2, len(table)), np.int32)
        strides = np.ones_like(lines)
        if len(table.records.names) == 1:  # In a bare column, a blank line is a missing value.
            strides[1:] = np.diff(lines)
        for key, rows in table.groups(ids).items():
            series[rows] = index = self._series[key or default_name]
            times[rows] = self._advance(index, strides[rows])
        if time:
            times = self._times.encode(table.keys(time))
        return Observations(series, times, self._features(table), lines)

    def _features(self, table: TypedTable) -> np.ndarray:
        """Return the targets and covariates, which are missing if the table lacks their column."""
        layout = self.layout
        by_name = {column.name: column for column in table.columns}
        names = [*layout.values, *layout.known, *layout.past]
        features = np.full((len(table), layout.width(names)), np.nan)
        start = 0
        for name in names:
            column = by_name.get(name) or Column((name,), [], table.rows)
            levels = layout.levels.get(name)
            values = self._one_hot(column, levels) if levels else table.numbers([column])
            features[:, start : start + values.shape[1]] = values
            start += values.shape[1]
        return features

    def _one_hot(self, column: Column, levels: list[str]) -> np.ndarray:
        if unseen := set(column.texts()).difference(levels, [""]):
            self.reading.report.warn(
                f"{column.name!r} has {listed(sorted(unseen))}, which the model takes for empty"
            )
        return np.array(list(column.texts()))[:, None] == levels

    def _read_series_rows(
        self, table: TypedTable, ids: list[Column], steps: list[Column]
    ) -> Observations:
        """Read rows that each hold a series. Trailing empty cells are not missing values."""
        values = table.numbers(steps, are_steps=True)
        lengths = np.array([max(end_of(row), 1) for row in values])
        is_kept = np.arange(len(steps)) < lengths[:, None]
        series = self._series.encode(
            key or (str(next(self._row_numbers)),) for key in table.keys(ids)
        )
        if all(DATE.match(step.name) or YEAR.fullmatch(step.name) for step in steps):
            step_times = self._times.encode((step.name,) for step in steps[: lengths.max()])
            times = [step_times[:length] for length in lengths]
        else:
            strides = (np.ones(length, np.int32) for length in lengths)
            times = list(map(self._advance, series.tolist(), strides))
        lines = np.repeat(table.rows.lines, lengths)
        return Observations(
            series.repeat(lengths), np.concatenate(times), values[is_kept][:, None], lines
        )

    def _advance(self, series: int, strides: np.ndarray) -> np.ndarray:
        """Extend a series that has no times by some rows, and return their steps."""
        steps: np.ndarray = self._last_steps.get(series, 0) + strides.cumsum(dtype=np.int32)
        self._last_steps[series] = steps[-1]
        return steps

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
        if self.layout.time and times.are_dates:
            description = dates.describe(times, rows.times[:SUMMARY_ROWS])
            self.reading.report.summary.as_parsed.setdefault(self.layout.time[0], description)
        return times._replace(utc=times.utc[rows.times], local=times.local[rows.times])

    def _locator(self, rows: Observations) -> Callable[[int], tuple[str, str]]:
        """Return a function that gives a row's origin, and its time as it was written."""
        table_ends = np.cumsum([len(table.series) for table in self._tables])
        times = list(self._times)

        def locate(row: int) -> tuple[str, str]:
            first_origin = self._origins[np.searchsorted(table_ends, row, "right")]
            origin = on_line(first_origin, rows.lines[row])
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


def _may_be_decimals(table: TypedTable) -> bool:
    """Return whether a table with no header has lines such as `201,5`, and no row numbers."""
    if table.records.names != ("1", "2") or table.records.delimiter != ",":
        return False
    wholes, fractions = table.columns
    has_points = any("." in cell for cell in wholes.filled)
    may_be_wholes = wholes.type is Type.NUMBER and not (has_points or wholes.is_counter)
    return may_be_wholes and all(map(str.isdecimal, fractions.filled))


def _has_time(column: Column) -> np.ndarray:
    return np.fromiter((bool(DIGIT.search(cell)) for cell in column.texts()), bool)
