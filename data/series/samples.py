"""Reads series that each have a label or a number: `.ts` files, wide or long tables, and arrays."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from rnn7.data.files import Document
from rnn7.data.reading import Reading, at
from rnn7.data.records import choice, formats, names
from rnn7.data.records.columns import Column
from rnn7.data.records.named import Records, records_of
from rnn7.data.series import dates
from rnn7.data.series.layout import IDS, is_numeric
from rnn7.data.series.numbers import MISSING, read_column
from rnn7.data.series.panel import end_of
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

TARGET_NAMES = (*names.LABELS, "activity", "y", "score", "number")
SERIES_AS_TEXT = re.compile(r"(?:[-+.\deE?]+|NaN)(?:[,:](?:[-+.\deE?]+|NaN)){3,}")
SPACE_SEPARATED = re.compile(r"\s*((?:[-+.\deE]+|NaN)\s+){6,}")  # UCR's older files are so.
WORD = re.compile(r"[^\W\d]{4}")
LONGEST_TIME = 33  # characters
FEWEST_STEPS = 6  # A table needs so many columns of numbers, to be read as one series a row.


class Series:
    """A series of numbers. As text, `1,2,3:4,5,6` is two channels of three steps."""

    def __init__(
        self, channels: Sequence[Sequence[Any]], origin: str = "", names: Sequence[str] = ()
    ) -> None:
        """A cell is a number or its text. None, an empty text or a word such as `NA` is missing.

        The channels have `names` if they were the columns of a table.
        """
        self.names = tuple(names)
        values = np.full((max([1, *map(len, channels)]), len(channels)), np.nan)
        # One string takes a tenth of the memory of the cells.
        self._text = ":".join(
            ",".join("?" if cell in (None, "") else str(cell) for cell in cells)
            for cells in channels
        )
        try:
            for column, cells in zip(values.T, channels, strict=True):
                column[: len(cells)] = [_as_number(cell) for cell in cells]
        except (OverflowError, TypeError, ValueError) as error:
            place = origin or f"{str(self)!r:.40}"
            raise BadInput(f"{place}: is not a series of numbers ({error}); correct it") from None
        values[np.isinf(values)] = np.nan
        # This is [steps, channels], with NaN where a value is missing, except at the end.
        self.values = values[: max(end_of(values), 1)]

    @classmethod
    def parse(cls, text: str, origin: str = "") -> Self:
        series = cls([re.split(r"[,\s]\s*", part.strip()) for part in text.split(":")], origin)
        series._text = text
        return series

    @classmethod
    def of_steps(cls, steps: Sequence[Any], origin: str = "") -> Self:
        """Takes a list of numbers, or a list of steps that each have a number for every channel."""
        rows = [step if isinstance(step, list | tuple) else [step] for step in steps]
        width = max(map(len, rows), default=1)
        channels = [[row[n] if n < len(row) else None for row in rows] for n in range(width)]
        return cls(channels, origin)

    def with_channels(self, count: int, names: Sequence[str], origin: str = "") -> Self:
        """Matches the channels by name if both sides have names, and otherwise by position."""
        place = origin or f"{str(self)!r:.40}"
        if names and self.names and self.names != tuple(names):
            if missing := [name for name in names if name not in self.names]:
                raise BadInput(
                    f"{place}: has no column {missing[0]!r}; name the channels {listed(names)}"
                )
            texts = dict(zip(self.names, str(self).split(":"), strict=True))
            return type(self)([texts[name].split(",") for name in names], origin, names)
        if self.num_channels != count:
            raise BadInput(
                f"{place}: has {self.num_channels} channels; give {count}, with colons between them"
            )
        return self

    @property
    def num_channels(self) -> int:
        return self.values.shape[1]

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.values).all())

    def __len__(self) -> int:
        return len(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Series) and np.array_equal(self.values, other.values, True)

    def __hash__(self) -> int:
        return hash(np.nan_to_num(self.values).tobytes())

    def __str__(self) -> str:
        return self._text


def _as_number(cell: Any) -> float:
    if isinstance(cell, bool):
        raise TypeError(f"{cell} is not a number")
    is_missing = cell is None or (isinstance(cell, str) and cell.lower() in MISSING)
    return np.nan if is_missing else float(cell)


class Sample(NamedTuple):
    origin: str
    series: Series
    target: Any
    record: dict[str, Any]  # What the file has of it, which --predict prints again.


def has_series(
    documents: Sequence[Document], reading: Reading, labels: Collection[str] | None = None
) -> bool:
    """Says whether the files hold series, and not texts. Any errors are left to their reader."""
    document = documents[0]
    with suppress(BadInput, StopIteration):
        if document.name.suffix == ".ts":
            return "@data" in reading.start(document).lower()
        if _is_space_separated(document, reading):
            return True
        file_format = formats.evident_format(document, reading)
        if file_format or not WORD.search(reading.start(document)):
            records = next(records_of(document, file_format or "table", reading.with_new_report()))
            return _read_records(records, reading, labels) is not None
    return False


def read(documents: Sequence[Document], reading: Reading) -> Iterator[tuple[Series, str]]:
    """Yields each series with its target. All must have the channels of the first."""
    first = None
    for document in documents:
        for origin, series, target, _ in read_samples(document, reading):
            if series.is_empty:
                reading.report.skip("no values", origin, str(series))
                continue
            first = first or series
            series = series.with_channels(first.num_channels, first.names, origin)
            label = "" if target is None else str(target).strip()
            if label.lower() in ("", "?", "nan"):
                reading.report.skip("no label", origin, str(series))
            else:
                yield series, _plain_label(label)


def read_samples(
    document: Document, reading: Reading, labels: Collection[str] | None = None
) -> Iterator[Sample]:
    """To predict, give the model's `labels`. The file then needs no targets."""
    if document.name.suffix == ".ts":
        yield from _read_ts(document, reading)
    elif _is_space_separated(document, reading):
        reading.report.found(document, "one series a line, after its label")
        for number, line in reading.lines(document):
            if line.strip():
                label, *cells = line.split()
                series = Series([cells], at(document, number))
                record = {"series": str(series), "label": label}
                yield Sample(at(document, number), series, label, record)
    else:
        file_format = formats.evident_format(document, reading) or "table"
        for records in records_of(document, file_format, reading):
            samples = _read_records(records, reading, labels)
            if samples is None:
                raise BadInput(
                    f"{document.path}: holds no series with labels, as the first file does"
                )
            yield from samples


