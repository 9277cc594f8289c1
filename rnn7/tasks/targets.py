"""The kinds of target that a predicting task can have: a class, a set of labels or a number.

Each is fitted to the training targets, and turns a network's outputs into predictions and metrics.
`raw` outputs are the network's own. `postprocess` gives calibrated log-probabilities, or numbers.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from rnn7.data.files import quoted
from rnn7.data.labels import LABEL_SEPARATOR
from rnn7.data.sequences import Sequences
from rnn7.data.supervised import EncodedTargets
from rnn7.data.values import LabelSet, ParsedNumber
from rnn7.flags.kinds import Given
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks import metrics
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.preprocessor import NO_C_HEADER, Header

if TYPE_CHECKING:
    from rnn7.models.c_header import CHeader
    from rnn7.models.onnx_graph import Graph

Outputs = Sequence[np.ndarray]  # One array for each example.

TEMPERATURES = np.geomspace(0.2, 5, 65)
PRIOR_WIDTH = 0.3  # The prior's standard deviation, in the log of the temperature.
THRESHOLDS = np.arange(1, 50) / 50
SIGNIFICANT_DIGITS = 6  # A predicted number has so many, at the scale of the standard deviation.


class Prediction(NamedTuple):
    value: Any  # What Python gets: a label, a list of labels or tags, or a number.
    text: str
    record: dict[str, Any]  # What --json prints.


class Targets(ABC):
    objective: ClassVar[str]  # This is a key of `models.objectives.OBJECTIVES`.
    blank: ClassVar[Prediction]  # The answer to a blank line.
    per_step: ClassVar[bool] = False
    has_perplexity: ClassVar[bool] = False  # Whether the loss is a cross-entropy over the outputs.
    has_probabilities: ClassVar[bool] = True
    is_single_label: ClassVar[bool] = False  # If so, `decode` gives runners-up, for --nBest.
    mistake_metric: ClassVar[str] = "loss"  # This names what `mistake` returns.
    labels: Sequence[str] = ()  # The classes whose probabilities it gives.

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def main_metric(self) -> str:
        """The network is compared with a baseline by this metric."""

    @property
    def chance_loss(self) -> float:
        return math.log(self.size) if self.has_perplexity else math.inf

    @staticmethod
    @abstractmethod
    def parse(text: str) -> Any:
        """Turns a reader's text into one target."""

    @abstractmethod
    def encode(self, targets: Sequence[Any]) -> EncodedTargets: ...

    def describe(self, splits: Mapping[str, Sequence[Any]]) -> list[str]:
        """Returns notes on the targets of each split, or refuses a split that has no known one."""
        return []

    def counts(self, targets: Sequence[Any]) -> np.ndarray | None:
        """Counts how often each output is a target."""
        return None

    def postprocess(self, raw: Outputs) -> Outputs:
        """By default, this only drops the padding that follows outputs for each step."""
        return [output[~np.isnan(output[:, 0])] for output in raw] if self.per_step else raw

    @abstractmethod
    def decode(self, output: np.ndarray, count: int = 1) -> list[Prediction]:
        """Returns the best predictions for one example."""

    @abstractmethod
    def loss(self, output: np.ndarray, target: Any) -> tuple[float, int]:
        """Returns an example's total loss, and how many of its targets the model can give."""

    @abstractmethod
    def metrics_of(self, predicted: Sequence[Any], targets: Sequence[Any]) -> Metrics:
        """Compares the values of predictions with their targets. A baseline is judged so too."""

    def metrics(self, outputs: Outputs, targets: Sequence[Any]) -> Metrics:
        return self.metrics_of([self.decode(output)[0].value for output in outputs], targets)

    def mistake(self, output: np.ndarray, target: Any) -> float | None:
        """Says how bad an example's prediction is, for --mistakes. None means that it is right."""
        return self.loss(output, target)[0] or None

    def calibrated(self, raw: Outputs, targets: Sequence[Any]) -> Self:
        """Fits whatever turns outputs into decisions, on validation data."""
        return self

    def calibration(self) -> list[str]:
        """Says what `calibrated` has chosen."""
        return []

    @abstractmethod
    def to_header(self) -> Header: ...

    def flags(self) -> Given:
        """Returns the flags that a run inherits from these targets, with --initFrom."""
        return {"multiLabel": False}

    def to_onnx(self, graph: Graph) -> None:
        """Adds the output that `postprocess` computes from the graph's output `raw`."""
        return

    def to_c(self, header: CHeader, test_raw: np.ndarray) -> None:
        """Turns the logits into probabilities or numbers, as `postprocess` turns `test_raw`."""
        raise BadInput(NO_C_HEADER)


