"""Series with a label or a number each: `.ts` files, a series a row, a long table, or arrays.

A case is kept as text, as a `.ts` file has it: `1,2,3:4,5,6` is two channels of three steps.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from data.files import Document
from data.reading import Reading, at
from data.records import choice, formats, names
from data.records.columns import Column
from data.records.named import Records, records_of
from data.series import dates
from data.series.layout import IDS, MISSING, are_amounts
from data.turns import Example
from system.errors import BadInput

TARGETS = (*names.LABELS, "activity", "y", "score", "number")
CASE = re.compile(r"(?:[-+.\deE?]+|NaN)(?:[,:](?:[-+.\deE?]+|NaN)){3,}")
FEWEST_STEPS = 6  # of a table with a series a row


class Case(NamedTuple):
    origin: str
    text: str
    target: Any
    record: dict[str, Any]  # what the file has of it, for --predict


def holds(documents: Sequence[Document], reading: Reading) -> bool:
    """Whether they have series, and no texts. A file's faults are left to its reader."""
    with suppress(BadInput, StopIteration):
        if documents[0].name.suffix == ".ts":
            return "@data" in reading.start(documents[0]).lower()
        name = formats.evident_format(documents[0], reading)
        if name or not re.search(r"[^\W\d]{4}", reading.start(documents[0])):
            return (
                _cases(next(records_of(documents[0], name or "table", reading.afresh())), reading)
                is not None
            )
    return False


