"""Puts rows on a regular grid of times, and refuses times that do not fit one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rnn7.data.questions import FlagNeeded
from rnn7.data.reading import Reading, line_of
from rnn7.data.series.dates import NO_DATES, Times
from rnn7.data.series.frequency import (
    COUNT,
    DAY,
    HOUR,
    MINUTE,
    MONTHS,
    SECONDS,
    Frequency,
    infer_frequency,
    parse_frequency,
)
from rnn7.system.errors import BadInput

MAX_STEPS_PER_ROW = 20  # With more, nearly all the values of a panel would be missing.
MAX_OUTLYING_TIMES = 2  # So few times beyond a long gap are probably mistyped.
MIN_OUTLYING_GAP = 12  # in steps
MIN_SHARE_ON_GRID = 0.8  # of the times, for an inferred frequency to aggregate by
CLOCK_CHANGE_MONTHS = (3, 4, 9, 10, 11)  # in which some country sets its clocks back


@dataclass(frozen=True)
class Timeline:
    """Rows of observations in the order of the files. Each array has an entry for each row."""

    series: np.ndarray
    splits: np.ndarray  # 0 for training rows, and then counting up
    times: Times
    has_times: bool  # If not, the times are the numbers of the steps.
    takes_id_column: bool  # Only training has that flag, so only its messages may advise it.
    values: np.ndarray  # [rows, targets + covariates]
    num_targets: int
    reading: Reading
    path: str
    locate: Callable[[int], tuple[str, str]]  # gives a row's origin, and its time as written

    def frequency(self, expected: Frequency | None) -> Frequency:
        """Obey --frequency or infer one, and check it against a model's if one is `expected`."""
        dialect = self.reading.dialect
        utc, local, are_dates, date_format = self.times
        if expected and expected.unit != COUNT and not are_dates:
            raise BadInput(
                f"{self.path}: has no column of dates, and the model was trained with dates at a "
                f"frequency of {expected}; add one, as in\n  date,value\n  2024-01-01,17"
            )
        has_offsets = bool((utc != local).any())
        # Opening hours and days follow the local clock, but a series of all 24 hours follows UTC.
        local_hours, utc_hours = (len(np.unique(times % DAY // HOUR)) for times in (local, utc))
        fits_local = local_hours <= utc_hours and local_hours < 24
        frequency = self._frequency_of(local, expected)
        has_times_of_day = frequency.has_times_of_day
        if has_times_of_day:
            is_local = fits_local if has_offsets else bool(dialect.time_zone)
            is_local = expected.is_local if expected else is_local
        else:
            is_local = fits_local or frequency.unit == MONTHS or bool(dialect.frequency)
        if has_offsets and not is_local:
            frequency = self._frequency_of(utc, expected)
            if dialect.time_zone or not expected or expected.zone or not has_times_of_day:
                frequency = replace(frequency, zone=dialect.time_zone or self._last_offset())
        if dialect.time_zone and not are_dates:
            raise BadInput(f"--timeZone: the times in {self.path} are not dates; leave it out")
        is_local = is_local and has_times_of_day
        return replace(frequency, is_local=is_local, date_format=date_format)

    def grid(self, frequency: Frequency) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each series' first position and length, and the values [steps, columns]."""
        dialect = self.reading.dialect
        times = self._clock(frequency)
        if dialect.frequency and (dialect.aggregate or not frequency.has_times_of_day):
            self._check_last_period(times, frequency)
            times = frequency.period_labels(times)
        positions = frequency.positions(times)
        has_target = ~np.isnan(self.values[:, : self.num_targets]).all(axis=1)
        rows = self._without_stray_rows(frequency, times)
        rows = rows[np.lexsort((~has_target[rows], positions[rows], self.series[rows]))]
        self.refuse_leaks(positions, rows[has_target[rows]])
        if not dialect.aggregate:
            rows = self._without_duplicates(rows, positions, has_target, frequency)
        if not dialect.frequency:
            self._refuse_outlying_times(rows, positions)

        series = self.series[rows]
        count = self.series.max() + 1
        firsts = np.full(count, positions.max())
        lasts = np.full(count, positions.min())
        np.minimum.at(firsts, self.series, positions)
        np.maximum.at(lasts, self.series, positions)
        last_observed = positions[has_target].max(initial=positions.min())
        if dialect.aggregate == "sum":  # A series with no recent rows has been 0 since.
            lasts = np.maximum(lasts, last_observed)
        lengths = lasts - firsts + 1
        num_values = lengths.sum(dtype=float) * self.num_targets
        is_asked_for = dialect.aggregate == "sum" and num_values <= self.reading.max_summed_values
        if lengths.sum() > MAX_STEPS_PER_ROW * len(rows) and not is_asked_for:
            raise BadInput(
                f"{self.path}: at a frequency of {frequency}, nearly all its rows are missing; "
                "check its first and last times, or give a longer --frequency and --aggregate mean"
            )
        shifts = lengths.cumsum() - lengths - firsts  # from a position to a row of the grid
        grid_rows = shifts[series] + positions[rows]
        grid = np.full((lengths.sum(), self.values.shape[1]), np.nan)
        if dialect.aggregate == "sum":
            is_past = np.arange(len(grid)) - shifts.repeat(lengths) <= last_observed
            grid[is_past, : self.num_targets] = 0
        if np.diff(grid_rows).all():
            for column in range(grid.shape[1]):  # All at once would need a copy of the values.
                grid[grid_rows, column] = self.values[rows, column]
        else:
            grid[np.unique(grid_rows)] = self._combine(rows, grid_rows)
        return firsts, lengths, grid

    def check_absent_rows(self, frequency: Frequency) -> None:
        """Ask what an absent row means, if many are absent and no value is 0, as in sales."""
        targets = self.values[:, : self.num_targets]
        targets = targets[~np.isnan(targets)]
        if self.reading.dialect.aggregate or frequency.unit == COUNT or not len(targets):
            return
        times = self._clock(frequency)
        gaps = self._intervals(frequency.positions(times)) > 1
        if len(gaps) and gaps.mean() > 0.1 and targets.min() > 0:
            problem = (
                f"{self.path}: {gaps.mean():.0%} of its rows follow a step with no row, and no "
                "value is 0. If such a step is 0, give --aggregate sum"
            )
            are_counts = targets.min() == 1 and not (targets % 1).any()
            if are_counts or gaps.mean() > 0.4:
                raise BadInput(f"{problem}; if its value is unknown, give --aggregate mean")
            self.reading.report.warn(problem)

    def _clock(self, frequency: Frequency) -> np.ndarray:
        """Return the times in UTC or by the local clock, whichever the frequency counts in."""
        in_utc = frequency.zone or (frequency.has_times_of_day and not frequency.is_local)
        return self.times.utc if in_utc else self.times.local

    def _combine(self, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Return the values of each distinct step, by --aggregate or else by their mean."""
        import pandas

        aggregate = self.reading.dialect.aggregate
        by_time = np.argsort(self.times.utc[rows], kind="stable")
        groups = pandas.DataFrame(self.values[rows[by_time]]).groupby(steps[by_time])
        combined = np.array(groups.last() if aggregate == "last" else groups.mean())
        if aggregate == "sum":  # Covariates, such as prices, are still averaged.
            targets = slice(self.num_targets)
            combined[:, targets] = groups.sum(min_count=1).to_numpy()[:, targets]
        return combined

    def _check_last_period(self, times: np.ndarray, frequency: Frequency) -> None:
        """Warn if the rows end within a step that is summed, which then looks like a fall."""
        intervals = self._intervals(times)
        if self.reading.dialect.aggregate == "sum" and len(intervals):
            last_and_next = times.max() + np.array([0, intervals.max()])
            if not np.ptp(frequency.period_labels(last_and_next)):
                origin, time = self.locate(int(times.argmax()))
                self.reading.report.warn(
                    f"{origin}: the rows end at {time}, within a step, so its sum is too low"
                )

    def _intervals(self, times: np.ndarray) -> np.ndarray:
        """Return the differences between the consecutive distinct times of each series."""
        order = np.lexsort((times, self.series))
        intervals = np.diff(times[order])
        return intervals[(np.diff(self.series[order]) == 0) & (intervals > 0)]

    def _frequency_of(self, times: np.ndarray, expected: Frequency | None) -> Frequency:
        dialect = self.reading.dialect
        are_dates = self.times.are_dates
        intervals = self._intervals(times)
        if dialect.frequency:
            frequency = parse_frequency(dialect.frequency, times, are_dates)
            if "frequency" in dialect.remembered:
                self._refuse_longer_steps(frequency, times)
        elif expected and not len(intervals):
            return replace(expected, zone="")
        elif not self.has_times:
            frequency = Frequency()
        else:
            frequency = infer_frequency(np.unique(times), intervals, are_dates, self.path)
            errors = abs(frequency.times(frequency.positions(times)) - times)
            is_irregular = np.mean(errors <= frequency.step / 20) < MIN_SHARE_ON_GRID
            if dialect.aggregate and frequency.unit == SECONDS and is_irregular:
                raise BadInput(
                    f"{self.path}: its times are irregular, so --aggregate needs a step; add "
                    "one, such as --frequency D or --frequency h"
                )
            if dialect.aggregate == "sum":  # A step with no row is then 0, even at weekends.
                frequency = replace(frequency, open=())
        if expected is None or expected == Frequency():  # A model of bare steps fits any times.
            return frequency
        are_counts = expected.unit == COUNT and frequency.unit == COUNT
        if not are_counts and (frequency.unit, frequency.step) != (expected.unit, expected.step):
            raise FlagNeeded(
                f"{self.path}: its frequency is {frequency}, and the model's is {expected}",
                "give a table at the model's frequency, or resample it with --frequency and "
                "--aggregate",
                "frequency",
                {},
            )
        # A short table cannot show which days or hours never occur, but the model knows.
        fits_expected = np.array_equal(expected.times(expected.positions(times)), times)
        if fits_expected and (expected.open or expected.on_workdays):
            return replace(expected, zone="")
        return replace(frequency, on_workdays=frequency.on_workdays and expected.on_workdays)

    def _refuse_longer_steps(self, frequency: Frequency, times: np.ndarray) -> None:
        """Refuse a table whose rows are evenly spaced, but by several of the model's steps."""
        gaps = self._intervals(frequency.positions(times))
        if len(gaps) > 2 and gaps.min() > 1 and np.ptp(gaps) <= gaps.min() / 8:  # Months vary so.
            raise BadInput(
                f"{self.path}: has a row for every {gaps.min():g} of the model's steps of "
                f"{frequency}; give a table at that frequency or, if the steps between really "
                f"have no rows, add --frequency {self.reading.dialect.frequency}"
            )

    def _last_offset(self) -> str:
        """Return the UTC offset of the latest row, such as `-05:00`."""
        latest = self.times.utc.argmax()
        offset = round((self.times.local[latest] - self.times.utc[latest]) / MINUTE)
        hours, minutes = divmod(abs(offset), 60)
        return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"

    def _skip(self, rows: np.ndarray, reason: str) -> None:
        """Report rows of the latest split. The others were reported when they were added."""
        for row in np.sort(rows[self.splits[rows] == self.splits[-1]]):
            self.reading.report.skip(reason, *self.locate(row))

    def _without_stray_rows(self, frequency: Frequency, times: np.ndarray) -> np.ndarray:
        """Return the rows, without the few at times of the week that otherwise never occur."""
        is_stray = frequency.skips(times)
        for split in np.unique(self.splits[is_stray]):
            in_split = self.splits == split
            if is_stray[in_split].mean() > 0.05:
                origin, time = self.locate(int((is_stray & in_split).argmax()))
                source = "the training data" if split else "the frequency"
                raise BadInput(
                    f"{origin}: {time} is at a time of the week that {source} never has; remove "
                    "such rows, or give a --frequency that has it, such as D or h"
                )
        self._skip(np.flatnonzero(is_stray), "at a time of the week that is otherwise closed")
        return np.flatnonzero(~is_stray)

    def refuse_leaks(self, positions: np.ndarray, rows: np.ndarray) -> None:
        """Check that, among some rows, each series' splits follow one another in time."""
        if not self.splits[-1]:
            return
        rows = rows[np.lexsort((positions[rows], self.series[rows]))]
        same_series = np.diff(self.series[rows]) == 0
        split_changes = np.diff(self.splits[rows])
        same_step = np.diff(positions[rows]) == 0
        leaks = same_series & ((split_changes < 0) | (same_step & (split_changes != 0)))
        if leaks.any():
            index = leaks.argmax()
            earlier_split, later_split = map(self.locate, sorted(rows[index : index + 2]))
            raise BadInput(
                f"{later_split[0]}: {later_split[1]} is held out, but is not after "
                f"{earlier_split[1]} ({earlier_split[0]}). A forecaster's validation and test "
                "rows must come after its training rows, in that order; split them by time, or "
                "give all rows as one table, with --splitRows or --validFraction"
            )

    def _without_duplicates(
        self, rows: np.ndarray, positions: np.ndarray, has_target: np.ndarray, frequency: Frequency
    ) -> np.ndarray:
        """Allow a second row in a step only if it has no value, or if the clocks were set back."""
        same_step = (np.diff(self.series[rows]) == 0) & (np.diff(positions[rows]) == 0)
        earlier = rows[:-1][same_step]
        later = rows[1:][same_step]
        is_empty = ~has_target[later] & has_target[earlier]
        is_empty |= np.isnan(self.values[later]).all(axis=1)
        empty = later[is_empty]
        self._skip(empty, "no value, in the step of another row")
        earlier = earlier[~is_empty]
        later = later[~is_empty]
        if len(later):
            origin, time = self.locate(later[0])
            is_same_time = self.times.utc[earlier] == self.times.utc[later]
            is_third_row = np.isin(earlier, later)
            is_clock_change = is_same_time & ~is_third_row & self._may_repeat(later, frequency)
            if not is_clock_change.all():
                index = is_clock_change.argmin()
                first, second = sorted((earlier[index], later[index]))
                origin, time = self.locate(second)
                whose = "the training data's frequency, " if self.splits[second] else ""
                problem = f"falls in one step of {whose}{frequency}"
                advice = ", and any --frequency, such as D"
                if not self.times.are_dates:
                    advice = (
                        ". If that column is only a part of the time, such as a month with no "
                        f"year, give --dateFormat {NO_DATES} to read the rows as steps"
                    )
                remedy = (
                    "with --idColumn" if self.takes_id_column else "by giving each its own file"
                )
                raise FlagNeeded(
                    f"{origin}: {time} {'occurs twice' if is_same_time[index] else problem}, with "
                    f"line {line_of(self.locate(first)[0])}",
                    f"tell the series apart {remedy}, or combine a step's rows with "
                    f"--aggregate sum, mean or last{advice}",
                    "aggregate",
                    {"sum": "Add such rows up", "mean": "Average them", "last": "Keep the last"},
                )
            self.reading.report.warn(
                f"{origin}: {time} occurs twice, as when clocks are set back, so the two values "
                "of each such time are averaged"
            )
        return rows[~np.isin(rows, empty)]

    def _may_repeat(self, rows: np.ndarray, frequency: Frequency) -> np.ndarray:
        """Return for each row whether clocks may have shown its time twice."""
        import pandas

        if frequency.unit != SECONDS or frequency.step > HOUR:
            return np.zeros(len(rows), bool)
        times = pandas.to_datetime(self.times.local[rows], unit="s")
        if zone := self.reading.dialect.time_zone:
            return np.asarray(times.tz_localize(zone, "NaT", "shift_forward").isna())
        is_sunday_night = (times.day_name() == "Sunday") & (times.hour <= 3)
        return np.asarray(is_sunday_night & times.month.isin(CLOCK_CHANGE_MONTHS))

    def _refuse_outlying_times(self, rows: np.ndarray, positions: np.ndarray) -> None:
        """Refuse a first or last time that lies far from all the others, like a mistyped year."""
        distinct = np.unique(positions[rows])
        gaps = np.diff(distinct)
        if len(gaps) <= 2 * MAX_OUTLYING_TIMES:
            return
        index = int(gaps.argmax())
        second_longest, longest = np.sort(gaps)[-2:]
        is_long = longest > max(MIN_OUTLYING_GAP, 3 * second_longest, len(distinct) / 10)
        is_first = index < MAX_OUTLYING_TIMES
        if is_long and (is_first or len(gaps) - index <= MAX_OUTLYING_TIMES):
            outlier = distinct[index if is_first else index + 1]
            origin, time = self.locate(int((positions == outlier).argmax()))
            raise BadInput(
                f"{origin}: {time} is {longest:,} steps {'before' if is_first else 'after'} the "
                "other times; fix it or, if it is right, give the step with --frequency, such as "
                "D or MS"
            )
