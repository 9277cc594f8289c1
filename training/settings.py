"""What describes a run. No JAX here, so that `--help` need not load it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Rate:
    learning_rate: float
    min_lr: float
    saturate_epoch: int
    lr_decay: str
    schedule: tuple[tuple[int, float], ...]  # (epochs done, the rate from then on), in order
    warmup_steps: int


@dataclass(frozen=True)
class Optimization:
    optimizer: str
    momentum: float
    gradient_clipping: float
    cutoff_norm: float
    weight_decay: float


@dataclass(frozen=True)
class Training:
    rate: Rate
    optimization: Optimization
    seed: int
    max_epoch: int
    max_steps: int
    max_tries: int
    run_dir: Path | None
    resume: bool
    checkpoint_every: int
    tensorboard: bool
    log_device_placement: bool
    place_on: str | None