def guessed_temperature(label_smoothing: float) -> float:
    """Label smoothing leaves a model underconfident. On usual data, this about undoes that."""
    return round(1 / (1 + 2 * math.sqrt(label_smoothing)), 3)


@dataclass(frozen=True)
class Labels(Targets):
    """Targets that are made of named labels, and whose probabilities can be calibrated."""

    labels: Sequence[str] = ()
    temperature: float | None = None  # It divides the logits, if the model is to be calibrated.

    mistake_metric = "probability"

    @staticmethod
    @abstractmethod
    def labels_in(targets: Iterable[Any]) -> Counter[str]: ...

    @cached_property
    def ids(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.labels)}

    @property
    def size(self) -> int:
        return len(self.labels)

    def counts(self, targets: Sequence[Any]) -> np.ndarray:
        counts = self.labels_in(targets)
        return np.array([counts[label] for label in self.labels])

    def describe(self, splits: Mapping[str, Sequence[Any]]) -> list[str]:
        counts = self.labels_in(splits["train"]).most_common()
        heading = "Classes" if self.is_single_label else "Classes, any number to an example"
        notes = [f"{heading}: {listed(f'{label} ({count:,})' for label, count in counts)}"]
        for name, targets in splits.items():
            used = self.labels_in(targets)
            unseen = [label for label in used if label not in self.ids]
            if unseen:
                problem = f"training has no example of the {name} data's {listed(unseen)}"
                if len(unseen) == len(used):
                    raise BadInput(f"{problem}; spell the labels alike, or check --columns")
                notes.append(f"Note: {problem}. They count as wrong, and are left out of the loss")
        return notes

    def top(self, output: np.ndarray, count: int) -> list[Prediction]:
        """Returns the likeliest labels, each with its probability."""
        predictions = []
        for index in np.argsort(-output, kind="stable")[:count]:
            label, probability = self.labels[index], round(math.exp(output[index]), 6)
            predictions.append(
                Prediction(label, label, {"label": label, "probability": probability})
            )
        return predictions

    def calibration(self) -> list[str]:
        return [f"temperature {self.temperature:g}"] if self.temperature else []

    def to_header(self) -> Header:
        calibration = {"temperature": self.temperature} if self.temperature else {}
        return {"labels": list(self.labels)} | calibration

    def _with_best_temperature(self, loss_of: Callable[[Self], float]) -> Self:
        """Does temperature scaling, with a prior at the present value for when data is scarce."""
        if self.temperature is None:
            return self
        candidates = [replace(self, temperature=round(float(value), 3)) for value in TEMPERATURES]
        prior_losses = (np.log(TEMPERATURES / self.temperature) / PRIOR_WIDTH) ** 2 / 2
        losses = np.array([loss_of(candidate) for candidate in candidates])
        return candidates[np.argmin(prior_losses + losses)]


@dataclass(frozen=True)
class Classes(Labels):
    """Each example has exactly one label."""

    objective, main_metric = "softmax", "accuracy"
    is_single_label = has_perplexity = True
    blank = Prediction("", "", {"label": "", "probability": 0.0})

    @staticmethod
    def parse(text: str) -> str:
        if LABEL_SEPARATOR in text:
            raise BadInput(
                f"an example has several labels, {listed(text.split(LABEL_SEPARATOR))}, and this "
                "model gives one; train it with --multiLabel"
            )
        return text

    @staticmethod
    def labels_in(targets: Iterable[str]) -> Counter[str]:
        return Counter(targets)

    def encode(self, targets: Sequence[str]) -> EncodedTargets:
        return EncodedTargets(Sequences.of([[self.ids.get(label, -1)] for label in targets]))

    def postprocess(self, raw: Any) -> Any:
        if self.temperature is None:
            return raw
        logits = (raw - np.max(raw, axis=1, keepdims=True)) / self.temperature
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def to_onnx(self, graph: Graph) -> None:
        logits = graph.add("Div", "raw", np.float32(self.temperature or 1))
        graph.output("log_probs", graph.add("LogSoftmax", logits), ["B", self.size])

    def to_c(self, header: CHeader, test_raw: np.ndarray) -> None:
        header.predict.call("softmax", "out", self.size, self.temperature or 1.0)
        header.output_probabilities(self.labels, self.postprocess(test_raw[None])[0])

    def decode(self, output: np.ndarray, count: int = 1) -> list[Prediction]:
        return self.top(output, count)

    def loss(self, output: np.ndarray, target: str) -> tuple[float, int]:
        return (-float(output[self.ids[target]]), 1) if target in self.ids else (0.0, 0)

    def metrics_of(self, predicted: Sequence[Any], targets: Sequence[Any]) -> Metrics:
        return metrics.of_labels(predicted, targets)

    def metrics(self, outputs: Outputs, targets: Sequence[str]) -> Metrics:
        best = [self.decode(output)[0] for output in outputs]
        predicted = [prediction.value for prediction in best]
        confidences = [prediction.record["probability"] for prediction in best]
        error = metrics.calibration_error(confidences, np.equal(predicted, targets))
        return self.metrics_of(predicted, targets) | {"calibration_error": error}

    def mistake(self, output: np.ndarray, target: str) -> float | None:
        return None if self.labels[int(output.argmax())] == target else math.exp(output.max())

    def calibrated(self, raw: Outputs, targets: Sequence[str]) -> Self:
        ids, stacked = self.encode(targets).sequences.ids, np.array(raw)
        known = np.flatnonzero(ids >= 0)
        return self._with_best_temperature(
            lambda candidate: -candidate.postprocess(stacked)[known, ids[known]].sum()
        )