def read(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    channels = 0
    for origin, text, target, _ in itertools.chain.from_iterable(
        found_in(it, reading) for it in documents
    ):
        channels = channels or text.count(":") + 1
        if np.isnan(values_of(text, channels, origin)).all():
            reading.report.skip("no values", origin, text)
        elif target is None or str(target).strip().lower() in ("", "?", "nan"):
            reading.report.skip("no label", origin, text)
        else:  # UCR's older files write the label 1 as 1.0000000e+00
            label = str(target).strip()
            yield (
                text,
                f"{float(label):.12g}" if re.fullmatch(r"-?\d+\.\d*(e.\d+)?", label) else label,
            )


def values_of(text: str, channels: int, origin: str = "") -> np.ndarray:
    """[steps, channels], with NaN for a gap. Those at its end are no part of it."""
    cells = [re.split(r"[,\s]\s*", each.strip()) for each in text.split(":")]
    place = origin or f"{text!r:.40}"
    if len(cells) != channels:
        raise BadInput(
            f"{place}: has {len(cells)} channels; give {channels}, with colons between them"
        )
    found = np.full((max(map(len, cells)), channels), np.nan)
    try:
        for column, each in zip(found.T, cells, strict=True):
            column[: len(each)] = ["nan" if it.lower() in MISSING else it for it in each]
    except ValueError as error:
        raise BadInput(f"{place}: is no series of numbers ({error}); mend it") from None
    found[np.isinf(found)] = np.nan
    return found[: np.append(0, np.flatnonzero(~np.isnan(found).all(axis=1)))[-1] + 1]


def text_of(steps: Sequence[Any]) -> str:
    """Of a list of numbers, or of a list of steps that each have one for every channel."""
    channels = itertools.zip_longest(
        *(it if isinstance(it, list | tuple) else [it] for it in steps)
    )
    return ":".join(
        ",".join("?" if it in (None, "") else str(it) for it in each) for each in channels
    )


def found_in(document: Document, reading: Reading) -> Iterator[Case]:
    if document.name.suffix == ".ts":
        yield from _ts(document, reading)
        return
    for records in records_of(
        document, formats.evident_format(document, reading) or "table", reading
    ):
        if (found := _cases(records, reading)) is None:
            raise BadInput(f"{document.path}: holds no series with labels, as the first file does")
        yield from found


def _ts(document: Document, reading: Reading) -> Iterator[Case]:
    reading.report.found(document, "series in the .ts format")
    header: dict[str, str] = {}
    for number, line in reading.lines(document):
        if (line := line.strip()).startswith("@"):
            key, *words = line.lower().split()
            header[key] = "".join(words[:1])
        elif line and not line.startswith(("#", "%")) and "@data" in header:
            if header.get("@timestamps") == "true":  # only their order counts
                line = re.sub(r"\([^()]*,([^(),]*)\)", r"\1", line)
            has_target = "true" in (header.get("@classlabel"), header.get("@targetlabel"))
            text, _, target = line.rpartition(":") if has_target else (line, "", "")
            yield Case(at(document, number), text, target, {"series": text, "label": target})


def _cases(records: Records, reading: Reading) -> Iterator[Case] | None:
    """None if they are no series."""
    columns = [each for each in records.columns() if each.filled]
    asked = choice.asked(reading.columns or (), records.columns())
    named = [each for name in TARGETS for each in columns if each.key == name]
    target = asked[-1][0] if asked and asked[-1] else next(iter(named), None)
    others = [it for it in columns if target is None or it.name != target.name]
    record = records.head[0][1]
    for each in others:
        is_list = isinstance(record.get(each.name), list) and each.is_numbers
        if is_list or (each.key == "series" and CASE.fullmatch(each.example)):
            return _whole(records, each, (target or columns[-1]).name, reading)
    if any(each.is_sentences and not _is_time(each) for each in others) or (
        asked and not all(asked)
    ):
        return None
    numbers = list(asked[0]) if asked else list(filter(are_amounts, others))
    ids = [
        it
        for it in others
        if (it.key in IDS or "id" in it.words) and 2 * len(it.distinct) <= len(it.filled)
    ]
    if ids and (target or reading.keep_empty) and all(map(are_amounts, numbers)):
        time = dates.time_columns([each for each in others if each not in ids])
        channels = [it for it in numbers if it.name not in {each.name for each in (*ids, *time)}]
        return (
            _long(records, ids, time, channels, target.name if target else "", reading)
            if channels
            else None
        )
    if len(numbers) < FEWEST_STEPS or len(others) - len(numbers) > 1:
        return None
    ends = sorted((columns[0], columns[-1]), key=lambda it: (are_amounts(it), len(it.distinct)))
    is_unlabelled = reading.keep_empty and not all(
        re.fullmatch(r"[-+]?\d+(\.0*(e.\d+)?)?|\D.*", it) for it in ends[0].distinct
    )
    name = target.name if target else "" if is_unlabelled else ends[0].name
    return _wide(
        records, [it for it in numbers if it.name != name and "id" not in it.words], name, reading
    )


def _whole(records: Records, series: Column, target: str, reading: Reading) -> Iterator[Case]:
    reading.report.found(records.document, f"{records.kind}, the series of {series.name!r}")
    for origin, record in records:
        value = record.get(series.name)
        text = text_of(value) if isinstance(value, list) else str(value)
        yield Case(origin, text, record.get(target), record)


def _wide(records: Records, steps: list[Column], target: str, reading: Reading) -> Iterator[Case]:
    description = f"a series a row in {steps[0].name} to {steps[-1].name}"
    reading.report.found(
        records.document,
        f"{records.kind}, {description}" + f"; the target is {target!r}" * bool(target),
    )
    for origin, record in records:
        yield Case(origin, text_of([_cell(record, it) for it in steps]), record.get(target), record)


def _long(
    records: Records,
    ids: list[Column],
    time: list[Column],
    channels: list[Column],
    target: str,
    reading: Reading,
) -> Iterator[Case]:
    keys, values = (", ".join(it.name for it in each) for each in (ids, channels))
    what = f"a series for each {keys}, of {values}"
    reading.report.found(
        records.document, f"{records.kind}, {what}" + f"; the target is {target!r}" * bool(target)
    )
    groups = defaultdict(list)
    for each in records:
        groups[tuple(str(each[1].get(it.name)) for it in ids)].append(each)
    for rows in groups.values():
        origins, steps = zip(*rows, strict=True)
        if len(labels := {str(it.get(target)) for it in steps} - {"", "None"}) > 1:
            raise BadInput(
                f"{origins[0]}: its series has {len(labels)} values of {target!r}; give each one"
            )
        moments = [tuple(str(each.get(it.name)) for it in time) for each in steps]
        order = (
            np.argsort(dates.seconds(moments, origins.__getitem__)[0], kind="stable")
            if time
            else range(len(steps))
        )
        text, label = (
            text_of([[_cell(steps[n], it) for it in channels] for n in order]),
            min(labels, default=None),
        )
        record = {it.name: steps[0].get(it.name) for it in ids} | (
            {target: label} if target else {}
        )
        yield Case(origins[0], text, label, record)


def _cell(record: dict[str, Any], column: Column) -> Any:
    """A comma in a cell marks its decimals."""
    value = record.get(column.name)
    return value.replace(",", ".") if isinstance(value, str) else value


def _is_time(column: Column) -> bool:
    return bool(dates.DATE.match(column.example))
