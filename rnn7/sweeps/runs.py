"""Finds runs, and reads whatever of each has been written."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnn7.flags.train import completed
from rnn7.flags.train_options import SCRIPT
from rnn7.storage import ranking
from rnn7.storage.ranking import is_number
from rnn7.storage.run_folder import FORMAT_VERSION, Record, RunFolder
from rnn7.system import console
from rnn7.system.errors import BadInput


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
        """The validation loss of the best model, and its epoch."""
        return ranking.best_loss(self.summary, self.history)


def find_runs(paths: Sequence[Path]) -> list[Run]:
    """Best first. Runs with no validation follow, by their training loss."""
    folders: dict[Path, RunFolder] = {}
    for path in paths:
        if not path.is_dir():
            raise BadInput(f"{path}: not a folder; give run folders, or folders of them")
        folders |= {folder.path.resolve(): folder for folder in ranking.folders_under(path)}
    if not folders:
        raise BadInput(f"{paths[0]}: holds no runs; give run folders, or folders of them")
    runs = list(map(_read, folders.values()))
    measure = ranking.shared_metric([run.summary for run in runs])
    return sorted(runs, key=lambda run: ranking.rank(run.summary, run.history, measure))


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
    given.pop("saturateAims", None)  # a record of the clock, which differs in every run
    values = SCRIPT.values(given)
    flags = {
        name: given[name] if isinstance(value, tuple) else value
        for name, value in values.items()
        if SCRIPT.applies(name, values)
    }
    return Run(str(folder.path), status, summary, folder.read_metrics(), flags)