def _is_space_separated(document: Document, reading: Reading) -> bool:
    if reading.columns or formats.evident_format(document, reading):
        return False
    line = reading.start(document).partition("\n")[0]
    return "\t" not in line and bool(SPACE_SEPARATED.fullmatch(f"{line} "))


def _read_ts(document: Document, reading: Reading) -> Iterator[Sample]:
    reading.report.found(document, "series in the .ts format")
    header: dict[str, str] = {}
    for number, line in reading.lines(document):
        text, target, origin = line.strip(), "", at(document, number)
        if text.startswith("@"):
            key, *words = text.lower().split()
            header[key] = words[0] if words else ""
        elif text and not text.startswith(("#", "%")) and "@data" in header:
            if header.get("@timestamps") == "true":  # Only the order of the time stamps counts.
                text = re.sub(r"\([^()]*,([^(),]*)\)", r"\1", text)
            if "true" in (header.get("@classlabel"), header.get("@targetlabel")):
                text, _, target = text.rpartition(":")
            record = {"series": text, "label": target}
            yield Sample(origin, Series.parse(text, origin), target, record)


def _read_records(
    records: Records, reading: Reading, labels: Collection[str] | None
) -> Iterator[Sample] | None:
    """Returns None if they hold no series, or have a column of text that --columns leaves in."""
    all_columns = records.columns()
    columns = [column for column in all_columns if column.filled]
    asked = choice.asked(reading.columns or (), all_columns)
    if not all(asked):
        return None
    is_training = labels is None
    target = asked[-1][0] if asked and is_training else _named_target(columns)
    others = [column for column in columns if column is not target]
    if not asked and any(map(_is_text, others)):
        return None
    inputs = list(asked[0]) if asked else others
    for column in inputs:
        if _holds_whole_series(column, records):
            return _read_cells(records, column, (target or columns[-1]).name, reading)
    numeric = [column for column in inputs if is_numeric(column)]
    if asked and numeric != inputs:
        return None

    repetitive = [column for column in others if 2 * len(column.distinct) <= len(column.filled)]
    ids = [column for column in repetitive if column.key in IDS or "id" in column.words]
    if ids:
        times = dates.time_columns([column for column in others if column not in ids])
        channels = [column for column in numeric if column not in (*ids, *times)]
        candidates = [column for column in repetitive if column not in (*ids, *times, *numeric)]
        if not target and candidates:
            target = candidates[-1]
        if channels and (target or not is_training):
            return _read_long(records, ids, times, channels, target.name if target else "", reading)

    if len(numeric) < FEWEST_STEPS or len(inputs) - len(numeric) > 1:
        return None
    # With no name to go by, the target is the first or the last column: the less numeric one.
    # A later table follows the first.
    end = min(columns[0], columns[-1], key=lambda c: (is_numeric(c), len(c.distinct)))
    first_target = reading.report.chosen[-1:]
    end = next((c for c in columns if c.name in first_target and not c.name.isdecimal()), end)
    if not target and (labels is None or {*map(_plain_label, end.distinct)} <= set(labels)):
        target = end
    steps = [column for column in numeric if column is not target and "id" not in column.words]
    return _read_wide(records, steps, target.name if target else "", reading)


