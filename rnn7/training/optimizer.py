"""The optimizers, and sparse updates of embedding tables.

Each optimizer has a learning rate of 1, and its updates are then scaled by the schedule.

A sparse update gathers the rows that a batch uses, with their optimizer state, so that any
optimizer sees small tables. The tables are JAX arrays inside the compiled step, or NumPy arrays
in host memory outside it.
"""

from typing import Any

import jax
import numpy as np
import optax
from jax.typing import ArrayLike

from rnn7.storage.trees import Tree
from rnn7.training.settings import Optimization

MUON_RMS = 0.2  # Muon's updates are about as large as Adam's, so one learning rate serves both.
ADAM_BETA2, RMSPROP_DECAY, EPSILON = 0.999, 0.95, 1e-8

Rows = dict[str, Any]  # For each embedding table, the sorted rows that a batch uses.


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
    settings: Optimization,
    params: Tree,
    gradients: Tree,
    state: Tree,
    scale: ArrayLike,
    lr: ArrayLike,
) -> tuple[Tree, Tree]:
    """Returns the next parameters and optimizer state, for `scale` times the gradients."""
    gradients = optax.tree.scale(scale, gradients)
    updates, state = make_optimizer(settings).update(gradients, state, params)
    return optax.tree.add_scale(params, lr, updates), state


def _rule(name: str, momentum: float) -> optax.GradientTransformation:
    match name:
        case "adam":
            return optax.adam(1.0, b1=momentum, b2=ADAM_BETA2, eps=EPSILON)
        case "sgd":
            return optax.sgd(1.0, momentum or None)
        case "rmsprop":  # These are char-rnn's settings.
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
    """Marks the weights for Muon. Biases, embeddings and the output layer are left to Adam."""

    def mark(path: Any, leaf: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        hidden = leaf.ndim == 2 and path[0].key not in ("embedding", "output")
        return optax.contrib.MuonDimensionNumbers() if hidden else None

    return jax.tree.map_with_path(mark, params)


def table_name(path: Any) -> str | None:
    """Names the embedding table, if any, of a leaf of the parameters or the optimizer's state."""
    keys = [getattr(entry, "key", None) for entry in path[-2:]]
    return keys[-1] if keys[0] == "embedding" else None


def gather_rows(tree: Tree, rows: Rows) -> Tree:
    def take(path: Any, leaf: Any) -> Any:
        name = table_name(path)
        return leaf.take(rows[name], axis=0, mode="clip") if name in rows else leaf

    return jax.tree.map_with_path(take, tree)


def scatter_rows(tree: Tree, gathered: Tree, rows: Rows) -> Tree:
    """Returns `gathered`, with its rows written back into the tables of `tree`."""

    def put(path: Any, table: Any, updated: Any) -> Any:
        name = table_name(path)
        if name not in rows:
            return updated
        if isinstance(table, np.ndarray):
            in_table = rows[name] < len(table)
            table[rows[name][in_table]] = np.asarray(updated)[in_table]
            return table
        return table.at[rows[name]].set(
            updated, mode="drop", indices_are_sorted=True, unique_indices=True
        )

    return jax.tree.map_with_path(put, tree, gathered)
