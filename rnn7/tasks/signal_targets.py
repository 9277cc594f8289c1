"""What a signal model predicts for each row: some numbers, or one label.

`raw` outputs [rows, K] are the network's own: standardised numbers, or log-probabilities.
"""

from __future__ import annotations

import math
import statistics
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from rnn7.data.series.recordings import is_missing, is_text
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks import metrics
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.preprocessor import Header
from rnn7.tasks.targets import SIGNIFICANT_DIGITS

if TYPE_CHECKING:
    from rnn7.models.c_header import CHeader
    from rnn7.models.onnx_graph import Graph

Columns = Mapping[str, np.ndarray]

MAX_NUMBERED_LABELS = 20  # A target with at most so many whole numbers is taken for a label.
MAX_LABELS = 1000


@dataclass(frozen=True)
class RowTargets(ABC):
    names: tuple[str, ...]  # of their columns

    objective: ClassVar[str]  # This is a key of `models.objectives.OBJECTIVES`.
    metrics: ClassVar[tuple[str, ...]]  # The network is compared with a baseline by the first.
    kind: ClassVar[str]  # This is the value of --targetType.
    labels: tuple[str, ...] = field(default=(), kw_only=True)  # Numbers have none.

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def encode(self, columns: Columns) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns a batch's `targets` [rows] and any `values` [K, rows]."""

    @abstractmethod
    def decode(self, raw: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the columns that --predict adds."""

    @abstractmethod
    def values(self, raw: np.ndarray) -> list[Any]:
        """Returns what Python gets for each row: a label, a number or a list of numbers."""

    @abstractmethod
    def evaluate(self, raw: np.ndarray, columns: Columns) -> Evaluation:
        """Scores the rows that have a target."""

    @abstractmethod
    def curves(self, raw: np.ndarray, columns: Columns) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Returns each target's truth, with NaN where it is missing, and its prediction."""

    @abstractmethod
    def describe(self, columns: Columns) -> list[str]: ...

    def unknown_labels(self, columns: Columns) -> list[str]:
        """Returns the labels in `columns` that the model does not have."""
        return []

    @abstractmethod
    def to_header(self) -> Header: ...

    @abstractmethod
    def to_onnx(self, graph: Graph) -> None: ...

    @abstractmethod
    def to_c(self, header: CHeader, test_raw: np.ndarray) -> None: ...


@dataclass(frozen=True)
class RowNumbers(RowTargets):
    means: tuple[float, ...]
    deviations: tuple[float, ...]

    objective, kind = "squared_error", "number"
    metrics = ("rmse", "mae", "r2")

    @classmethod
    def fit(cls, columns: Columns) -> Self:
        for name, column in columns.items():
            if is_text(column):
                example = column[~is_missing(column)][0]
                raise BadInput(
                    f"the target {name!r} holds text, such as {example!r}. A label must be the "
                    "only target; if that text means a missing number, give it to --naValues"
                )
        means = tuple(float(np.nanmean(column)) for column in columns.values())
        deviations = tuple(float(np.nanstd(column)) for column in columns.values())
        return cls(tuple(columns), means, deviations)

    @property
    def size(self) -> int:
        return len(self.names)

    def encode(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        values = np.empty((self.size, len(columns[self.names[0]])), np.float32)
        for index, name in enumerate(self.names):
            values[index] = (columns[name] - self.means[index]) / self.deviations[index]
        return np.where(np.isnan(values).all(axis=0), np.int32(-1), np.int32(0)), values

    def decode(self, raw: np.ndarray) -> dict[str, np.ndarray]:
        columns = {}
        for index, name in enumerate(self.names):
            mean, deviation = self.means[index], self.deviations[index]
            decimals = SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(deviation))
            numbers = (raw[:, index].astype(float) * deviation + mean).round(decimals)
            columns["predicted" if self.size == 1 else f"predicted_{name}"] = numbers
        return columns

    def values(self, raw: np.ndarray) -> list[Any]:
        numbers = np.column_stack(list(self.decode(raw).values()))
        return (numbers[:, 0] if self.size == 1 else numbers).tolist()

    def evaluate(self, raw: np.ndarray, columns: Columns) -> Evaluation:
        """With several targets, each metric is the mean of theirs."""
        per_target, total_loss = {}, 0.0
        has_any = np.zeros(len(raw), bool)
        predicted = zip(self.names, self.decode(raw).values(), self.deviations, strict=True)
        for name, numbers, deviation in predicted:
            is_known = ~np.isnan(columns[name])
            if is_known.any():
                scores = metrics.of_signal(numbers[is_known], columns[name][is_known])
                total_loss += (scores["rmse"] / deviation) ** 2 * is_known.sum()
                per_target[name] = scores
                has_any |= is_known
        result: metrics.Metrics = {
            metric: statistics.fmean(scores[metric] for scores in per_target.values())
            for metric in self.metrics
        }
        if self.size > 1:
            result["per_target"] = per_target
        return Evaluation(result, float(total_loss / has_any.sum()))

    def curves(self, raw: np.ndarray, columns: Columns) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        predicted = zip(self.names, self.decode(raw).values(), strict=True)
        return {name: (columns[name], numbers) for name, numbers in predicted}

    def describe(self, columns: Columns) -> list[str]:
        return [
            f"Target {name!r}: a number from {np.nanmin(column):g} to {np.nanmax(column):g}, with "
            f"a standard deviation of {np.nanstd(column):.4g}"
            for name, column in columns.items()
        ]

    def to_header(self) -> Header:
        scaling = {"target_means": list(self.means), "target_deviations": list(self.deviations)}
        return {"targets": list(self.names)} | scaling

    def to_onnx(self, graph: Graph) -> None:
        raw = graph.input("raw", np.float32, ["B", "S", self.size])
        scaled = graph.add("Mul", raw, np.array(self.deviations, np.float32))
        predicted = graph.add("Add", scaled, np.array(self.means, np.float32))
        graph.output("predicted", predicted, ["B", "S", self.size])

    def to_c(self, header: CHeader, test_raw: np.ndarray) -> None:
        header.names("output_names", self.names, "The outputs are in this order.")
        header.output_numbers(self.means, self.deviations, test_raw)


@dataclass(frozen=True)
class RowLabels(RowTargets):
    objective, kind = "softmax", "label"
    metrics = ("macro_f1", "accuracy")

    @classmethod
    def fit(cls, columns: Columns) -> Self:
        if len(columns) > 1:
            raise BadInput("--targetType label: a label must be the only target; name one")
        ((name, column),) = columns.items()
        distinct = sorted(set(column[~is_missing(column)].tolist()))
        if len(distinct) > MAX_LABELS:
            raise BadInput(
                f"the target {name!r} has {len(distinct):,} different labels, such as "
                f"{listed(map(_label, distinct), 3)}, and may have {MAX_LABELS:,}; check --columns"
            )
        return cls((name,), labels=tuple(map(_label, distinct)))

    @property
    def size(self) -> int:
        return len(self.labels)

    def texts(self, columns: Columns) -> list[str]:
        """Returns each row's true label, which is empty where it is missing."""
        cells = columns[self.names[0]]
        if is_text(cells):
            return cells.tolist()
        numbers, indices = np.unique(cells, return_inverse=True)
        return np.array(list(map(_label, numbers.tolist())), object)[indices].tolist()

    def encode(self, columns: Columns) -> tuple[np.ndarray, None]:
        ids = {label: index for index, label in enumerate(self.labels)}
        return np.fromiter((ids.get(text, -1) for text in self.texts(columns)), np.int32), None

    def decode(self, raw: np.ndarray) -> dict[str, np.ndarray]:
        labels = np.array(self.labels, object)[raw.argmax(axis=1)]
        return {"predicted": labels, "probability": np.exp(raw.max(axis=1), dtype=float).round(6)}

    def values(self, raw: np.ndarray) -> list[Any]:
        return self.decode(raw)["predicted"].tolist()

    def evaluate(self, raw: np.ndarray, columns: Columns) -> Evaluation:
        """A label that training did not have counts as wrong, and is left out of the loss."""
        is_known = ~is_missing(columns[self.names[0]])
        truth = self.texts({name: columns[name][is_known] for name in self.names})
        ids, _ = self.encode(columns)
        log_probs = raw[np.flatnonzero(ids >= 0), ids[ids >= 0]]
        loss = -float(log_probs.mean(dtype=float)) if len(log_probs) else None
        return Evaluation(metrics.of_labels(self.values(raw[is_known]), truth), loss)

    def curves(self, raw: np.ndarray, columns: Columns) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        ids, _ = self.encode(columns)
        return {self.names[0]: (np.where(ids >= 0, ids, np.nan), raw.argmax(axis=1))}

    def describe(self, columns: Columns) -> list[str]:
        counts = Counter(text for text in self.texts(columns) if text).most_common()
        sizes = (f"{label} ({count:,})" for label, count in counts)
        note = f"Target {self.names[0]!r}: a label, {listed(sizes)}"
        if self.size > 2 and not is_text(columns[self.names[0]]):
            note += ". If it is a quantity, add --targetType number"
        return [note]

    def unknown_labels(self, columns: Columns) -> list[str]:
        return sorted(set(self.texts(columns)) - {"", *self.labels})

    def to_header(self) -> Header:
        return {"targets": list(self.names), "labels": list(self.labels)}

    def to_onnx(self, graph: Graph) -> None:
        raw = graph.input("raw", np.float32, ["B", "S", self.size])
        graph.output("log_probs", raw, ["B", "S", self.size])

    def to_c(self, header: CHeader, test_raw: np.ndarray) -> None:
        header.predict.call("softmax", "out", self.size, 1)
        header.output_probabilities(self.labels, test_raw)


def likely_kind(columns: Columns) -> str:
    """Returns the default of --targetType: one column of text or a few whole numbers is a label."""
    column, *others = columns.values()
    if others:
        return RowNumbers.kind
    if is_text(column):
        return RowLabels.kind
    values = np.unique(column[~is_missing(column)])
    are_labels = len(values) <= MAX_NUMBERED_LABELS and not (values % 1).any()
    return RowLabels.kind if are_labels else RowNumbers.kind


def fit_targets(columns: Columns, kind: str) -> RowTargets:
    for name, column in columns.items():
        present = column[~is_missing(column)]
        if (present == present[:1]).all():
            problem = f"is always {_label(present[0])}" if len(present) else "has no value"
            raise BadInput(f"the target {name!r} {problem} in the training data; check --columns")
    return RowLabels.fit(columns) if kind == RowLabels.kind else RowNumbers.fit(columns)


def targets_from_header(header: Header) -> RowTargets:
    names = tuple(header["targets"])
    if "labels" in header:
        return RowLabels(names, labels=tuple(header["labels"]))
    return RowNumbers(names, tuple(header["target_means"]), tuple(header["target_deviations"]))


def _label(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return "" if math.isnan(value) else f"{value + 0.0:.12g}"  # The sum turns -0.0 into 0.0.
