"""Released functions whose work is now done with another signature. See `released.aliases`."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from data.batch import Batch
from devices import trials
from devices.choice import advice
from devices.hardware import Hardware
from devices.tuning import Load
from flags.kinds import names, when
from inference import evaluate, generation
from inference.generation import Generator
from inference.loading import model_of
from inference.model_file import ModelFile
from inference.settings import EvalSettings
from models import decoding, weights
from models.base import Carries
from models.jax_backend import JAX
from models.products import dot
from models.seq2seq import Seq2Seq, State
from models.settings import Architecture
from models.weights import Params
from tasks.config import ModelConfig
from tasks.registry import TASKS
from training.sizes import layer_for

DIALOG, LM = when("task", "dialog"), when("task", "lm")
two_columns = names(2, 2, "must be two names, or two numbers from 1")
INSTALL = {platform: advice(platform, ()) for platform in ("cuda", "rocm")}
LANES, LARGE_WEIGHT, KERNEL_WIDTH, STRIP = 2, 2**18, 16, 256
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
READERS = {"encoder": "source", "decoder": "inputs"}


class Example(NamedTuple):
    texts: dict[str, str]
    source: list[int]
    target: list[int]


def initial(
    architecture: Architecture, counts: np.ndarray, has_encoder: bool, seed: int, uniform: float
) -> Params:
    shapes = weights.shapes(architecture, len(counts), has_encoder)
    return weights.initialize(shapes, architecture, counts, seed, uniform)


def usual_layer(settings: Any, corpus: Any, hardware: Hardware) -> Any:
    return layer_for(settings, corpus, len(hardware.devices), hardware.precision)


def wants_lanes(load: Load) -> bool:
    return load.tokens >= 1000 and load.vocab_size <= 4 * load.hidden_size


def multiplier(weight: Any, rows: int, precision: str) -> Any:
    return partial(dot, right=weight.astype(precision), precision=precision)


def draw_one(step: Any, rules: Any, start: Any, key: Any, done: Any, most: int) -> Any:
    end, drawn = decoding.sample(step, rules, start, key[None], done, most, backend=JAX)
    return end, drawn.tokens[0]


def search_one(step: Any, rules: Any, start: Any) -> Any:
    return tuple(each[0] for each in decoding.beam_search(step, rules, start, backend=JAX))


def prompt_ids(model: ModelConfig[Any], prompt: str) -> list[int]:
    task: Any = TASKS[model.task]
    return task.prompt_ids(model, prompt)


def score(
    model: ModelConfig[Any], network: Seq2Seq, params: Params, file: Path, use: EvalSettings
) -> None:
    evaluate.print_scores(model_of(model, params, network.precision), file, use.reading())


def talk(generator: Generator, params: Params, use: EvalSettings) -> None:
    model: Any = model_of(generator.config, params, generator.network.precision)
    model.task.interact(model, generator.settings, use)


def use_model(file: ModelFile, use: EvalSettings, device: Hardware) -> None:
    evaluate.evaluate(file, use, device)


# Methods and properties.


def token_nats(
    self: Seq2Seq, params: Params, carries: Carries, batch: Batch
) -> tuple[Any, Carries]:
    if "source" in batch:
        return self.score(params, self.start(params, batch), batch)[0], carries
    nats, state = self.score(params, State(carries), batch)
    return nats, state.carries


def context(self: Generator, prompt: str) -> np.ndarray:
    return self.task.prompt_grid(self.config, prompt)


is_dialog = property(lambda self: self.task == "dialog")
begin = property(lambda self: partial(generation._begin, self.network, self.task, self.rules))
step = property(lambda self: partial(generation._step, self.network))


def draw(self: Generator, params: Params, at: Any, turn: int, done: int) -> Any:
    draws = generation.stacked([self.draw_for(turn)])
    end, drawn = generation._draw(self.network, self.rules, params, at, draws, done)
    return end, drawn.tokens[0]


def search(self: Generator, params: Params, at: Any) -> Any:
    return tuple(each[0] for each in generation._search(self.network, self.rules, params, at))


def choose_kernel(
    names: Any, layer: Any, card: str, device: int, demanded: bool, earlier: str | None
) -> str:
    return trials.best(trials.try_all(names, layer, card, device), demanded, earlier)
