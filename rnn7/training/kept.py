"""The models of the last validations, for --keep."""

import re
from pathlib import Path

from rnn7.storage import archive, trees
from rnn7.system.errors import BadInput
from rnn7.training.problem import Problem, Tree


class Kept:
    def __init__(self, folder: Path, problem: Problem, count: int) -> None:
        self.folder, self.problem, self.count = folder, problem, count
        names = (each.name for each in folder.iterdir()) if count else ()
        found = (re.fullmatch(r"step-([1-9]\d*)\.safetensors", name) for name in names)
        self.steps = sorted(int(each[1]) for each in found if each)
        if others := [self._path(each) for each in self.steps if not self._is_ours(each)]:
            raise BadInput(f"--keep: {others[0]} is not one that it wrote; move it away")

    def add(self, step: int, params: Tree) -> None:
        """Also removes the oldest, and any that a killed run wrote past this update."""
        if self.count:
            header = self.problem.header | {"kept": step}
            archive.write(self._path(step), trees.named({"params": params}), header)
            wanted = [*(each for each in self.steps if each < step), step][-self.count :]
            for each in set(self.steps).difference(wanted):
                self._path(each).unlink(missing_ok=True)
            self.steps = wanted

    def _path(self, step: int) -> Path:
        return self.folder / f"step-{step}.safetensors"

    def _is_ours(self, step: int) -> bool:
        try:
            return archive.read(self._path(step))[1].get("kept") == step
        except BadInput:
            return False
