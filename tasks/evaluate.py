"""Does with a model what eval.py was asked to."""

import itertools
import json
from pathlib import Path

import console
from data.folders import Found
from data.readers.reading import Reading
from devices.hardware import Hardware
from errors import BadInput
from tasks import corpus
from tasks.model import Model
from tasks.model_file import ModelFile
from tasks.settings import EvalSettings
from training.progress import perplexity

LINES_AT_ONCE = 4096


def evaluate(file: ModelFile, settings: EvalSettings, hardware: Hardware) -> None:
    model = Model.load(file, hardware.precision)
    if settings.export:
        model.export(settings.export)
        return
    console.note(f"Model: {file.path} on {', '.join(hardware.holding(model.params))}")
    decoding = model.decoding(settings)
    if settings.log_device_placement:
        step = model.generator(decoding).compiled(model.params)
        console.note(hardware.placement(step, {"parameters": model.params})[0])
    if settings.score:
        print_scores(model, settings.score, settings.reading())
    else:
        model.task.interact(model, decoding, settings.prompt, settings.debug)


def print_scores(model: Model, file: Path, reading: Reading) -> None:
    """A JSON line for each example, and the perplexity of them all."""
    corpus.check_reading(model.task, reading)
    (found := Found()).add(file)
    reading.unused_files |= found.unused
    examples = model.task.examples(model.config, found.documents, reading)
    nats, tokens = 0.0, 0
    while some := list(itertools.islice(examples, LINES_AT_ONCE)):
        for texts, score in zip(some, model.score(some), strict=True):
            result = {"logprob": round(score.logprob, 6), "tokens": score.tokens}
            named = dict(zip(model.task.fields, texts, strict=True))
            console.say(json.dumps(result | named, ensure_ascii=False))
            nats, tokens = nats - score.logprob, tokens + score.tokens
    if not tokens:
        raise BadInput(f"--score {file}: holds no text; check the file")
    console.note("\n".join(reading.notes()))
    loss = nats / tokens
    console.note(f"perplexity {perplexity(loss):.4f} (loss {loss:.4f} over {tokens:,} tokens)")
