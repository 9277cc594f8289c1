"""Finds the columns that hold a table's time, and parses them.

A cell is split into a date, a time of day and a UTC offset. pandas tries every format on the
dates, and a format holds only if it parses them all. Of several, the most regular one is taken.
"""

import calendar
import datetime
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rnn7.data.cells import COMPACT_DATE, MONTH, WEEKDAY, YEAR, share
from rnn7.data.dialect import Dialect
from rnn7.data.files import quoted
from rnn7.data.questions import FlagNeeded
from rnn7.data.records.columns import Column, Type
from rnn7.data.series.frequency import DAY, HOUR, MINUTE, in_zone
from rnn7.system import errors
from rnn7.system.errors import BadInput

NO_DATES = "none"  # With this --dateFormat, the rows are the steps.
ISO_FORMAT = "%Y %m %d"
# Any separator may be written where a format has a space.
FORMATS = (
    *(ISO_FORMAT, "%m %d %Y", "%d %m %Y", "%m %d %y", "%d %m %y", "%y %m %d"),
    *("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"),
    *("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%b %y", "%y %b", "%Y M %m", "%Y", "%b %d", "%d %b"),
)
TIME_OF_DAY = re.compile(r"\d\d?(:\d\d(:\d\d(\.\d+)?)?|\.\d\d\.\d\d)( ?[AP]M)?", re.IGNORECASE)
CLOCK = re.compile(
    r"((?<=\d)T|(?<![\d+]))(?P<hour>[01]?\d|2[0-4])"
    r"(:(?P<minute>[0-5]\d)(:(?P<second>[0-5]\d([.,]\d+)?))?|(?= ?[AP]M))( ?(?P<half>[AP])M)?"
    r" ?(?P<utc>Z|UTC|GMT)?((?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?![\d:]))?"
    r"(?-i: ?[A-Z]{1,3}T\b| \(.*\))?",  # A zone's abbreviation is ambiguous, and gives no offset.
    re.IGNORECASE,
)
DATES_OF_DIGITS = (  # A column of numbers holds dates if one of these matches every cell.
    rf"{YEAR.pattern}(0[1-9]|1[0-2])?",  # 2024 or 202412
    r"\d\d(0[1-9]|1[0-2])(0[1-9]|[1-3]\d)",  # 241231
    rf"[0-3]?\d[0-3]\d{YEAR.pattern}",  # 31122024
)
YEAR_AND_WEEK = re.compile(r"((?:19|20)\d\d)(0[1-9]|[1-4]\d|5[0-3])")
QUARTER = re.compile(r"Q(?:tr)? ?0?([1-4])", re.IGNORECASE)
PERIOD = re.compile(rf"{QUARTER.pattern}|[MW]\d\d", re.IGNORECASE)
PERIOD_LETTERS = {"quarter": "Q", "qtr": "Q", "week": "W"}  # by the name of the column
PARTS = ("year", "month", "day", "hour", "minute", "second")
PARTS_AFTER_YEAR = (  # The month, the day and the hour each have these values and short names.
    (range(1, 13), {"month", "mm", "mo", "mon", "mnth"}),
    (range(1, 32), {"day", "dd", "dy"}),
    (range(24), {"hour", "hh", "hr"}),
)
DAY_OF_MONTH_WORDS = ({"day", "of", "month"}, {"date", "of", "month"}, {"dayofmonth"})
DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha", "yyyymm", "yymmdd"}
TIME_NAMES = DATE_WORDS | set("ds time t step period ym year month day hour week".split())

UNIX_SECONDS = (3e8, 5e9)  # from 1979 to 2128
SPREADSHEET_DAYS = (1e4, 8e4)  # from 1927 to 2119
SPREADSHEET_DAY_OF_1970 = 25569
LAST_TWO_DIGIT_YEAR = 2049
MIN_REGULARITY = 0.6  # that it takes to decide between two formats
MAX_DATE_LENGTH = 30


