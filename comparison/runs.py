"""Finds runs, and reads whatever of each has been written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import console
from errors import BadInput
from flags.train import completed
from flags.train_flags import SCRIPT
from training.progress import Record
from training.run_folder import FORMAT_VERSION, RunFolder


@dataclass(frozen=True)
class Run:
    name: str
    status: str
    summary: dict[str, Any]
    history: list[Record]
    flags: dict[str, Any]

    def series(self, name: str) -> dict[int, float]:
        """A metric by epoch, where it is a number."""
        return {each["epoch"]: each[name] for each in self.history if is_number(each.get(name))}

    @property
    def best(self) -> tuple[float | None, int | None]:
        """The lowest validation loss and its epoch."""
        if is_number(loss := self.summary.get("best_valid_loss")):
            return loss, self.summary.get("best_epoch")
        losses = self.series("valid_loss")
        return min(((loss, epoch) for epoch, loss in losses.items()), default=(None, None))


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def find_runs(paths: Sequence[Path]) -> list[Run]:
    """Best first. Runs with no validation follow, by their training loss."""
    folders: dict[Path, RunFolder] = {}
    for path in paths:
        if not path.is_dir():
            raise BadInput(f"{path}: not a folder; give run folders, or folders of them")
        folders |= {folder.path.resolve(): folder for folder in _folders(path)}
    if not folders:
        raise BadInput(f"{paths[0]}: holds no runs; give run folders, or folders of them")

    def rank(run: Run) -> tuple[float, float]:
        valid = math.inf if run.best[0] is None else run.best[0]
        return valid, min(run.series("train_loss").values(), default=math.inf)

    return sorted(map(_read, folders.values()), key=rank)


def _folders(path: Path) -> list[RunFolder]:
    folder = RunFolder(path)
    if folder.holds_run() or folder.flags.exists():
        return [folder]
    children = (each for each in sorted(path.iterdir()) if each.is_dir())
    above = (path / "_").resolve().parents  # a link back up would never end
    found = [run for child in children if child.resolve() not in above for run in _folders(child)]
    return found or [folder] * (path / "train.log").exists()  # a sweep's run that never began


def _read(folder: RunFolder) -> Run:
    summary = folder.read_summary()
    if summary.get("format_version", 1) not in range(FORMAT_VERSION + 1):
        console.note(f"Warning: {folder.path} is of a newer format; upgrade rnn7 to read it all")
    status = str(summary.get("status", "unknown"))
    if status == "running" and folder.abandoned():
        status = "killed"
    try:
        given = completed(SCRIPT.read_file(folder.flags))
    except BadInput:
        return Run(str(folder.path), status, summary, folder.read_metrics(), {})
    values = SCRIPT.values(given)
    flags = {
        name: given[name] if isinstance(value, tuple) else value
        for name, value in values.items()
        if SCRIPT.applies(name, values)
    }
    return Run(str(folder.path), status, summary, folder.read_metrics(), flags)
