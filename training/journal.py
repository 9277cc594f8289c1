"""Everything a run tells: the console, the run folder's files, and TensorBoard."""

import math
import time
from contextlib import suppress
from typing import Any

import console
import errors
from training import archive, checkpoint
from training.problem import Problem, Tree
from training.progress import Best, Progress, Record, perplexity
from training.run_folder import RunFolder
from training.step import State


class NullJournal:
    """The journal of a process that leaves the writing to another."""

    def begin(self, progress: Progress, flags: str, facts: dict[str, Any]) -> None: ...
    def first_update(self) -> None: ...
    def epoch(self, progress: Progress, params: Tree, is_best: bool) -> None: ...
    def save(self, state: State, progress: Progress) -> None: ...
    def finish(self, progress: Progress, test_loss: float | None) -> None: ...
    def fail(self, progress: Progress, error: BaseException) -> None: ...


class Journal(NullJournal):
    """`last` is saved before `best`, so a resume can always make `best` good again."""

    def __init__(
        self,
        folder: RunFolder,
        problem: Problem,
        tensorboard: bool,
        started: float = console.STARTED,
    ) -> None:
        self.folder, self.problem, self.started = folder, problem, started
        self.facts = problem.facts | {"data_fingerprint": problem.fingerprint}
        self.board = (
            errors.extra("tensorboardX", "tensorboard", "--tensorboard") if tensorboard else None
        )
        self.saved_best: Best | None = None  # the summary names only what the `best` file holds
        self.records = 0  # in metrics.jsonl

    def begin(self, progress: Progress, flags: str, facts: dict[str, Any]) -> None:
        self.facts |= facts
        self.saved_best = self._read_best(progress)
        self._write_summary(progress, "running")
        changes = list(map(_change_line, progress.flag_changes))
        self.folder.write(self.folder.flags, "".join(f"# {each}\n" for each in changes) + flags)
        self._write_metrics(progress)
        if progress.best and progress.best != self.saved_best:
            group = "params" if progress.best.step == progress.step else "best"
            with suppress(errors.BadInput):  # the user has removed a `best` that only it held
                params = checkpoint.load_params(self.folder.last, self.problem, group)
                self._save_best(progress, params)
        resumed = f", resumed after update {progress.step:,}" if progress.step else ""
        console.note(f"Device: {', '.join(facts['devices'])}")
        console.note("\n".join([f"Run: {self.folder.path}{resumed}", *changes]))

    def first_update(self) -> None:
        self.facts["first_update_seconds"] = round(time.monotonic() - self.started, 2)

    def epoch(self, progress: Progress, params: Tree, is_best: bool) -> None:
        self._write_metrics(progress)
        if is_best:
            self._save_best(progress, params)
        else:
            self._write_summary(progress, "running")
        if self.board:
            self._plot(self.board, progress.history[-1])
        console.say(_epoch_line(progress.history[-1], is_best))
        console.say(f"  {self.problem.sample(params)}")

    def save(self, state: State, progress: Progress) -> None:
        displaced = None
        if progress.partial_is_best and progress.best_epoch and self.saved_best:
            displaced = checkpoint.load_params(self.folder.best, self.problem)
        checkpoint.save(self.folder.last, state, progress, self.problem, displaced)

    def finish(self, progress: Progress, test_loss: float | None) -> None:
        if test_loss is not None:
            self.facts |= {"test_loss": test_loss, "test_ppl": perplexity(test_loss)}
            console.say(f"test {_loss(test_loss)}")
        self._write_summary(progress, "finished")
        if best := self.saved_best:
            console.note(f"Finished. The best model is epoch {best.epoch}'s: {self.folder.best}")
        else:
            console.note(f"Finished. {self.folder.best} is gone; the newest model is in `last`")

    def fail(self, progress: Progress, error: BaseException) -> None:
        failure = errors.explain(error) or error
        statuses = {errors.Interrupted: "interrupted", errors.Diverged: "diverged"}
        self.facts["message"] = str(failure)
        with suppress(OSError):  # a full disk must not hide the first error
            self.saved_best = self._read_best(progress)  # the error may have come within its save
            self._write_summary(progress, statuses.get(type(failure), "failed"))  # type: ignore[arg-type]

    def _read_best(self, progress: Progress) -> Best | None:
        try:
            header = archive.read(self.folder.best)[1]
        except errors.BadInput:
            return None
        if "best" in header:
            return Best(**header["best"])
        return self.saved_best or progress.best  # the first release's files do not say

    def _save_best(self, progress: Progress, params: Tree) -> None:
        with self.folder.staging_summary(self._summary(progress, "running", progress.best)):
            checkpoint.save_model(self.folder.best, params, self.problem, progress.best)
        self.saved_best = progress.best

    def _write_metrics(self, progress: Progress) -> None:
        if self.records and len(progress.history) == self.records + 1:
            self.folder.append_metrics(progress.history[-1])
        else:
            self.folder.write_metrics(progress.history)
        self.records = len(progress.history)

    def _write_summary(self, progress: Progress, status: str) -> None:
        self.folder.write_summary(self._summary(progress, status, self.saved_best))

    def _summary(self, progress: Progress, status: str, best: Best | None) -> dict[str, Any]:
        outcome = {
            "status": status,
            "step": progress.step,
            "best_epoch": best and best.epoch,
            "best_step": best and best.step,
            "best_valid_loss": best.loss if best and self.problem.valid else None,
            "flag_changes": progress.flag_changes,
        }
        return outcome | self.facts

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


def _change_line(change: dict[str, Any]) -> str:
    return "--{flag} was {before} until update {step:,}, and then {after}".format(**change)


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
