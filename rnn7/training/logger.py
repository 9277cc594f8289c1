"""Everything a run tells: the console, the run folder's files, and TensorBoard."""

import math
import time
from contextlib import suppress
from typing import Any

from tqdm import tqdm

from rnn7.storage import archive
from rnn7.storage.run_folder import Record, RunFolder
from rnn7.system import console, errors
from rnn7.training import checkpoint
from rnn7.training.board import Board
from rnn7.training.conclusion import conclude
from rnn7.training.kept import Kept
from rnn7.training.problem import Problem, Tree
from rnn7.training.progress import Best, Progress
from rnn7.training.review import Outcome, review
from rnn7.training.step import State

SUMMARY_SECONDS = 2  # the least between two summaries that only bring the step up to date


class NullLogger:
    """The journal of a process that leaves the writing to another."""

    def begin(self, progress: Progress, flags: str, facts: dict[str, Any]) -> None: ...
    def first_update(self) -> None: ...
    def go_on(self, progress: Progress) -> None: ...
    def note(self, text: str) -> None: ...
    def line(self, progress: Progress, line: Record) -> None: ...
    def keep(self, progress: Progress, params: Tree) -> None: ...
    def validation(self, progress: Progress, params: Tree, is_best: bool, line: Record) -> None: ...
    def epoch(self, progress: Progress, params: Tree, is_best: bool) -> None: ...
    def save(self, state: State, progress: Progress) -> None: ...
    def flush(self) -> None: ...
    def finish(
        self, progress: Progress, stopped_by: str, test_loss: float | None, final: Tree
    ) -> None: ...
    def fail(self, progress: Progress, error: BaseException) -> None: ...


