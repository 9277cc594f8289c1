"""Does what --predict does: prints a file's rows, as they are read, with predictions added."""

import itertools
import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from rnn7.data.files import LONGEST_TEXT, Document, file_document
from rnn7.data.folders import FileFinder
from rnn7.data.readers import conll, tagged
from rnn7.data.readers.inputs import Row
from rnn7.data.reading import Reading
from rnn7.data.records import choice, formats
from rnn7.data.records.named import Records
from rnn7.data.records.structured import Number
from rnn7.data.splitter import Words
from rnn7.inference import signals
from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.model import ExampleModel, Model
from rnn7.inference.settings import EvalSettings
from rnn7.inference.signals import SignalModel
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.system.spreadsheets import csv_text

CHUNK_SIZE = 2048  # So many rows or sentences are read before any is printed.
MAX_PHRASE_SHARE = 0.1  # In a table with one word a row, fewer of the cells have a space.

Item = TypeVar("Item")
PredictedRows = Iterable[tuple[Row, dict[str, Any]]]  # Each row comes with its new cells.


def print_predictions(model: Model, path: Path, settings: EvalSettings) -> None:
    if isinstance(model, ForecastingModel):
        _print_forecasts(model, path, settings)
    elif isinstance(model, SignalModel):
        _print_signals(model, path, settings)
    else:
        _print_examples(model.for_examples("--predict"), path, settings)


def _print_forecasts(model: ForecastingModel, path: Path, settings: EvalSettings) -> None:
    reading = model.reading(settings)
    model.task.check_reading(reading)
    with _documents(path) as documents:
        panel, report = model.read(documents, reading)
        console.note(report)
        forecasts, warnings = model.forecast(panel, settings.level, settings.series)
        as_json = formats.evident_format(documents[0], reading) == "json"
    for warning in warnings:
        console.note(f"Note: {warning}")
    forecasts.print(as_json)
    if settings.plot:
        forecasts.plot(settings.plot)


def _print_signals(model: SignalModel, path: Path, settings: EvalSettings) -> None:
    reading = model.reading(settings)
    model.task.check_reading(reading)
    header: list[str] = []
    traces: list[signals.Trace] = []
    with _documents(path) as documents:
        for document in documents:
            tables = model.predict(document, reading)
            reading.refuse_unused_flags(document.path)
            header = _print_rows(_chunks(model.rows(document, reading, tables)), header)
            for table in tables if settings.plot else ():
                traces += model.traces(table.recordings, table.raw)
    reading.report.unused_columns.clear()
    console.note("\n".join(reading.notes()))
    if settings.plot:
        signals.plot(traces, settings.plot)


def _print_examples(model: ExampleModel, path: Path, settings: EvalSettings) -> None:
    reading = model.reading(settings)
    if settings.plot:
        raise BadInput("--plot: with --predict it draws a forecast; for a classifier, use --test")
    if len(reading.columns or ()) > 1:
        raise BadInput("--columns: with --predict, name only the input")
    model.task.check_reading(replace(reading, columns=None, format="auto"))
    is_tagger = model.task.fields[0] == "words"
    header: list[str] = []
    with _documents(path, model.task.takes_sound) as documents:
        for document in documents:
            if is_tagger and (layout := conll.inline_layout_of(document, reading)):
                reading.refuse_unused_flags(document.path)
                _print_inline(model, document, layout, reading)
                continue
            if is_tagger and conll.has_words(document, reading):
                reading.refuse_unused_flags(document.path)
                _print_conll(model, document, reading)
                continue
            rows = model.task.read_rows(model.preprocessor, document, reading)
            first_rows = list(itertools.islice(rows, CHUNK_SIZE))
            reading.refuse_unused_flags(document.path)
            rows = itertools.chain(first_rows, rows)
            if is_tagger and (column := _sentence_column(first_rows)):
                header = _print_rows(_tag_word_rows(model, rows, column), header)
            else:
                header = _print_rows(_predict_rows(model, rows, settings, reading), header)
    if not reading.report.formats:
        problem = f"--predict {path}: holds no rows; check the file"
        raise BadInput("\n".join([problem, *reading.notes()]))
    reading.report.unused_columns.clear()
    console.note("\n".join(reading.notes()))


def _predict_rows(
    model: ExampleModel, rows: Iterable[Row], settings: EvalSettings, reading: Reading
) -> Iterator[PredictedRows]:
    notes: list[str] = []
    for chunk in _chunks(rows):
        inputs = [_truncated(row.text) for row in chunk]
        notes += filter(None, map(model.note, inputs))
        yield zip(chunk, model.table_cells(inputs, settings), strict=True)
    if notes:
        reading.report.warn(f"{len(notes):,} of the rows may get a poor answer; in one, {notes[0]}")


def _sentence_column(rows: list[Row]) -> str | None:
    """Returns the column that numbers the sentences, if the table has one word a row."""
    rows = [row for row in rows if not row.is_empty]
    if not rows or sum(" " in row.text for row in rows) / len(rows) >= MAX_PHRASE_SHARE:
        return None
    column = tagged.sentence_key(rows[0].record)
    if not column:
        return None
    # If no two neighbours share a number, then each row is a text of its own.
    numbers = map(tagged.numbering(), (row.record.get(column) for row in rows))
    return column if any(a == b for a, b in itertools.pairwise(numbers)) else None