def _named_target(columns: list[Column]) -> Column | None:
    by_key = {column.key: column for column in columns}
    if "x" in by_key:  # Beside an `x`, a `y` is a channel.
        by_key.pop("y", None)
    return next((by_key[name] for name in TARGET_NAMES if name in by_key), None)


def _is_text(column: Column) -> bool:
    """Ids, times and series do not count as text."""
    is_varied = 2 * len(column.distinct) > len(column.filled) or column.is_sentences
    is_words = bool(choice.text_columns([column])) or column.example.startswith("http")
    is_time = dates.DATE.match(column.example) and column.length < LONGEST_TIME
    return is_varied and is_words and not is_time and not SERIES_AS_TEXT.fullmatch(column.example)


def _holds_whole_series(column: Column, records: Records) -> bool:
    first_record = records.head[0][1]
    if isinstance(first_record.get(column.name), list) and column.is_numbers:
        return True
    return column.key == "series" and bool(SERIES_AS_TEXT.fullmatch(column.example))


def _plain_label(text: str) -> str:
    """UCR's older files write the label 1 as 1.0000000e+00."""
    return f"{float(text):.12g}" if re.fullmatch(r"-?\d+\.\d*(e.\d+)?", text) else text


def _read_cells(
    records: Records, column: Column, target: str, reading: Reading
) -> Iterator[Sample]:
    """Reads a table with a whole series in each cell of a column."""
    reading.report.found(records.document, f"{records.description}, the series of {column.name!r}")
    for origin, record in records:
        cell = record.get(column.name)
        if isinstance(cell, list):
            series = Series.of_steps(cell, origin)
        else:
            series = Series.parse(str(cell), origin)
        yield Sample(origin, series, record.get(target), record)


def _read_wide(
    records: Records, steps: list[Column], target: str, reading: Reading
) -> Iterator[Sample]:
    """Reads a table with a row for each series, and a column for each step."""
    if target:
        _check_target(records, [column.name for column in steps], target, reading)
    _report(records, f"a series a row in {steps[0].name} to {steps[-1].name}", target, reading)
    for origin, record in records:
        values = _numbers(
            steps[0].name, [record.get(column.name) for column in steps], origin, records, reading
        )
        yield Sample(origin, Series([values], origin), record.get(target), record)


def _check_target(records: Records, steps: list[str], target: str, reading: Reading) -> None:
    """Refuses a later table whose supposed target is one of the first table's steps."""
    first_steps = reading.report.chosen[:-1]
    has_header = not target.isdecimal()
    is_a_step = target in first_steps if has_header else len(steps) + 1 == len(first_steps)
    if is_a_step:
        raise choice.UnknownColumns(
            f"{records.document.path}: has the steps of the training data, but no target; add one"
        )
    reading.report.chosen = reading.report.chosen or (*steps, target)


def _read_long(
    records: Records,
    ids: list[Column],
    times: list[Column],
    channels: list[Column],
    target: str,
    reading: Reading,
) -> Iterator[Sample]:
    """Reads a table with a row for each step of each series, and a column for each channel."""
    id_names, time_names = [column.name for column in ids], [column.name for column in times]
    channel_names = [column.name for column in channels]
    layout = f"a series for each {', '.join(id_names)}, of {', '.join(channel_names)}"
    _report(records, layout, target, reading)
    by_id = defaultdict(list)
    for origin, record in records:
        by_id[tuple(str(record.get(name)) for name in id_names)].append((origin, record))
    for group in by_id.values():
        origins, rows = map(list, zip(*group, strict=True))
        labels = {str(row.get(target)) for row in rows} - {"", "None"}
        if len(labels) > 1:
            raise BadInput(
                f"{origins[0]}: its series has {len(labels)} values of {target!r}; give each one"
            )
        label = min(labels, default=None)
        record = {name: rows[0].get(name) for name in id_names}
        if target:
            record[target] = label
        if times:
            stamps = [tuple(str(row.get(name)) for name in time_names) for row in rows]
            seconds = dates.seconds(stamps, time_names, origins.__getitem__)[0]
            rows = [rows[index] for index in np.argsort(seconds, kind="stable")]
        values = [
            _numbers(name, [row.get(name) for row in rows], origins[0], records, reading)
            for name in channel_names
        ]
        yield Sample(origins[0], Series(values, origins[0], channel_names), label, record)


def _report(records: Records, layout: str, target: str, reading: Reading) -> None:
    description = f"{records.description}, {layout}"
    if target:
        description += f"; the target is {target!r}"
    reading.report.found(records.document, description)


def _numbers(
    name: str, cells: list[Any], origin: str, records: Records, reading: Reading
) -> list[float | None]:
    texts = ["" if cell is None else str(cell).strip() for cell in cells]
    values = read_column(name, texts, [origin] * len(texts), reading, records)
    return [None if np.isnan(value) else value for value in values.tolist()]
