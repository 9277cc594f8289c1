"""The frequency of a series, which maps its times to consecutive integer positions."""

from dataclasses import dataclass, replace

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

    def positions(self, times: np.ndarray) -> np.ndarray:
        """Return each time's nearest position, or the next if that time of week never occurs."""
        units = _months_since_1970(times) if self.unit == MONTHS else times
        steps = np.rint((units - self.offset) / self.step).astype(np.int64)
        if not self.open:
            return steps
        weeks, step_of_week = np.divmod(steps, round(WEEK / self.step))
        return weeks * len(self.open) + np.searchsorted(self.open, step_of_week)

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
        months = units.astype(np.int64).astype("M8[M]")
        last_days = (months + 1).astype("M8[D]") - 1
        days = np.minimum(months.astype("M8[D]") + self.day - 1, last_days)
        return days.astype(np.int64) * float(DAY)

    def labels(self, positions: np.ndarray) -> list[str]:
        """Return the time of each position as text: a number, or a date in ISO format."""
        times = self.times(positions)
        if self.unit == COUNT:
            return [f"{time:.12g}" for time in times]
        if self.unit == MONTHS or (self.step % DAY == 0 and self.offset % DAY == 0):
            resolution = "D"
        else:
            resolution = "s" if self.step % 1 == 0 else "ms"
        dates = np.rint(1000 * times).astype(np.int64).astype("M8[ms]").astype(f"M8[{resolution}]")
        return [text.replace("T", " ") for text in dates.astype(str)]

    @property
    def season(self) -> int | None:
        """The seasonal period: the steps in a day, week or year, whichever first holds several."""
        if self.unit == MONTHS:
            return max(12 // int(self.step), 1)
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


def infer_frequency(
    times: np.ndarray, intervals: np.ndarray, are_dates: bool, path: str
) -> Frequency:
    """Infer the frequency from the distinct times and the intervals within each series."""
    if not len(intervals):
        raise BadInput(f"{path}: no series has two times, so it has no frequency; add rows")
    sizes, counts = np.unique(intervals.round(6), return_counts=True)
    step = float(sizes[counts.argmax()])
    regular_share = counts.max() / len(intervals)
    if regular_share < 0.25 and step < SHORTEST_MONTH:  # The times jitter, as a sensor's do.
        step = float(f"{np.median(intervals):.2g}")
    if not are_dates:
        return Frequency(COUNT, step, float(times[0] % step))
    is_in_weeks = step % WEEK == 0 and regular_share > 0.9
    if step >= SHORTEST_MONTH and not is_in_weeks:
        return _monthly(times, round(step / YEAR * 12))

    phases, counts = np.unique((times - FIRST_MONDAY) % step, return_counts=True)
    frequency = Frequency(SECONDS, step, FIRST_MONDAY + float(phases[counts.argmax()]))
    divides_a_week = WEEK % step == 0 and MINUTE <= step < WEEK
    if divides_a_week and np.ptp(times) >= MIN_SPAN_FOR_WEEKLY_PATTERN:
        steps_of_week = np.unique(frequency.positions(times) % round(WEEK / step))
        if len(steps_of_week) < WEEK / step:
            return replace(frequency, open=tuple(steps_of_week.tolist()))
    return frequency


def _monthly(times: np.ndarray, months: int) -> Frequency:
    dates = times.astype(np.int64).astype("M8[s]")
    days_of_month = (dates.astype("M8[D]") - dates.astype("M8[M]")).astype(int) + 1
    usual_day = int(np.median(days_of_month))
    are_month_ends = usual_day >= 28 and days_of_month.max() > days_of_month.min()
    offset = float(_months_since_1970(times[:1])[0] % months)
    return Frequency(MONTHS, months, offset, 31 if are_month_ends else usual_day)


def _months_since_1970(times: np.ndarray) -> np.ndarray:
    return times.astype(np.int64).astype("M8[s]").astype("M8[M]").astype(np.int64)
