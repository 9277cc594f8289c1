"""The learning rate of each update."""

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from training.settings import Rate


def make_schedule(rate: Rate, steps_per_epoch: int) -> optax.Schedule:
    """Maps the updates done so far to the rate of the next one."""
    last = steps_per_epoch - 1

    def line(epochs_left: Array) -> Array:
        """Counted back from the floor, so that rounding neither misses it nor passes it."""
        slope = (rate.learning_rate - rate.min_lr) / rate.saturate_epoch
        return rate.min_lr + slope * jnp.maximum(epochs_left, 0)

    def decayed(step: ArrayLike) -> Array:
        epochs, position = jnp.divmod(step, steps_per_epoch)
        match rate.lr_decay:
            case "linear" if last:  # an epoch's first update is at its start, its last at its end
                return line(rate.saturate_epoch - 1 - epochs + (last - position) / last)
            case "linear" | "epoch":
                return line(rate.saturate_epoch - epochs)
            case _:  # "none" is a schedule with no entries
                starts, rates = zip((0, rate.learning_rate), *rate.schedule, strict=True)
                return jnp.array(rates)[
                    jnp.array(starts).searchsorted(epochs, side="right", method="compare_all") - 1
                ]

    def schedule(step: ArrayLike) -> Array:
        return jnp.minimum(1.0, (jnp.asarray(step) + 1) / max(rate.warmup_steps, 1)) * decayed(step)

    return schedule
