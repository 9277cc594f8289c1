"""The learning rate of each update."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rnn7.training.settings import LearningRate

Schedule = Callable[..., Array]


def make_schedule(rate: LearningRate, steps_per_epoch: int) -> Schedule:
    """Maps the updates done so far to the rate of the next one.

    With --saturateTime it also takes the share of the fall that the clock has left.
    """
    last = steps_per_epoch - 1

    def line(epochs_left: Array) -> Array:
        """Counted back from the floor, so that rounding neither misses it nor passes it."""
        slope = (rate.learning_rate - rate.min_lr) / rate.saturate_epoch
        return rate.min_lr + slope * jnp.maximum(epochs_left, 0)

    def decayed(step: ArrayLike) -> Array:
        epochs, position = jnp.divmod(step, steps_per_epoch)
        match rate.lr_decay:
            case "linear" if rate.saturate_step:
                left = jnp.maximum(rate.saturate_step - 1 - step, 0) / max(
                    rate.saturate_step - 1, 1
                )
                return rate.min_lr + (rate.learning_rate - rate.min_lr) * left
            case "linear" if last:  # an epoch's first update is at its start, its last at its end
                return line(rate.saturate_epoch - 1 - epochs + (last - position) / last)
            case "linear" | "epoch":
                return line(rate.saturate_epoch - epochs)
            case _:  # "none" is a schedule with no entries
                starts, rates = zip((0, rate.learning_rate), *rate.schedule, strict=True)
                return jnp.array(rates)[
                    jnp.array(starts).searchsorted(epochs, side="right", method="compare_all") - 1
                ]

    def schedule(step: ArrayLike, left: Array | None = None) -> Array:
        warmth = jnp.minimum(1.0, (jnp.asarray(step) + 1) / max(rate.warmup_steps, 1))
        if left is None:
            return warmth * decayed(step)
        return warmth * (rate.min_lr + (rate.learning_rate - rate.min_lr) * left)

    return schedule


def decay_note(rate: LearningRate, steps_per_epoch: int, end: int, limit: str) -> str:
    """For a run that the flag `limit` will end at update `end`; empty if that is late enough."""
    saturation = rate.saturate_step or rate.saturate_epoch * steps_per_epoch
    if rate.lr_decay not in ("linear", "epoch") or rate.saturate_time or 2 * end > saturation:
        return ""
    linear = " --lrDecay linear" * (rate.lr_decay != "linear")
    if limit == "maxTime":
        fitting = f"a --saturateTime of that length{linear and ' with' + linear}"
    elif end % steps_per_epoch:
        fitting = f"--saturateStep {end}{linear}"
    else:
        fitting = f"--saturateEpoch {end // steps_per_epoch}"
    return (
        f"Note: --{limit} ends this run at {'about ' * (limit == 'maxTime')}update {end:,}, when "
        f"the rate has made only {end / saturation:.0%} of its decay; {fitting} fits it"
    )


def idle_note(rate: LearningRate, steps_per_epoch: int, end: int) -> str:
    """For a run that will go on to update `end`; empty unless its rate is 0 before that."""
    saturation = rate.saturate_step or rate.saturate_epoch * steps_per_epoch
    by_updates = rate.lr_decay in ("linear", "epoch") and not rate.saturate_time
    if rate.min_lr or not by_updates or end <= saturation:
        return ""
    flag = "saturateStep" if rate.saturate_step else "saturateEpoch"
    return f"Note: after update {saturation:,} the rate is 0, and nothing is learnt; raise --{flag}"
