"""Writes and reads pytrees as archives: a model's parameters, or all that a resume needs."""

from dataclasses import asdict, replace
from pathlib import Path

from rnn7.storage import archive
from rnn7.storage.trees import fill, named
from rnn7.system.errors import BadInput
from rnn7.tasks.preprocessor import Header
from rnn7.training.curve import Window
from rnn7.training.problem import Problem, Tree
from rnn7.training.progress import Best, Progress
from rnn7.training.step import State


def save_model(path: Path, params: Tree, header: Header, best: Best | None = None) -> None:
    header = header | ({"best": best._asdict()} if best else {})
    archive.write(path, named({"params": params}), header)


def save(
    path: Path, state: State, progress: Progress, problem: Problem, best_params: Tree = None
) -> None:
    """A checkpoint is a model file with more in it.

    Of the history it holds the last record alone, so that it does not grow with the run.
    `best_params` are the lasting best's, for as long as a provisional model has its file.
    """
    recent = asdict(replace(progress, history=progress.history[-1:]))
    header = problem.header | {"progress": recent, "data": problem.dataset.fingerprint}
    archive.write(path, named(state) | named({"best": best_params}), header)


def load(path: Path, shapes: State, problem: Problem) -> tuple[State, Progress]:
    arrays, header = archive.read(path)
    if header.get("data") != problem.dataset.fingerprint:
        raise BadInput(
            f"--resume: {path} was trained on other data; restore the data, or start a new run "
            f"from its weights with --initFrom {path.parent}"
        )
    progress = header["progress"] | {"window": Window(**header["progress"].get("window", {}))}
    progress["aims"] = tuple(map(tuple, progress.get("aims", ())))
    return fill(shapes, arrays, path), Progress(**progress)


def load_params(path: Path, problem: Problem, group: str = "params") -> Tree:
    return fill({group: problem.shapes}, archive.read(path)[0], path)[group]
