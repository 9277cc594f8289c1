"""Series with a label or a number each: `.ts` files, a series a row, a long table, or arrays.

A case is kept as text, as a `.ts` file has it: `1,2,3:4,5,6` is two channels of three steps.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from rnn7.data.files import Document
from rnn7.data.reading import Reading, at
from rnn7.data.records import choice, formats, names
from rnn7.data.records.columns import Column
from rnn7.data.records.named import Records, records_of
from rnn7.data.series import dates
from rnn7.data.series.layout import IDS, are_amounts
from rnn7.data.series.numbers import MISSING, numbers
from rnn7.data.series.panel import end_of
from rnn7.data.turns import Example
from rnn7.system.errors import BadInput

TARGETS = (*names.LABELS, "activity", "y", "score", "number")
CASE = re.compile(r"(?:[-+.\deE?]+|NaN)(?:[,:](?:[-+.\deE?]+|NaN)){3,}")
LONGEST_TIME = 33  # characters
SPACED = re.compile(r"\s*((?:[-+.\deE]+|NaN)\s+){6,}")  # as in UCR's older files
FEWEST_STEPS = 6  # of a table with a series a row


class Case(NamedTuple):
    origin: str
    text: str
    target: Any
    record: dict[str, Any]  # what the file has of it, for --predict


def holds(
    documents: Sequence[Document], reading: Reading, labels: Collection[str] | None = None
) -> bool:
    """Whether they have series, and no texts. A file's faults are left to its reader."""
    with suppress(BadInput, StopIteration):
        if documents[0].name.suffix == ".ts":
            return "@data" in reading.start(documents[0]).lower()
        if _is_spaced(documents[0], reading):
            return True
        name = formats.evident_format(documents[0], reading)
        if name or not re.search(r"[^\W\d]{4}", reading.start(documents[0])):
            records = next(records_of(documents[0], name or "table", reading.afresh()))
            return _cases(records, reading, labels) is not None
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
        else:
            yield text, _label(str(target).strip())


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
    return found[: max(end_of(found), 1)]


def text_of(steps: Sequence[Any]) -> str:
    """Of a list of numbers, or of a list of steps that each have one for every channel."""
    channels = itertools.zip_longest(
        *(it if isinstance(it, list | tuple) else [it] for it in steps)
    )
    return ":".join(
        ",".join("?" if it in (None, "") else str(it) for it in each) for each in channels
    )


def found_in(
    document: Document, reading: Reading, labels: Collection[str] | None = None
) -> Iterator[Case]:
    """With a model's `labels`, the cases need not have any."""
    if document.name.suffix == ".ts":
        yield from _ts(document, reading)
        return
    if _is_spaced(document, reading):
        reading.report.found(document, "a series a line, after its label")
        for number, line in reading.lines(document):
            if cells := line.split():
                record = {"series": ",".join(cells[1:]), "label": cells[0]}
                yield Case(at(document, number), record["series"], cells[0], record)
        return
    for records in records_of(
        document, formats.evident_format(document, reading) or "table", reading
    ):
        if (found := _cases(records, reading, labels)) is None:
            raise BadInput(f"{document.path}: holds no series with labels, as the first file does")
        yield from found


def _is_spaced(document: Document, reading: Reading) -> bool:
    if reading.columns or formats.evident_format(document, reading):
        return False
    line = reading.start(document).partition("\n")[0]
    return "\t" not in line and bool(SPACED.fullmatch(f"{line} "))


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


def _cases(
    records: Records, reading: Reading, labels: Collection[str] | None
) -> Iterator[Case] | None:
    """None if they are no series, or have a text beside them that --columns does not pass over."""
    every = records.columns()
    columns, asked = [it for it in every if it.filled], choice.asked(reading.columns or (), every)
    if not all(asked):
        return None
    is_target_asked = asked and labels is None
    target = asked[-1][0] if is_target_asked else _named_target(columns)
    others = [each for each in columns if each is not target]
    if not asked and any(map(_is_text, others)):
        return None
    inputs = list(asked[0]) if asked else others
    if whole := [each for each in inputs if _is_whole(each, records)]:
        return _whole(records, whole[0], (target or columns[-1]).name, reading)
    amounts = list(filter(are_amounts, inputs))
    if asked and amounts != inputs:
        return None
    few = [each for each in others if 2 * len(each.distinct) <= len(each.filled)]
    if ids := [each for each in few if each.key in IDS or "id" in each.words]:
        time = dates.time_columns([each for each in others if each not in ids])
        channels = [each for each in amounts if each not in (*ids, *time)]
        target = target or next((it for it in few[::-1] if it not in (*ids, *time, *amounts)), None)
        if channels and (target or labels is not None):
            return _long(records, ids, time, channels, target.name if target else "", reading)
    if len(amounts) < FEWEST_STEPS or len(inputs) - len(amounts) > 1:
        return None
    end = min((columns[0], columns[-1]), key=lambda it: (are_amounts(it), len(it.distinct)))
    if not target and (labels is None or all(_label(it) in labels for it in end.distinct)):
        target = end
    steps = [it for it in amounts if it is not target and "id" not in it.words]
    return _wide(records, steps, target.name if target else "", reading)


def _named_target(columns: list[Column]) -> Column | None:
    """Beside an `x`, a `y` is a channel."""
    by_key = {each.key: each for each in columns}
    found = (it for it in TARGETS if it in by_key and not (it == "y" and "x" in by_key))
    return by_key.get(next(found, "?"))


def _is_text(column: Column) -> bool:
    """Ids and times are none."""
    is_varied = 2 * len(column.distinct) > len(column.filled) or column.is_sentences
    is_words = bool(choice.text_columns([column])) or column.example.startswith("http")
    is_time = dates.DATE.match(column.example) and column.length < LONGEST_TIME
    return is_varied and is_words and not is_time and not CASE.fullmatch(column.example)


def _is_whole(column: Column, records: Records) -> bool:
    """Whether each of its cells is a series."""
    is_list = isinstance(records.head[0][1].get(column.name), list) and column.is_numbers
    return is_list or bool(column.key == "series" and CASE.fullmatch(column.example))


def _label(text: str) -> str:
    """UCR's older files write the label 1 as 1.0000000e+00."""
    return f"{float(text):.12g}" if re.fullmatch(r"-?\d+\.\d*(e.\d+)?", text) else text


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
        yield Case(
            origin,
            text_of(_numbers([record.get(it.name) for it in steps], origin, records)),
            record.get(target),
            record,
        )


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
            np.argsort(
                dates.seconds(moments, [it.name for it in time], origins.__getitem__)[0],
                kind="stable",
            )
            if time
            else range(len(steps))
        )
        by_channel = (
            _numbers([steps[n].get(it.name) for n in order], origins[0], records) for it in channels
        )
        text, label = ":".join(map(text_of, by_channel)), min(labels, default=None)
        record = {it.name: steps[0].get(it.name) for it in ids} | (
            {target: label} if target else {}
        )
        yield Case(origins[0], text, label, record)


def _numbers(cells: list[Any], origin: str, records: Records) -> list[float | None]:
    texts = ["" if each is None else str(each).strip() for each in cells]
    found = numbers(texts, [origin] * len(texts), records.kind)
    return np.where(np.isnan(found), np.array(None), found).tolist()
