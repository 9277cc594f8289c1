"""What each kind of model takes as `input`, and what it makes of it."""

import io
import json
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.series import cases
from rnn7.data.splitter import Words
from rnn7.inference import forecast_output
from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.generating import GeneratingModel
from rnn7.inference.model import Model
from rnn7.inference.predicting import PredictingModel
from rnn7.serving import requests
from rnn7.serving.requests import Body, Refusal
from rnn7.system import callbacks
from rnn7.tasks.from_series import CaseCodec
from rnn7.tasks.tag_codec import TagCodec

MOST_ROWS = 2**16  # of one request's forecasts


class Read(NamedTuple):
    tokens: int
    notes: list[str]


def texts(model: Model, body: Body) -> list[str]:
    """A series may also be a list of numbers or of steps, and a tagger's text a list of words."""
    items, codec = body.get("input"), model.config.codec
    if isinstance(codec, CaseCodec) and isinstance(items, list):
        items = [items] if items and not isinstance(items[0], str | list) else items
        body = {"input": [cases.text_of(it) if isinstance(it, list) else it for it in items]}
    if isinstance(codec, TagCodec) and isinstance(items, list) and all(map(_are_words, items)):
        sentences = requests.texts({"input": [str(Words.of(it)) for it in items]}, "input")
        return list(map(Words, sentences))
    return requests.texts(body, "input")


def read(model: Model, inputs: Sequence[str]) -> Read:
    """Also refuses what the model cannot read, before it can spoil a batch that others share."""
    if isinstance(model, GeneratingModel):
        tokens = sum(len(model.task.prompt_ids(model.config, each)) for each in inputs)
    else:
        tokens = sum(map(model.config.codec.length, inputs))
    notes = [
        f"input {number}: {note}" if len(inputs) > 1 else note
        for number, note in enumerate(model.notes(inputs), 1)
        if note
    ]
    return Read(tokens, notes)


def records(model: Model, inputs: list[str]) -> list[Body]:
    """As --json prints them."""
    found = zip(inputs, cast(PredictingModel, model).predict(inputs), strict=True)
    return [(best if text.strip() else model.config.codec.blank).record for text, (best,) in found]


def table(body: Body) -> str:
    """For a forecaster, as a file would have it."""
    rows = body.get("input")
    if isinstance(rows, str) and rows.strip():
        return rows
    if isinstance(rows, list) and rows:
        return "\n".join(json.dumps(it if isinstance(it, dict) else {"value": it}) for it in rows)
    raise Refusal("must be a table: a CSV file's text, or a list of rows or of numbers", "input")


def forecast(model: ForecastingModel, text: str) -> Body:
    """A reply's `data`, `notes` and `past`."""
    content = text.encode(errors="replace")
    document = Document("input", partial(io.BytesIO, content), len(content))
    with callbacks.using(listener := _Listener()):
        panel = model.read([document], Reading())
        if len(panel.names) * model.config.codec.horizon > MOST_ROWS:
            raise Refusal(f"needs more than {MOST_ROWS:,} rows; send fewer series", "input")
        found = model.forecast(panel)
    data, past = list(forecast_output.records(found)), list(forecast_output.pasts(found))
    return {"data": data, "notes": listener.notes, "past": past}


class _Listener(callbacks.Callback):
    """Keeps the doubts for the client, and the rest of a table's report out of the log."""

    wants_notes = False

    def __init__(self) -> None:
        self.notes: list[str] = []

    def noted(self, text: str) -> None:
        warnings = (line for line in text.split("\n") if line.startswith(("Note: ", "Skipped ")))
        self.notes += (line.removeprefix("Note: ") for line in warnings)


def _are_words(item: Any) -> bool:
    return isinstance(item, list) and all(isinstance(each, str) for each in item)
