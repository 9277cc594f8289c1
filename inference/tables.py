"""--predict: gives a file's rows back with the model's outputs added, as they are read."""

import csv
import io
import itertools
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from data.files import LONGEST_TEXT, Document, file_document
from data.folders import Found
from data.readers import inputs
from data.readers.inputs import Row
from data.records.header import NUMBER
from data.records.structured import Number
from inference.model import Model
from inference.predicting import PredictingModel
from inference.settings import EvalSettings
from system import console
from system.errors import BadInput

ROWS_AT_ONCE = 2048
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def print_predictions(model: Model, path: Path, settings: EvalSettings) -> None:
    reading, names = settings.reading(), None
    if len(reading.columns or ()) > 1:
        raise BadInput("--columns: with --predict, name only the input")
    model.task.check_reading(replace(reading, columns=None, format="auto"))
    with _documents(path) as documents:
        rows = inputs.rows(documents, model.task.fields[0], reading)
        while some := list(itertools.islice(rows, ROWS_AT_ONCE)):
            text = io.StringIO()
            writer = csv.writer(text, lineterminator="\n")
            for row, added in zip(some, _outputs(model, some, settings), strict=True):
                record = row.record | {_unused(it, row.record): added[it] for it in added}
                if row.is_json:
                    text.write(json.dumps(_numbers(record), ensure_ascii=False) + "\n")
                    continue
                if names != list(record):
                    names = list(record)
                    writer.writerow(map(_cell, [*row.headings, *names[len(row.headings) :]]))
                writer.writerow(map(_cell, [*record.values(), *row.surplus]))
            console.output(text.getvalue(), end="")
    if not reading.report.formats:
        raise BadInput(f"--predict {path}: holds no rows; check the file")
    reading.report.unused_columns.clear()
    console.note("\n".join(reading.notes()))


def _outputs(model: Model, rows: Sequence[Row], settings: EvalSettings) -> list[dict[str, Any]]:
    """A row with no input gets empty ones."""
    texts = [row.text[:LONGEST_TEXT] for row in rows if row.text.strip()]
    if isinstance(model, PredictingModel):
        best = (each[0] for each in model.predict(texts))
        found = [{"predicted": each.value} | _share(each.record) for each in best]
        blank = {"predicted": None} | dict.fromkeys(_share(model.config.codec.blank.record))
    else:
        found = [{"predicted": each[0]} for each in model.answers(texts, settings)]
        blank = {"predicted": None}
    outputs = iter(found)
    return [next(outputs) if row.text.strip() else blank for row in rows]


def _share(record: dict[str, Any]) -> dict[str, Any]:
    return {"probability": record["probability"]} if "probability" in record else {}


def _unused(name: str, record: dict[str, Any]) -> str:
    """A table that has been through another model keeps that one's columns too."""
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(each for each in names if each not in record)


def _cell(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = "|".join(value)
    elif isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    text = "" if value is None else str(value)
    return f"'{text}" if text.startswith(FORMULA_STARTS) and not NUMBER.fullmatch(text) else text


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
        (found := Found()).add(path)
        yield found.documents
        return
    with tempfile.NamedTemporaryFile() as copy:
        with open(sys.stdin.fileno() if str(path) == "-" else path, "rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield [Document("the piped text", file_document(Path(copy.name)).open, copy.tell())]
