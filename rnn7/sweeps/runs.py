"""Finds, reads and ranks run folders, even if they are incomplete."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnn7.flags.sources import completed
from rnn7.flags.train_options import SCRIPT
from rnn7.storage import ranking
from rnn7.storage.ranking import is_number
from rnn7.storage.run_folder import FORMAT_VERSION, Record, RunFolder
from rnn7.system import console, outputs
from rnn7.system.errors import BadInput


@dataclass(frozen=True)
class Run:
    name: str
    status: str
    summary: dict[str, Any]
    history: list[Record]
    flags: dict[str, Any]

    def series(self, name: str) -> dict[int, float]:
        """Returns a metric by epoch, for the epochs in which it is a number."""
        return {row["epoch"]: row[name] for row in self.history if is_number(row.get(name))}

    @property
    def best(self) -> tuple[float | None, int | None]:
        """The validation loss of the best model, and its epoch."""
        return ranking.best_loss(self.summary, self.history)


def find_runs(paths: Sequence[Path]) -> list[Run]:
    """Returns the runs, best first. Runs without validation come last, by their training loss."""
    folders: dict[Path, RunFolder] = {}
    for path in paths:
        if not path.is_dir():
            raise BadInput(f"{path}: not a folder; give run folders, or folders of them")
        folders |= {folder.path.resolve(): folder for folder in ranking.folders_under(path)}
    if not folders:
        raise BadInput(f"{paths[0]}: holds no runs; give run folders, or folders of them")
    runs = list(map(read_run, folders.values()))
    metric = ranking.shared_metric([run.summary for run in runs])
    return sorted(runs, key=lambda run: ranking.rank(run.summary, run.history, metric))


def write_best_flags(folders: Sequence[RunFolder], sweep_folder: Path) -> None:
    """Copies the best run's flags.txt to best_flags.txt, if any of the runs has saved a model."""
    paths = [folder.path for folder in folders if folder.best.exists() and folder.flags.exists()]
    if not paths:
        return
    winner = RunFolder(Path(find_runs(paths)[0].name))
    comment = f"# The flags of the best run, {console.escape_filename(winner.path.name)}\n"
    file = sweep_folder / "best_flags.txt"
    with outputs.replacing(file) as temporary:
        temporary.write_bytes(comment.encode() + winner.flags.read_bytes())
    console.note(f"The best run is {winner.path}. To train it again, use --flagfile {file}")


def read_run(folder: RunFolder) -> Run:
    summary = folder.read_summary()
    if summary.get("format_version", 1) not in range(FORMAT_VERSION + 1):
        console.note(f"Warning: {folder.path} is of a newer format; upgrade rnn7 to read it all")
    status = str(summary.get("status", "unknown"))
    if status == "running" and folder.abandoned():
        status = "killed"
    return Run(str(folder.path), status, summary, folder.read_metrics(), _flags(folder))


def _flags(folder: RunFolder) -> dict[str, Any]:
    """Returns the values of the flags that had an effect, or none if flags.txt is unreadable."""
    try:
        given = completed(SCRIPT.read_file(folder.flags))
    except BadInput:
        return {}
    given.pop("saturateAims", None)  # It records timing, which differs in every run.
    values = SCRIPT.values(given)
    return {
        name: given[name] if isinstance(value, tuple) else value  # Lists are shown as typed.
        for name, value in values.items()
        if SCRIPT.has_effect(name, values)
    }
