"""Between pytrees and an archive's named arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rnn7.system.errors import BadInput

Tree = Any

# What checkpoints call the fields of optax's states. If optax renames one, add its new name here.
STATE_NAMES = {
    "mu": "mean",
    "nu": "mean_square",
    "trace": "momentum",
    "count": "updates",
    "ns_coeffs": "newton_schulz",
}


def named(tree: Tree) -> dict[str, Any]:
    """The leaves, under names such as `params/decoder/lstm0/bias`."""
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def fill(shapes: Tree, arrays: Mapping[str, np.ndarray], origin: Path) -> Tree:
    """The tree of `shapes`, holding the arrays of the same names."""

    def take(path: Any, leaf: Any) -> np.ndarray:
        array = arrays.get(name := _name(path))
        if array is None or (array.shape, array.dtype) != (leaf.shape, leaf.dtype):
            raise BadInput(
                f"{origin}: holds no {name} of shape {leaf.shape}, so it was trained with another "
                "model or optimizer; use the flags that it was trained with"
            )
        return array

    return jax.tree.map_with_path(take, shapes)


def _name(path: Any) -> str:
    """An optimizer's array is named by what it is, and not by how optax happens to nest it."""
    keys = jax.tree_util.keystr(path, simple=True, separator="/").split("/")
    if keys[0] == "optimizer":
        field = max(at for at, key in enumerate(path) if isinstance(key, jax.tree_util.GetAttrKey))
        keys[1 : field + 1] = [STATE_NAMES.get(keys[field], keys[field])]
    return "/".join(keys)
