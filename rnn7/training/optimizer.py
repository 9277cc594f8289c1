"""The optimizers, at a rate of one: the step scales their updates by the schedule."""

from typing import Any

import jax
import optax
from jax.typing import ArrayLike

from rnn7.training.problem import Tree
from rnn7.training.settings import Optimization

MUON_RMS = 0.2  # the size of Muon's updates; about Adam's, so that one rate serves both
ADAM_DECAY, RMSPROP_DECAY, EPSILON = 0.999, 0.95, 1e-8  # the decays are the mean square's


def make_optimizer(settings: Optimization) -> optax.GradientTransformation:
    off = optax.identity()
    decay = optax.add_decayed_weights(-settings.weight_decay, mask=_matrices)
    return optax.named_chain(
        ("clamp", optax.clip(settings.gradient_clipping) if settings.gradient_clipping else off),
        ("norm", optax.clip_by_global_norm(settings.cutoff_norm) if settings.cutoff_norm else off),
        ("rule", _rule(settings.optimizer, settings.momentum)),
        ("decay", decay if settings.weight_decay else off),
    )


def apply(
    optimizer: optax.GradientTransformation,
    params: Tree,
    gradients: Tree,
    state: Tree,
    scale: ArrayLike,
    rate: ArrayLike,
) -> tuple[Tree, Tree]:
    """The next parameters and state, from `scale` times the gradients."""
    updates, state = optimizer.update(optax.tree.scale(scale, gradients), state, params)
    return optax.tree.add_scale(params, rate, updates), state


def _rule(name: str, momentum: float) -> optax.GradientTransformation:
    match name:
        case "adam":
            return optax.adam(1.0, b1=momentum, b2=ADAM_DECAY, eps=EPSILON)
        case "sgd":
            return optax.sgd(1.0, momentum or None)
        case "rmsprop":  # as char-rnn set it
            return optax.rmsprop(1.0, decay=RMSPROP_DECAY, eps=EPSILON, eps_in_sqrt=False)
        case _:
            return optax.contrib.muon(
                1.0,
                beta=momentum,
                adam_b1=momentum,
                consistent_rms=MUON_RMS,
                muon_weight_dimension_numbers=_hidden_matrices,
            )


def _matrices(params: Tree) -> Tree:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def _hidden_matrices(params: Tree) -> Tree:
    """Marks the weights that Muon takes. Biases and those with a row a token are left to Adam."""

    def mark(path: Any, leaf: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        hidden = leaf.ndim == 2 and path[0].key not in ("embedding", "output")
        return optax.contrib.MuonDimensionNumbers() if hidden else None

    return jax.tree.map_with_path(mark, params)
