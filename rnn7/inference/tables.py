"""--predict: gives a file's rows back with the model's outputs added, as they are read."""

import csv
import io
import itertools
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rnn7.data.files import LONGEST_TEXT, Document, file_document
from rnn7.data.folders import FileFinder
from rnn7.data.readers import conll, tagged
from rnn7.data.readers.inputs import Row
from rnn7.data.reading import Reading
from rnn7.data.records import choice, formats
from rnn7.data.records.structured import Number
from rnn7.data.splitter import Words
from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.model import ExampleModel, Model
from rnn7.inference.settings import EvalSettings
from rnn7.system import console, figures
from rnn7.system.errors import BadInput

ROWS_AT_ONCE = 2048
Answered = Iterator[tuple[Row, dict[str, Any]]]  # rows, each with its outputs


def print_predictions(model: Model, path: Path, settings: EvalSettings) -> None:
    reading = settings.reading()
    if isinstance(model, ForecastingModel):
        _print_forecasts(model, path, reading, settings.plot)
        return
    model = model.for_examples("--predict")
    if settings.plot:
        raise BadInput("--plot: with --predict it draws a forecast; for a classifier, use --test")
    if len(reading.columns or ()) > 1:
        raise BadInput("--columns: with --predict, name only the input")
    model.task.check_reading(replace(reading, columns=None, format="auto"))
    with _documents(path) as documents:
        for document in documents:
            if _tags_words(model) and conll.has_words(document, reading):
                _print_tagged(model, document, reading)
            else:
                _print_rows(
                    _answered(
                        model,
                        model.task.read_rows(model.preprocessor, document, reading),
                        settings,
                        reading,
                    )
                )
    if not reading.report.formats:
        raise BadInput(f"--predict {path}: holds no rows; check the file")
    reading.report.unused_columns.clear()
    console.note("\n".join(reading.notes()))


def _print_forecasts(
    model: ForecastingModel, path: Path, reading: Reading, plot: Path | None
) -> None:
    model.task.check_reading(reading)
    if plot:
        figures.check(plot)
    with _documents(path) as documents:
        panel, report = model.read(documents, reading)
        console.note(report)
        forecasts, warnings = model.forecast(panel)
        as_json = formats.evident_format(documents[0], reading) == "json"
    for warning in warnings:
        console.note(f"Note: {warning}")
    forecasts.print(as_json)
    if plot:
        forecasts.plot(plot)


def _tags_words(model: ExampleModel) -> bool:
    return model.task.fields[0] == "words"


def _answered(
    model: ExampleModel, rows: Iterator[Row], settings: EvalSettings, reading: Reading
) -> Iterator[Answered]:
    some, doubtful = list(itertools.islice(rows, ROWS_AT_ONCE)), list[str]()
    if _tags_words(model) and (key := _sentence_key([it for it in some if not it.is_empty])):
        yield from _by_word(model, itertools.chain(some, rows), key)
        return
    while some:
        texts = [_truncated(row.text) for row in some]
        doubtful += filter(None, map(model.note, texts))
        yield zip(some, model.table_cells(texts, settings), strict=True)
        some = list(itertools.islice(rows, ROWS_AT_ONCE))
    if doubtful:
        reading.report.warn(
            f"{len(doubtful):,} rows are cut or nearly all unknown; in one, {doubtful[0]}"
        )


def _sentence_key(rows: list[Row]) -> str | None:
    """Of a table with a word a row. Where each row has a number of its own, each is a text."""
    are_words = 10 * sum(" " in each.text for each in rows) < len(rows)
    if not are_words or not (key := tagged.sentence_key(rows[0].record)):
        return None
    numbers = map(tagged.numbering(), (each.record.get(key) for each in rows))
    return key if any(a == b for a, b in itertools.pairwise(numbers)) else None


def _by_word(model: ExampleModel, rows: Iterator[Row], key: str) -> Iterator[Answered]:
    number = tagged.numbering()
    sentences = (
        list(it) for _, it in itertools.groupby(rows, lambda it: number(it.record.get(key)))
    )
    while some := list(itertools.islice(sentences, ROWS_AT_ONCE)):
        texts = [Words.of(row.text for row in each if not row.is_empty) for each in some]
        tags = itertools.chain(*model.values(texts))
        yield (
            (it, {"predicted": "" if it.is_empty else next(tags)}) for it in itertools.chain(*some)
        )


def _print_rows(batches: Iterator[Answered]) -> None:
    names = None
    for batch in batches:
        writer = csv.writer(output := io.StringIO(), lineterminator="\n")
        for row, added in batch:
            record = row.record | {_unused(it, row.record): added[it] for it in added}
            if row.is_json:
                output.write(json.dumps(_numbers(record), ensure_ascii=False) + "\n")
                continue
            if names != list(record):
                names = list(record)
                writer.writerow(map(_cell, [*row.headings, *names[len(row.headings) :]]))
            writer.writerow(map(_cell, [*record.values(), *row.surplus]))
        console.output(output.getvalue(), end="")


def _print_tagged(model: ExampleModel, document: Document, reading: Reading) -> None:
    """Every line as it was, and a word's with its tag: last, or in CoNLL-U in its own column."""
    layout = conll.layout_of(document, reading)
    records = conll.records_of(document, reading.with_new_report())
    learnt = tuple(
        each for each in model.preprocessor.targets.asked_columns[:1] if each in layout.names
    )
    reading = replace(reading, columns=reading.columns or learnt or None)
    ((words, *_),) = choice.choose(records, tagged.FIELDS[:1], reading)
    place, own = layout.names.index(words.name), model.preprocessor.targets.column
    column = (
        layout.names.index(own if own in conll.CONLLU else "misc")
        if layout.names == conll.CONLLU
        else None
    )
    blocks = conll.blocks(reading.lines(document), layout)
    while some := list(itertools.islice(blocks, ROWS_AT_ONCE)):
        sentences = [
            Words.of("".join(it.cells[place:][:1]) for it in each if it.cells) for each in some
        ]
        tags = itertools.chain.from_iterable(model.values(sentences))
        lines = (
            layout.with_tag(it, next(tags), column) if it.cells else it.text
            for it in itertools.chain(*some)
        )
        console.output("\n".join(lines))


def _truncated(value: Any) -> Any:
    """Cuts a text that is too long to read, and keeps its type, so that `Words` stay split."""
    return type(value)(value[:LONGEST_TEXT]) if isinstance(value, str) else value


def _unused(name: str, record: dict[str, Any]) -> str:
    """A table that has been through another model keeps that one's columns too."""
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(each for each in names if each not in record)


def _cell(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = "|".join(value)
    elif isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return console.as_cell("" if value is None else str(value))


def _numbers(value: Any) -> Any:
    """JSON's were kept as text."""
    if isinstance(value, dict):
        return {key: _numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_numbers, value))
    return json.loads(value) if isinstance(value, Number) else value


@contextmanager
def _documents(path: Path) -> Iterator[list[Document]]:
    """A pipe is copied to a file first, for its start is read more than once."""
    if str(path) != "-" and (path.is_file() or path.is_dir() or not path.exists()):
        (found := FileFinder()).add(path)
        yield found.documents
        return
    with tempfile.NamedTemporaryFile() as copy:
        with open(sys.stdin.fileno() if str(path) == "-" else path, "rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield [Document("the piped text", file_document(Path(copy.name)).open, copy.tell())]
