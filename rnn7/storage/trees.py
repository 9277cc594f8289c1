"""Converts between pytrees and the flat, named arrays of a model file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rnn7.storage.migration import OPTIMIZER_STATE_NAMES
from rnn7.system.errors import BadInput

Tree = Any


def named(tree: Tree) -> dict[str, Any]:
    """Flattens a pytree into a state dict, with names such as `params/decoder/lstm0/bias`."""
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def fill(shapes: Tree, arrays: Mapping[str, np.ndarray], origin: Path) -> Tree:
    """Builds a pytree like `shapes` from named arrays, which were read from the file `origin`."""

    def array_for(path: Any, leaf: Any) -> np.ndarray:
        name = _name(path)
        array = arrays.get(name)
        if array is None or (array.shape, array.dtype) != (leaf.shape, leaf.dtype):
            raise BadInput(
                f"{origin}: holds no {name} of shape {leaf.shape}, so it was trained with another "
                "model or optimizer; use the flags that it was trained with"
            )
        return array

    return jax.tree.map_with_path(array_for, shapes)


def _name(path: Any) -> str:
    keys = jax.tree_util.keystr(path, simple=True, separator="/").split("/")
    if keys[0] == "optimizer":
        # Only the innermost field is kept, so that names do not depend on how optax nests states.
        is_field = [isinstance(key, jax.tree_util.GetAttrKey) for key in path]
        innermost = np.flatnonzero(is_field)[-1]
        field = keys[innermost]
        keys = ["optimizer", OPTIMIZER_STATE_NAMES.get(field, field), *keys[innermost + 1 :]]
    return "/".join(keys)
