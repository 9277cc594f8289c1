"""`--recipe auto`: a task's plan, with what all plans share, fitted to the flags that are given."""

import math
from typing import Any

from rnn7.data.corpus import Dataset
from rnn7.flags.kinds import Given
from rnn7.tasks.auto import START_SECONDS, Budget, Choices
from rnn7.tasks.base import Task

SHARED: Choices = {"cutoffNorm": 1, "gradientClipping": 0, "weightDecay": 0.1}
WARMUP_SHARE, LONGEST_WARMUP = 0.05, 100  # of the updates, and outright
USUAL_EPOCHS = 50  # within which a --maxSteps is reached, as it is with no recipe
SGD_RATE = 3.0  # with no momentum, for a gradient that is clipped to a norm of 1
GENTLE = 0.3  # times the rate, where it will not decay or the weights are trained already


def before_reading(task: Task, budget: Budget) -> Given:
    """The floor comes now, so that no rate is refused for being below the default one."""
    return _as_typed({"minLR": 0, **task.auto_reading(budget)}, budget)


def after_reading(task: Task, data: Dataset, budget: Budget) -> tuple[Given, float]:
    """With the seconds that the command is expected to take."""
    plan = task.auto(data, budget)
    flags: dict[str, Any] = {**SHARED, **plan.flags}
    steps = len(data.train.for_training(budget.get("batchSize", flags["batchSize"]), 1))
    flags["maxEpoch"] = epochs = _epochs(flags["maxEpoch"], steps, budget)
    updates = min(epochs * steps, budget.get("maxSteps", 0) or math.inf)
    in_time = min(updates, steps * budget.operations / plan.epoch_cost)
    flags.setdefault("warmupSteps", min(round(WARMUP_SHARE * in_time), LONGEST_WARMUP))
    flags |= {**_rate(flags, budget), **_decay(updates, in_time, steps, budget)}
    if budget.get("hiddenSize", 0) % 2:
        flags.pop("bidirectional", None)
    if budget.get("placeOn", None) or budget.get("denseEmbeddings", False):
        flags.pop("tieEmbeddings", None)
    seconds = START_SECONDS + updates / steps * plan.epoch_cost / budget.speed
    return _as_typed(flags, budget), min(seconds, budget.seconds)


def _epochs(planned: int, steps: int, budget: Budget) -> int:
    """A run lasts as long as a decay or a limit that was given."""
    if decay := budget.get("saturateStep", 0):
        planned = math.ceil(decay / steps)
    elif limit := budget.get("maxSteps", 0):
        planned = max(planned, min(math.ceil(limit / steps), USUAL_EPOCHS))
    if table := budget.get("schedule", None):
        planned = max(planned, table[-1][0] + 1)
    return int(budget.get("maxEpoch", budget.get("saturateEpoch", planned)))


def _rate(flags: dict[str, Any], budget: Budget) -> Choices:
    """A weight decays by the rate times --weightDecay, and no other rate may make that more."""
    rate = planned = flags["learningRate"]
    if budget.get("optimizer", None) == "sgd":
        rate = SGD_RATE * (1 - budget.get("momentum", 0.9))
    if budget.get("lrDecay", None) in ("none", "schedule") or "initFrom" in budget.given:
        rate *= GENTLE
    rate = budget.get("learningRate", max(rate, budget.get("minLR", 0)))
    return {"learningRate": rate, "weightDecay": flags["weightDecay"] * min(planned / rate, 1)}


def _decay(updates: float, in_time: float, steps: int, budget: Budget) -> Choices:
    """The rate reaches its floor as the run ends, by its updates or by the clock."""
    if budget.given.keys() & {"saturateEpoch", "saturateStep"}:
        return {}
    last = max(updates, 2)  # an update at the floor learns nothing
    if budget.get("lrDecay", "linear") == "linear" and budget.seconds < math.inf:
        time = f"{budget.seconds:f}".rstrip("0").rstrip(".") + "s"
        return {"maxTime": time, "saturateTime": time, "saturateStep": last}
    if budget.get("lrDecay", "linear") == "linear" and updates % steps:
        return {"saturateStep": last}
    return {"saturateEpoch": math.ceil(in_time / steps)}


def _as_typed(choices: Choices, budget: Budget) -> Given:
    def text(value: str | float | bool) -> str | bool:
        if isinstance(value, float):
            return str(int(value)) if value.is_integer() else f"{value:.3g}"
        return value if isinstance(value, bool) else str(value)

    return {name: text(value) for name, value in choices.items() if name not in budget.given}