class Times(NamedTuple):
    """Dates as seconds since 1970, or plain numbers."""

    utc: np.ndarray  # A time without an offset is as it was written.
    local: np.ndarray  # on the clock of --timeZone, or else as it was written
    are_dates: bool = True
    date_format: str = ""  # the format that was chosen, if the cells' shape fits several


def time_columns(columns: Sequence[Column]) -> list[Column]:
    """Return a date and perhaps a time of day, the parts of a date, a counter, or no columns."""
    filled = [column for column in columns if column.filled]
    if dated := [column for column in filled if column.type is Type.TIME]:
        date = next((column for column in dated if len(column.distinct) > 1), dated[0])
        clocks = {match[0] for match in map(CLOCK.search, date.sample) if match}
        needs_time = len(date.distinct) < len(date.filled) and len(clocks) <= 1
        return [date, *_times_of_day(filled)[:1]] if needs_time else [date]
    if parts := _date_parts(filled):
        return parts
    for column in filled:
        if column.key in TIME_NAMES and column.is_numbers:
            return [column]
    return [columns[0]] if len(columns) > 1 and columns[0].is_counter else []


def looks_like_time(column: Column, is_first: bool) -> bool:
    """Judge a column in no usual format by its name or, if it comes first, by its years."""
    if column.is_numbers or TIME_OF_DAY.fullmatch(column.example):
        return column.is_numbers and "timestamp" in column.words
    if column.key in TIME_NAMES or column.words & DATE_WORDS:
        return share(column.sample, re.compile(r"\d").search) > 0.5
    year = re.compile(r"(?<![\d.,])(19|20)\d\d(?!\d)")
    return is_first and column.length < MAX_DATE_LENGTH and share(column.sample, year.search) > 0.9


def _times_of_day(columns: Sequence[Column]) -> list[Column]:
    times = [column for column in columns if share(column.sample, TIME_OF_DAY.fullmatch) > 0.5]
    hours = [column for column in columns if column.key in ("hour", "hr") and column.is_numbers]
    return times or hours


def _date_parts(columns: list[Column]) -> list[Column]:
    """Return a year and the parts after it, known by their names or else by all their values."""
    by_key = {("day" if col.words in DAY_OF_MONTH_WORDS else col.key): col for col in columns}
    named = tuple(name for name in PARTS if name in by_key)
    if len(named) > 1 and named == PARTS[: len(named)]:
        return [by_key[name] for name in named]
    periods = [by_key[name] for name in PERIOD_LETTERS if name in by_key]
    if "year" in by_key and periods:
        return [by_key["year"], periods[-1]]
    for index, year in enumerate(columns):
        if holds_years(year):
            for column in columns:
                if all(map(PERIOD.fullmatch, column.distinct)):
                    return [year, column]
            parts = [year]
            for column, (values, keys) in zip(columns[index + 1 :], PARTS_AFTER_YEAR, strict=False):
                numbers = {_month_number(cell).lstrip("0") or "0" for cell in column.distinct}
                possible = set(map(str, values))
                if numbers != possible and not (column.key in keys and numbers < possible):
                    break
                parts.append(column)
            if len(parts) > 1:
                return parts
    return []


def holds_years(column: Column) -> bool:
    return share(column.sample, YEAR.fullmatch) > 0.9


def seconds(
    cells: Sequence[tuple[str, ...]],
    names: Sequence[str],
    origin: Callable[[int], str],
    dialect: Dialect | None = None,
    training_format: str | None = None,
) -> Times:
    """Parse times, each of which has a cell for each of the named columns.

    `origin` gives the place in the file of the time at an index, for a message. The training
    data's format decides if several hold; it is None while the training data itself is read.
    """
    errors.import_extra("pandas", "forecast", "A column of times")
    dialect = dialect or Dialect()
    if dialect.date_format:
        texts = [" ".join(time) for time in cells]
        # A model's saved format must not refuse a DataFrame, whose dates arrive in ISO format.
        formats = [dialect.date_format] + ([] if training_format is None else [ISO_FORMAT])
        times = _parse_whole(texts, dialect.date_format)
        times = times or _parse_dates(texts, formats, origin, dialect.date_format)
    else:
        texts = [_join_parts(time, names) for time in cells]
        if all(map(YEAR_AND_WEEK.fullmatch, texts)) and not _are_dates_of_digits(texts):
            texts = [YEAR_AND_WEEK.sub(r"\1-W\2", text) for text in texts]
        times = _parse_numbers(texts, names)
        times = times or _parse_dates(texts, FORMATS, origin, training_format)
    has_offset = ~np.isnan(times.utc)
    local = times.local
    if dialect.time_zone and has_offset.any():
        local = np.where(has_offset, in_zone(times.utc, dialect.time_zone), local)
    return times._replace(utc=np.where(has_offset, times.utc, local), local=local)


