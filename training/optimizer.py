"""The optimizers, at a rate of one: the step scales their updates by the schedule."""

from typing import Any

import jax
import optax

from training.problem import Tree
from training.settings import Optimization

MUON_RMS = 0.2  # the size of Muon's updates; about Adam's, so that one rate serves both


def make_optimizer(settings: Optimization) -> optax.GradientTransformation:
    """Every link is present even when off, so that a run can resume with other settings."""
    off = optax.identity()
    decay = settings.weight_decay

    def decay_matrices(updates: Tree, params: Tree) -> Tree:
        return jax.tree.map(lambda u, p: u - decay * p if p.ndim > 1 else u, updates, params)

    return optax.named_chain(
        ("clamp", optax.clip(settings.gradient_clipping) if settings.gradient_clipping else off),
        ("norm", optax.clip_by_global_norm(settings.cutoff_norm) if settings.cutoff_norm else off),
        ("rule", _rule(settings.optimizer, settings.momentum)),
        ("decay", optax.stateless(decay_matrices) if decay else off),
    )


def _rule(name: str, momentum: float) -> optax.GradientTransformation:
    match name:
        case "adam":
            return optax.adam(1.0, b1=momentum)
        case "sgd":
            return optax.sgd(1.0, momentum or None)
        case "rmsprop":  # as char-rnn set it
            return optax.rmsprop(1.0, decay=0.95, eps_in_sqrt=False)
        case _:
            return optax.contrib.muon(
                1.0,
                beta=momentum,
                adam_b1=momentum,
                consistent_rms=MUON_RMS,
                muon_weight_dimension_numbers=_hidden_matrices,
            )


def _hidden_matrices(params: Tree) -> Tree:
    """Marks the weights that Muon takes. Biases and those with a row a token are left to Adam."""

    def mark(path: Any, leaf: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        hidden = leaf.ndim == 2 and path[0].key not in ("embedding", "output")
        return optax.contrib.MuonDimensionNumbers() if hidden else None

    return jax.tree.map_with_path(mark, params)
