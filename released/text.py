"""Tasks and models as they were when all generated text, and a classifier posed as a decoder."""

import inspect
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from data.batch import Batch
from data.pairs import USUAL_PROMPT, Turns, power_of_two, source_grid
from inference import evaluate, generation, loading, model_file, terminal
from inference.generating import Generated, GeneratingModel
from inference.generation import Generator, Output
from inference.scoring import total_nats
from inference.settings import EvalSettings
from models import classifier
from models.noise import NO_NOISE, Noise
from models.seq2seq import Seq2Seq, State
from models.settings import Decoding
from tasks.config import Texts


class Model(GeneratingModel):
    def __new__(
        cls, config: Any, params: Any, precision: str = "float32", kernel: str = "jax"
    ) -> Any:
        return (
            loading.model_of(config, params, precision, kernel)
            if cls is Model
            else super().__new__(cls)
        )


class Classifier(Seq2Seq):
    """Its pooled states stand for a carry, and its label for the first target."""

    def encode(self, params: Any, source: Any, noise: Noise = NO_NOISE) -> State:
        outputs = self._encoder(params, source, noise)[1]
        return State(((jax.numpy.where(source[..., None] >= 0, outputs, -1).max(axis=0),),))

    def decode(self, params: Any, state: State, inputs: Any, noise: Noise = NO_NOISE) -> Any:
        return state, noise.at("output").activations(state.carries[0][0][None])

    def loss(self, params: Any, carries: Any, batch: Batch, noise: Noise = NO_NOISE) -> Any:
        return super().loss(params, carries, {"inputs": batch["targets"]} | batch, noise)

    to_onnx: Any = classifier.Classifier.to_onnx


class Posed:
    """The living classifier's way to each method of the one above."""

    def __getattr__(self, name: str) -> property:
        return property(
            lambda it: getattr(Classifier(it.architecture, it.precision, it.kernel), name)
        )


POSED = Posed()


def label(model: Any, decoding: Decoding, settings: EvalSettings) -> None:
    terminal.predict(model, replace(settings, n_best=decoding.n_best))


def opened(
    file: model_file.ModelFile, settings: EvalSettings, hardware: Any
) -> tuple[Any, Decoding]:
    model: Any = evaluate.open_model(file, settings, hardware)
    return model, model.decoding(settings)


def check_reading(task: Any, reading: Any) -> None:
    task.check_reading(reading)


# Of a model, or its config.

from_header = staticmethod(model_file.config_in)
load = staticmethod(loading.load)


def test(self: Any, path: Path, reading: Any, decoding: Decoding) -> Any:
    fields: Any = vars(decoding) | {"seed": decoding.seed if decoding.temperature else None}
    return self.evaluate(path, reading, EvalSettings(**fields))


def generate_all(
    self: Any, prompts: Sequence[str], decoding: Decoding, turns: Sequence[int] | None = None
) -> list[list[Generated]]:
    found = self.task.outputs(
        self.generator(decoding), self.params, prompts, turns or range(len(prompts))
    )
    return [
        [
            Generated("".join(self.task.render(self.config, prompt, [it.ids])), it.logprob)
            for it in each
        ]
        for prompt, each in zip(prompts, found, strict=True)
    ]


# Of a generator.


def first_log_probs(self: Generator, params: Any, prompts: Sequence[str]) -> list[np.ndarray]:
    rows: dict[int, np.ndarray] = {}
    grids = [self.task.prompt_grid(self.config, each) for each in prompts]
    for members, grid in generation._batches(grids, generation.COLUMNS):
        rows |= zip(members, first_of(self, params, grid), strict=True)
    return [rows[index] for index in range(len(prompts))]


def first_of(self: Generator, params: Any, grid: np.ndarray) -> np.ndarray:
    at = generation._begin(self.network, self.task, self.rules, params, grid)
    return np.asarray(
        generation._step(self.network, params, at.state, np.asarray(at.recent)[:, 0])[1]
    )


# Of a task.


def outputs(
    self: Any, generator: Generator, params: Any, prompts: Sequence[str], turns: Sequence[int]
) -> Any:
    return generator.decode(params, prompts, turns)


def interact(self: Any, model: Any, decoding: Decoding, settings: EvalSettings) -> None:
    if self.page == "chat":
        terminal.chat(model, decoding, settings)
    elif self.page == "labels":
        label(model, decoding, settings)
    else:
        terminal.continue_text(model, decoding, settings, self.count if decoding.temperature else 1)


def scores(self: Any, model: Any, examples: Sequence[Texts]) -> list[tuple[float, int]]:
    ids = [self.encode(model.config, texts) for texts in examples]
    nats = total_nats(model.network, model.params, ids, self.has_encoder)
    return [(-each, len(target) + 1) for each, (_, target) in zip(nats, ids, strict=True)]


def measure(self: Any, model: Any, examples: Sequence[Texts], decoding: Decoding) -> Any:
    found = model.generate_all([each[0] for each in examples], decoding) if self.measures else []
    return self.compare([each[0].text for each in found], [each[-1] for each in examples])


class Classify:
    """What the living task lacks."""

    def prompt_ids(self, config: Any, prompt: str) -> list[int]:
        return config.codec.ids(prompt)

    def context(self, config: Any, prompt: str) -> np.ndarray:
        ids = self.prompt_ids(config, prompt)
        steps = max(min(config.max_length, USUAL_PROMPT), len(ids))
        return source_grid(Turns.of([ids]), power_of_two(steps), 1)

    def outputs(
        self, generator: Generator, params: Any, prompts: Sequence[str], turns: Sequence[int]
    ) -> list[list[Output]]:
        rows, count = first_log_probs(generator, params, prompts), generator.settings.n_best
        best = (np.argsort(-row, kind="stable")[:count] for row in rows)
        return [
            [Output([int(it)], float(row[it])) for it in labels]
            for row, labels in zip(rows, best, strict=True)
        ]

    def render(self, config: Any, prompt: str, ids: Iterable[list[int]]) -> Iterator[str]:
        return (config.vocabulary.labels[each] for chunk in ids for each in chunk)

    def record(self, text: str, logprob: float) -> dict[str, Any]:
        return {"label": text, "probability": round(math.exp(logprob), 6) if text else 0.0}

    def encode(self, config: Any, example: Texts) -> tuple[list[int], list[int]]:
        (text, name), labels = example, config.vocabulary.labels
        return self.prompt_ids(config, text), [labels.index(name)] if name in labels else []

    def scores(self, model: Any, examples: Sequence[Texts]) -> list[tuple[float, int]]:
        found = inspect.unwrap(type(model).score)(model, examples)
        return [(each.logprob, each.tokens) for each in found]