def describe(times: Times, indices: np.ndarray) -> tuple[str, list[str]]:
    """Return the type of some times for --dryRun, and those at the indices in ISO format."""
    local = times.local[indices].astype(np.int64)
    dates = local.astype("M8[s]").astype("M8[s]" if (local % DAY).any() else "M8[D]")
    description = f"time, {times.date_format.replace(' ', '/')}" if times.date_format else "time"
    return description, [text.replace("T", " ") for text in dates.astype(str)]


def _join_parts(cells: tuple[str, ...], names: Sequence[str]) -> str:
    """Make one text from a date and a time of day, or from the parts of a date."""
    first, *rest = (cell.removesuffix(".0") for cell in cells)
    if not rest:
        return first
    if not first.isdecimal() or len(first) > len("2024"):
        clock = f"{rest[0]}:00" if rest[0].isdecimal() else rest[0]
        clock = clock if ":" in clock else clock.replace(".", ":")
        return f"{CLOCK.sub('', first).strip()} {clock}"
    if len(rest) == 1:
        letter = PERIOD_LETTERS.get(names[-1].lower(), "") if rest[0].isdecimal() else ""
        return f"{first}-{letter}{rest[0]}"
    month, day, *time = rest
    clock = ":".join(part.zfill(2) for part in [*time, "0", "0", "0"][:3])
    return f"{first.zfill(2)}-{month}-{day} {clock}"


def _parse_numbers(texts: list[str], names: Sequence[str]) -> Times | None:
    """Parse Unix times, a spreadsheet's days or a counter. Return None for any other times."""
    import pandas

    prefix = re.split(r"\d", texts[0])[0]  # as in `Week 7` or `d_7`
    if share(texts, COMPACT_DATE.fullmatch) > 0.9 or MONTH.match(prefix):
        return None
    if _are_dates_of_digits(texts):
        return None
    if prefix[:1].isalpha():
        texts = [text.removeprefix(prefix) for text in texts]
    numbers = np.asarray(pandas.to_numeric(texts, errors="coerce"), float)
    if np.isnan(numbers).any():
        return None
    for ticks_per_second in (1, 1e3, 1e6, 1e9):
        if _all_between(numbers / ticks_per_second, *UNIX_SECONDS):
            return Times(numbers / ticks_per_second, numbers / ticks_per_second)
    no_offsets = np.full(len(numbers), np.nan)
    if "date" in "".join(names).lower() and _all_between(numbers, *SPREADSHEET_DAYS):
        return Times(no_offsets, np.rint((numbers - SPREADSHEET_DAY_OF_1970) * DAY))
    return Times(no_offsets, numbers, are_dates=False)


def _are_dates_of_digits(texts: list[str]) -> bool:
    return any(all(re.fullmatch(pattern, text) for text in texts) for pattern in DATES_OF_DIGITS)


def _all_between(numbers: np.ndarray, low: float, high: float) -> bool:
    return bool(low < numbers.min() and numbers.max() < high)


def _parse_whole(texts: list[str], format: str) -> Times | None:
    """Parse the date, the time of day and the offset by one format, if it fits every text."""
    utc = _to_seconds(texts, format)
    if np.isnan(utc).any() or "%" not in format:
        return None
    if "%z" not in format:
        return Times(np.full(len(utc), np.nan), utc)
    texts = [re.sub(r"(Z|[-+]\d\d:?(\d\d)?)( \d{4})?$", r"\3", text) for text in texts]
    local = _to_seconds(texts, format.replace("%z", ""))
    return Times(utc, np.where(np.isnan(local), utc, local))