@dataclass(frozen=True)
class LabelSets(Labels):
    """Each example has any number of labels."""

    threshold: float = 0.5  # A label is given where its probability is above this.
    at_least_one: bool = False  # If every training example had a label, the likeliest is given.

    objective, main_metric = "sigmoid", "macro_f1"
    blank = Prediction([], "", {"labels": [], "probabilities": []})

    @staticmethod
    def parse(text: str) -> LabelSet:
        return LabelSet(label for label in text.split(LABEL_SEPARATOR) if label)

    @staticmethod
    def labels_in(targets: Iterable[LabelSet]) -> Counter[str]:
        return Counter(label for labels in targets for label in labels)

    @property
    def chance_loss(self) -> float:
        return self.size * math.log(2)

    def indicators(self, targets: Sequence[LabelSet]) -> np.ndarray:
        """Returns [N, K], with a 1 for each label that an example has."""
        indicators = np.zeros((len(targets), self.size), np.float32)
        for row, labels in zip(indicators, targets, strict=True):
            row[[self.ids[label] for label in labels if label in self.ids]] = 1
        return indicators

    def encode(self, targets: Sequence[LabelSet]) -> EncodedTargets:
        distinct = {labels: number for number, labels in enumerate(dict.fromkeys(targets))}
        indices = Sequences.of([[distinct[labels]] for labels in targets])
        return EncodedTargets(indices, values=self.indicators(list(distinct)).T)

    def postprocess(self, raw: Any) -> Any:
        return -np.logaddexp(0, -np.asarray(raw) / (self.temperature or 1))

    def to_onnx(self, graph: Graph) -> None:
        negated = graph.add("Div", "raw", -np.float32(self.temperature or 1))
        log_probs = graph.add("Neg", graph.add("Softplus", negated))
        graph.output("log_probs", log_probs, ["B", self.size])

    def to_c(self, header: CHeader, test_raw: np.ndarray) -> None:
        header.define("threshold", self.threshold, "rnn7 gives each label that is above this")
        header.define("at_least_one", int(self.at_least_one), "if 1, it gives the likeliest too")
        header.predict.call("sigmoid", "out", self.size, 1 / (self.temperature or 1))
        header.output_probabilities(self.labels, self.postprocess(test_raw))

    def chosen(self, outputs: np.ndarray) -> np.ndarray:
        """Says for each label whether it is given."""
        is_given = outputs > math.log(self.threshold)
        if self.at_least_one:
            np.put_along_axis(is_given, outputs.argmax(axis=-1, keepdims=True), True, axis=-1)
        return is_given

    def decode(self, output: np.ndarray, count: int = 1) -> list[Prediction]:
        given = self.top(output, int(self.chosen(output).sum()))
        labels = [prediction.value for prediction in given]
        probabilities = [prediction.record["probability"] for prediction in given]
        record = {"labels": labels, "probabilities": probabilities}
        return [Prediction(labels, "|".join(labels), record)]

    def loss(self, output: np.ndarray, target: LabelSet) -> tuple[float, int]:
        return _binary_cross_entropy(output, self.indicators([target])[0]), 1

    def metrics_of(self, predicted: Sequence[Any], targets: Sequence[Any]) -> Metrics:
        return metrics.of_label_sets(predicted, targets)

    def mistake(self, output: np.ndarray, target: LabelSet) -> float | None:
        """Returns the probability of the surest wrong decision, to give a label or to omit it."""
        probabilities = dict(zip(self.labels, np.exp(output).tolist(), strict=True))
        given = set(self.decode(output)[0].value)
        wrongly_given = [probabilities[label] for label in given.difference(target)]
        omitted = [1 - probabilities.get(label, 0) for label in set(target) - given]
        return max(wrongly_given + omitted, default=None)

    def calibrated(self, raw: Outputs, targets: Sequence[LabelSet]) -> Self:
        """One threshold serves all labels, because a rare label's own would overfit."""
        stacked, truth = np.array(raw), self.indicators(targets)
        scaled = self._with_best_temperature(
            lambda candidate: _binary_cross_entropy(candidate.postprocess(stacked), truth)
        )
        outputs = scaled.postprocess(stacked)
        nearest_half_first = sorted(THRESHOLDS.tolist(), key=lambda value: abs(value - 0.5))
        candidates = [replace(scaled, threshold=value) for value in nearest_half_first]
        return max(
            candidates,
            key=lambda candidate: sum(metrics.f1_scores(candidate.chosen(outputs), truth > 0)),
        )

    def calibration(self) -> list[str]:
        return [*super().calibration(), f"threshold {self.threshold:g}"]

    def to_header(self) -> Header:
        rule = {"threshold": self.threshold, "at_least_one": self.at_least_one}
        return super().to_header() | rule

    def flags(self) -> Given:
        return {"multiLabel": True}


