"""`--recipe auto`: a task's plan, with what all plans share, fitted to the flags that are given."""

import math
from typing import Any

from data.corpus import Dataset
from flags.kinds import Given
from tasks.auto import START_SECONDS, Brief, Choices
from tasks.base import Task

SHARED: Choices = {"cutoffNorm": 1, "gradientClipping": 0, "weightDecay": 0.1}
WARMUP_SHARE, LONGEST_WARMUP = 0.05, 100  # of the updates, and outright
USUAL_EPOCHS = 50  # within which a --maxSteps is reached, as it is with no recipe
SGD_RATE = 3.0  # with no momentum, for a gradient that is clipped to a norm of 1
GENTLE = 0.3  # times the rate, where it will not decay or the weights are trained already


def before_reading(task: Task, brief: Brief) -> Given:
    """The floor comes now, so that no rate is refused for being below the default one."""
    return _as_typed({"minLR": 0, **task.auto_reading(brief)}, brief)


def after_reading(task: Task, data: Dataset, brief: Brief) -> tuple[Given, float]:
    """With the seconds that the command is expected to take."""
    plan = task.auto(data, brief)
    flags: dict[str, Any] = {**SHARED, **plan.flags}
    steps = len(data.train.for_training(brief.get("batchSize", flags["batchSize"]), 1))
    flags["maxEpoch"] = epochs = _epochs(flags["maxEpoch"], steps, brief)
    updates = min(epochs * steps, brief.get("maxSteps", 0) or math.inf)
    in_time = min(updates, steps * brief.operations / plan.epoch_cost)
    flags.setdefault("warmupSteps", min(round(WARMUP_SHARE * in_time), LONGEST_WARMUP))
    flags |= {**_rate(flags, brief), **_decay(updates, in_time, steps, brief)}
    if brief.get("hiddenSize", 0) % 2:
        flags.pop("bidirectional", None)
    if brief.get("placeOn", None) or brief.get("denseEmbeddings", False):
        flags.pop("tieEmbeddings", None)
    seconds = START_SECONDS + updates / steps * plan.epoch_cost / brief.speed
    return _as_typed(flags, brief), min(seconds, brief.seconds)


def _epochs(planned: int, steps: int, brief: Brief) -> int:
    """A run lasts as long as a decay or a limit that was given."""
    if decay := brief.get("saturateStep", 0):
        planned = math.ceil(decay / steps)
    elif limit := brief.get("maxSteps", 0):
        planned = max(planned, min(math.ceil(limit / steps), USUAL_EPOCHS))
    if table := brief.get("schedule", None):
        planned = max(planned, table[-1][0] + 1)
    return int(brief.get("maxEpoch", brief.get("saturateEpoch", planned)))


def _rate(flags: dict[str, Any], brief: Brief) -> Choices:
    """A weight decays by the rate times --weightDecay, and no other rate may make that more."""
    rate = planned = flags["learningRate"]
    if brief.get("optimizer", None) == "sgd":
        rate = SGD_RATE * (1 - brief.get("momentum", 0.9))
    if brief.get("lrDecay", None) in ("none", "schedule") or "initFrom" in brief.given:
        rate *= GENTLE
    rate = brief.get("learningRate", max(rate, brief.get("minLR", 0)))
    return {"learningRate": rate, "weightDecay": flags["weightDecay"] * min(planned / rate, 1)}


def _decay(updates: float, in_time: float, steps: int, brief: Brief) -> Choices:
    """The rate reaches its floor as the run ends, by its updates or by the clock."""
    if brief.given.keys() & {"saturateEpoch", "saturateStep"}:
        return {}
    last = max(updates, 2)  # an update at the floor learns nothing
    if brief.get("lrDecay", "linear") == "linear" and brief.seconds < math.inf:
        time = f"{brief.seconds:f}".rstrip("0").rstrip(".") + "s"
        return {"maxTime": time, "saturateTime": time, "saturateStep": last}
    if brief.get("lrDecay", "linear") == "linear" and updates % steps:
        return {"saturateStep": last}
    return {"saturateEpoch": math.ceil(in_time / steps)}


def _as_typed(choices: Choices, brief: Brief) -> Given:
    def text(value: str | float | bool) -> str | bool:
        if isinstance(value, float):
            return str(int(value)) if value.is_integer() else f"{value:.3g}"
        return value if isinstance(value, bool) else str(value)

    return {name: text(value) for name, value in choices.items() if name not in brief.given}