def _parse_dates(
    texts: list[str], formats: Sequence[str], origin: Callable[[int], str], preferred: str | None
) -> Times:
    """Parse texts by the one format that holds. The result's `utc` is NaN without an offset."""
    indices = np.empty(len(texts), int)
    clocks, offsets = np.empty((2, len(texts)))
    date_indices: dict[str, int] = {}
    for row, text in enumerate(texts):
        date, clocks[row], offsets[row] = _split(text)
        indices[row] = date_indices.setdefault(date, len(date_indices))
    distinct = list(date_indices)
    words = [_words(date) for date in distinct]
    parsed = {}
    for format in formats:
        if not np.isnan(_days(words[:1], format)[0]):
            parsed[format] = _days(words, format)
    complete = {format: days for format, days in parsed.items() if not np.isnan(days).any()}
    holding = [preferred] if preferred in complete else _most_regular(complete, distinct[0])
    if not holding:
        failures = min((np.isnan(days[indices]) for days in parsed.values()), key=sum, default=[1])
        index = int(np.argmax(failures))
        example = texts[0] if index else "2024-12-31"
        wanted = f"like {quoted(example)}" if formats is FORMATS else f"in the format {formats[0]}"
        raise FlagNeeded(
            f"{origin(index)}: {quoted(texts[index])} is not a time {wanted}",
            "fix it, or give its --dateFormat in strptime's codes. With "
            f"--dateFormat {NO_DATES}, the rows are the steps, oldest first. To train a "
            "forecaster by another column's times, give --timeColumn",
            "dateFormat",
            {},
        )
    best, *rivals = holding
    for rival in rivals:
        differs = (complete[rival] != complete[best])[indices]
        if differs.any():
            index = int(differs.argmax())
            part = "year" if "%y %m %d" in (best, rival) else "month"
            days = {
                name: np.datetime64(int(complete[name][indices[index]]), "s") for name in holding
            }
            choices = {
                name.replace(" ", "/"): f"It is {day.item():%d %B %Y}" for name, day in days.items()
            }
            raise FlagNeeded(
                f"{origin(index)}: {texts[index]} may have its day or its {part} first, and the "
                "other dates do not settle it",
                "give " + " or ".join(f"--dateFormat {name}" for name in choices),
                "dateFormat",
                choices,
            )
    local = complete[best][indices] + clocks
    is_open_to_doubt = best.startswith(("%d %m", "%m %d", "%y"))
    return Times(local - offsets, local, date_format=best if is_open_to_doubt else "")


def _days(dates: list[str], format: str) -> np.ndarray:
    """Parse the results of `_words` by a format with any separators, with NaN where it fails."""
    format = re.sub(r"T?%[HIMSfpzZaA]|Z$", "", format).replace("%B", "%b")
    format = " ".join(re.findall(r"%.|[A-Za-z]+", format))
    if dates[0].isdecimal():  # Without separators, each part has its full width.
        width = 2 * format.count("%") + 2 * format.count("%Y")
        if len(dates[0]) not in (width, width - 1) or (width == 6 and format[1] not in "yY"):
            return np.full(len(dates), np.nan)
        return _to_seconds([date.zfill(width) for date in dates], format.replace(" ", ""))
    if len(dates[0].split()) != len(format.split()):  # This saves a slow call to pandas.
        return np.full(len(dates), np.nan)
    return _to_seconds(dates, format)


