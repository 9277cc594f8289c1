"""A trained model of any task. eval.py, the server, training and `import rnn7` all use one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data.files import Document
from rnn7.data.folders import FileFinder
from rnn7.data.reading import Reading
from rnn7.data.sources import part_of_split
from rnn7.data.values import is_blank
from rnn7.inference.settings import EvalSettings
from rnn7.models.state import Params
from rnn7.system import callbacks, console
from rnn7.system.errors import BadInput
from rnn7.tasks.metrics import Evaluation, Metrics, perplexity
from rnn7.tasks.preprocessor import ModelConfig
from rnn7.tasks.registry import TASKS

if TYPE_CHECKING:
    from jax.stages import Compiled

Data = Path | Document  # A file or a folder, or data in memory.


@dataclass(frozen=True)
class Score:
    logprob: float  # In nats.
    tokens: int  # This includes the end token. It is 0 for a label that the model does not have.


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """The network is JAX's or an exported one, whose `params` are its ONNX sessions."""

    config: ModelConfig[Any]
    params: Params
    network: Any

    @property
    def task(self) -> Any:
        return TASKS[self.config.task]

    @property
    def preprocessor(self) -> Any:
        return self.config.preprocessor

    def for_examples(self, purpose: str) -> ExampleModel:
        """Returns this model if it takes its inputs one by one, and otherwise refuses."""
        raise BadInput(
            f"{purpose}: a model of --task {self.task.name} reads tables; use --predict or --test"
        )

    def check(self, settings: EvalSettings) -> None:
        """Refuses the flags that this model cannot obey."""
        if settings.mistakes and self.task.kind != "predict":
            raise BadInput(f"--mistakes: --task {self.task.name} cannot list them; leave it out")
        if settings.decoding_flags:
            flag = settings.decoding_flags[0]
            raise BadInput(f"--{flag}: --task {self.task.name} decodes nothing; leave it out")
        if settings.level or settings.series:
            flag = "level" if settings.level else "series"
            raise BadInput(f"--{flag}: is for a model of --task forecast; leave it out")

    @abstractmethod
    def evaluate(self, examples: Any) -> Evaluation:
        """Computes the task's metrics on a split of a dataset."""

    def calibrate(self, examples: Any) -> tuple[Model, Evaluation]:
        """Returns the model as calibrated on validation examples, and how it then does on them."""
        return self, self.evaluate(examples)

    def validate(self, examples: Any) -> Evaluation:
        """Computes the metrics by which a run ranks its epochs."""
        return self.calibrate(examples)[1]

    def backtest_table(self, examples: Any) -> str | None:
        """Returns a forecaster's forecasts for a split beside the truth, as CSV."""
        return None

    def calibration(self) -> list[str]:
        """Says what `calibrate` has chosen."""
        return []

    @abstractmethod
    def test(self, data: Data, settings: EvalSettings) -> Metrics:
        """Does what --test does, and draws any --plot."""

    def warm_up(self) -> None:
        """Compiles what a server's first requests need, apart from decoding."""
        return

    @abstractmethod
    def compiled(self, settings: EvalSettings) -> Compiled:
        """Returns its main computation, for the placement log."""

    def reading(self, settings: EvalSettings | None = None) -> Reading:
        """Says how to read a file for this model: as in training, unless `settings` differ."""
        reading = settings.reading() if settings else Reading()
        reading.dialect = reading.dialect.over(self.config.dialect)
        return reading

    def documents(self, data: Data, reading: Reading) -> list[Document]:
        self.task.check_reading(reading)
        if isinstance(data, Document):
            return [data]
        finder = FileFinder(takes_sound=self.task.takes_sound)
        finder.add(data)
        reading.report.unused_files |= finder.unused
        return finder.documents


class ExampleModel(Model):
    """A model that takes its inputs one by one: texts, sentences or series, and not a table."""

    def for_examples(self, purpose: str) -> ExampleModel:
        return self

    @abstractmethod
    def parse(self, value: Any) -> Any:
        """Turns what a user gave, by text, JSON or Python, into one input, or refuses it."""

    @abstractmethod
    def parse_example(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """Does likewise for one value of each of the task's fields."""

    @abstractmethod
    def answers(self, inputs: Sequence[Any], settings: EvalSettings) -> list[list[str]]:
        """Returns the best outputs for each input, as text."""

    @abstractmethod
    def values(self, inputs: Sequence[Any]) -> list[Any]:
        """Returns the best output for each input: a text, a label, a list or a number."""

    @abstractmethod
    def table_cells(self, inputs: Sequence[Any], settings: EvalSettings) -> list[dict[str, Any]]:
        """Returns the columns that --predict adds to each row. A blank input gets empty ones."""

    @abstractmethod
    def sample(self, value: Any) -> str:
        """Returns a short output, which training shows after each epoch."""

    @abstractmethod
    def score(self, examples: Sequence[Any]) -> list[Score]:
        """Scores each example on its own."""

    @abstractmethod
    def embed(self, inputs: Sequence[Any]) -> np.ndarray:
        """Returns [N, H]: what the recurrent layers make of each input."""

    @abstractmethod
    def length(self, value: Any) -> int:
        """Counts the tokens or steps that the model reads of an input."""

    @abstractmethod
    def note(self, value: Any) -> str:
        """Returns any reason why an input may get a poor answer, such as that it was cut."""

    @abstractmethod
    def _test_examples(self, examples: list[Any], settings: EvalSettings) -> Evaluation: ...

    def read_examples(self, data: Data, reading: Reading) -> Iterator[Any]:
        return self.task.read_examples(self.preprocessor, self.documents(data, reading), reading)

    def test(self, data: Data, settings: EvalSettings) -> Metrics:
        """Every example counts, whole, even one that training would cut or drop."""
        reading = self.reading(settings)
        reading.keep_empty = True
        documents = [
            part_of_split(document, "test", reading) for document in self.documents(data, reading)
        ]
        for document in documents:
            if document.split:
                reading.report.warn(f"only the test part of {document.path} is tested")
        examples = list(self.task.read_examples(self.preprocessor, documents, reading))
        name = data.path if isinstance(data, Document) else data
        reading.refuse_unused_flags(name)
        if all(is_blank(value) for example in examples for value in example):
            raise BadInput(f"--test {name}: holds no text; check the file")
        console.note("\n".join(reading.notes()))
        callbacks.current().on_cautions(reading.report.cautions())
        evaluation = self._test_examples(examples, settings)
        result: Metrics = {"examples": len(examples), "loss": evaluation.loss}
        if self.preprocessor.has_perplexity:
            result["perplexity"] = perplexity(evaluation.loss)
        return result | evaluation.metrics


def mean_loss(scores: Sequence[Score]) -> float | None:
    counted = [score for score in scores if score.tokens]
    if not counted:
        return None
    return -sum(score.logprob for score in counted) / sum(score.tokens for score in counted)
