"""A trained model of any task. eval.py, the samples in training and `import rnn7` all use one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data.files import Document
from rnn7.data.folders import Found
from rnn7.data.reading import Reading
from rnn7.data.sources import own_part
from rnn7.inference.model_file import ModelFile
from rnn7.inference.settings import EvalSettings
from rnn7.models.exported import KERNEL, Exported, ExportedPredictor
from rnn7.models.state import Params
from rnn7.system import console, errors
from rnn7.system.errors import BadInput
from rnn7.tasks.config import ModelConfig, Texts
from rnn7.tasks.metrics import Metrics, perplexity
from rnn7.tasks.registry import TASKS

if TYPE_CHECKING:
    from jax.stages import Compiled


@dataclass(frozen=True)
class Score:
    logprob: float  # in nats
    tokens: int  # the end token included; 0 for a label that the model does not have


class Model(ABC):
    def __init__(
        self,
        config: ModelConfig[Any],
        params: Params,
        precision: str = "float32",
        kernel: str = "jax",
    ) -> None:
        self.config, self.params, self.task = config, params, TASKS[config.task]
        self.is_exported = kernel == KERNEL  # then `params` are its graphs
        self.network: Any = (
            self._exported_network()
            if self.is_exported
            else self.task.network(config.architecture, precision, kernel)
        )

    def _exported_network(self) -> Exported:
        return ExportedPredictor(self.config.architecture, self.config.codec.graph_inputs)

    @abstractmethod
    def check(self, settings: EvalSettings) -> None:
        """Refuses the flags that this model cannot obey."""

    @abstractmethod
    def answers(self, inputs: Sequence[str], settings: EvalSettings) -> list[list[str]]:
        """The best outputs for each input, as text."""

    @abstractmethod
    def score(self, examples: Sequence[Texts]) -> list[Score]:
        """Each example on its own."""

    @abstractmethod
    def loss(self, examples: Sequence[Texts]) -> tuple[float, int]:
        """The total, and the targets that it is of."""

    @abstractmethod
    def embed(self, inputs: Sequence[str]) -> np.ndarray:
        """[N, H]: what the recurrent layers make of each input."""

    @abstractmethod
    def notes(self, inputs: Sequence[str]) -> list[str]:
        """For each input: that it is nearly all unknown or was cut, or else nothing."""

    @abstractmethod
    def compiled(self, settings: EvalSettings) -> Compiled:
        """Its main computation, for the placement log."""

    def sample(self, prompt: str) -> str:
        """A short answer."""
        return self.answers([prompt], EvalSettings())[0][0]

    def measure(self, examples: Sequence[Texts], settings: EvalSettings) -> Metrics:
        return self._compare(examples, settings) if self.task.metrics else {}

    def _compare(self, examples: Sequence[Texts], settings: EvalSettings) -> Metrics:
        found = self.answers([each[0] for each in examples], settings)
        return self.task.compare([each[0] for each in found], [each[-1] for each in examples])

    def documents(self, path: Path | Document, reading: Reading) -> list[Document]:
        """The files to score or test."""
        self.task.check_reading(reading)
        if isinstance(path, Document):
            return [path]
        (found := Found()).add(path)
        reading.report.unused_files |= found.unused
        return found.documents

    def evaluate(self, path: Path | Document, reading: Reading, settings: EvalSettings) -> Metrics:
        """Every example counts, whole, also one that training would cut or drop."""
        reading = replace(reading, keep_empty=True)
        documents = [own_part(each, "test", reading) for each in self.documents(path, reading)]
        for each in (each for each in documents if each.split):
            reading.report.warn(f"only the test part of {each.path} is tested")
        examples, count = self.task.test_examples(self.config, documents, reading)
        if not any(text.strip() for each in examples for text in each):
            name = path.path if isinstance(path, Document) else path
            raise BadInput(f"--test {name}: holds no text; check the file")
        console.note("\n".join(reading.notes()))
        total, targets = self.loss(examples)
        result: Metrics = {"examples": count, "loss": total / targets if targets else None}
        if self.task.has_perplexity and not self.config.architecture.multi_label:
            result["perplexity"] = perplexity(result["loss"])
        return result | self.measure(examples, settings)

    def export(self, path: Path, as_folder: bool = False) -> None:
        if self.is_exported:
            raise BadInput("--export: this model is an export already; give the run that it is of")
        errors.extra("onnx", "onnx", "--export")
        from rnn7.inference import export

        params = self.network.backend.tree_map(np.asarray, self.params)
        (export.export_folder if as_folder else export.export)(self.config, params, path)


def load_params(file: ModelFile) -> Params:
    """A model file's weights, in host memory."""
    from rnn7.storage import trees

    shapes = TASKS[file.config.task].shapes(file.config)
    params: Params = trees.fill({"params": shapes}, file.arrays, file.path)["params"]
    return params
