"""What a task's rules for `--recipe auto` are given and return, and how they estimate time.

A rule sees the data and the budget, and no other flag. So a flag that the user gives replaces one
choice and moves no other, and runs that differ in one flag can be compared.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

Choices = Mapping[str, str | float | bool]  # Values by the names of their flags.

START_SECONDS = 8  # A command takes about so long to start, read and compile.
FLOPS_PER_WEIGHT = 6  # For each token, in the forward and the backward pass together.
UPDATE_FLOPS = 60  # The optimizer's work on one weight takes as long as so many FLOPs.
GATES = {"lstm": 4, "gru": 3, "rnn": 1}
WARMUP_FRACTION = 0.05  # of the updates
MAX_WARMUP_STEPS = 100
MAX_EPOCHS_FOR_STEPS = 50  # A run may take so many epochs to reach its --maxSteps.


class Plan(NamedTuple):
    """The flags include `batchSize`, Adam's `learningRate` and `maxEpoch`.

    `maxEpoch` is as many epochs as the data is good for, even if the time will run out sooner.
    A flag that is False keeps its default, whatever was chosen before the data was read.
    """

    flags: Choices
    epoch_cost: float  # In FLOPs.


@dataclass(frozen=True)
class Budget:
    """The limits that the user has put on a run, and the speed of the machine."""

    max_epoch: int | None = None
    max_steps: float = math.inf
    seconds: float = math.inf  # This is for the whole command.
    speed: float = 1.0  # The FLOPs a second that this machine is assumed to reach.

    @property
    def operations(self) -> float:
        """The FLOP budget. It is infinite with no time limit, so the machine then has no effect."""
        return max(self.seconds - START_SECONDS, self.seconds / 2) * self.speed

    def epochs(self, planned: float) -> float:
        """Returns the run's limit of epochs, where the data is good for the `planned` ones."""
        if self.max_epoch:
            return self.max_epoch
        return max(planned, MAX_EPOCHS_FOR_STEPS) if self.max_steps < math.inf else planned


def layer_weights(cell: str, input_size: int, hidden_size: int) -> int:
    """Counts the weights of one direction of a recurrent layer."""
    return GATES[cell] * hidden_size * (input_size + hidden_size)


def flops(weights: float, tokens: float, updates: float = 0) -> float:
    """Estimates the work of training, where each token passes through so many weights."""
    return weights * (FLOPS_PER_WEIGHT * tokens + UPDATE_FLOPS * updates)


def warmup_steps(updates: float) -> int:
    return min(round(WARMUP_FRACTION * updates), MAX_WARMUP_STEPS)


def about(seconds: float) -> str:
    """Rounds a duration for a message."""
    if seconds > 2 * 3600:
        return f"about {seconds / 3600:.0f} h"
    if seconds > 2 * 60:
        return f"about {seconds / 60:.0f} min"
    return f"about {seconds:.0f} s"
