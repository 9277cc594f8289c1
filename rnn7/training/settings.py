"""What describes a run. No JAX here, so that `--help` need not load it."""

from dataclasses import dataclass, field
from pathlib import Path

LIMITS = ("maxEpoch", "maxSteps", "maxTries", "maxTime")  # the flags that only say when a run ends

# From each first update on, the rate fell towards reaching its floor in the second number of them.
DecayEnds = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class LearningRate:
    learning_rate: float
    min_lr: float
    saturate_epoch: int
    lr_decay: str
    schedule: tuple[tuple[int, float], ...]  # (epochs done, the rate from then on), in order
    warmup_steps: int
    saturate_step: int | None = None  # in place of `saturate_epoch`
    saturate_time: float = 0.0  # seconds, in its place too; with `saturate_step`, the sooner counts
    saturate_aims: DecayEnds = ()  # an earlier run's record, to follow in place of the clock


@dataclass(frozen=True)
class Optimization:
    optimizer: str
    momentum: float
    gradient_clipping: float
    cutoff_norm: float
    weight_decay: float


@dataclass(frozen=True)
class Training:
    rate: LearningRate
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
    learning_flags: dict[str, str] = field(default_factory=dict)  # to notice a resume's changes
    saved_learning_flags: dict[str, str] = field(default_factory=dict)  # as flags.txt had them
    valid_every: int = 0
    select_by: str = "loss"
    select_by_given: bool = True  # if not, a run with no validation goes by the loss
    keep: int = 0
    max_time: float = 0.0  # seconds
    lower_is_better: bool = False  # of the measure of --selectBy
