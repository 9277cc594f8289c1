"""The tasks whose network gives an example's output in one pass."""

from __future__ import annotations

import hashlib
import json
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from rnn7.data import holdout
from rnn7.data.arrays import Arrays
from rnn7.data.batch import Batch
from rnn7.data.corpus import Dataset
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.settings import DataSettings
from rnn7.models.settings import Architecture
from rnn7.system.errors import BadInput
from rnn7.tasks.base import Task
from rnn7.tasks.config import Codec, ModelConfig, Texts
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.settings import TaskSettings

if TYPE_CHECKING:
    from rnn7.models.base import Predictor
    from rnn7.models.weights import Params

SHOWN = 6  # examples, in a dry run


class Prediction(NamedTuple):
    value: Any  # a label, a list of labels or a number, as Python is given it
    record: dict[str, Any]  # for --json

    @property
    def text(self) -> str:
        return "|".join(self.value) if isinstance(self.value, list) else str(self.value)


class Baseline(NamedTuple):
    """How a simple method did on held-out data."""

    name: str
    metrics: Metrics
    judged_by: str  # the measure that says whether the network won


class ExampleCodec(Codec):
    """Between examples and arrays, both ways, in NumPy alone."""

    has_loss = False  # whether it works out a loss from an output, in place of the network

    @property
    def ranks(self) -> bool:
        """Whether `decode` can give more than one prediction, for --nBest."""
        return False

    @property
    def blank(self) -> Prediction:
        """The answer to a blank line."""
        return Prediction("", {})

    @abstractmethod
    def encode_inputs(self, inputs: Sequence[str]) -> Batch: ...

    @abstractmethod
    def encode_targets(self, targets: Sequence[str]) -> Batch: ...

    @abstractmethod
    def decode(self, output: np.ndarray, count: int) -> list[Prediction]:
        """From one example's output to its best predictions."""

    @property
    def labels(self) -> list[str]:
        """The classes, if the network's output is their log-probabilities."""
        return []

    def length(self, text: str) -> int:
        """The tokens or steps that it reads of an input."""
        return len(text.split())

    def note(self, text: str) -> str:
        """That an input is nearly all unknown, or was cut."""
        return ""

    def finish(self, raw: list[np.ndarray]) -> list[np.ndarray]:
        """From the network's outputs to those that the other methods take."""
        return raw

    def calibrated(self, raw: list[np.ndarray], targets: Sequence[str]) -> Self:
        """Fitted to the network's outputs for the validation data."""
        return self

    def loss(self, output: np.ndarray, target: str) -> float:
        """If it `has_loss`. An infinite one is not counted."""
        raise NotImplementedError

    def log_probability(self, output: np.ndarray, target: str) -> float:
        raise BadInput("--score: this model gives no probabilities; use --test")

    def encode(self, examples: Sequence[Texts]) -> Arrays:
        inputs, targets = zip(*examples, strict=True)
        return Arrays(self.encode_inputs(inputs) | self.encode_targets(targets), self.batch_fields)


@dataclass(frozen=True)
class Encoded:
    """A `Dataset` of examples that all have one shape."""

    codec: ExampleCodec
    train: Arrays
    valid: Arrays | None
    test: Arrays | None
    fingerprint: str
    notes: list[str]
    examples: list[str]
    prompt: str
    held_out: dict[str, list[Texts]]
    target_counts = None

    def facts(self) -> dict[str, Any]:
        return {f"{it}_examples": len(getattr(self, it) or ()) for it in ("train", "valid", "test")}


class PredictingTask(Task):
    @abstractmethod
    def parse(self, documents: Sequence[Document], reading: Reading) -> Iterator[Texts]:
        """Each example's input and target."""

    def fit(self, train: Sequence[Texts], settings: DataSettings) -> ExampleCodec:
        """A codec from the training examples. A task with its own `dataset` needs none."""
        raise NotImplementedError

    def dataset(self, settings: DataSettings, known: Any) -> Dataset:
        splits, notes, _ = holdout.read_splits(settings, self.parse, self.fields, by_label=False)
        train = splits["train"]
        codec = known or self.fit(train, settings)
        arrays = {name: codec.encode(examples) for name, examples in splits.items()}
        sizes = ", ".join(f"{len(examples):,} {name}" for name, examples in splits.items())
        return Encoded(
            codec,
            arrays["train"],
            arrays.get("valid"),
            arrays.get("test"),
            hashlib.sha256(json.dumps([codec.to_header(), splits]).encode()).hexdigest(),
            notes=[*notes, f"Examples: {sizes}"],
            examples=[self.caption(*each) for each in train[:: -(-len(train) // SHOWN)]],
            prompt=splits.get("valid", train)[0][0],
            held_out={name: examples for name, examples in splits.items() if name != "train"},
        )

    def codec(self, settings: TaskSettings, dataset: Any) -> ExampleCodec:
        return dataset.codec

    @abstractmethod
    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Predictor: ...

    def shapes(self, config: ModelConfig[Any]) -> Params:
        return self.network(config.architecture).shapes(*config.codec.sizes)

    def examples(
        self, config: ModelConfig[Any], documents: list[Document], reading: Reading
    ) -> Iterator[Texts]:
        return self.parse(documents, reading)

    def assess(self, codec: Any, outputs: list[np.ndarray], targets: Sequence[str]) -> Metrics:
        """`compare`, for a task whose measures need more than the best predictions' texts."""
        return self.compare([codec.decode(each, 1)[0].text for each in outputs], targets)

    def baseline(self, dataset: Any, split: str) -> Baseline | None:
        return None

    def calibration_note(self, codec: Any, examples: int) -> str:
        """What was chosen on so many validation examples."""
        return ""
