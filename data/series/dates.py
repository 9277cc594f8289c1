"""Finds the columns that hold a table's time, and parses them."""

import datetime
import re
import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rnn7.data.records.columns import Column
from rnn7.data.records.header import YEAR, share
from rnn7.data.series.frequency import DAY
from rnn7.system import errors
from rnn7.system.errors import BadInput

DATE = re.compile(
    r"\d{4}-\d\d$|\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}(?!\d)"
    r"|\d{4}[ -]?(Q[1-4]|W\d\d?)$|Q[1-4][ -]\d{4}$|\d\d?/\d{4}$|\d{4}/\d\d?$"
    r"|(\d\d?[ -]|\d{4}[ -])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?([ -]\d|$)",
    re.IGNORECASE,
)
TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[AP]M)?")
DAY_OR_MONTH_FIRST = re.compile(r"\d\d?[-/]\d\d?[-/]\d\d")
DAY_FIRST = re.compile(r"\d\d?\.")
UTC_OFFSET = re.compile(r"(?<=\d:\d\d) ?(Z|[-+]\d\d:?\d\d)$")
TWO_DIGIT_YEAR = re.compile(r"^(\d\d?([-/. ])\w+\2|[A-Za-z]{3}-)(\d\d)(?![\d:/.-])")
COMPACT_DATE = re.compile(rf"({YEAR.pattern})(0[1-9]|1[0-2])?(?(3)(\d\d)?)")  # 2024 to 20241231
PERIOD_LETTERS = {"quarter": "Q", "qtr": "Q", "week": "W"}  # by the name of the column
PARTS = ("year", "month", "day", "hour", "minute", "second")
TIME_NAMES = set(
    "ds date time timestamp datetime t step period ym year month day hour week".split()
)

UNIX_TIMES = (3e8, 5e12)  # from 1979 in seconds to 2128 in milliseconds
MIN_UNIX_MILLISECONDS = 1e11
SPREADSHEET_DAYS = (1e4, 8e4)  # from 1927 to 2119
SPREADSHEET_DAY_OF_1970 = 25569
MIN_REGULARITY = 0.6  # that it takes to decide between day first and month first
MAX_COUNTER_DIGITS = 14


def time_columns(columns: Sequence[Column]) -> list[Column]:
    """Return a date and perhaps a time of day, the parts of a date, a counter, or no columns."""
    for column in columns:
        if share(column.sample, DATE.match) > 0.5 and any(map(str.isdigit, column.example)):
            needs_time = len(column.distinct) < len(column.filled) and ":" not in column.example
            return [column, *_times_of_day(columns)[:1]] if needs_time else [column]
    by_key = {column.key: column for column in columns if column.filled}
    parts = tuple(name for name in PARTS if name in by_key)
    if len(parts) > 1 and parts == PARTS[: len(parts)]:
        return [by_key[name] for name in parts]
    periods = [by_key[name] for name in PERIOD_LETTERS if name in by_key]
    if "year" in by_key and periods:
        return [by_key["year"], periods[-1]]
    for column in columns:
        if column.key in TIME_NAMES and column.is_numbers:
            return [column]
    return [columns[0]] if len(columns) > 1 and is_counter(columns[0]) else []


def _times_of_day(columns: Sequence[Column]) -> list[Column]:
    times = [column for column in columns if share(column.sample, TIME_OF_DAY.fullmatch) > 0.5]
    hours = [column for column in columns if column.key in ("hour", "hr") and column.is_numbers]
    return times or hours


def is_counter(column: Column) -> bool:
    """Return whether a column holds integers that rise or fall by a nearly constant step."""
    cells = column.filled
    are_integers = all(cell.isdecimal() and len(cell) <= MAX_COUNTER_DIGITS for cell in cells)
    if len(cells) < 3 or not are_integers:
        return False
    steps = np.diff(list(map(int, cells)))
    return bool(steps[0] != 0 and np.mean(steps == steps[0]) > 0.9)


def seconds(
    cells: Sequence[tuple[str, ...]], names: Sequence[str], origin: Callable[[int], str]
) -> tuple[np.ndarray, bool]:
    """Parse times, each of which has a cell for each of the named columns.

    Return seconds since 1970 and True if they are dates, or else plain numbers and False.
    `origin` gives the place in the file of the time at an index, for a message.
    """
    pandas = errors.import_extra("pandas", "forecast", "--task forecast")
    letter = PERIOD_LETTERS.get(names[-1].lower()) if len(names) == 2 else None
    if letter:
        texts = [f"{year}-{letter}{period.lstrip('QWqw')}" for year, period in cells]
    else:
        texts = list(map(_join_parts, cells))
    numbers = np.asarray(pandas.to_numeric(texts, errors="coerce"), float)
    if not np.isnan(numbers).any():
        if _all_between(numbers, *UNIX_TIMES):
            return numbers / (1000 if numbers.min() > MIN_UNIX_MILLISECONDS else 1), True
        if "date" in "".join(names).lower() and _all_between(numbers, *SPREADSHEET_DAYS):
            return np.rint((numbers - SPREADSHEET_DAY_OF_1970) * DAY), True
        if not all(map(COMPACT_DATE.fullmatch, texts)):
            return numbers, False
    return _parse_dates(texts, origin), True


