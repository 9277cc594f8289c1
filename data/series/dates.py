"""Finds a table's time among its columns, and reads it."""

import datetime
import re
import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rnn7.data.records.columns import Column
from rnn7.data.records.header import YEAR
from rnn7.system import errors
from rnn7.system.errors import BadInput

DATE = re.compile(
    r"\d{4}-\d\d$|\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}(?!\d)"
    r"|\d{4}[ -]?(Q[1-4]|W\d\d?)$|Q[1-4][ -]\d{4}$|\d\d?/\d{4}$|\d{4}/\d\d?$"
    r"|(\d\d?[ -]|\d{4}[ -])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?([ -]\d|$)",
    re.IGNORECASE,
)
TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[AP]M)?")
EITHER_ORDER = re.compile(r"\d\d?[-/]\d\d?[-/]\d\d")  # with dots the day is always first
OFFSET = re.compile(r"(?<=\d:\d\d) ?(Z|[-+]\d\d:?\d\d)$")
SHORT_YEAR = re.compile(r"^(\d\d?([-/. ])\w+\2|[A-Za-z]{3}-)(\d\d)(?![\d:/.-])")
WITHIN_A_YEAR = {"quarter": "Q", "qtr": "Q", "week": "W"}
DIGITS_OF_A_DATE = re.compile(rf"({YEAR.pattern})(0[1-9]|1[0-2])?(?(3)(\d\d)?)")
SPREADSHEETS_1970 = 25569
PARTS = ("year", "month", "day", "hour", "minute", "second")
NAMES = {
    "ds",
    "date",
    "time",
    "timestamp",
    "datetime",
    "t",
    "step",
    "period",
    "ym",
    *PARTS[:4],
    "week",
}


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
    if "year" in by_name and (within := [by_name[it] for it in WITHIN_A_YEAR if it in by_name]):
        return [by_name["year"], within[-1]]
    named = [each for each in columns if each.key in NAMES and each.is_numbers]
    counters = [each for each in columns[:1] if len(columns) > 1 and counts(each)]
    return (named or counters)[:1]


def seconds(
    cells: Sequence[tuple[str, ...]], names: Sequence[str], origin: Callable[[int], str]
) -> tuple[np.ndarray, bool]:
    """Of distinct times, each with a cell for each of the named columns; and if they are dates."""
    pandas = errors.extra("pandas", "forecast", "--task forecast")
    mark = WITHIN_A_YEAR.get(names[-1].lower(), "") if len(names) == 2 else ""
    texts = [f"{it[0]}-{mark}{it[1].lstrip('QWqw')}" if mark else _joined(it) for it in cells]
    numbers = np.asarray(pandas.to_numeric(texts, errors="coerce"), float)
    if not np.isnan(numbers).any():
        least, most = numbers.min(), numbers.max()
        if 3e8 < least <= most < 5e12:  # Unix's seconds, or its milliseconds
            return numbers / (1000 if least > 1e11 else 1), True
        if "date" in "".join(names).lower() and 1e4 < least <= most < 8e4:  # a spreadsheet's days
            return np.rint((numbers - SPREADSHEETS_1970) * 86400), True
        if not all(DIGITS_OF_A_DATE.fullmatch(each) for each in texts):
            return numbers, False
    best, *others = sorted(_readings(texts), key=lambda it: (np.isnan(it).sum(), -_evenness(it)))
    if np.isnan(best).any():
        place = int(np.isnan(best).argmax())
        like = texts[0] if place else "2024-12-31"
        raise BadInput(
            f"{origin(place)}: {texts[place]!r:.40} is no time like {like!r:.40}; mend it"
        )
    for other in (it for it in others if not np.isnan(it).any() and (it != best).any()):
        if _evenness(best) < 2 * _evenness(other) or _evenness(best) < 0.6:
            place = int((other != best).argmax())
            raise BadInput(
                f"{origin(place)}: {texts[place]} may have its day or its month first, and the "
                "other dates do not settle it; save them as 2024-12-31"
            )
    return best, True


def _readings(texts: list[str]) -> Iterator[np.ndarray]:
    """In each order of day and month that they may have, with NaN where one does not fit."""
    import pandas

    first = _usual(texts[0])
    if not (is_iso := re.match(r"\d{4}-\d\d-", first)) or first != texts[0]:
        texts = list(map(_usual, texts))
    if OFFSET.search(first) and len({OFFSET.sub("", it)[11:] for it in texts}) == 1:
        texts = [OFFSET.sub("", each) for each in texts]  # days keep their own zone's dates
    is_open = EITHER_ORDER.match(first)
    for day_first in (False, True) if is_open else (bool(re.match(r"\d\d?\.", first)),):
        with warnings.catch_warnings(action="ignore"):  # that the order is not the one asked for
            guess = pandas.tseries.api.guess_datetime_format(first, day_first) or "mixed"
            form = "ISO8601" if is_iso else guess.replace("%B", "%b")
            read = pandas.to_datetime(
                texts, format=form, dayfirst=day_first, utc=True, errors="coerce"
            )
        found = read.tz_localize(None).to_numpy("M8[us]").astype(np.int64) / 1e6
        yield np.where(read.year > 1000, found, np.nan)  # one with no year gets the year 1


def _usual(text: str) -> str:
    """In a form that pandas can guess, and that is the same for every month."""
    text = re.sub(r"\b([a-z]{3})[a-z]+", r"\1", text, flags=re.IGNORECASE)
    text = re.sub(r"^(Q\d)[ -](\d{4})$", r"\2\1", text)
    text = re.sub(r"^(\d{4})(\d\d)$", r"\1-\2", text)
    if found := re.fullmatch(r"(\d{4})[ -]?Q([1-4])", text):
        return f"{found[1]}-{3 * int(found[2]) - 2:02}-01"
    if found := re.fullmatch(r"(\d{4})[ -]?W(\d\d?)", text):
        monday = datetime.date.fromisocalendar(int(found[1]), 1, 1)
        return str(monday + datetime.timedelta(weeks=int(found[2]) - 1))
    return SHORT_YEAR.sub(lambda it: f"{it[1]}{19 if it[3] > '68' else 20}{it[3]}", text)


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
