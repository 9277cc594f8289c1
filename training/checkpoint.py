"""Writes and reads pytrees as archives: a model's parameters, or all that a resume needs."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from errors import BadInput
from training import archive
from training.curve import Window
from training.optimizer import STATE_NAMES
from training.problem import Problem, Tree
from training.progress import Best, Progress
from training.step import State


def save_model(path: Path, params: Tree, problem: Problem, best: Best | None = None) -> None:
    header = problem.header | ({"best": best._asdict()} if best else {})
    archive.write(path, named({"params": params}), header)


def save(
    path: Path, state: State, progress: Progress, problem: Problem, best_params: Tree = None
) -> None:
    """A checkpoint is a model file with more in it.

    Of the history it holds the last record alone, so that it does not grow with the run.
    `best_params` are the lasting best's, for as long as a provisional model has its file.
    """
    recent = asdict(replace(progress, history=progress.history[-1:]))
    header = problem.header | {"progress": recent, "data": problem.fingerprint}
    archive.write(path, named(state) | named({"best": best_params}), header)


def load(path: Path, shapes: State, problem: Problem) -> tuple[State, Progress]:
    arrays, header = archive.read(path)
    if header.get("data") != problem.fingerprint:
        raise BadInput(
            f"--resume: {path} was trained on other data; restore the data, or start a new run "
            f"from its weights with --initFrom {path.parent}"
        )
    progress = header["progress"] | {"window": Window(**header["progress"].get("window", {}))}
    return fill(shapes, arrays, path), Progress(**progress)


def load_params(path: Path, problem: Problem, group: str = "params") -> Tree:
    return fill({group: problem.shapes}, archive.read(path)[0], path)[group]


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
