"""Writes and reads a run's model files, and the checkpoint from which it resumes."""

import re
from dataclasses import asdict, replace
from pathlib import Path

import jax
import numpy as np

from rnn7.storage import archive
from rnn7.storage.trees import Tree, fill, named
from rnn7.system.errors import BadInput
from rnn7.tasks.preprocessor import Header
from rnn7.training.problem import Problem
from rnn7.training.progress import Best, Progress, Window
from rnn7.training.step import State


def save_model(path: Path, params: Tree, header: Header, best: Best | None = None) -> None:
    if best:
        header = header | {"best": best._asdict()}
    archive.write(path, named({"params": params}), header)


def load_params(path: Path, problem: Problem, group: str = "params") -> Tree | None:
    """Returns the weights in one of the run's files, or None if they are gone or damaged."""
    try:
        return fill({group: problem.shapes}, archive.read(path)[0], path)[group]
    except BadInput:
        return None


def save(path: Path, state: State, progress: Progress, problem: Problem, best: Tree | None) -> None:
    """Writes a checkpoint, which is a model file with the optimizer's state and the progress too.

    Only the history's last record is kept, so that the file does not grow with the run. `best`
    are the best weights, if a provisional model is about to take their place in the `best` file.
    """
    recent = asdict(replace(progress, history=progress.history[-1:]))
    header = problem.header | {"progress": recent, "data": problem.dataset.fingerprint}
    state = state._replace(carry=jax.tree.map(_storable, state.carry))
    archive.write(path, named(state) | named({"best": best}), header)


def load(path: Path, shapes: State, problem: Problem) -> tuple[State, Progress]:
    arrays, header = archive.read(path)
    if header.get("data") != problem.dataset.fingerprint:
        raise BadInput(
            f"--resume: {path} was trained on other data; restore the data, or start a new run "
            f"from its weights with --initFrom {path.parent}"
        )
    stored = jax.tree.map(lambda leaf: _storable(np.empty(leaf.shape, leaf.dtype)), shapes.carry)
    state = fill(shapes._replace(carry=stored), arrays, path)
    hidden = jax.tree.map(lambda array, leaf: array.view(leaf.dtype), state.carry, shapes.carry)
    progress = header["progress"] | {"window": Window(**header["progress"].get("window", {}))}
    progress["aims"] = tuple(map(tuple, progress.get("aims", ())))
    return state._replace(carry=hidden), Progress(**progress)


def _storable(array: np.ndarray) -> np.ndarray:
    """Views a hidden state as bytes if safetensors may lack its dtype, such as a complex one."""
    if array.dtype in (np.float32, np.int32, np.bool_):
        return array
    return np.ascontiguousarray(array).view(np.uint8)


class RecentModels:
    """Keeps the models of the last `count` validations, for --keep."""

    def __init__(self, folder: Path, header: Header, count: int) -> None:
        self.folder, self.header, self.count = folder, header, count
        names = (path.name for path in folder.iterdir())
        matches = (re.fullmatch(r"step-([1-9]\d*)\.safetensors", name) for name in names)
        self.steps = sorted(int(match[1]) for match in matches if match)
        for step in self.steps:
            if not self._is_ours(step):
                raise BadInput(f"--keep: {self._path(step)} is not from this run; move it away")

    def add(self, step: int, params: Tree) -> None:
        """Saves a model, and removes the oldest and any that a killed run wrote after `step`."""
        save_model(self._path(step), params, self.header | {"kept": step})
        earlier = [saved for saved in self.steps if saved < step]
        wanted = [*earlier, step][-self.count :]
        for unwanted in set(self.steps).difference(wanted):
            self._path(unwanted).unlink(missing_ok=True)
        self.steps = wanted

    def _path(self, step: int) -> Path:
        return self.folder / f"step-{step}.safetensors"

    def _is_ours(self, step: int) -> bool:
        try:
            return archive.read(self._path(step))[1].get("kept") == step
        except BadInput:
            return False
