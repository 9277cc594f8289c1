"""What to train."""

from dataclasses import dataclass
from pathlib import Path

from data.settings import DataSettings
from models.settings import Architecture, NoiseLevels


@dataclass(frozen=True)
class TaskSettings:
    task: str
    data: DataSettings
    architecture: Architecture
    noise_levels: NoiseLevels
    seed: int
    uniform: float
    dense_embeddings: bool
    init_from: Path | None
