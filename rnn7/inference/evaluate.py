"""Does with a model what eval.py was asked to."""

import itertools
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rnn7.data.reading import Reading
from rnn7.devices.runtime import Runtime
from rnn7.inference import loading, mistakes, streaming, terminal
from rnn7.inference.export import export
from rnn7.inference.model import ExampleModel, Model
from rnn7.inference.model_file import ModelFile
from rnn7.inference.settings import EvalSettings
from rnn7.inference.tables import print_predictions
from rnn7.models.layer import load_plugin
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.tasks.metrics import perplexity

if TYPE_CHECKING:
    from rnn7.devices.hardware import Hardware

EXAMPLES_AT_ONCE = 4096


def evaluate(file: ModelFile, settings: EvalSettings, hardware: "Hardware | Runtime") -> None:
    if settings.export:
        if file.choice:
            console.note(file.choice)
        if settings.plugin:
            load_plugin(settings.plugin)
        file = export(file, settings.export, settings.exports_folder, settings.quantize)
        if not settings.test:
            return
        file = replace(file, choice=f"Testing the weights of {settings.export}, as written")
    model = open_model(file, settings, hardware)
    if settings.score:
        _print_scores(model.for_examples("--score"), settings.score, model.reading(settings))
    elif settings.test:
        metrics = model.test(settings.test, settings)
        console.say(json.dumps(metrics))
        if metrics.get("per_class"):  # It comes last, so that a terminal leaves it in view.
            console.note(mistakes.class_table(metrics))
    elif settings.predict:
        print_predictions(model, settings.predict, settings)
    elif settings.stream:
        streaming.answer_stdin(streaming.for_streaming(model, "--stream"), model.reading(settings))
    else:
        terminal.interact(model, settings)


def open_model(file: ModelFile, settings: EvalSettings, hardware: "Hardware | Runtime") -> Model:
    """Loads a model, and tells the user which one it is and where it runs."""
    model = loading.load(file, hardware, settings.plugin)
    devices = ", ".join(hardware.devices_of(model.params))
    where = f"Model: {file.path} on {devices}, kernel {model.network.kernel}"
    console.note(f"{file.choice}\n{where}".strip())
    model.check(settings)
    if settings.log_device_placement:
        if isinstance(hardware, Runtime):
            raise BadInput("--logDevicePlacement: an export is all on the CPU; leave it out")
        console.note(hardware.placement(model.compiled(settings), {"parameters": model.params})[0])
    return model


def _print_scores(model: ExampleModel, file: Path, reading: Reading) -> None:
    """Prints a JSON line for each example, and then notes the perplexity of them all."""
    examples = model.read_examples(file, reading)
    total_loss, num_tokens = 0.0, 0
    while chunk := list(itertools.islice(examples, EXAMPLES_AT_ONCE)):
        for example, score in zip(chunk, model.score(chunk), strict=True):
            record = {"logprob": round(score.logprob, 6) if score.tokens else None}
            record |= {"tokens": score.tokens}
            texts = dict(zip(model.task.fields, map(str, example), strict=True))
            console.say(json.dumps(record | texts, ensure_ascii=False))
            if score.tokens:
                total_loss -= score.logprob
                num_tokens += score.tokens
    reading.refuse_unused_flags(file)
    if not num_tokens:
        raise BadInput(f"--score {file}: holds no text; check the file")
    console.note("\n".join(reading.notes()))
    loss = total_loss / num_tokens
    console.note(f"perplexity {perplexity(loss):.4f} (loss {loss:.4f} over {num_tokens:,} tokens)")