def _all_between(numbers: np.ndarray, low: float, high: float) -> bool:
    return bool(low < numbers.min() and numbers.max() < high)


def _parse_dates(texts: list[str], origin: Callable[[int], str]) -> np.ndarray:
    """Choose the order of day and month that parses every date and spaces them most evenly."""
    best, *others = sorted(
        _interpretations(texts), key=lambda times: (np.isnan(times).sum(), -_regularity(times))
    )
    if np.isnan(best).any():
        index = int(np.isnan(best).argmax())
        example = texts[0] if index > 0 else "2024-12-31"
        raise BadInput(
            f"{origin(index)}: {texts[index]!r:.40} is not a time like {example!r:.40}; fix it"
        )
    for other in others:
        is_rival = not np.isnan(other).any() and (other != best).any()
        if is_rival and _regularity(best) < max(2 * _regularity(other), MIN_REGULARITY):
            index = int((other != best).argmax())
            raise BadInput(
                f"{origin(index)}: {texts[index]} may have its day or its month first, and the "
                "other dates do not settle it; save them as 2024-12-31"
            )
    return best


def _interpretations(texts: list[str]) -> Iterator[np.ndarray]:
    """Yield the seconds for each possible order of day and month, with NaN where one fails."""
    import pandas

    first = _normalize(texts[0])
    is_iso = re.match(r"\d{4}-\d\d-", first)
    if not is_iso or first != texts[0]:
        texts = list(map(_normalize, texts))
    if UTC_OFFSET.search(first):
        local = [UTC_OFFSET.sub("", text) for text in texts]
        times_of_day = {text[len("2024-12-31 ") :] for text in local}
        if len(times_of_day) == 1:  # Daily data keeps the dates of its own time zone.
            texts = local
    orders = [False, True] if DAY_OR_MONTH_FIRST.match(first) else [bool(DAY_FIRST.match(first))]
    for day_first in orders:
        with warnings.catch_warnings(action="ignore"):  # pandas warns if the order does not fit.
            guess = pandas.tseries.api.guess_datetime_format(first, day_first) or "mixed"
            format = "ISO8601" if is_iso else guess.replace("%B", "%b")
            dates = pandas.to_datetime(
                texts, format=format, dayfirst=day_first, utc=True, errors="coerce"
            )
        times = dates.tz_localize(None).to_numpy("M8[us]").astype(np.int64) / 1e6
        yield np.where(dates.year > 1000, times, np.nan)  # A date without a year gets the year 1.


def _normalize(text: str) -> str:
    """Rewrite a date in a format that pandas can guess, and that is the same for every month."""
    text = re.sub(r"\b([a-z]{3})[a-z]+", r"\1", text, flags=re.IGNORECASE)  # January -> Jan
    text = re.sub(r"^(Q\d)[ -](\d{4})$", r"\2\1", text)  # Q1 2024 -> 2024Q1
    text = re.sub(r"^(\d{4})(\d\d)$", r"\1-\2", text)  # 202401 -> 2024-01
    if match := re.fullmatch(r"(\d{4})[ -]?Q([1-4])", text):
        year, quarter = match.groups()
        return f"{year}-{3 * int(quarter) - 2:02}-01"
    if match := re.fullmatch(r"(\d{4})[ -]?W(\d\d?)", text):
        year, week = match.groups()
        first_monday = datetime.date.fromisocalendar(int(year), 1, 1)
        return str(first_monday + datetime.timedelta(weeks=int(week) - 1))
    return TWO_DIGIT_YEAR.sub(_add_century, text)


def _add_century(match: re.Match[str]) -> str:
    """Follow POSIX, where 69 is 1969 and 68 is 2068."""
    before, _, year = match.groups()
    return before + ("19" if year > "68" else "20") + year


def _join_parts(cells: tuple[str, ...]) -> str:
    """Make one text for pandas from a date and a time of day, or from the parts of a date."""
    first, *rest = (cell.removesuffix(".0") for cell in cells)
    if not rest:
        return first
    if not first.isdecimal():
        time_of_day = f"{rest[0]}:00" if rest[0].isdecimal() else rest[0]
        return f"{first} {time_of_day}"
    defaults = ["1", "1", "0", "0", "0"]  # for the month, day, hour, minute and second
    month, day, *time = (part.zfill(2) for part in rest + defaults[len(rest) :])
    separator = "-" if month.isdecimal() else " "
    return f"{separator.join([first, month, day])} {':'.join(time)}"


def _regularity(times: np.ndarray) -> float:
    """Return 1 for evenly spaced times, and nearly 0 for clustered ones."""
    intervals = np.diff(np.unique(times[~np.isnan(times)]))
    return float(np.median(intervals) / intervals.mean()) if len(intervals) else 0
