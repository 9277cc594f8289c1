"""Numbers the moments at which a series can have a value, so that a gap is a missing number."""

from dataclasses import dataclass

import numpy as np

from rnn7.system.errors import BadInput

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 7 * 86400
YEAR = 365.2425 * DAY
MONDAY = 4 * DAY  # the first after 1970 began
COUNT, SECONDS, MONTHS = "count", "seconds", "months"
FEWEST_WEEKS = 4  # in none of which a moment stands, for it to count as closed
UNITS = {WEEK: "week", DAY: "day", HOUR: "hour", MINUTE: "minute", 1: "second"}


@dataclass(frozen=True)
class Frequency:
    """Times are seconds since 1970, or else plain numbers."""

    unit: str = COUNT
    step: float = 1
    offset: float = 0  # of position 0: in its units, and for months 0 to `step`
    day: int = 1  # of the month; a shorter month has its last
    open: tuple[int, ...] = ()  # the steps of a week that exist, if not all do

    def positions(self, times: np.ndarray) -> np.ndarray:
        """The nearest; for a closed moment, the next."""
        counted = _months(times) if self.unit == MONTHS else times
        steps = np.rint((counted - self.offset) / self.step).astype(np.int64)
        if not self.open:
            return steps
        weeks, within = np.divmod(steps, round(WEEK / self.step))
        return weeks * len(self.open) + np.searchsorted(self.open, within)

    def times(self, positions: np.ndarray) -> np.ndarray:
        if self.open:
            weeks, rank = np.divmod(positions, len(self.open))
            positions = weeks * round(WEEK / self.step) + np.array(self.open)[rank]
        counted = positions * self.step + self.offset
        if self.unit != MONTHS:
            return counted
        month = counted.astype(np.int64).astype("M8[M]")
        days = np.minimum(month.astype("M8[D]") + self.day, (month + 1).astype("M8[D]")) - 1
        return days.astype(np.int64) * float(DAY)

    def labels(self, positions: np.ndarray) -> list[str]:
        """In ISO's form."""
        times = self.times(positions)
        if self.unit == COUNT:
            return [f"{each:.12g}" for each in times]
        by_day = self.unit == MONTHS or not (self.step % DAY or self.offset % DAY)
        moments = np.rint(1000 * times).astype(np.int64).astype("M8[ms]")
        unit = "D" if by_day else "ms" if self.step % 1 else "s"
        return [each.replace("T", " ") for each in moments.astype(f"M8[{unit}]").astype(str)]

    @property
    def season(self) -> int | None:
        """Steps in a day, a week or a year: the shortest that holds several."""
        if self.unit != SECONDS:
            return max(12 // int(self.step), 1) if self.unit == MONTHS else None
        if self.step >= DAY:
            return (len(self.open) or 7) if self.step == DAY else round(YEAR / self.step)
        if self.step < MINUTE:
            return None
        days = len({int(each * self.step // DAY) for each in self.open})
        return len(self.open) // days if self.open else round(DAY / self.step)

    def __str__(self) -> str:
        if self.unit == COUNT:
            return f"{self.step:g}"
        size, name = next((it for it in UNITS.items() if not self.step % it[0]), (1, "second"))
        count, name = (self.step, "month") if self.unit == MONTHS else (self.step / size, name)
        closed = f", of which a week has {len(self.open)}" * bool(self.open)
        return f"{count:g} {name}{'s' * (count != 1)}{closed}"


def clock_of(times: np.ndarray, gaps: np.ndarray, are_dates: bool, origin: str) -> Frequency:
    """For the distinct `times`, and the `gaps` between the neighbours of each series."""
    if not len(gaps):
        raise BadInput(f"{origin}: no series has two times, so it has no step; add rows")
    sizes, counts = np.unique(gaps.round(6), return_counts=True)
    step = float(sizes[counts.argmax()])
    if 4 * counts.max() < len(gaps) and step < 28 * DAY:  # the moments wander, as a sensor's do
        step = float(f"{np.median(gaps):.2g}")
    if not are_dates:
        return Frequency(COUNT, step, float(times[0] % step))
    if step >= 28 * DAY and not (step % WEEK == 0 and 10 * counts.max() > 9 * len(gaps)):
        months, days = round(step / YEAR * 12), _days_of_the_month(times)
        day = 31 if np.median(days) >= 28 and days.max() > days.min() else int(np.median(days))
        return Frequency(MONTHS, months, float(_months(times[:1])[0] % months), day)
    phases, counts = np.unique((times - MONDAY) % step, return_counts=True)
    clock = Frequency(SECONDS, step, MONDAY + float(phases[counts.argmax()]))
    if WEEK % step or not MINUTE <= step < WEEK or np.ptp(times) < FEWEST_WEEKS * WEEK - 3 * DAY:
        return clock
    seen = np.unique(clock.positions(times) % round(WEEK / step))
    return Frequency(
        SECONDS, step, clock.offset, open=tuple(seen.tolist()) * (len(seen) < WEEK / step)
    )


def _months(times: np.ndarray) -> np.ndarray:
    return times.astype(np.int64).astype("M8[s]").astype("M8[M]").astype(np.int64)


def _days_of_the_month(times: np.ndarray) -> np.ndarray:
    moments = times.astype(np.int64).astype("M8[s]")
    return (moments.astype("M8[D]") - moments.astype("M8[M]")).astype(int) + 1
