"""What a network's outputs stand for: a label, a set of labels or a number. NumPy alone.

Raw outputs are the network's, [N, K]. Finished ones are log-probabilities, or the number itself.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from rnn7.data.labels import SEVERAL
from rnn7.system.errors import BadInput
from rnn7.tasks import metrics
from rnn7.tasks.config import Header
from rnn7.tasks.predicting import Prediction

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph

TEMPERATURES = np.geomspace(0.2, 5, 65)
DOUBT = 0.3  # of a guessed temperature's logarithm, so that a few examples cannot move it far
THRESHOLDS = np.arange(1, 50) / 50


class Targets(ABC):
    labels: Sequence[str] = ()
    ranks = False  # whether `decode` gives runners-up

    @property
    def size(self) -> int:
        return len(self.labels) or 1

    @property
    @abstractmethod
    def blank(self) -> Prediction: ...

    @abstractmethod
    def values(self, targets: Sequence[str]) -> np.ndarray | None:
        """[K, N], unless the targets are classes."""

    @abstractmethod
    def finish(self, raw: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def to_onnx(self, graph: "Graph", raw: str) -> None:
        """Adds the output that `finish` gives."""

    @abstractmethod
    def decode(self, output: np.ndarray, count: int) -> list[Prediction]: ...

    @abstractmethod
    def loss(self, output: np.ndarray, target: str) -> float:
        """Infinite for a target that it cannot give."""

    @abstractmethod
    def to_header(self) -> Header: ...

    def calibrated(self, raw: np.ndarray, targets: Sequence[str]) -> Self:
        """Fitted to validation data."""
        return self


def guessed_temperature(smoothing: float) -> float:
    """Label smoothing leaves a model too unsure. This undoes about as much on the usual data."""
    return round(1 / (1 + 2 * math.sqrt(smoothing)), 3)


@dataclass(frozen=True)
class Classes(Targets):
    labels: Sequence[str] = ()
    temperature: float | None = None  # it divides the logits, if the model is calibrated
    ranks = True

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.labels)}

    @property
    def blank(self) -> Prediction:
        return Prediction("", {"label": "", "probability": 0.0})

    def values(self, targets: Sequence[str]) -> np.ndarray | None:
        return None

    def finish(self, raw: np.ndarray) -> np.ndarray:
        if self.temperature is None:
            return raw
        logits = (raw - raw.max(axis=1, keepdims=True)) / self.temperature
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def to_onnx(self, graph: "Graph", raw: str) -> None:
        logits = graph.add("Div", raw, np.float32(self.temperature or 1))
        graph.output("log_probs", graph.add("LogSoftmax", logits), ["B", self.size])

    def ranked(self, output: np.ndarray, count: int) -> list[Prediction]:
        best = np.argsort(-output, kind="stable")[:count]
        found = ((self.labels[it], round(math.exp(output[it]), 6)) for it in best)
        return [Prediction(it, {"label": it, "probability": share}) for it, share in found]

    def decode(self, output: np.ndarray, count: int) -> list[Prediction]:
        return self.ranked(output, count)

    def loss(self, output: np.ndarray, target: str) -> float:
        return -float(output[self.numbers[target]]) if target in self.numbers else math.inf

    def to_header(self) -> Header:
        calibration = {"temperature": self.temperature} if self.temperature else {}
        return {"labels": list(self.labels)} | calibration

    def calibrated(self, raw: np.ndarray, targets: Sequence[str]) -> Self:
        numbers = np.array([self.numbers.get(each, -1) for each in targets])
        known = np.flatnonzero(numbers >= 0)
        return self._tempered(lambda it: -it.finish(raw)[known, numbers[known]].sum())

    def _tempered(self, nats: Callable[[Self], float]) -> Self:
        """With the likeliest temperature, given the data and its present one as a guess."""
        if (guess := self.temperature) is None:
            return self
        options = [replace(self, temperature=round(float(each), 3)) for each in TEMPERATURES]
        warnings = (np.log(TEMPERATURES / guess) / DOUBT) ** 2 / 2
        return options[np.argmin(warnings + np.array(list(map(nats, options))))]


@dataclass(frozen=True)
class LabelSets(Classes):
    threshold: float = 0.5  # a label is given where its probability is above it
    at_least_one: bool = False  # every training text had a label, so the likeliest is always given
    ranks = False

    @property
    def blank(self) -> Prediction:
        return Prediction([], {"labels": [], "probabilities": []})

    def values(self, targets: Sequence[str]) -> np.ndarray:
        found = np.zeros((self.size, len(targets)), np.float32)
        for column, target in enumerate(targets):
            known = [self.numbers[it] for it in target.split(SEVERAL) if it in self.numbers]
            found[known, column] = 1
        return found

    def finish(self, raw: np.ndarray) -> np.ndarray:
        return -np.logaddexp(0, -raw / (self.temperature or 1))

    def to_onnx(self, graph: "Graph", raw: str) -> None:
        negated = graph.add("Div", raw, -np.float32(self.temperature or 1))
        graph.output(
            "log_probs", graph.add("Neg", graph.add("Softplus", negated)), ["B", self.size]
        )

    def chosen(self, outputs: np.ndarray) -> np.ndarray:
        """Whether each label is given."""
        given = outputs > math.log(self.threshold)
        if self.at_least_one:
            np.put_along_axis(given, outputs.argmax(axis=-1, keepdims=True), True, axis=-1)
        return given

    def decode(self, output: np.ndarray, count: int) -> list[Prediction]:
        best = self.ranked(output, int(self.chosen(output).sum()))
        labels, shares = [it.value for it in best], [it.record["probability"] for it in best]
        return [Prediction(labels, {"labels": labels, "probabilities": shares})]

    def loss(self, output: np.ndarray, target: str) -> float:
        """Over the labels that it has."""
        return float(_nats(output, self.values([target])[:, 0]))

    def to_header(self) -> Header:
        rule = {"threshold": self.threshold, "at_least_one": self.at_least_one}
        return super().to_header() | rule

    def calibrated(self, raw: np.ndarray, targets: Sequence[str]) -> Self:
        """One threshold serves all labels, for a rare label's own would fit only its few texts."""
        true = self.values(targets).T
        tempered = self._tempered(lambda it: _nats(it.finish(raw), true))
        outputs, nearest_first = (
            tempered.finish(raw),
            sorted(THRESHOLDS, key=lambda it: abs(it - 0.5)),
        )
        options = [replace(tempered, threshold=float(each)) for each in nearest_first]
        return max(options, key=lambda it: sum(metrics.f1_scores(it.chosen(outputs), true > 0)))


