"""The learning rate schedule."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rnn7.training.settings import LearningRate


def make_schedule(rate: LearningRate, steps_per_epoch: int) -> Callable[..., Array]:
    """Returns a function from the number of updates so far to the next one's learning rate.

    With --saturateTime, that function also takes the clock's decay factor.
    """
    last = steps_per_epoch - 1
    span = rate.learning_rate - rate.min_lr

    def by_epochs(epochs_left: Array) -> Array:
        """Counts back from the minimum, so that rounding neither misses it nor passes it."""
        return rate.min_lr + span / rate.saturate_epoch * jnp.maximum(epochs_left, 0)

    def decayed(step: ArrayLike) -> Array:
        epochs, position = jnp.divmod(step, steps_per_epoch)
        match rate.lr_decay:
            case "linear" if rate.saturate_step:
                steps_left = jnp.maximum(rate.saturate_step - 1 - step, 0)
                return rate.min_lr + span * (steps_left / max(rate.saturate_step - 1, 1))
            case "linear" if last:  # An epoch's first update is at its start, its last at its end.
                return by_epochs(rate.saturate_epoch - 1 - epochs + (last - position) / last)
            case "linear" | "epoch":
                return by_epochs(rate.saturate_epoch - epochs)
            case _:  # "none" is a schedule with no entries.
                starts, lrs = zip((0, rate.learning_rate), *rate.schedule, strict=True)
                reached = jnp.array(starts).searchsorted(epochs, side="right", method="compare_all")
                return jnp.array(lrs)[reached - 1]

    def schedule(step: ArrayLike, decay_factor: Array | None = None) -> Array:
        warmup = jnp.minimum(1.0, (jnp.asarray(step) + 1) / max(rate.warmup_steps, 1))
        if decay_factor is None:
            return warmup * decayed(step)
        return warmup * (rate.min_lr + span * decay_factor)

    return schedule


def short_run_note(rate: LearningRate, steps_per_epoch: int, end: int, limit: str) -> str:
    """Warns if the flag `limit` ends a run, at update `end`, before half of its decay."""
    decay_end = _decay_end(rate, steps_per_epoch)
    if decay_end is None or 2 * end > decay_end:
        return ""
    is_linear = rate.lr_decay == "linear"
    if limit == "maxTime":
        fix = "a --saturateTime of that length" + ("" if is_linear else " with --lrDecay linear")
    elif end % steps_per_epoch:
        fix = f"--saturateStep {end}" + ("" if is_linear else " --lrDecay linear")
    else:
        fix = f"--saturateEpoch {end // steps_per_epoch}"
    update = "about update" if limit == "maxTime" else "update"
    return (
        f"Note: --{limit} ends this run at {update} {end:,}, when the learning rate has made only "
        f"{end / decay_end:.0%} of its decay; {fix} fits it"
    )


def zero_lr_note(rate: LearningRate, steps_per_epoch: int, end: int) -> str:
    """Warns if the learning rate reaches 0 before the run's last update, `end`."""
    decay_end = _decay_end(rate, steps_per_epoch)
    if rate.min_lr or decay_end is None or end <= decay_end:
        return ""
    flag = "saturateStep" if rate.saturate_step else "saturateEpoch"
    return (
        f"Note: after update {decay_end:,} the learning rate is 0, and nothing is learnt; "
        f"raise --{flag}"
    )


def _decay_end(rate: LearningRate, steps_per_epoch: int) -> int | None:
    """Returns the update at which the decay ends, if there is one and no clock decides it."""
    if rate.lr_decay not in ("linear", "epoch") or rate.saturate_time:
        return None
    return rate.decay_steps(steps_per_epoch)
