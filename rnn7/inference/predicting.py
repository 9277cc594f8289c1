"""A model that gives each input's output in one pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data.batch import Batch, count_targets
from rnn7.inference.model import Model, Score
from rnn7.inference.settings import EvalSettings
from rnn7.models.backend import Array, jitted
from rnn7.models.state import Params
from rnn7.system.errors import BadInput
from rnn7.tasks.config import ModelConfig, Texts
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.predicting import ExampleCodec, PredictingTask, Prediction

if TYPE_CHECKING:
    from jax.stages import Compiled

    from rnn7.models.base import Predictor

# A batch has one column or one of these, for each width is compiled anew.
NARROW, WIDE = 16, 64


class PredictingModel(Model):
    config: ModelConfig[ExampleCodec]
    task: PredictingTask
    network: Predictor

    @property
    def labels(self) -> list[str]:
        """The classes, or none if it does not classify."""
        return self.config.codec.labels

    def outputs(self, inputs: Sequence[str]) -> list[np.ndarray]:
        """For each input, as the codec decodes them."""
        return self.config.codec.finish(self._for_each(_predict, inputs))

    def probabilities(self, inputs: Sequence[str]) -> np.ndarray:
        """[N, classes], in the order of `labels`."""
        if not self.labels:
            raise BadInput(f"--task {self.task.name} has no classes, so it gives no probabilities")
        return np.exp(self.outputs(inputs)).reshape(len(inputs), len(self.labels))

    def embed(self, inputs: Sequence[str]) -> np.ndarray:
        return np.array(self._for_each(_embed, inputs if len(inputs) else [""]))[: len(inputs)]

    def notes(self, inputs: Sequence[str]) -> list[str]:
        return list(map(self.config.codec.note, inputs))

    def predict(self, inputs: Sequence[str], count: int = 1) -> list[list[Prediction]]:
        return [self.config.codec.decode(each, count) for each in self.outputs(inputs)]

    def values(self, inputs: Sequence[str]) -> list[Any]:
        """The best output for each, and nothing else of it."""
        return [self.config.codec.decode(each, 1)[0].value for each in self.outputs(inputs)]

    def check(self, settings: EvalSettings) -> None:
        obeyed = ("nBest",) if self.config.codec.ranks else ()
        if flags := [each for each in settings.decoding_flags if each not in obeyed]:
            raise BadInput(f"--{flags[0]}: --task {self.task.name} decodes nothing; leave it out")

    def answers(self, inputs: Sequence[str], settings: EvalSettings) -> list[list[str]]:
        self.check(settings)
        return [[it.text for it in each] for each in self.predict(inputs, settings.n_best)]

    def score(self, examples: Sequence[Texts]) -> list[Score]:
        pairs = zip(self.outputs([text for text, _ in examples]), examples, strict=True)
        found = (self.config.codec.log_probability(it, target) for it, (_, target) in pairs)
        return [Score(each, int(each > -math.inf)) for each in found]

    def loss(self, examples: Sequence[Texts]) -> tuple[float, int]:
        if (codec := self.config.codec).has_loss:
            outputs = self.outputs([text for text, _ in examples])
            losses = map(codec.loss, outputs, (target for _, target in examples))
            finite = list(filter(math.isfinite, losses))
            return sum(finite), len(finite)
        total, targets = 0.0, 0
        for members, width in _batches([text for text, _ in examples]):
            arrays = self.config.codec.encode([examples[each] for each in members])
            batch = arrays.pick(np.arange(len(members)), width)
            total += float(_loss(self.network, self.params, batch))
            targets += count_targets(batch, arrays.fields)
        return total, targets

    def validate(self, examples: Sequence[Texts]) -> tuple[ExampleCodec, Metrics]:
        """The codec once it is calibrated on these examples, and the measures with it."""
        inputs, targets = zip(*examples, strict=True)
        codec = self.config.codec.calibrated(raw := self._for_each(_predict, inputs), targets)
        return codec, self.task.assess(codec, codec.finish(raw), targets)

    def _compare(self, examples: Sequence[Texts], settings: EvalSettings) -> Metrics:
        self.check(settings)
        inputs, targets = zip(*examples, strict=True)
        return self.task.assess(self.config.codec, self.outputs(inputs), targets)

    def compiled(self, settings: EvalSettings) -> Compiled:
        batch = self.config.codec.encode_inputs([settings.prompt or ""])
        return _predict.compiled(self.network, self.params, batch)

    def _for_each(self, function: Callable[..., Array], inputs: Sequence[str]) -> list[np.ndarray]:
        found: dict[int, np.ndarray] = {}
        for members, width in _batches(inputs):
            texts = [inputs[each] for each in members]
            texts += texts[-1:] * (width - len(texts))
            outputs = function(self.network, self.params, self.config.codec.encode_inputs(texts))
            found |= zip(members.tolist(), np.asarray(outputs), strict=False)
        return [found[index] for index in range(len(inputs))]


def _batches(inputs: Sequence[str]) -> Iterator[tuple[np.ndarray, int]]:
    """The indices of inputs of like length, and the width of their batch."""
    width = 1 if len(inputs) == 1 else NARROW if len(inputs) <= NARROW else WIDE
    order = np.argsort([-len(each) for each in inputs], kind="stable")
    return ((order[start : start + width], width) for start in range(0, len(order), width))


@jitted()
def _predict(network: Predictor, params: Params, batch: Batch) -> Array:
    return network.predict(params, batch)


@jitted()
def _embed(network: Predictor, params: Params, batch: Batch) -> Array:
    return network.embed(params, batch)


@jitted()
def _loss(network: Predictor, params: Params, batch: Batch) -> Array:
    return network.loss(params, (), batch)[0]
