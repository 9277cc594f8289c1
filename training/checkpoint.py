"""Writes and reads pytrees as archives: a model's parameters, or all that a resume needs."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from errors import BadInput
from training import archive
from training.problem import Problem, Tree
from training.progress import Progress
from training.step import State


def save_model(path: Path, params: Tree, problem: Problem) -> None:
    archive.write(path, named({"params": params}), problem.header)


def save(path: Path, state: State, progress: Progress, problem: Problem) -> None:
    """A checkpoint is a model file with more in it."""
    header = problem.header | {"progress": asdict(progress), "data": problem.fingerprint}
    archive.write(path, named(state), header)


def load(path: Path, shapes: State, problem: Problem) -> tuple[State, Progress]:
    arrays, header = archive.read(path)
    if header.get("data") != problem.fingerprint:
        raise BadInput(
            f"--resume: {path} was trained on other data; restore the data, or start a new run "
            f"from its weights with --initFrom {path.parent}"
        )
    return fill(shapes, arrays, path), Progress(**header["progress"])


def named(tree: Tree) -> dict[str, Any]:
    """The leaves, under names such as `params/decoder/lstm0/bias`."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def fill(shapes: Tree, arrays: Mapping[str, np.ndarray], origin: Path) -> Tree:
    """The tree of `shapes`, holding the arrays of the same names."""
    for name, leaf in named(shapes).items():
        if name not in arrays or (arrays[name].shape, arrays[name].dtype) != (
            leaf.shape,
            leaf.dtype,
        ):
            raise BadInput(
                f"{origin}: holds no {name} of shape {leaf.shape}, so it was trained with another "
                "model or optimizer; use the flags that it was trained with"
            )
    return jax.tree.unflatten(jax.tree.structure(shapes), [arrays[name] for name in named(shapes)])
