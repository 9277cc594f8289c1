"""Completes a task's plan for --recipe auto with the run's length and the learning rate's decay."""

import math
from typing import Any

from rnn7.flags.kinds import Given
from rnn7.tasks.auto import START_SECONDS, Budget, Choices
from rnn7.tasks.base import Task
from rnn7.tasks.dataset import Dataset

FOR_EVERY_TASK: Choices = {"cutoffNorm": 1, "gradientClipping": 0, "weightDecay": 0.1}
WARMUP_FRACTION = 0.05  # of the updates
MAX_WARMUP_STEPS = 100
MAX_EPOCHS_FOR_STEPS = 50  # spent on reaching a --maxSteps; it is the default of --maxEpoch
SGD_LEARNING_RATE = 3.0  # without momentum, for a gradient that is clipped to a norm of 1
GENTLE_RATE_FACTOR = 0.3  # for a learning rate with no linear decay, or for pretrained weights


def before_reading(task: Task, budget: Budget) -> Given:
    """Chooses the flags that say how to read the data.

    --minLR is chosen here too, so that no learning rate is refused for being below its default.
    """
    return _as_flags({"minLR": 0, **task.auto_reading(budget)}, budget)


def after_reading(task: Task, dataset: Dataset[Any], budget: Budget) -> tuple[Given, float]:
    """Chooses the other flags, and estimates how many seconds the command will take."""
    plan = task.auto(dataset, budget)
    flags: dict[str, Any] = {**FOR_EVERY_TASK, **plan.flags}
    batch_size = budget.get("batchSize", flags["batchSize"])
    steps_per_epoch = len(dataset.train.for_training(batch_size, 1))
    flags["maxEpoch"] = _epochs(flags["maxEpoch"], steps_per_epoch, budget)
    steps = min(flags["maxEpoch"] * steps_per_epoch, budget.get("maxSteps", 0) or math.inf)
    affordable_steps = min(steps, steps_per_epoch * budget.operations / plan.epoch_cost)
    warmup_steps = min(round(WARMUP_FRACTION * affordable_steps), MAX_WARMUP_STEPS)
    flags.setdefault("warmupSteps", warmup_steps)
    flags |= _learning_rate(flags["learningRate"], flags["weightDecay"], budget)
    flags |= _decay_end(steps, affordable_steps, steps_per_epoch, budget)
    if budget.get("hiddenSize", 0) % 2:
        flags.pop("bidirectional", None)
    if budget.get("placeOn", None) or budget.get("denseEmbeddings", False):
        flags.pop("tieEmbeddings", None)
    seconds = START_SECONDS + steps / steps_per_epoch * plan.epoch_cost / budget.speed
    return _as_flags(flags, budget), min(seconds, budget.seconds)


def _epochs(planned: int, steps_per_epoch: int, budget: Budget) -> int:
    """Makes the run last as long as any decay, limit or schedule that the user gave."""
    if decay_steps := budget.get("saturateStep", 0):
        planned = math.ceil(decay_steps / steps_per_epoch)
    elif max_steps := budget.get("maxSteps", 0):
        planned = max(planned, min(math.ceil(max_steps / steps_per_epoch), MAX_EPOCHS_FOR_STEPS))
    if schedule := budget.get("schedule", None):
        last_epoch, _ = schedule[-1]
        planned = max(planned, last_epoch + 1)
    return int(budget.get("maxEpoch", budget.get("saturateEpoch", planned)))


def _learning_rate(planned_rate: float, weight_decay: float, budget: Budget) -> Choices:
    """Adapts the planned learning rate, which is Adam's, to the flags that the user gave.

    Weights shrink by the learning rate times --weightDecay, so a higher rate gets less of that.
    """
    rate = planned_rate
    if budget.get("optimizer", None) == "sgd":
        rate = SGD_LEARNING_RATE * (1 - budget.get("momentum", 0.9))
    if budget.get("lrDecay", None) in ("none", "schedule") or "initFrom" in budget.given:
        rate *= GENTLE_RATE_FACTOR
    rate = budget.get("learningRate", max(rate, budget.get("minLR", 0)))
    return {"learningRate": rate, "weightDecay": weight_decay * min(planned_rate / rate, 1)}


def _decay_end(
    steps: float, affordable_steps: float, steps_per_epoch: int, budget: Budget
) -> Choices:
    """Makes the learning rate reach --minLR when the run ends, by its steps or by its time."""
    if budget.given.keys() & {"saturateEpoch", "saturateStep"}:
        return {}
    last_step = max(steps, 2)  # A single update at a learning rate of 0 would learn nothing.
    is_linear = budget.get("lrDecay", "linear") == "linear"
    if is_linear and budget.seconds < math.inf:
        time = f"{budget.seconds:f}".rstrip("0").rstrip(".") + "s"
        return {"maxTime": time, "saturateTime": time, "saturateStep": last_step}
    if is_linear and steps % steps_per_epoch:
        return {"saturateStep": last_step}
    return {"saturateEpoch": math.ceil(affordable_steps / steps_per_epoch)}


def _as_flags(choices: Choices, budget: Budget) -> Given:
    """Writes the choices as they would be typed, leaving out the flags that are already set."""

    def as_text(value: str | float | bool) -> str | bool:
        if isinstance(value, float):
            return str(int(value)) if value.is_integer() else f"{value:.3g}"
        return value if isinstance(value, bool) else str(value)

    return {name: as_text(value) for name, value in choices.items() if name not in budget.given}
