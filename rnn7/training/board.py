"""Writes a run's curves for TensorBoard: one by epoch, and one by update."""

from pathlib import Path
from typing import Any

from rnn7.storage.run_folder import Record
from rnn7.system import errors


class Board:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.library = errors.import_extra("tensorboardX", "tensorboard", "--tensorboard")
        self.steps: Any = None

    def epoch(self, record: Record) -> None:
        """A file an epoch, which also withdraws what a killed run wrote for that epoch."""
        with self._writer(self.path, record["epoch"]) as writer:
            _write(writer, record, "", record["epoch"])

    def resume(self, step: int) -> None:
        """Withdraws the lines after `step`."""
        self.steps = self._writer(self.path / "steps", step + 1)

    def line(self, line: Record) -> None:
        _write(self.steps, line, "steps/", line["step"])

    def close(self) -> None:
        if self.steps:
            self.steps.close()

    def _writer(self, path: Path, first: int) -> Any:
        return self.library.SummaryWriter(
            str(path),
            purge_step=first,
            filename_suffix=f".{first:06}",
            flush_secs=5,
            comet_config={"disabled": True},
        )


def _write(writer: Any, record: Record, prefix: str, place: int) -> None:
    for name, value in record.items():
        if value is not None and name not in ("epoch", "step"):
            writer.add_scalar(prefix + name, value, place)
