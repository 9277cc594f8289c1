"""The frequency of a series, which maps its times to consecutive integer positions."""

import math
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from rnn7.system.errors import BadInput

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
SHORTEST_MONTH = 28 * DAY
YEAR = 365.2425 * DAY
FIRST_MONDAY = 4 * DAY  # of 1970
UNIT_NAMES = {WEEK: "week", DAY: "day", HOUR: "hour", MINUTE: "minute"}
# It takes four working weeks of data to show that a time of the week never occurs.
MIN_SPAN_FOR_WEEKLY_PATTERN = 4 * WEEK - 3 * DAY
MIN_WEEKS_OF_PATTERN = 3
STRAY_RATIO = 8  # A time of the week is stray if the usual one occurs so many times as often.
MAX_STRAY_SHARE = 0.02
MAX_ROUNDING = 0.1  # of a time that is a plain number, in steps
MONTH_END = 31
WORKDAYS = (0, 1, 2, 3, 4)
MONTHS_BY_LETTER = {"M": 1, "Q": 3, "Y": 12}  # in pandas' aliases

COUNT = "count"
SECONDS = "seconds"
MONTHS = "months"


@dataclass(frozen=True)
class Frequency:
    """Times are seconds since 1970, or plain numbers if the unit is COUNT.

    Times of the week that never occur, such as weekends, have no position, so they are not
    counted as missing values. Model files store these fields by name.
    """

    unit: str = COUNT
    step: float = 1  # in units
    offset: float = 0  # the time of position 0, in units
    day: int = 1  # of the month, if the unit is MONTHS; a shorter month uses its last day
    open: tuple[int, ...] = ()  # the steps of a week that occur; empty if all do
    second_day: int = 0  # of the month, if the step is half a month
    on_workdays: bool = False  # whether a month's day moves off a weekend, as in pandas' BME
    is_local: bool = False  # whether times of day with UTC offsets are taken by the local clock
    zone: str = ""  # If it is given, the times are in UTC, and their labels are in this zone.
    date_format: str = ""  # of the training data; it decides if a later table fits several

    def to_header(self) -> dict[str, Any]:
        """Leave out the later fields that are unused, so that stored runs keep their digest."""
        first_fields = ("unit", "step", "offset", "day", "open")
        return {
            name: value for name, value in asdict(self).items() if value or name in first_fields
        }

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        return replace(cls(**header), open=tuple(header["open"]))

    def positions(
        self, times: np.ndarray, rounding: Callable[[np.ndarray], np.ndarray] = np.rint
    ) -> np.ndarray:
        """Return each time's nearest position, or the next if that time of week never occurs."""
        units = _months_since_1970(times) if self.unit == MONTHS else times
        if self.second_day:
            last_of_first_half = self.day if self.second_day == MONTH_END else self.second_day - 1
            units = units + 0.5 * (_days_of_month(times) > last_of_first_half)
        steps = rounding(((units - self.offset) / self.step).round(6)).astype(np.int64)
        if not self.open:
            return steps
        weeks, step_of_week = np.divmod(steps, round(WEEK / self.step))
        return weeks * len(self.open) + np.searchsorted(self.open, step_of_week)

    def period_labels(self, times: np.ndarray) -> np.ndarray:
        """Move each time to the label of the period that holds it, as pandas' `resample` does."""
        every_step = replace(self, open=())
        if self.day == MONTH_END or self.step % WEEK == 0:  # These are labelled by their last day.
            midnights = times - (times - self.offset) % DAY if self.unit == SECONDS else times
            return every_step.times(every_step.positions(midnights, np.ceil))
        return every_step.times(every_step.positions(times, np.floor))

    def skips(self, times: np.ndarray) -> np.ndarray:
        """Return for each time whether it is at a time of the week that never occurs."""
        if not self.open:
            return np.zeros(len(times), bool)
        steps = replace(self, open=()).positions(times)
        return ~np.isin(steps % round(WEEK / self.step), self.open)

    def times(self, positions: np.ndarray) -> np.ndarray:
        """Return the time of each position."""
        steps = positions
        if self.open:
            weeks, index = np.divmod(positions, len(self.open))
            steps = weeks * round(WEEK / self.step) + np.array(self.open)[index]
        units = steps * self.step + self.offset
        if self.unit != MONTHS:
            return units
        months = np.floor(units).astype(np.int64).astype("M8[M]")
        last_days = (months + 1).astype("M8[D]") - 1
        days_of_month = np.where(units % 1, self.second_day, self.day)
        days = np.minimum(months.astype("M8[D]") + days_of_month - 1, last_days)
        if self.on_workdays:
            days = np.busday_offset(days, 0, "backward" if self.day == MONTH_END else "forward")
        return days.astype(np.int64) * float(DAY)

    def labels(self, positions: np.ndarray) -> list[str]:
        """Return the time of each position as text: a number, or a date in ISO format."""
        times = self.times(positions)
        if self.unit == COUNT:
            return [f"{time:.12g}" for time in times]
        if self.zone:
            return [str(time) for time in _zoned(times, self.zone)]
        if self.unit == MONTHS or (self.step % DAY == 0 and self.offset % DAY == 0):
            resolution = "D"
        else:
            resolution = "s" if self.step % 1 == 0 else "ms"
        dates = np.rint(1000 * times).astype(np.int64).astype("M8[ms]").astype(f"M8[{resolution}]")
        return [text.replace("T", " ") for text in dates.astype(str)]

    @property
    def has_times_of_day(self) -> bool:
        return self.unit == SECONDS and self.step < DAY

    @property
    def season(self) -> int | None:
        """The seasonal period: the steps in a day, week or year, whichever first holds several."""
        if self.unit == MONTHS:
            return max(int(12 / self.step), 1)
        if self.unit == COUNT or self.step < MINUTE:
            return None
        if self.step > DAY:
            return round(YEAR / self.step)
        if self.step == DAY:
            return len(self.open) or 7
        if not self.open:
            return round(DAY / self.step)
        open_days = {int(step * self.step // DAY) for step in self.open}
        return len(self.open) // len(open_days)

    def __str__(self) -> str:
        if self.unit == COUNT:
            return f"{self.step:g}"
        if self.unit == MONTHS:
            count, name = self.step, "month"
        else:
            size = next((size for size in UNIT_NAMES if self.step % size == 0), 1)
            count, name = self.step / size, UNIT_NAMES.get(size, "second")
        text = f"1 {name}" if count == 1 else f"{count:g} {name}s"
        return f"{text}, of which a week has {len(self.open)}" if self.open else text


def parse_frequency(alias: str, times: np.ndarray, are_dates: bool) -> Frequency:
    """Return the frequency that --frequency names. The times give what the alias leaves open."""
    import pandas

    if not are_dates:
        if not re.fullmatch(r"\d*\.?\d+", alias) or not float(alias):
            raise BadInput(f"--frequency {alias}: the times are not dates; give a number")
        return Frequency(COUNT, float(alias), float(times.min() % float(alias)))
    unknown = BadInput(f"--frequency {alias}: give one such as 15min, h, D, B, W, SMS, MS or QE")
    try:
        offset = pandas.tseries.frequencies.to_offset(alias)
    except ValueError:
        raise unknown from None
    name = offset.rule_code.partition("-")[0]
    if offset.n < 1 or (offset.n > 1 and name in ("B", "bh", "SMS", "SME")):
        raise unknown
    if name == "B":
        return Frequency(SECONDS, DAY, FIRST_MONDAY, open=WORKDAYS)
    if name == "bh":
        hours = tuple(24 * day + hour for day in WORKDAYS for hour in range(9, 17))
        return Frequency(SECONDS, HOUR, FIRST_MONDAY, open=hours)
    if name in ("SMS", "SME"):
        first, second = (1, offset.day_of_month) if name == "SMS" else (15, MONTH_END)
        return Frequency(MONTHS, 0.5, day=first, second_day=second)
    if match := re.fullmatch("(B?)([MQY])([SE])", name):
        business, letter, edge = match.groups()
        months = offset.n * MONTHS_BY_LETTER[letter]
        first = offset.rollforward(pandas.Timestamp(times.min(), unit="s"))
        phase = (12 * (first.year - 1970) + first.month - 1) % months
        day = MONTH_END if edge == "E" else 1
        return Frequency(MONTHS, months, phase, day, on_workdays=bool(business))
    if name == "W":
        step = offset.n * WEEK
    elif name in ("D", "h", "min", "s", "ms"):
        step = pandas.Timedelta(offset.n, name).total_seconds()
    else:
        raise unknown
    phases = np.unique((times - FIRST_MONDAY) % step)
    if len(phases) == 1 and "-" not in alias:  # The times already have this step.
        return Frequency(SECONDS, float(step), FIRST_MONDAY + float(phases[0]))
    weekday = offset.weekday if name == "W" else 0
    return Frequency(SECONDS, float(step), FIRST_MONDAY + weekday * DAY)


def infer_frequency(
    times: np.ndarray, intervals: np.ndarray, are_dates: bool, path: str
) -> Frequency:
    """Infer the frequency from the distinct times and the intervals within each series."""
    if not len(intervals):
        raise BadInput(f"{path}: no series has two times, so it has no frequency; add rows")
    sizes, counts = np.unique(intervals.round(6), return_counts=True)
    step = float(sizes[counts.argmax()])
    regular_share = counts.max() / len(intervals)
    if are_dates and step % DAY == 0 and step < WEEK and sizes[0] == DAY:
        step = float(DAY)  # Sparse days may more often be two apart than one.
    elif regular_share < 0.25 and step < SHORTEST_MONTH:  # The times jitter, as a sensor's do.
        step = float(f"{np.median(intervals):.2g}")
    if not are_dates:
        step = _unrounded_step(times, step)
        return Frequency(COUNT, step, float(times[0] % step))
    if 13 * DAY <= np.median(intervals) <= 17 * DAY:
        is_month_end = _days_of_month(times + DAY) == 1
        days = np.unique(np.where(is_month_end, MONTH_END, _days_of_month(times))).tolist()
        if len(days) == 2 and len(times) > 3:
            return Frequency(MONTHS, 0.5, day=days[0], second_day=days[1])
    is_in_weeks = step % WEEK == 0 and regular_share > 0.9
    if step >= SHORTEST_MONTH and not is_in_weeks:
        return _monthly(times, round(step / YEAR * 12))

    phases, counts = np.unique((times - FIRST_MONDAY) % step, return_counts=True)
    phase = float(phases[counts.argmax()])
    shift = (times[-1] - FIRST_MONDAY - phase + step / 2) % step - step / 2
    if step >= DAY and abs(shift) == HOUR:  # Local days in UTC move with daylight saving time.
        phase += float(shift)
    frequency = Frequency(SECONDS, step, FIRST_MONDAY + phase)
    divides_a_week = WEEK % step == 0 and MINUTE <= step < WEEK
    if divides_a_week and np.ptp(times) >= MIN_SPAN_FOR_WEEKLY_PATTERN:
        steps_of_week = frequency.positions(times) % round(WEEK / step)
        occurring, counts = np.unique(steps_of_week, return_counts=True)
        is_stray = STRAY_RATIO * counts <= np.median(counts)
        if counts[is_stray].sum() <= MAX_STRAY_SHARE * len(times):
            occurring = occurring[~is_stray]
        # A few short series that lie weeks apart span enough time, but show no weekly pattern.
        # In sparse data too, some times of the week are absent by chance.
        weeks = len(np.unique((times - FIRST_MONDAY) // WEEK))
        is_dense = np.median(counts) >= min(weeks / 2, STRAY_RATIO)
        if len(occurring) < WEEK / step and counts.max() >= MIN_WEEKS_OF_PATTERN and is_dense:
            return replace(frequency, open=tuple(occurring.tolist()))
    return frequency


def _unrounded_step(times: np.ndarray, step: float) -> float:
    """Return the mean step if it fits all the times, because a rounded one drifts away from them.

    Months that are written as 1949.083, 1949.167 and so on are 1/12 apart, and not 0.083.
    """
    mean_step = float(np.ptp(times) / max(np.rint(np.diff(times) / step).sum(), 1))
    steps = (times - times[0]) / mean_step
    fits = abs(steps - np.rint(steps)).max() < MAX_ROUNDING
    return mean_step if fits and not math.isclose(mean_step, step) else step


def _monthly(times: np.ndarray, months: int) -> Frequency:
    days_of_month = _days_of_month(times)
    usual_day = int(np.median(days_of_month))
    are_month_ends = usual_day >= 28 and days_of_month.max() > days_of_month.min()
    offset = float(_months_since_1970(times[:1])[0] % months)
    frequency = Frequency(MONTHS, months, offset, MONTH_END if are_month_ends else usual_day)
    on_workdays = replace(frequency, day=MONTH_END if are_month_ends else 1, on_workdays=True)

    def matches(candidate: Frequency) -> int:
        return int(np.sum(candidate.times(candidate.positions(times)) == times - times % DAY))

    return max(frequency, on_workdays, key=matches)


def in_zone(times: np.ndarray, zone: str) -> np.ndarray:
    """Convert seconds in UTC to the seconds that a zone's clock shows."""
    local: np.ndarray = _zoned(times, zone).tz_localize(None).to_numpy("M8[us]")
    return local.astype(np.int64) / 1e6


def _zoned(times: np.ndarray, zone: str) -> Any:
    import pandas

    microseconds = np.rint(1e6 * np.nan_to_num(times)).astype(np.int64).astype("M8[us]")
    return pandas.DatetimeIndex(microseconds, tz="UTC").tz_convert(zone)


def _days_of_month(times: np.ndarray) -> np.ndarray:
    dates = times.astype(np.int64).astype("M8[s]")
    return (dates.astype("M8[D]") - dates.astype("M8[M]")).astype(int) + 1


def _months_since_1970(times: np.ndarray) -> np.ndarray:
    return times.astype(np.int64).astype("M8[s]").astype("M8[M]").astype(np.int64)