def _tag_word_rows(
    model: ExampleModel, rows: Iterable[Row], sentence_column: str
) -> Iterator[PredictedRows]:
    number_of = tagged.numbering()
    groups = itertools.groupby(rows, lambda row: number_of(row.record.get(sentence_column)))
    for chunk in _chunks(list(group) for _, group in groups):
        sentences = [Words.of(row.text for row in group if not row.is_empty) for group in chunk]
        tags = itertools.chain(*model.values(sentences))
        yield [
            (row, {"predicted": "" if row.is_empty else next(tags)})
            for row in itertools.chain(*chunk)
        ]


def _print_rows(chunks: Iterable[PredictedRows], header: list[str]) -> list[str]:
    """Prints a header only where it differs from the previous `header`, and returns the last."""
    for chunk in chunks:
        lines = []
        for row, cells in chunk:
            record = with_cells(row, cells)
            if row.is_json:
                lines.append(json.dumps(record, ensure_ascii=False) + "\n")
                continue
            if header != list(record):
                header = list(record)
                lines.append(csv_text([[*row.headings, *header[len(row.headings) :]]]))
            lines.append(csv_text([map(csv_cell, [*record.values(), *row.surplus])]))
        console.output("".join(lines), end="")
    return header


def _print_conll(model: ExampleModel, document: Document, reading: Reading) -> None:
    """Prints every line as it was, with a tag added to the line of each word."""
    layout = conll.layout_of(document, reading)
    word_index = _word_index(model, conll.records_of(document, reading.with_new_report()), reading)
    tag_column = model.preprocessor.targets.column

    def words_of(block: list[conll.ConllLine]) -> Words:
        rows = [line.cells for line in block if line.cells]
        return Words.of(cells[word_index] if word_index < len(cells) else "" for cells in rows)

    for blocks in _chunks(conll.blocks(reading.lines(document), layout)):
        tags = itertools.chain(*model.values([words_of(block) for block in blocks]))
        lines = [
            layout.with_tag(line.text, next(tags), tag_column) if line.cells else line.text
            for line in itertools.chain(*blocks)
        ]
        console.output("\n".join(lines))


def _print_inline(
    model: ExampleModel, document: Document, layout: conll.InlineLayout, reading: Reading
) -> None:
    """Prints each `word/TAG` with the predicted tag after it. The model sees only the word."""
    word_index = _word_index(model, layout.records(document, reading.with_new_report()), reading)

    def word_of(token: str) -> str:
        cells = layout.cells(token)
        return cells[word_index] if word_index < len(cells) else token

    for sentences in _chunks(line.split() for _, line in reading.lines(document)):
        predicted = model.values([Words.of(map(word_of, tokens)) for tokens in sentences])
        for tokens, tags in zip(sentences, predicted, strict=True):
            console.output(" ".join(map(layout.delimiter.join, zip(tokens, tags, strict=True))))


def _word_index(model: ExampleModel, records: Records, reading: Reading) -> int:
    """Finds the column of words: that of --columns now or in training, or else the likeliest."""
    names = [column.name for column in records.columns]
    trained_on = tuple(
        name for name in model.preprocessor.targets.asked_columns[:1] if name in names
    )
    reading = replace(reading, columns=reading.columns or trained_on or None)
    ((word_column, *_),) = choice.choose(records, tagged.FIELDS[:1], reading)
    return names.index(word_column.name)


def _chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    items = iter(items)
    while chunk := list(itertools.islice(items, CHUNK_SIZE)):
        yield chunk


def _truncated(value: Any) -> Any:
    """Cuts a text that is too long to read, and keeps its type, so that `Words` stay split."""
    return type(value)(value[:LONGEST_TEXT]) if isinstance(value, str) else value


def with_cells(row: Row, cells: dict[str, Any]) -> dict[str, Any]:
    """Returns a row's record with the new cells after its own."""
    record = _with_numbers(row.record) if row.is_json else row.record
    return record | {unused_name(name, record): cell for name, cell in cells.items()}


def unused_name(name: str, record: dict[str, Any]) -> str:
    """Numbers a new column's name, if need be, so that another model's predictions are kept."""
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in record)


def csv_cell(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "|".join(value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value


def _with_numbers(value: Any) -> Any:
    """Restores the numbers in a JSON value, which the reader keeps as text."""
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item) for item in value]
    return json.loads(value) if isinstance(value, Number) else value


@contextmanager
def _documents(path: Path, takes_sound: bool = False) -> Iterator[list[Document]]:
    """A pipe is copied to a file first, because its start is read more than once."""
    is_stdin = str(path) == "-"
    if not is_stdin and (path.is_file() or path.is_dir() or not path.exists()):
        finder = FileFinder(takes_sound=takes_sound)
        finder.add(path)
        yield finder.documents
        return
    with tempfile.NamedTemporaryFile() as copy:
        with open(sys.stdin.fileno() if is_stdin else path, "rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield [Document("the piped text", file_document(Path(copy.name)).open, copy.tell())]
