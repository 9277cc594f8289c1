"""Does with a model what eval.py was asked to."""

import itertools
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.sources import own_part
from rnn7.devices.runtime import Runtime
from rnn7.inference import confusion, forecast_output, terminal
from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.loading import load, load_on
from rnn7.inference.model import Model
from rnn7.inference.model_file import ModelFile
from rnn7.inference.predicting import PredictingModel
from rnn7.inference.settings import EvalSettings
from rnn7.inference.tables import print_predictions
from rnn7.system import console, figures
from rnn7.system.errors import BadInput
from rnn7.tasks.metrics import Metrics, perplexity

if TYPE_CHECKING:
    from rnn7.devices.hardware import Hardware

LINES_AT_ONCE = 4096


def evaluate(file: ModelFile, settings: EvalSettings, hardware: "Hardware | Runtime") -> None:
    if settings.export:
        if file.choice:
            console.note(file.choice)
        load(file).export(settings.export, settings.exports_folder)
        return
    model = open_model(file, settings, hardware)
    if settings.score:
        print_scores(model, settings.score, settings.reading())
    elif settings.test:
        console.say(json.dumps(test(model, settings)))
    elif settings.predict:
        print_predictions(model, settings.predict, settings)
    else:
        terminal.interact(model, settings)


def open_model(file: ModelFile, settings: EvalSettings, hardware: "Hardware | Runtime") -> Model:
    """Says which model it is, and where it runs."""
    model = load_on(file, hardware)
    devices = ", ".join(hardware.holding(model.params))
    where = f"Model: {file.path} on {devices}, kernel {model.network.kernel}"
    console.note(f"{file.choice}\n{where}".strip())
    model.check(settings)
    if settings.log_device_placement:
        if isinstance(hardware, Runtime):
            raise BadInput("--logDevicePlacement: an export is all on the CPU; leave it out")
        console.note(hardware.placement(model.compiled(settings), {"parameters": model.params})[0])
    return model


def test(model: Model, settings: EvalSettings, data: Document | None = None) -> Metrics:
    """`data` is in memory, and stands for the file."""
    if settings.test is None:
        raise BadInput("--test: needs a file")
    if settings.decoding_flags and not model.task.metrics:
        raise BadInput(
            f"--{settings.decoding_flags[0]}: a test of --task {model.task.name} decodes nothing; "
            "leave it out"
        )
    model.check(settings)
    if settings.plot and isinstance(model, ForecastingModel):
        reading = settings.reading()
        panel = model.read(model.documents(data or settings.test, reading), reading)
        forecast_output.plot(model.backtest(panel), settings.plot)
        return model.test(panel, settings)
    if settings.plot:
        _plot(model, data or settings.test, settings.plot, settings.reading())
    return model.evaluate(data or settings.test, settings.reading(), settings)


def _plot(model: Model, data: Path | Document, file: Path, reading: Reading) -> None:
    if not isinstance(model, PredictingModel) or not model.labels:
        raise BadInput(f"--plot: --task {model.task.name} has no classes to confuse; leave it out")
    figures.check(file)
    reading = replace(reading, keep_empty=True)
    documents = [own_part(each, "test", reading) for each in model.documents(data, reading)]
    examples = model.task.test_examples(model.config, documents, reading)[0]
    outputs = [each[0].value for each in model.predict([text for text, _ in examples])]
    if not all(isinstance(each, str) for each in outputs):
        raise BadInput("--plot: a confusion matrix needs one label a text; leave it out")
    if examples:
        confusion.plot(outputs, [label for _, label in examples], file)


def print_scores(model: Model, file: Path, reading: Reading) -> None:
    """A JSON line for each example, and the perplexity of them all."""
    examples = model.task.examples(model.config, model.documents(file, reading), reading)
    nats, tokens = 0.0, 0
    while some := list(itertools.islice(examples, LINES_AT_ONCE)):
        for texts, score in zip(some, model.score(some), strict=True):
            logprob = round(score.logprob, 6) if score.tokens else None
            result = {"logprob": logprob, "tokens": score.tokens}
            named = dict(zip(model.task.fields, texts, strict=True))
            console.say(json.dumps(result | named, ensure_ascii=False))
            nats, tokens = nats - (score.logprob if score.tokens else 0), tokens + score.tokens
    if not tokens:
        raise BadInput(f"--score {file}: holds no text; check the file")
    console.note("\n".join(reading.notes()))
    loss = nats / tokens
    console.note(f"perplexity {perplexity(loss):.4f} (loss {loss:.4f} over {tokens:,} tokens)")
