"""A trained model of any task. eval.py, the samples in training and `import rnn7` all use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jax

import errors
from models.network import Params
from models.settings import Decoding
from tasks import scoring
from tasks.config import ModelConfig
from tasks.generation import Generator, decoding_for
from tasks.model_file import ModelFile
from tasks.registry import TASKS
from tasks.settings import EvalSettings
from tasks.task import Texts
from training import checkpoint


@dataclass(frozen=True)
class Score:
    logprob: float  # in nats
    tokens: int  # the end token included


class Model:
    def __init__(self, config: ModelConfig, params: Params, precision: str = "float32") -> None:
        self.config, self.params, self.task = config, params, TASKS[config.task]
        self.network = self.task.network(config.architecture, precision)

    @classmethod
    def load(cls, file: ModelFile, precision: str = "float32") -> "Model":
        """Onto JAX's default device."""
        return cls(file.config, jax.device_put(load_params(file)), precision)

    def decoding(self, settings: EvalSettings) -> Decoding:
        """What the flags ask for, with this task's defaults."""
        return decoding_for(self.config, settings)

    def generator(self, decoding: Decoding) -> Generator:
        return Generator(self.config, self.network, decoding)

    def generate(self, prompt: str, decoding: Decoding, turn: int = 0) -> list[str]:
        """The beam's n best outputs, or the one sample. Each `turn` samples afresh."""
        outputs = self.generator(decoding).outputs(self.params, prompt, turn)
        return ["".join(self.task.render(self.config, prompt, ids)) for ids in outputs]

    def score(self, examples: Sequence[Texts]) -> list[Score]:
        """Each example on its own."""
        ids = [self.task.encode(self.config, texts) for texts in examples]
        nats = scoring.total_nats(self.network, self.params, ids, self.task.has_encoder)
        return [Score(-each, len(target) + 1) for each, (_, target) in zip(nats, ids, strict=True)]

    def export(self, path: Path) -> None:
        errors.extra("onnx", "onnx", "--export")
        from tasks.export import export

        export(self.config, jax.device_get(self.params), path)


def load_params(file: ModelFile) -> Params:
    """A model file's weights, in host memory."""
    shapes = TASKS[file.config.task].shapes(file.config)
    params: Params = checkpoint.fill({"params": shapes}, file.arrays, file.path)["params"]
    return params