class Logger:
    """`last` is saved before `best`, so a resume can always make `best` good again."""

    def __init__(
        self,
        folder: RunFolder,
        problem: Problem,
        tensorboard: bool,
        started: float = console.STARTED,
        keep: int = 0,
    ) -> None:
        self.folder, self.problem, self.started = folder, problem, started
        self.facts = problem.facts | {"data_fingerprint": problem.dataset.fingerprint}
        self.board = Board(folder.path / "tensorboard") if tensorboard else None
        self.kept = Kept(folder.path, problem, keep)
        self.summarised_at = started
        self.saved_best: Best | None = None  # the summary names only what the `best` file holds
        self.records = 0  # in metrics.jsonl
        self.flags = ""  # the text of flags.txt, less what the run records

    def begin(self, progress: Progress, flags: str, facts: dict[str, Any]) -> None:
        before, now = self.folder.read_summary().get("threads"), facts.get("threads")
        if progress.step and before and now and before != now:
            console.note(
                f"Note: this run had {before} threads and now has {now}, so it may differ from an "
                "unbroken one by rounding"
            )
        self.facts |= facts
        self.saved_best = self._read_best(progress)
        self._write_summary(progress, "running")
        changes = list(map(_change_line, progress.flag_changes))
        self.flags = "".join(f"# {each}\n" for each in changes) + flags
        self.folder.write(self.folder.flags, self.flags + progress.recorded_flags())
        self._write_metrics(progress)
        if progress.best and progress.best != self.saved_best:
            group = "params" if progress.best.step == progress.step else "best"
            with suppress(errors.BadInput):  # the user has removed a `best` that only it held
                params = checkpoint.load_params(self.folder.last, self.problem, group)
                self._save_best(progress, params)
        resumed = f", resumed after update {progress.step:,}" if progress.step else ""
        rounding = ", which rounds float32 products to TF32" * facts.get("tf32", False)
        console.note(f"Device: {', '.join(facts['devices'])}{rounding}")
        console.note(
            f"Kernel: {facts.get('kernel', 'jax')}{', on AMX' if facts.get('amx') else ''}"
        )
        console.note("\n".join([f"Run: {self.folder.path}{resumed}", *changes]))

    def first_update(self) -> None:
        self.facts["first_update_seconds"] = round(time.monotonic() - self.started, 2)

    def go_on(self, progress: Progress) -> None:
        """Withdraws the lines of steps.jsonl that the next updates write again."""
        self.folder.final.unlink(missing_ok=True)
        self.folder.truncate_steps(progress.window.start)
        if self.board:
            self.board.resume(progress.window.start)

    def note(self, text: str) -> None:
        if text:
            with tqdm.external_write_mode():
                console.note(text)

    def line(self, progress: Progress, line: Record) -> None:
        self.folder.append_step(line)
        if self.board:
            self.board.line(line)
        if time.monotonic() - self.summarised_at > SUMMARY_SECONDS:
            self._write_summary(progress, "running")

    def keep(self, progress: Progress, params: Tree) -> None:
        self.kept.add(progress.step, params)

    def validation(self, progress: Progress, params: Tree, is_best: bool, line: Record) -> None:
        parts = [f"update {line['step']:,}", f"rate {line['lr']:g}", *_losses(line, self.problem)]
        self._show(progress, params, is_best, parts)

    def epoch(self, progress: Progress, params: Tree, is_best: bool) -> None:
        record = progress.history[-1]
        self._write_metrics(progress)
        if self.board:
            self.board.epoch(record)
        parts = [
            f"epoch {record['epoch']}",
            f"rate {record['lr_start']:g} to {record['lr_end']:g}",
            *_losses(record, self.problem),
            f"{record['seconds']:.1f} s",
        ]
        self._show(progress, params, is_best, parts)

    def save(self, state: State, progress: Progress) -> None:
        displaced = None
        if progress.partial_is_best and progress.best_epoch and self.saved_best:
            displaced = checkpoint.load_params(self.folder.best, self.problem)
        self.folder.sync_steps()
        self._write_summary(progress, "running")
        checkpoint.save(self.folder.last, state, progress, self.problem, displaced)
        if recorded := progress.recorded_flags():
            self.folder.write(self.folder.flags, self.flags + recorded)

    def flush(self) -> None:
        """Nothing waits to be written."""

    def finish(
        self, progress: Progress, stopped_by: str, test_loss: float | None, final: Tree
    ) -> None:
        """`final` are the weights after any refit."""
        warnings, best = [], self.saved_best
        if best:
            params = checkpoint.load_params(self.folder.best, self.problem)
            conclusion = conclude(self.problem, params, final, test_loss)
            if conclusion.header is not None:
                checkpoint.save_model(self.folder.best, params, conclusion.header, best)
            if final is not None:
                checkpoint.save_model(
                    self.folder.final, final, conclusion.header or self.problem.header
                )
            self.facts |= conclusion.test_metrics | conclusion.facts
            if conclusion.test_metrics:
                console.say("  ".join(_held_out(conclusion.test_metrics, "test", self.problem)))
            for result in conclusion.results:
                console.say(result)
            for note in conclusion.notes:
                console.note(note)
            outcome = Outcome(progress, self.folder.read_steps(), stopped_by, self.folder.last)
            warnings = conclusion.warnings + review(self.problem, params, outcome)
        self.facts |= {"stopped_by": stopped_by, "warnings": warnings}
        self._end(progress, "finished")
        if best:
            console.note(
                f"Finished by --{stopped_by}. The best model is epoch {best.epoch}'s, after update "
                f"{best.step:,}: {self.folder.best}"
            )
        else:
            console.note(f"Finished. {self.folder.best} is gone; the newest model is in `last`")
        if final is not None:
            console.note(
                f"It then learnt the newest data too, and {self.folder.final} is the one to use"
            )
        for warning in warnings:
            console.note(f"Note: {warning}")

    def fail(self, progress: Progress, error: BaseException) -> None:
        failure = errors.explain(error) or error
        statuses = {errors.Interrupted: "interrupted", errors.Diverged: "diverged"}
        self.facts["message"] = str(failure)
        with suppress(OSError):  # a full disk must not hide the first error
            self.saved_best = self._read_best(progress)  # the error may have come within its save
            self._end(progress, statuses.get(type(failure), "failed"))  # type: ignore[arg-type]

    def _show(self, progress: Progress, params: Tree, is_best: bool, parts: list[str]) -> None:
        if is_best:
            self._save_best(progress, params)
        with tqdm.external_write_mode():
            console.say("  ".join(parts + ["best"] * is_best))
        sample = self.problem.sample(params)
        if sample:
            with tqdm.external_write_mode():
                console.say(f"  {sample}")

    def _end(self, progress: Progress, status: str) -> None:
        self._write_summary(progress, status)
        if self.board:
            self.board.close()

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
            checkpoint.save_model(self.folder.best, params, self.problem.header, progress.best)
        self.saved_best = progress.best

    def _write_metrics(self, progress: Progress) -> None:
        if self.records and len(progress.history) == self.records + 1:
            self.folder.append_metrics(progress.history[-1])
        else:
            self.folder.write_metrics(progress.history)
        self.records = len(progress.history)

    def _write_summary(self, progress: Progress, status: str) -> None:
        self.folder.write_summary(self._summary(progress, status, self.saved_best))
        self.summarised_at = time.monotonic()

    def _summary(self, progress: Progress, status: str, best: Best | None) -> dict[str, Any]:
        outcome = {
            "status": status,
            "step": progress.step,
            "best_epoch": best and best.epoch,
            "best_step": best and best.step,
            "best_valid_loss": best.loss if best and self.problem.valid else None,
            "flag_changes": progress.flag_changes,
        }
        if progress.select_by != "loss":
            outcome[f"best_valid_{progress.select_by}"] = best and best.score
            outcome |= {"lower_is_better": True} if progress.lower_is_better else {}
        return outcome | {"select_by": progress.select_by} | self.facts


def _change_line(change: dict[str, Any]) -> str:
    return "--{flag} was {before} until update {step:,}, and then {after}".format(**change)


def _losses(record: Record, problem: Problem) -> list[str]:
    speed = f"{record['tokens_per_second']:,.0f} {problem.task.unit}/s"
    return [f"train {record['train_loss']:.4f}", *_held_out(record, "valid", problem), speed]


def _held_out(record: Record, split: str, problem: Problem) -> list[str]:
    """The split's loss and measures, if the record has them."""
    if (loss := record.get(f"{split}_loss")) is None:
        return []
    named = (name.partition("_") for name, it in record.items() if isinstance(it, float))
    names = [name for start, _, name in named if start == split and name not in ("loss", "ppl")]
    return [
        f"{split} {loss:.4f}"
        + (
            f" (perplexity {math.exp(loss):.2f})"
            if problem.config.preprocessor.has_perplexity and loss < 20
            else ""
        ),
        *(f"{name} {record[f'{split}_{name}']:.4g}" for name in names),
    ]
