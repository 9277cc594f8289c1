"""Everything a run tells: the console, the run folder's files, and TensorBoard."""

import math
import time
from contextlib import suppress
from typing import Any

import console
import errors
from training import checkpoint
from training.problem import Problem, Tree
from training.progress import Progress, Record, perplexity
from training.run_folder import RunFolder
from training.step import State


class Silent:
    """The journal of a process that leaves the writing to another."""

    def begin(self, progress: Progress, flags: str, facts: dict[str, Any]) -> None: ...
    def first_update(self) -> None: ...
    def epoch(self, progress: Progress, params: Tree, is_best: bool) -> None: ...
    def save(self, state: State, progress: Progress) -> None: ...
    def finish(self, progress: Progress, test_loss: float | None) -> None: ...
    def fail(self, progress: Progress, error: BaseException) -> None: ...


class Journal(Silent):
    def __init__(self, folder: RunFolder, problem: Problem, tensorboard: bool) -> None:
        self.folder, self.problem = folder, problem
        self.facts = problem.facts | {"data_fingerprint": problem.fingerprint}
        self.board = (
            errors.extra("tensorboardX", "tensorboard", "--tensorboard") if tensorboard else None
        )

    def begin(self, progress: Progress, flags: str, facts: dict[str, Any]) -> None:
        self.facts |= facts
        self.folder.write(self.folder.flags, flags)
        self._write(progress, "running")
        resumed = f", resumed after update {progress.step:,}" if progress.step else ""
        console.note(f"Device: {', '.join(facts['devices'])}")
        console.note(f"Run: {self.folder.path}{resumed}")

    def first_update(self) -> None:
        self.facts["first_update_seconds"] = round(time.monotonic() - console.STARTED, 2)

    def epoch(self, progress: Progress, params: Tree, is_best: bool) -> None:
        if is_best:
            checkpoint.save_model(self.folder.best, params, self.problem)
        self._write(progress, "running")
        if self.board:
            self._plot(self.board, progress.history[-1])
        console.say(_epoch_line(progress.history[-1], is_best))
        console.say(f"  {self.problem.sample(params)}")

    def save(self, state: State, progress: Progress) -> None:
        checkpoint.save(self.folder.last, state, progress, self.problem)

    def finish(self, progress: Progress, test_loss: float | None) -> None:
        if test_loss is not None:
            self.facts |= {"test_loss": test_loss, "test_ppl": perplexity(test_loss)}
            console.say(f"test {_loss(test_loss)}")
        self._write(progress, "finished")
        console.note(
            f"Finished. The best model is epoch {progress.best_epoch}'s: {self.folder.best}"
        )

    def fail(self, progress: Progress, error: BaseException) -> None:
        failure = errors.explain(error) or error
        statuses = {errors.Interrupted: "interrupted", errors.Diverged: "diverged"}
        self.facts["message"] = str(failure)
        with suppress(OSError):  # a full disk must not hide the first error
            self._write(progress, statuses.get(type(failure), "failed"))  # type: ignore[arg-type]

    def _write(self, progress: Progress, status: str) -> None:
        outcome = {
            "status": status,
            "step": progress.step,
            "best_epoch": progress.best_epoch,
            "best_valid_loss": progress.best_loss if self.problem.valid else None,
        }
        self.folder.write_metrics(progress.history)
        self.folder.write_summary(outcome | self.facts)

    def _plot(self, board: Any, record: Record) -> None:
        """A file an epoch, which also withdraws what a killed run wrote for that epoch."""
        epoch = record["epoch"]
        with board.SummaryWriter(
            str(self.folder.path / "tensorboard"),
            purge_step=epoch,
            filename_suffix=f".{epoch:06}",
            comet_config={"disabled": True},
        ) as writer:
            for name, value in record.items():
                if value is not None and name not in ("epoch", "step"):
                    writer.add_scalar(name, value, epoch)


def _loss(loss: float) -> str:
    return f"{loss:.4f} (perplexity {math.exp(loss):.2f})" if loss < 20 else f"{loss:.4f}"


def _epoch_line(record: Record, is_best: bool) -> str:
    parts = [
        f"epoch {record['epoch']}",
        f"rate {record['lr_start']:g} to {record['lr_end']:g}",
        f"train {record['train_loss']:.4f}",
        f"valid {_loss(record['valid_loss'])}" if record["valid_loss"] is not None else "",
        f"{record['tokens_per_second']:,.0f} tokens/s",
        f"{record['seconds']:.1f} s",
        "best" if is_best else "",
    ]
    return "  ".join(filter(None, parts))
