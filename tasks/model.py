"""A trained model of any task. eval.py, the samples in training and `import rnn7` all use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax

import console
import errors
from data.files import Document
from data.folders import Found
from data.readers.reading import Reading
from errors import BadInput
from models.network import Params
from models.settings import Decoding
from tasks.config import ModelConfig
from tasks.corpus import check_reading
from tasks.generation import Generator, decoding_for
from tasks.model_file import ModelFile
from tasks.registry import TASKS
from tasks.settings import EvalSettings
from tasks.task import Measures, Texts
from training import checkpoint
from training.progress import perplexity


@dataclass(frozen=True)
class Score:
    logprob: float  # in nats
    tokens: int  # the end token included; 0 for a label that the model does not have


class Generated(NamedTuple):
    text: str
    logprob: float  # of the new tokens, in nats, the end token included


class Model:
    def __init__(
        self, config: ModelConfig, params: Params, precision: str = "float32", kernel: str = "jax"
    ) -> None:
        self.config, self.params, self.task = config, params, TASKS[config.task]
        self.network = self.task.network(config.architecture, precision, kernel)

    @classmethod
    def load(cls, file: ModelFile, precision: str = "float32", kernel: str = "jax") -> "Model":
        """Onto JAX's default device."""
        return cls(file.config, jax.device_put(load_params(file)), precision, kernel)

    def decoding(self, settings: EvalSettings) -> Decoding:
        """What the flags ask for, with this task's defaults."""
        return decoding_for(self.config, settings)

    def generator(self, decoding: Decoding) -> Generator:
        return Generator(self.config, self.network, decoding)

    def generate(self, prompt: str, decoding: Decoding, turn: int = 0) -> list[str]:
        """The beam's n best outputs, or the one sample. Each `turn` samples afresh."""
        return [each.text for each in self.generate_all([prompt], decoding, [turn])[0]]

    def generate_all(
        self, prompts: Sequence[str], decoding: Decoding, turns: Sequence[int] | None = None
    ) -> list[list[Generated]]:
        """In batches. By default the prompts are turns 0, 1, 2 and so on."""
        turns = turns or range(len(prompts))
        outputs = self.task.outputs(self.generator(decoding), self.params, prompts, turns)
        return [
            [
                Generated("".join(self.task.render(self.config, prompt, [it.ids])), it.logprob)
                for it in found
            ]
            for prompt, found in zip(prompts, outputs, strict=True)
        ]

    def score(self, examples: Sequence[Texts]) -> list[Score]:
        """Each example on its own."""
        return [Score(*each) for each in self.task.scores(self, examples)]

    def documents(self, path: Path, reading: Reading) -> list[Document]:
        """The files to score or test."""
        check_reading(self.task, reading)
        (found := Found()).add(path)
        reading.unused_files |= found.unused
        return found.documents

    def test(self, path: Path, reading: Reading, decoding: Decoding) -> Measures:
        """Every example counts, whole, also one that training would cut or drop."""
        reading.keep_empty = True
        documents = self.documents(path, reading)
        examples, count = self.task.test_examples(self.config, documents, reading)
        if not any(text.strip() for each in examples for text in each):
            raise BadInput(f"--test {path}: holds no text; check the file")
        console.note("\n".join(reading.notes()))
        scores = [each for each in self.score(examples) if each.tokens]
        tokens = sum(each.tokens for each in scores)
        loss = -sum(each.logprob for each in scores) / tokens if tokens else None
        result = {"examples": count, "loss": loss, "perplexity": perplexity(loss)}
        return result | self.task.measure(self, examples, decoding)

    def export(self, path: Path) -> None:
        errors.extra("onnx", "onnx", "--export")
        from tasks.export import export

        export(self.config, jax.device_get(self.params), path)


def load_params(file: ModelFile) -> Params:
    """A model file's weights, in host memory."""
    shapes = TASKS[file.config.task].shapes(file.config)
    params: Params = checkpoint.fill({"params": shapes}, file.arrays, file.path)["params"]
    return params
