"""The learning rate of each update."""

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from training.settings import Rate


def make_schedule(rate: Rate, steps_per_epoch: int) -> optax.Schedule:
    """Maps the updates done so far to the rate of the next one."""
    line = optax.linear_schedule(rate.learning_rate, rate.min_lr, rate.saturate_epoch)

    def decayed(step: ArrayLike) -> ArrayLike:
        epochs, position = jnp.divmod(step, steps_per_epoch)
        match rate.lr_decay:
            case "linear":  # an epoch's first update is at its start, and its last at its end
                return line(epochs + position / max(steps_per_epoch - 1, 1))
            case "epoch":
                return line(epochs)
            case _:  # "none" is a schedule with no entries
                starts, rates = zip((0, rate.learning_rate), *rate.schedule, strict=True)
                return jnp.array(rates)[
                    jnp.array(starts).searchsorted(epochs, side="right", method="compare_all") - 1
                ]

    def schedule(step: ArrayLike) -> Array:
        return jnp.minimum(1.0, (jnp.asarray(step) + 1) / max(rate.warmup_steps, 1)) * decayed(step)

    return schedule
