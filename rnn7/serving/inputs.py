"""What each kind of model takes as `input`, and what it makes of it."""

import io
import json
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.model import ExampleModel
from rnn7.inference.predicting import PredictingModel
from rnn7.serving import requests
from rnn7.serving.requests import MOST_OUTPUTS, Body, Refusal
from rnn7.system.errors import BadInput

MOST_ROWS = 2**16  # One request's forecasts may have so many.


class Parsed(NamedTuple):
    inputs: list[Any]
    tokens: int
    notes: list[str]


def items(body: Body) -> list[Any]:
    """Returns a request's inputs. A text, or a flat list of numbers, is a single one."""
    value = body.get("input")
    is_list = isinstance(value, list)
    if isinstance(value, str) or (is_list and value and not isinstance(value[0], str | list)):
        return [value]
    if not (isinstance(value, list) and 0 < len(value) <= MOST_OUTPUTS):
        raise Refusal(f"must be a string, or a list of 1 to {MOST_OUTPUTS} strings", "input")
    return value


def parse(model: ExampleModel, values: Sequence[Any]) -> Parsed:
    """Refuses what the model cannot read, before it can spoil a batch that others share."""
    inputs, notes = [], []
    for number, value in enumerate(values, 1):
        try:
            parsed = model.parse(value)
        except BadInput as error:
            raise Refusal(str(error), "input") from None
        text = requests.checked_text(str(parsed), "input")
        inputs.append(type(parsed)(text) if isinstance(parsed, str) else parsed)
        if note := model.note(inputs[-1]):
            notes.append(f"input {number}: {note}" if len(values) > 1 else note)
    return Parsed(inputs, sum(model.length(value) for value in inputs), notes)


def records(model: PredictingModel, inputs: list[Any]) -> list[Body]:
    """Returns the predictions as --json prints them."""
    return [best.record for (best,) in model.predict(inputs)]


def table(body: Body) -> str:
    """Returns a forecaster's input as the text of a file."""
    rows = body.get("input")
    if isinstance(rows, str) and rows.strip():
        return rows
    if isinstance(rows, list) and rows:
        return "\n".join(
            json.dumps(row if isinstance(row, dict) else {"value": row}) for row in rows
        )
    raise Refusal("must be a table: a CSV file's text, or a list of rows or of numbers", "input")


def forecast(model: ForecastingModel, text: str) -> Body:
    """Returns a reply's `data`, `notes` and `past`."""
    content, reading = text.encode(errors="replace"), Reading()
    document = Document("input", partial(io.BytesIO, content), len(content))
    panel, _ = model.read([document], reading)
    if len(panel.names) * model.preprocessor.horizon > MOST_ROWS:
        raise Refusal(f"needs more than {MOST_ROWS:,} rows; send fewer series", "input")
    forecasts, warnings = model.forecast(panel)
    notes = reading.report.cautions() + warnings
    return {"data": list(forecasts.records()), "notes": notes, "past": list(forecasts.pasts())}
