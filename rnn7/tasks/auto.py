"""What a task's rules for `--recipe auto` are given and return, and how they estimate time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rnn7.flags.kinds import Values

Choices = Mapping[str, str | float | bool]  # Values by the names of their flags.

START_SECONDS = 8  # A command takes about so long to start, read and compile.
FLOPS_PER_WEIGHT = 6  # For each token, in the forward and the backward pass together.
UPDATE_FLOPS = 60  # The optimizer's work on one weight takes as long as so many FLOPs.
GATES = {"lstm": 4, "gru": 3, "rnn": 1}


class Plan(NamedTuple):
    """The flags include `batchSize`, Adam's `learningRate` and `maxEpoch`.

    `maxEpoch` is as many epochs as the data is good for, even if the time will run out sooner.
    """

    flags: Choices
    epoch_cost: float  # In FLOPs.


@dataclass(frozen=True)
class Budget:
    """The flags that are already settled, and the work that there is time for."""

    given: Values = field(default_factory=dict)  # These are parsed. Mere defaults are left out.
    speed: float = 0.0  # The FLOPs a second that this machine is assumed to reach.

    def get(self, name: str, choice: Any) -> Any:
        """Returns the flag's value if it was given, and otherwise the rule's own choice."""
        return self.given.get(name, choice)

    @property
    def seconds(self) -> float:
        """The time for the whole command, which may be infinite."""
        return min(self.given.get(name) or math.inf for name in ("maxTime", "saturateTime"))

    @property
    def operations(self) -> float:
        """The FLOP budget. It is infinite with no time limit, so the machine then has no effect."""
        return max(self.seconds - START_SECONDS, self.seconds / 2) * self.speed

    def layer_weights(self, input_size: int, hidden_size: int) -> int:
        """Counts the weights of the recurrent layers. A user's layer is counted as a GRU."""
        gates = GATES.get(self.get("cell", "lstm"), GATES["gru"])
        upper_layers = (self.get("numLayers", 1) - 1) * 2 * hidden_size
        return gates * hidden_size * (input_size + hidden_size + upper_layers)


def layer_weights(cell: str, input_size: int, hidden_size: int) -> int:
    """Counts the weights of one direction of a recurrent layer."""
    return GATES[cell] * hidden_size * (input_size + hidden_size)


def flops(weights: float, tokens: float, updates: float = 0) -> float:
    """Estimates the work of training, where each token passes through so many weights."""
    return weights * (FLOPS_PER_WEIGHT * tokens + UPDATE_FLOPS * updates)


def about(seconds: float) -> str:
    """Rounds a duration for a message."""
    if seconds > 2 * 3600:
        return f"about {seconds / 3600:.0f} h"
    if seconds > 2 * 60:
        return f"about {seconds / 60:.0f} min"
    return f"about {seconds:.0f} s"