def _nats(log_probs: np.ndarray, true: np.ndarray) -> float:
    absent = np.log(-np.expm1(np.minimum(log_probs, -1e-30)))
    return -np.where(true > 0, log_probs, absent).sum(dtype=float)


@dataclass(frozen=True)
class Numbers(Targets):
    """The network learns them standardised."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, targets: Sequence[str], origin: str) -> Self:
        numbers = np.array(targets, float)
        if numbers.min() == numbers.max():
            raise BadInput(f"{origin}: every number is {targets[0]}; check --columns")
        return cls(float(numbers.mean()), float(numbers.std()))

    @property
    def blank(self) -> Prediction:
        return Prediction("", {"predicted": None})

    def values(self, targets: Sequence[str]) -> np.ndarray:
        return ((np.array([targets], float) - self.mean) / self.deviation).astype(np.float32)

    def finish(self, raw: np.ndarray) -> np.ndarray:
        return raw.astype(float) * self.deviation + self.mean

    def to_onnx(self, graph: "Graph", raw: str) -> None:
        scaled = graph.add("Mul", raw, np.float32(self.deviation))
        graph.output("predicted", graph.add("Add", scaled, np.float32(self.mean)), ["B", 1])

    def decode(self, output: np.ndarray, count: int) -> list[Prediction]:
        number = round(float(output[0]), 5 - math.floor(math.log10(self.deviation)))
        return [Prediction(number, {"predicted": number})]

    def loss(self, output: np.ndarray, target: str) -> float:
        return ((float(output[0]) - float(target)) / self.deviation) ** 2

    def to_header(self) -> Header:
        return {"mean": self.mean, "deviation": self.deviation}


def saved_targets(header: Header) -> Targets:
    if "mean" in header:
        return Numbers(header["mean"], header["deviation"])
    known = header["labels"], header.get("temperature")
    if "threshold" in header:
        return LabelSets(*known, header["threshold"], header["at_least_one"])
    return Classes(*known)
