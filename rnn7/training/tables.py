"""Sparse updates: gathers the embedding rows that a batch uses, with their optimizer state.

The update then runs on small tables, with any optimizer. Tables may be JAX arrays inside the
compiled step, or NumPy arrays in host memory outside it.
"""

from typing import Any

import jax
import numpy as np

from rnn7.training.problem import Tree

Rows = dict[str, Any]


def table_name(path: Any) -> str | None:
    """The table that a leaf of the parameters or of the optimizer's state belongs to."""
    keys = [getattr(entry, "key", None) for entry in path[-2:]]
    return keys[-1] if keys[0] == "embedding" else None


def gather_rows(tree: Tree, rows: Rows) -> Tree:
    def take(path: Any, leaf: Any) -> Any:
        name = table_name(path)
        return leaf.take(rows[name], axis=0, mode="clip") if name in rows else leaf

    return jax.tree.map_with_path(take, tree)


def scatter_rows(tree: Tree, gathered: Tree, rows: Rows) -> Tree:
    """`gathered`, with its rows written back into the tables of `tree`."""

    def put(path: Any, table: Any, part: Any) -> Any:
        if (name := table_name(path)) not in rows:
            return part
        if isinstance(table, np.ndarray):
            mask = rows[name] < len(table)
            table[rows[name][mask]] = np.asarray(part)[mask]
            return table
        return table.at[rows[name]].set(
            part, mode="drop", indices_are_sorted=True, unique_indices=True
        )

    return jax.tree.map_with_path(put, tree, gathered)
