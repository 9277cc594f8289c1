"""A classifier, a regressor or a tagger: it gives each input's output in one pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.values import is_blank
from rnn7.inference import confusion, mistakes
from rnn7.inference.model import ExampleModel, Score, mean_loss
from rnn7.inference.settings import EvalSettings
from rnn7.models.backend import Array, jitted
from rnn7.models.state import Params
from rnn7.system.errors import BadInput
from rnn7.tasks.inputs import Inputs
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.predicting import Example
from rnn7.tasks.targets import Outputs, Prediction, Targets

if TYPE_CHECKING:
    from jax.stages import Compiled

    from rnn7.models.network import Network

SMALL_BATCH, LARGE_BATCH = 16, 64  # A batch has one of these sizes or 1, since each is compiled.
MAX_BATCH_STEPS = 2**15  # This counts the padding. A longer input goes alone.


class PredictingModel(ExampleModel):
    @property
    def inputs(self) -> Inputs:
        return self.preprocessor.inputs

    @property
    def targets(self) -> Targets:
        return self.preprocessor.targets

    def check(self, settings: EvalSettings) -> None:
        obeyed = ["nBest"] if self.targets.is_single_label else []
        others = tuple(flag for flag in settings.decoding_flags if flag not in obeyed)
        super().check(replace(settings, decoding_flags=others))

    def parse(self, value: Any) -> Any:
        """A blank text is kept, even by a model of series, so that it gets a blank answer."""
        return value if is_blank(value) else self.inputs.parse(value)

    def parse_example(self, values: Sequence[Any]) -> Example:
        return self.task.parse_example(self.preprocessor, *values)

    def length(self, value: Any) -> int:
        return self.inputs.length(self.inputs.parse(value))

    def note(self, value: Any) -> str:
        return self.inputs.note(value)

    # Predicting.

    def outputs(self, inputs: Sequence[Any]) -> Outputs:
        """Returns each input's calibrated log-probabilities, or its number."""
        return self.targets.postprocess(self._run(_predict, inputs)) if len(inputs) else []

    def predict(self, inputs: Sequence[Any], count: int = 1) -> list[list[Prediction]]:
        """Returns the `count` best predictions for each input. A blank one gets a blank answer."""
        outputs = iter(self.outputs([value for value in inputs if not is_blank(value)]))
        predictions = []
        for value in inputs:
            if is_blank(value):
                predictions.append([self.targets.blank])
            else:
                best = self.targets.decode(next(outputs), count)
                predictions.append([self.task.annotate(self.preprocessor, value, p) for p in best])
        return predictions

    def values(self, inputs: Sequence[Any]) -> list[Any]:
        """A classifier labels a blank text too, but a blank sentence has no words to tag."""
        return [
            []
            if self.targets.per_step and is_blank(value)
            else self.targets.decode(output)[0].value
            for value, output in zip(inputs, self.outputs(inputs), strict=True)
        ]

    def answers(self, inputs: Sequence[Any], settings: EvalSettings) -> list[list[str]]:
        self.check(settings)
        return [[p.text for p in best] for best in self.predict(inputs, settings.n_best)]

    def table_cells(self, inputs: Sequence[Any], settings: EvalSettings) -> list[dict[str, Any]]:
        rows = []
        for value, (best,) in zip(inputs, self.predict(inputs), strict=True):
            cells = {"predicted": best.value}
            cells |= {
                name: best.record[name] for name in ("probability", "spans") if name in best.record
            }
            rows.append(dict.fromkeys(cells) if is_blank(value) else cells)
        return rows

    def sample(self, value: Any) -> str:
        return self.predict([value])[0][0].text

    def probabilities(self, inputs: Sequence[Any]) -> np.ndarray:
        """Returns [N, classes], in the order of the labels."""
        return np.exp(self.outputs(inputs)).reshape(len(inputs), self.targets.size)

    def embed(self, inputs: Sequence[Any]) -> np.ndarray:
        if not len(inputs):
            return np.zeros((0, self.config.architecture.hidden_size), np.float32)
        return np.array(self._run(_embed, inputs))

    def warm_up(self) -> None:
        for count in (1, SMALL_BATCH):
            self.outputs([""] * count)

    def compiled(self, settings: EvalSettings) -> Compiled:
        encoded = self.inputs.encode([self.inputs.parse(settings.prompt or "")])
        return _predict.compiled(
            self.network, self.params, self.inputs.batch(encoded, np.arange(1))
        )

    # Evaluating.

    def score(self, examples: Sequence[Example]) -> list[Score]:
        if not self.targets.has_probabilities:
            raise BadInput("--score: this model gives no probabilities; use --test")
        return self._scores(self.outputs([value for value, _ in examples]), examples)

    def evaluate(self, examples: Sequence[Example]) -> Evaluation:
        return self._evaluation(self.outputs([value for value, _ in examples]), examples)

    def calibrate(self, examples: Sequence[Example]) -> tuple[PredictingModel, Evaluation]:
        inputs, targets = zip(*examples, strict=True)
        raw = self._run(_predict, inputs)
        preprocessor = replace(self.preprocessor, targets=self.targets.calibrated(raw, targets))
        model = replace(self, config=replace(self.config, preprocessor=preprocessor))
        return model, Evaluation(model.targets.metrics(model.targets.postprocess(raw), targets))

    def calibration(self) -> list[str]:
        return self.targets.calibration()

    def _test_examples(self, examples: list[Example], settings: EvalSettings) -> Evaluation:
        if settings.plot:
            if not self.targets.labels:
                raise BadInput(
                    f"--plot: --task {self.task.name} has no classes to confuse; leave it out"
                )
            if not self.targets.is_single_label:
                raise BadInput(
                    "--plot: a confusion matrix needs one label an example; leave it out"
                )
        outputs = self.outputs([value for value, _ in examples])
        if settings.plot:
            predicted = [self.targets.decode(output)[0].value for output in outputs]
            confusion.plot(predicted, [label for _, label in examples], settings.plot)
        if settings.mistakes:
            mistakes.write(settings.mistakes, self.task, self.targets, examples, outputs)
        return self._evaluation(outputs, examples)

    def _evaluation(self, outputs: Outputs, examples: Sequence[Example]) -> Evaluation:
        metrics = self.targets.metrics(outputs, [target for _, target in examples])
        return Evaluation(metrics, mean_loss(self._scores(outputs, examples)))

    def _scores(self, outputs: Outputs, examples: Sequence[Example]) -> list[Score]:
        scores = []
        for output, (_, target) in zip(outputs, examples, strict=True):
            loss, count = self.targets.loss(output, target)
            scores.append(Score(-loss if count else -math.inf, count))
        return scores

    def _run(self, function: Callable[..., Array], inputs: Sequence[Any]) -> list[np.ndarray]:
        """Runs inputs of like lengths together. Each batch is made while the one before it runs."""
        encoded = self.inputs.encode([self.inputs.parse(value) for value in inputs])
        lengths = encoded.sequences.lengths
        sizes = [SMALL_BATCH] if len(inputs) > 1 else []
        if len(inputs) > SMALL_BATCH:
            sizes.insert(0, LARGE_BATCH)
        waiting, running = np.argsort(-lengths, kind="stable"), []
        while len(waiting):
            size = next((n for n in sizes if n * lengths[waiting[0]] <= MAX_BATCH_STEPS), 1)
            members, waiting = waiting[:size], waiting[size:]
            batch = self.inputs.batch(encoded, np.resize(members, size))
            running.append((members, function(self.network, self.params, batch)))
        outputs: dict[int, np.ndarray] = {}
        for members, rows in running:
            outputs.update(zip(members.tolist(), np.asarray(rows), strict=False))
        return [outputs[index] for index in range(len(inputs))]


@jitted()
def _predict(network: Network[Any], params: Params, batch: Batch) -> Array:
    return network.predict(params, batch)


@jitted()
def _embed(network: Network[Any], params: Params, batch: Batch) -> Array:
    return network.embed(params, batch)
