"""Completes a task's plan for --recipe auto with the run's length and its learning rate schedule.

A task's rules never see the user's flags. The few choices that would be meaningless or impossible
beside one of those flags are adapted here, and each flag's --help says so.
"""

import math
from typing import Any

from rnn7.flags.kinds import Given, Values
from rnn7.flags.train_options import SCRIPT
from rnn7.tasks.auto import START_SECONDS, Budget, Choices, about, warmup_steps
from rnn7.tasks.base import Task
from rnn7.tasks.dataset import Dataset

FOR_EVERY_TASK: Choices = {"cutoffNorm": 1, "gradientClipping": 0, "weightDecay": 0.1}
# This learning rate is for a momentum of 0.9, and a gradient that is clipped to a norm of 1.
FOR_SGD: Choices = {"learningRate": 0.3, "weightDecay": 0}
FINE_TUNING_RATE_FACTOR = 0.3
COSTLY_FLAGS = ("cell", "numLayers", "hiddenSize", "embeddingSize", "softmaxSamples", "adversarial")


def before_reading(task: Task, given: Values) -> Given:
    """Chooses the flags that say how to read the data, and keeps --minLR below any given rate."""
    flags = dict(task.auto_reading(given))
    rates = [given.get("learningRate", math.inf), *(rate for _, rate in given.get("schedule", ()))]
    if min(rates) <= SCRIPT.values({})["minLR"]:
        flags["minLR"] = 0
    if given.get("minLR"):  # This stands in for the plan's learning rate, which is checked later.
        flags["learningRate"] = str(given["minLR"])
    return _as_flags(flags, given)


def after_reading(
    task: Task, dataset: Dataset[Any], given: Values, flops_per_second: float
) -> tuple[Given, str]:
    """Chooses the other flags, and says how long the command will take."""
    budget = Budget(
        max_epoch=given.get("maxEpoch"),
        max_steps=given.get("maxSteps") or math.inf,
        seconds=given.get("maxTime") or math.inf,
        speed=flops_per_second,
    )
    plan = task.auto(dataset, budget)
    flags: dict[str, Any] = {**FOR_EVERY_TASK, **plan.flags}
    if dataset.raised_fraction:
        flags["validFraction"] = dataset.raised_fraction
    max_epoch = flags["maxEpoch"] = int(budget.epochs(flags["maxEpoch"]))
    affordable_epochs = min(max_epoch, budget.operations / plan.epoch_cost)
    planned_steps = affordable_epochs * len(dataset.train.for_training(flags["batchSize"], 1))
    flags.setdefault("warmupSteps", warmup_steps(min(planned_steps, budget.max_steps)))

    batch_size = given.get("batchSize", flags["batchSize"])
    epochs_of_max_steps = budget.max_steps / len(dataset.train.for_training(batch_size, 1))
    if given.get("lrDecay", "linear") != "linear":
        flags["saturateEpoch"] = math.ceil(min(affordable_epochs, epochs_of_max_steps))
    elif not given.keys() & {"saturateEpoch", "saturateStep"}:
        flags |= _linear_decay_end(budget, max_epoch, epochs_of_max_steps <= max_epoch)

    operations = min(max_epoch, epochs_of_max_steps) * plan.epoch_cost
    duration = about(min(START_SECONDS + operations / budget.speed, budget.seconds))
    if replaced := [f"--{name}" for name in COSTLY_FLAGS if name in given]:
        duration += f", not counting the effect of {' and '.join(replaced)}"
    return _as_flags(_adapted(flags, given), given), duration


def _linear_decay_end(budget: Budget, max_epoch: int, ends_by_steps: bool) -> Choices:
    """Makes the learning rate reach --minLR when the run ends, by whichever of its limits."""
    flags: dict[str, str | float] = {"saturateEpoch": max_epoch}
    if ends_by_steps:  # A single update at the minimum learning rate would learn nothing.
        flags = {"saturateStep": max(budget.max_steps, 2)}
    if budget.seconds < math.inf:
        flags["saturateTime"] = f"{budget.seconds:f}".rstrip("0").rstrip(".") + "s"
    return flags


def _adapted(planned: dict[str, Any], given: Values) -> Choices:
    """Changes the choices that cannot stand beside one of the user's flags."""
    flags = dict(planned)
    if given.get("optimizer") == "sgd":
        flags |= FOR_SGD
    if "initFrom" in given:
        flags["learningRate"] *= FINE_TUNING_RATE_FACTOR
    if given.keys() & {"saturateEpoch", "minLR"}:  # The user expects the documented formula.
        del flags["warmupSteps"]
    if given.get("hiddenSize", 0) % 2:
        flags.pop("bidirectional", None)
    if given.get("placeOn"):
        flags.pop("tieEmbeddings", None)
    return flags


def _as_flags(choices: Choices, given: Values) -> Given:
    """Writes the choices as they would be typed, leaving out the flags that are already set."""

    def as_text(value: str | float | bool) -> str | bool:
        if isinstance(value, float):
            return str(int(value)) if value.is_integer() else f"{value:.3g}"
        return value if isinstance(value, bool) else str(value)

    return {name: as_text(value) for name, value in choices.items() if name not in given}
