"""Finds a table's time among its columns, and reads it."""

import re
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from data.records.columns import Column
from system import errors
from system.errors import BadInput

DATE = re.compile(
    r"\d{4}-\d\d$|\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}(?!\d)|\d{4} ?-?Q[1-4]$"
    r"|\d\d?/\d{4}$|\d{4}/\d\d?$"
    r"|(\d\d?[ -]|\d{4}[ -])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?([ -]\d|$)",
    re.IGNORECASE,
)
TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[AP]M)?")
EITHER_ORDER = re.compile(r"\d\d?[-/]\d\d?[-/]\d\d")  # with dots the day is always first
PARTS = ("year", "month", "day", "hour", "minute", "second")
NAMES = {"ds", "date", "time", "timestamp", "datetime", "t", "step", "period", *PARTS[:4], "week"}


def time_columns(columns: Sequence[Column]) -> list[Column]:
    """Dates with any time of day, the parts of a date, or a counter. None if it has no time."""
    dated = [
        each for each in columns if _most(each, DATE.match) and any(map(str.isdigit, each.example))
    ]
    if dated:
        clocks = [each for each in columns if _most(each, TIME_OF_DAY.fullmatch)]
        hours = [each for each in columns if each.key in ("hour", "hr") and each.is_numbers]
        repeats = len(dated[0].distinct) < len(dated[0].filled) and ":" not in dated[0].example
        return dated[:1] + (clocks or hours)[:repeats]
    by_name = {each.key: each for each in columns if each.filled}
    parts = [by_name[name] for name in PARTS if name in by_name]
    if len(parts) > 1 and [each.key for each in parts] == list(PARTS[: len(parts)]):
        return parts
    named = [each for each in columns if each.key in NAMES and each.is_numbers]
    counters = [each for each in columns[:1] if len(columns) > 1 and counts(each)]
    return (named or counters)[:1]


def seconds(
    cells: Sequence[tuple[str, ...]], origin: Callable[[int], str]
) -> tuple[np.ndarray, bool]:
    """Of distinct times, each with a cell for each of its columns; and whether they are dates."""
    pandas = errors.extra("pandas", "forecast", "--task forecast")
    texts = pandas.Series([_joined(each) for each in cells], dtype=object)
    numbers = pandas.to_numeric(texts, errors="coerce").to_numpy(float)
    if not np.isnan(numbers).any():
        least, most = numbers.min(), numbers.max()
        if 3e8 < least <= most < 5e12:  # Unix's seconds, or its milliseconds
            return numbers / (1000 if least > 1e11 else 1), True
        are_years = 1700 <= least <= most <= 2200 and not (numbers % 1).any()
        if not (are_years or 18000101 <= least <= most <= 22001231):
            return numbers, False
    with warnings.catch_warnings(action="ignore"):  # that a format's order is not the one asked for
        guess = pandas.tseries.api.guess_datetime_format
        is_open = bool(EITHER_ORDER.match(texts[0]))
        orders = (False, True) if is_open else (bool(re.match(r"\d\d?\.", texts[0])),)
        forms = [
            "ISO8601" if re.match(r"\d{4}-\d\d-", texts[0]) else guess(texts[0], it) or "mixed"
            for it in orders
        ]
        found = [
            pandas.to_datetime(texts, format=form, dayfirst=order, utc=True, errors="coerce")
            for form, order in zip(forms, orders, strict=True)
        ]
    readings = [
        (each - pandas.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy() for each in found
    ]
    best, *others = sorted(readings, key=lambda each: (np.isnan(each).sum(), -_evenness(each)))
    for place in np.flatnonzero(np.isnan(best))[:1]:
        raise BadInput(
            f"{origin(place)}: {texts[place]!r:.40} is no time like {texts[0]!r:.40}; mend it"
        )
    for other in (it for it in others if not np.isnan(it).any() and (it != best).any()):
        if _evenness(best) < 2 * _evenness(other) or _evenness(best) < 0.6:
            place = int((other != best).argmax())
            raise BadInput(
                f"{origin(place)}: {texts[place]} may have its day or its month first, and the "
                "other dates do not settle it; save them as 2024-12-31"
            )
    return best, True


def _joined(cells: tuple[str, ...]) -> str:
    """One text for pandas, from a date and an hour or from a date's parts."""
    first, *rest = (each.removesuffix(".0") for each in cells)
    if not rest:
        return first
    if not first.isdecimal():
        return f"{first} {rest[0]}" + ":00" * rest[0].isdecimal()
    month, day, *clock = (
        each.zfill(2) for each in [*rest, *["1", "1", "0", "0", "0"][len(rest) :]]
    )
    return f"{('-' if month.isdecimal() else ' ').join([first, month, day])} {':'.join(clock)}"


def _evenness(times: np.ndarray) -> float:
    """1 for evenly spaced times, and near 0 for clusters."""
    gaps = np.diff(np.unique(times[~np.isnan(times)]))
    return float(np.median(gaps) / gaps.mean()) if len(gaps) else 0


def _most(column: Column, test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(each)) for each in column.sample) > len(column.sample)


def counts(column: Column) -> bool:
    """Whether it only rises or only falls, by one step."""
    numbers = [int(each) for each in column.filled if each.isdecimal() and len(each) < 15]
    gaps = np.diff(numbers)
    return (
        len(numbers) == len(column.filled) > 2 and bool(gaps[0]) and np.mean(gaps == gaps[0]) > 0.9
    )
