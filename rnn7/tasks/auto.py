"""What a task's rules for `--recipe auto` start from and end with, and what their work costs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rnn7.flags.kinds import Values

Choices = Mapping[str, str | float | bool]  # values by the names of their flags

START_SECONDS = 8  # of a command, for starting, reading and compiling
UPDATE_COST = 60  # the optimizer's work on one weight, as so many operations of a product
GATES = {"lstm": 4, "gru": 3, "rnn": 1}


class Plan(NamedTuple):
    """The flags must hold `batchSize`, Adam's `learningRate` and `maxEpoch`.

    That is as many epochs as the data is good for, even if the time will run out sooner.
    """

    flags: Choices
    epoch_cost: float  # in operations; see `cost`


@dataclass(frozen=True)
class Budget:
    """What has been settled. A rule that builds on a flag asks `get` for it, so that it fits."""

    given: Values = field(default_factory=dict)  # parsed, with none that is only a default
    speed: float = 0.0  # operations a second that this machine is taken to do

    def get(self, name: str, choice: Any) -> Any:
        return self.given.get(name, choice)

    @property
    def seconds(self) -> float:
        """The whole command's, which may be infinite."""
        return min(self.given.get(name) or math.inf for name in ("maxTime", "saturateTime"))

    @property
    def operations(self) -> float:
        """That there is time for. With no budget it is infinite, so that no machine differs."""
        return max(self.seconds - START_SECONDS, self.seconds / 2) * self.speed

    def layer_weights(self, inputs: int, units: int) -> int:
        """Of a stack of recurrent layers, with any --cell and --numLayers that were given."""
        above = (self.get("numLayers", 1) - 1) * 2 * units
        return GATES[self.get("cell", "lstm")] * units * (inputs + units + above)


def cost(weights: float, tokens: float, updates: float) -> float:
    """The operations of training, where each token passes through so many weights."""
    return weights * (6 * tokens + UPDATE_COST * updates)


def about(seconds: float) -> str:
    """A time, for people."""
    unit, scale = ("h", 3600) if seconds > 7200 else ("min", 60) if seconds > 120 else ("s", 1)
    return f"about {seconds / scale:.0f} {unit}"
