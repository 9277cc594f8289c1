"""From tables of numbers to a panel: wide, long, a series a row, or one bare column."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rnn7.data.files import Document
from rnn7.data.reading import Reading, line_of
from rnn7.data.records import formats
from rnn7.data.records.columns import Column
from rnn7.data.records.header import OVER_NUMBERS, YEAR
from rnn7.data.records.named import Record, Records, records_of
from rnn7.data.series import dates
from rnn7.data.series.frequency import COUNT, Frequency, clock_of
from rnn7.data.series.layout import Layout, settled
from rnn7.data.series.numbers import numbers
from rnn7.data.series.panel import Panel, end_of
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

CELLS_AT_ONCE, CELLS_TO_JUDGE = 2**18, 2**20
MOST_GAPS = 20  # for each value


class Rows(NamedTuple):
    """A file's, in its own order."""

    ids: np.ndarray  # numbers of the series' names
    times: np.ndarray  # numbers of the distinct times, or else places in the file
    numbers: np.ndarray  # [rows, values + inputs]
    lines: np.ndarray


class Numbered(dict[Any, int]):
    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]


class Tables:
    """Gathers files. A series that has no times goes on where it ended in the file before."""

    def __init__(self, asked: Layout, reading: Reading, of_a_model: bool = False) -> None:
        self.layout, self.reading, self._of_a_model = asked, reading, of_a_model
        self._ids, self._times, self._parts = Numbered(), Numbered(), list[Rows]()
        self._places: list[str] = []  # of each part, less the number of its line
        self._ends = dict[int, int]()  # of each series that has no times

    def add(self, documents: Sequence[Document]) -> None:
        """The fullest file shows the layout; one of future inputs has no values."""
        for document in sorted(documents, key=lambda it: -it.stored_size * bool(self.layout.known)):
            name = formats.evident_format(document, self.reading) or "table"
            for records in records_of(document, name, self.reading):
                self._add(records, (document.name.stem,) if len(documents) > 1 else ())
        if not self._parts:
            raise BadInput(f"{documents[0].path}: holds no rows; check the file")

    def panel(self, clock: Frequency | None = None) -> Panel:
        """`clock` is a model's, which the data must keep."""
        rows = Rows(*map(np.concatenate, zip(*self._parts, strict=True)))
        times, are_dates, series = rows.times.astype(float), False, list(self._ids)
        if not self.layout.ids and 10 * len(self._times) > 9 * len(times):
            rows, series = rows._replace(ids=0 * rows.ids), [()]  # its files follow one another
        if self._times:
            firsts = np.unique(rows.times, return_index=True)[1]
            distinct, are_dates = dates.seconds(
                list(self._times), self.layout.time, lambda it: self._origin(firsts[it], rows)
            )
            times = distinct[rows.times]
        order = np.lexsort((times, rows.ids))
        ids, times = rows.ids[order], times[order]
        gaps = np.diff(times)[(is_within := np.diff(ids) == 0)]
        self._refuse_twins(is_within & (np.diff(times) == 0), order, rows, "stands twice")
        clock = self._clock(clock, times, gaps, are_dates)
        positions = clock.positions(times)
        self._refuse_twins(
            is_within & (np.diff(positions) == 0), order, rows, f"falls in one step of {clock}"
        )
        starts = np.flatnonzero(np.append(True, ~is_within))
        firsts = positions[starts]
        lengths = positions[np.append(starts[1:], len(ids)) - 1] - firsts + 1
        if lengths.sum() > MOST_GAPS * len(ids):
            raise BadInput(
                f"{self._places[0].partition(', ')[0]}: at a step of {clock}, nearly all its rows "
                "are missing; check its first and last times, or resample it to even steps"
            )
        grid = np.full((lengths.sum(), rows.numbers.shape[1]), np.nan)
        places = np.empty(len(order), int)
        places[order] = (lengths.cumsum() - lengths - firsts)[ids] + positions
        grid[places] = rows.numbers
        columns, count = self.layout.values or [""], max(len(self.layout.values), 1)
        names = [
            "/".join(filter(None, [*name, column * (count > 1 or not any(name))])) or "1"
            for column in columns
            for name in series
        ]
        inputs = np.tile(grid[:, count:].astype(np.float32), (count, 1))
        firsts, lengths = np.tile(firsts, count), np.tile(lengths, count)
        return Panel(names, clock, firsts, lengths, grid[:, :count].T.ravel(), inputs)

    def _add(self, records: Records, file: tuple[str, ...]) -> None:
        """`file` names the series of a table that does not."""
        if self._parts:
            columns = self._check_like_the_first(records)
        else:
            records = records.widened(CELLS_TO_JUDGE)
            columns, path = records.columns(), records.document.path
            asked = self.layout.adapted(columns, path) if self._of_a_model else self.layout
            values = self.reading.columns or asked.values
            self.layout = settled(replace(asked, values=values), columns, path)
        layout, report = self.layout, self.reading.report
        report.found(records.document, f"{records.kind}{', a series a row' * bool(layout.steps)}")
        used = layout.columns
        unused = (it for it in columns if it.name not in used)
        report.leave_columns(it.name for it in unused if it.filled or not it.name.isdecimal())
        report.warnings = {it: None for it in report.warnings if not it.endswith(OVER_NUMBERS)}
        if list(layout.values) == ["1", "2"] and all(it.example.isdecimal() for it in columns):
            report.warn("it is read as two series; if its commas mark decimals, make them points")
        rows = self._timed(iter(records))
        while some := list(itertools.islice(rows, CELLS_AT_ONCE // len(used) + 1)):
            self._places.append(some[0][0].rstrip("0123456789"))
            self._parts.append(
                self._by_row(some, records)
                if layout.steps
                else self._by_column(some, records, file)
            )

    def _check_like_the_first(self, records: Records) -> list[Column]:
        """Returns its columns. With a series a row, it has steps of its own."""
        layout, columns = self.layout, records.columns()
        if layout.steps:
            first = layout.steps[0]
            before = records.names.index(first) if first in records.names else len(layout.ids)
            self.layout = replace(layout, steps=records.names[before:])
        wanted = {*layout.time, *layout.ids, *(() if layout.known else layout.values)}
        if lacking := wanted.difference(each.name for each in columns):
            raise BadInput(
                f"{records.document.path}: has no {min(lacking)!r}, unlike the first; add it"
            )
        return columns

    def _timed(self, records: Iterator[Record]) -> Iterator[Record]:
        """Such as a total, or a remark, below the table."""
        for origin, record in records:
            if all(re.search(r"\d", _text(record.get(each))) for each in self.layout.time[:1]):
                yield origin, record
            else:
                self.reading.report.skip("no time", origin, list(record.values()))

    def _by_column(self, some: list[Record], records: Records, file: tuple[str, ...]) -> Rows:
        layout, lines = self.layout, _lines(some)
        cells = {
            name: [_text(it.get(name)) for _, it in some]
            for name in {*layout.ids, *layout.time, *layout.values, *layout.known, *layout.past}
        }
        names = (
            zip(*map(cells.__getitem__, layout.ids), strict=True)
            if layout.ids
            else [file] * len(some)
        )
        ids = np.fromiter(map(self._ids.__getitem__, names), np.int32)
        if layout.time:
            moments = zip(*map(cells.__getitem__, layout.time), strict=True)
            times = np.fromiter(map(self._times.__getitem__, moments), np.int32)
        else:  # in a bare column a blank line is a gap
            jumps = (
                np.diff(lines, prepend=lines[0] - 1) if len(records.names) == 1 else [1] * len(ids)
            )
            times = np.array(
                [self._advance(*each) for each in zip(ids.tolist(), jumps, strict=True)], np.int32
            )
        columns: list[np.ndarray] = []
        for name in (*layout.values, *layout.known, *layout.past):
            if levels := layout.levels.get(name):
                columns += [np.array(cells[name]) == each for each in levels]
                if unseen := set(cells[name]).difference(levels, [""]):
                    self.reading.report.warn(
                        f"{name!r} has {listed(sorted(unseen))}, which the model takes for empty"
                    )
            else:
                columns.append(numbers(cells[name], [it for it, _ in some], records.kind))
        return Rows(ids, times, np.stack(columns, axis=1, dtype=float), lines)

    def _by_row(self, some: list[Record], records: Records) -> Rows:
        """A row's empty cells at its end are no gaps."""
        steps, parts = self.layout.steps, list[Rows]()
        are_dated = all(dates.DATE.match(it) or YEAR.fullmatch(it) for it in steps)
        for (origin, record), line in zip(some, _lines(some), strict=True):
            name = tuple(_text(record.get(it)) for it in self.layout.ids) or (str(len(parts) + 1),)
            values = numbers(
                [_text(record.get(it)) for it in steps], [origin] * len(steps), records.kind
            )
            values = values[: max(end_of(values), 1)]
            number, count = self._ids[name], len(values)
            if are_dated:
                times = np.array([self._times[each,] for each in steps[:count]])
            else:
                times = np.arange(1 - count, 1) + self._advance(number, count)
            parts.append(Rows(np.full(count, number), times, values[:, None], np.full(count, line)))
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def _advance(self, series: int, steps: int) -> int:
        self._ends[series] = self._ends.get(series, 0) + steps
        return self._ends[series]

    def _clock(
        self, known: Frequency | None, times: np.ndarray, gaps: np.ndarray, are_dates: bool
    ) -> Frequency:
        path = self._places[0].partition(", ")[0]
        if known and not len(gaps):
            return known
        own = clock_of(np.unique(times), gaps, are_dates, path) if self._times else Frequency()
        if known is None:
            return own
        if (own.unit, own.step) != (known.unit, known.step) and not (
            known.unit == own.unit == COUNT
        ):
            raise BadInput(
                f"{path}: its step is {own}, and the model's is {known}; give such a table"
            )
        is_closed_alike = np.array_equal(known.times(known.positions(times)), times)
        return known if known.open and is_closed_alike else own

    def _refuse_twins(self, are_twins: np.ndarray, order: np.ndarray, rows: Rows, how: str) -> None:
        if are_twins.any():
            place = int(are_twins.argmax())
            first, second = sorted(order[place : place + 2])
            time = " ".join(list(self._times)[rows.times[second]]) if self._times else "its step"
            raise BadInput(
                f"{self._origin(second, rows)}: {time} {how}, with line {rows.lines[first]}; "
                "remove one, add them up, or tell the series apart with --idColumn"
            )

    def _origin(self, row: int, rows: Rows) -> str:
        part = np.searchsorted(np.cumsum([len(each.ids) for each in self._parts]), row, "right")
        return f"{self._places[part]}{rows.lines[row]}"


def describe(panel: Panel, layout: Layout) -> list[str]:
    """For the report."""
    ends, clock = panel.ends(), panel.clock
    first, last = clock.labels(np.array([panel.firsts.min(), (panel.firsts + ends).max() - 1]))
    gaps = {
        name: int(np.isnan(it[:end]).sum())
        for name, it, end in zip(panel.names, panel.each(), ends, strict=True)
    }
    holed = listed(f"{name} ({count:,})" for name, count in gaps.items() if count)
    time = "+".join(layout.time) or ("the columns" if layout.steps else "the order of the rows")
    lengths = " to ".join(dict.fromkeys(f"{each:,}" for each in (ends.min(), ends.max())))
    inputs = {"known ahead": layout.known, "known so far": layout.past}
    return [
        f"Time: {time}, from {first} to {last}, at a step of {clock}",
        f"Series: {len(ends):,} of {lengths} steps: {listed(panel.names)}",
        f"Gaps, which are masked: {holed}" if holed else "Gaps: none",
        *(f"Inputs {how}: {listed(names)}" for how, names in inputs.items() if names),
    ]


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _lines(some: Sequence[Record]) -> np.ndarray:
    return np.array([line_of(origin) for origin, _ in some], np.int32)
