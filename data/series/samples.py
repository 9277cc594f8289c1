"""Reads series that each have a label or a number: `.ts` files, UCR's text files and tables."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rnn7.data.cells import is_number
from rnn7.data.files import Document
from rnn7.data.labels import labels_of_folders
from rnn7.data.reading import Reading, at
from rnn7.data.records import formats
from rnn7.data.records.named import records_of
from rnn7.data.records.typed import TypedTable
from rnn7.data.roles import NO_TARGET, Roles, plain_label
from rnn7.data.series.sample_tables import (
    LAYOUT_EXAMPLE,
    Sample,
    SeriesTable,
    holds_target,
    no_target_error,
)
from rnn7.data.series.series import Series
from rnn7.system.errors import BadInput

SPACE_SEPARATED = re.compile(r"\s*((?:[-+.\deE]+|NaN)\s+){6,}")  # UCR's older files are so.
WORD = re.compile(r"[^\W\d]{4}")


def has_series(documents: Sequence[Document], reading: Reading, needs_target: bool = True) -> bool:
    """Says whether the files hold series, and not texts. Any errors are left to their reader."""
    document = documents[0]
    with suppress(BadInput, StopIteration):
        if document.name.suffix == ".ts":
            return "@data" in reading.start(document).lower()
        folder_class = _folder_classes(documents, reading)[0]
        if _is_space_separated(document, reading, folder_class):
            return True
        file_format = formats.evident_format(document, reading)
        if file_format or not WORD.search(reading.start(document)):
            trial = reading.with_new_report()
            trial.report.roles = reading.report.roles
            records = next(records_of(document, file_format or "table", trial))
            first_rows = TypedTable(records.replaced_by(records.head), trial)
            return SeriesTable(first_rows, needs_target, folder_class).samples() is not None
    return False


def read(documents: Sequence[Document], reading: Reading) -> Iterator[tuple[Series, str]]:
    """Yields each series with its target. All must have the channels of the first."""
    first = None
    is_training_data = not reading.report.roles
    labels = []
    for document, folder_class in zip(documents, _folder_classes(documents, reading), strict=True):
        for origin, series, target, _ in read_samples(document, reading, True, folder_class):
            if series.is_empty:
                reading.report.skip("no values", origin, str(series))
                continue
            first = first or series
            series = series.with_channels(first.num_channels, first.names, origin)
            label = "" if target is None else str(target).strip()
            if label.lower() in NO_TARGET:
                reading.report.skip("no label", origin, str(series))
            else:
                labels.append(label)
                yield series, plain_label(label)
    roles = reading.report.roles
    has_one_per_class = len(set(labels)) == len(labels) and not all(map(is_number, labels))
    if is_training_data and roles and roles.is_file_a_sample and has_one_per_class:
        raise BadInput(
            f"{documents[0].path}: is one series, and the only one of its class. {LAYOUT_EXAMPLE}"
        )


def _folder_classes(documents: Sequence[Document], reading: Reading) -> Sequence[str | None]:
    """Returns the class that each file's folder names. It is None for a file that is alone."""
    classes = labels_of_folders(documents, reading)
    if len(documents) == 1 and not classes:
        return [None]
    if not reading.report.roles and len(set(classes)) == len(classes):
        classes = []  # A class with a single file has many samples in it.
    return classes or [""] * len(documents)


def read_samples(
    document: Document, reading: Reading, needs_target: bool, folder_class: str | None = None
) -> Iterator[Sample]:
    if document.name.suffix == ".ts":
        yield from _read_ts(document, reading)
    elif _is_space_separated(document, reading, folder_class):
        yield from _read_space_separated(document, reading, needs_target)
    else:
        file_format = formats.evident_format(document, reading) or "table"
        for records in records_of(document, file_format, reading):
            table = TypedTable(records, reading)
            samples = SeriesTable(table, needs_target, folder_class).samples()
            if samples is None:
                raise BadInput(
                    f"{document.path}: holds no series with labels, as the first file does"
                )
            yield from samples


def _read_space_separated(
    document: Document, reading: Reading, needs_target: bool
) -> Iterator[Sample]:
    lines = [(number, line) for number, line in reading.lines(document) if line.strip()]
    width = len(lines[0][1].split())
    roles = reading.report.roles = reading.report.roles or Roles((), ("1",), width)
    has_target = holds_target(roles, width, [line.split(maxsplit=1)[0] for _, line in lines])
    if needs_target and not has_target:
        raise no_target_error(document)
    layout = "one series a line, after its label" if has_target else "one series a line"
    reading.report.found(document, layout)
    for number, line in lines:
        cells = line.split()
        label = cells.pop(0) if has_target else ""
        series = Series([cells], at(document, number))
        yield Sample(at(document, number), series, label, {"series": str(series), "label": label})


def _is_space_separated(document: Document, reading: Reading, folder_class: str | None) -> bool:
    roles = reading.report.roles
    may_be_one_sample = roles.is_file_a_sample if roles else folder_class
    if may_be_one_sample:
        return False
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
