"""The settings of a run. The flags need them, so this module does not import JAX."""

from dataclasses import dataclass
from pathlib import Path

LIMITS = ("maxEpoch", "maxSteps", "maxTries", "maxTime")  # These only say when a run ends.

# Each pair (step, end) says that from `step` on, the decay was heading for its minimum at `end`.
DecayEnds = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class LearningRate:
    learning_rate: float
    min_lr: float
    saturate_epoch: int  # It is 0 if only the time ends the decay.
    lr_decay: str
    schedule: tuple[tuple[int, float], ...]  # (epochs done, learning rate from then on), in order.
    warmup_steps: int
    saturate_step: int | None  # This replaces `saturate_epoch`.
    saturate_time: float = 0.0  # The decay ends after so many seconds, if it has not by then.
    saturate_aims: DecayEnds = ()  # An earlier run's end points are followed in place of the clock.

    def decay_steps(self, steps_per_epoch: int) -> int:
        """Returns the update at which the decay ends at the latest, or 0 if only time ends it."""
        return self.saturate_step or self.saturate_epoch * steps_per_epoch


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
    max_tries: int  # The patience of early stopping, in epochs.
    max_time: float  # This is in seconds.
    valid_every: int
    select_by: str
    select_by_given: bool  # If it was not, a run with no validation data selects by the loss.
    lower_is_better: bool  # This describes the metric of `select_by`.
    run_dir: Path | None
    resume: bool
    checkpoint_every: int
    keep: int
    tensorboard: bool
    log_device_placement: bool
    place_on: str | None
    learning_flags: dict[str, str]  # A resume records any change in these.
    saved_learning_flags: dict[str, str]  # These are their values in flags.txt.

    def step_limit(self, steps_per_epoch: int) -> tuple[int, str]:
        """Returns the most updates that the run may make, and the flag that says so."""
        by_epochs = self.max_epoch * steps_per_epoch
        if 0 < self.max_steps < by_epochs:
            return self.max_steps, "maxSteps"
        return by_epochs, "maxEpoch"