def _binary_cross_entropy(log_probs: np.ndarray, truth: np.ndarray) -> float:
    log_complements = np.log(-np.expm1(np.minimum(log_probs, -1e-30)))
    return -float(np.where(truth > 0, log_probs, log_complements).sum(dtype=float))


@dataclass(frozen=True)
class Numbers(Targets):
    """Each example has a number, which the network learns standardised."""

    mean: float
    standard_deviation: float

    objective, main_metric = "squared_error", "rmse"
    has_probabilities, mistake_metric = False, "error"
    blank = Prediction("", "", {"predicted": None})

    @property
    def size(self) -> int:
        return 1

    @staticmethod
    def parse(text: str) -> float:
        try:
            return ParsedNumber(text)
        except ValueError:
            raise BadInput(
                f"the target {quoted(text)} is not a number; use --task classify"
            ) from None

    def encode(self, targets: Sequence[float]) -> EncodedTargets:
        values = (np.array([targets], float) - self.mean) / self.standard_deviation
        indices = Sequences.of([[index] for index in range(len(targets))])
        return EncodedTargets(indices, values=values.astype(np.float32))

    def describe(self, splits: Mapping[str, Sequence[float]]) -> list[str]:
        numbers = np.array(splits["train"], float)
        return [
            f"Numbers: from {numbers.min():g} to {numbers.max():g}, with a mean of "
            f"{numbers.mean():g} and a standard deviation of {numbers.std():g}"
        ]

    def postprocess(self, raw: Any) -> Any:
        return np.array(raw, float) * self.standard_deviation + self.mean

    def to_onnx(self, graph: Graph) -> None:
        scaled = graph.add("Mul", "raw", np.float32(self.standard_deviation))
        graph.output("predicted", graph.add("Add", scaled, np.float32(self.mean)), ["B", 1])

    def to_c(self, header: CHeader, test_raw: np.ndarray) -> None:
        header.output_numbers([self.mean], [self.standard_deviation], test_raw)

    def decode(self, output: np.ndarray, count: int = 1) -> list[Prediction]:
        decimals = SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(self.standard_deviation))
        number = round(float(output[0]), decimals)
        return [Prediction(number, str(number), {"predicted": number})]

    def loss(self, output: np.ndarray, target: float) -> tuple[float, int]:
        return ((float(output[0]) - target) / self.standard_deviation) ** 2, 1

    def metrics_of(self, predicted: Sequence[Any], targets: Sequence[Any]) -> Metrics:
        return metrics.of_numbers(predicted, targets)

    def mistake(self, output: np.ndarray, target: float) -> float | None:
        return abs(self.decode(output)[0].value - target) or None

    def to_header(self) -> Header:
        return {"mean": self.mean, "deviation": self.standard_deviation}