def _most_regular(parsed: dict[str, np.ndarray], example: str) -> list[str]:
    """Return the formats that the dates do not rule out, by their spacing and by their order."""
    if ISO_FORMAT in parsed:
        return [ISO_FORMAT]
    day_first = [format for format in parsed if format.startswith("%d %m")]
    if day_first and re.match(r"\d\d?\.", example):  # No locale has dots and the month first.
        return day_first
    regularity = {format: _regularity(days) for format, days in parsed.items()}
    best = max(regularity.values(), default=0)
    formats = [name for name in parsed if best < max(2 * regularity[name], MIN_REGULARITY)]
    in_order = [name for name in formats if len(set(np.sign(np.diff(parsed[name])))) == 1]
    # A format with no year only competes, so that `Jan-15` of daily data is not read as 2015.
    return [format for format in in_order or formats if "%y" in format.lower()]


def _regularity(times: np.ndarray) -> float:
    """Return 1 for evenly spaced times, and nearly 0 for clustered ones."""
    intervals = np.diff(np.unique(times))
    return float(np.median(intervals) / intervals.mean()) if len(intervals) else 0


def _split(text: str) -> tuple[str, float, float]:
    """Return a text's date, and its time of day and UTC offset in seconds. No offset is NaN."""
    if compact := COMPACT_DATE.fullmatch(text):
        text = "{}-{}-{} {}:{}:{}".format(*compact.groups("00")) + (compact[7] or "")
    if re.fullmatch(r"\d{4}-\d\d-\d\d[T ]\d\d", text):
        text += ":00"
    clock = CLOCK.search(text)
    if not clock:
        return text, 0, np.nan
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] in "Pp" else 0)
    second = float((clock["second"] or "0").replace(",", "."))
    offset = 0 if clock["utc"] else np.nan
    if clock["sign"]:
        offset = int(clock["hours"]) * HOUR + int(clock["minutes"] or 0) * MINUTE
        offset = -offset if clock["sign"] == "-" else offset
    date = f"{text[: clock.start()]} {text[clock.end() :]}".strip()
    return date, hour * HOUR + int(clock["minute"] or 0) * MINUTE + second, offset


def _words(date: str) -> str:
    """Rewrite a date with spaces for separators, and a quarter or a week as its first day."""
    date = re.sub(rf"(?i)^{WEEKDAY}|(?<=\d)(st|nd|rd|th)\b|\bat$", "", date)
    date = MONTH.sub(r"\1 ", date)
    words = " ".join(re.findall(r"[A-Za-z]+|\d+", date)).upper()
    words = re.sub(r"^(Q \d) (\d{4})$", r"\2 \1", words)
    if match := re.fullmatch(rf"(?i)(\d{{4}}) {QUARTER.pattern}", words):
        return f"{match[1]} {3 * int(match[2]) - 2} 1"
    if match := re.fullmatch(r"([12]\d{3}) W (\d\d?)", words):
        first_monday = datetime.date.fromisocalendar(int(match[1]), 1, 1)
        return f"{first_monday + datetime.timedelta(weeks=int(match[2]) - 1):%Y %m %d}"
    return words


def _month_number(cell: str) -> str:
    """Return the number of a month's name, and any other cell as it is."""
    match = MONTH.fullmatch(cell)
    return str(list(calendar.month_abbr).index(match[1].title())) if match else cell


def _to_seconds(texts: list[str], format: str) -> np.ndarray:
    """Parse texts by a format, with NaN where it fails."""
    import pandas

    try:
        dates = pandas.to_datetime(texts, format=format, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise BadInput(f"--dateFormat {format}: {error}; write it as %d/%m/%Y is") from None
    if "%y" in format and not dates.hasnans:
        # Two-digit years are one span, which ends before the widest gap between them.
        years = np.unique(dates.year % 100)
        last = years[np.diff(years, append=years[0] + 100).argmax()]
        last = LAST_TWO_DIGIT_YEAR - (LAST_TWO_DIGIT_YEAR - last) % 100
        centuries = (last - (last - dates.year) % 100 - dates.year) // 100
        for shift in set(centuries) - {0}:
            dates = dates.where(centuries != shift, dates + pandas.DateOffset(years=100 * shift))
    times = dates.tz_localize(None).to_numpy("M8[us]").astype(np.int64) / 1e6
    return np.where(dates.year > 1000, times, np.nan)
