"""The settings that say what to train."""

from dataclasses import dataclass
from pathlib import Path

from rnn7.data.settings import DataSettings
from rnn7.models.settings import Architecture, Regularization


@dataclass(frozen=True)
class TaskSettings:
    task: str
    data: DataSettings
    architecture: Architecture
    regularization: Regularization
    seed: int
    uniform: float
    dense_embeddings: bool
    init_from: Path | None
    plugin: Path | None
