"""Everything that a run writes: the console, the run folder's files, and TensorBoard's."""

import contextvars
import functools
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any, TypeVar, cast

import jax
from tqdm import tqdm

from rnn7.storage import archive
from rnn7.storage.run_folder import Record, RunFolder
from rnn7.storage.trees import Tree
from rnn7.system import console, errors
from rnn7.training import checkpoint
from rnn7.training.conclusion import conclude
from rnn7.training.problem import Problem
from rnn7.training.progress import Best, Progress
from rnn7.training.review import Outcome, review
from rnn7.training.settings import Training
from rnn7.training.step import State

SUMMARY_SECONDS = 2  # The summary's step is brought up to date at most this often.
MAX_LOSS_WITH_PERPLEXITY = 20

Method = TypeVar("Method", bound=Callable[..., None])


class NullLogger:
    """The logger of a process that leaves the writing to the leader. Every method does nothing."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *arguments: None


class BackgroundWriter:
    """Runs writes in order on one thread, and none after one that failed.

    So a kill leaves the files as they would have been a moment earlier without the thread.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._newest: Future[None] | None = None
        self._abandoned = False

    def submit(self, write: Callable[[], None]) -> None:
        def run_after(previous: Future[None] | None) -> None:
            if previous:
                previous.result()
            if not self._abandoned:
                with jax.enable_x64(False):  # The sample needs this, whatever the caller has set.
                    write()

        if self._newest and self._newest.done():
            self.flush()
        self._newest = self._thread.submit(contextvars.copy_context().run, run_after, self._newest)

    def flush(self) -> None:
        """Waits for all writes, and raises the error of any that failed."""
        if self._newest:
            self._newest.result()

    def stop(self, abandon_queued: bool) -> None:
        self._abandoned = abandon_queued
        wait([self._newest] if self._newest else [])


def _queued(method: Method) -> Method:
    """Hands a logger's method to any background writer, with a snapshot of the progress."""

    @functools.wraps(method)
    def call(logger: "Logger", progress: Progress, *arguments: Any) -> None:
        if logger.background:
            snapshot = copy(progress)
            snapshot.history, snapshot.window = copy(progress.history), copy(progress.window)
            logger.background.submit(lambda: method(logger, snapshot, *arguments))
        else:
            method(logger, progress, *arguments)

    return cast(Method, call)


class Logger:
    """Saves `last` before `best`, so that a resume can always restore `best`."""

    def __init__(
        self,
        folder: RunFolder,
        problem: Problem,
        settings: Training,
        started: float,
        in_background: bool,
    ) -> None:
        self.folder, self.problem, self.started = folder, problem, started
        self.facts = problem.facts | {"data_fingerprint": problem.dataset.fingerprint}
        self.background = BackgroundWriter() if in_background else None
        self.board = TensorBoard(folder.path / "tensorboard") if settings.tensorboard else None
        self.recent_models = None
        if settings.keep:
            self.recent_models = checkpoint.RecentModels(folder.path, problem.header, settings.keep)
        self.summarised_at = started
        self.saved_best: Best | None = None  # The summary names only what the `best` file holds.
        self.num_records = 0  # This counts the lines of metrics.jsonl.
        self.flags = ""  # This is the text of flags.txt, without the decay's end points.

    def begin(self, progress: Progress, flags: str, hardware: dict[str, Any]) -> None:
        before, now = self.folder.read_summary().get("threads"), hardware["threads"]
        if progress.step and before and now and before != now:
            console.note(
                f"Note: this run had {before} threads and now has {now}, so it may differ from an "
                "uninterrupted one by rounding"
            )
        self.facts |= hardware
        self.saved_best = self._read_best(progress)
        self._write_summary(progress, "running")
        template = "--{flag} was {before} until update {step:,}, and then {after}"
        changes = [template.format(**change) for change in progress.flag_changes]
        self.flags = "".join(f"# {change}\n" for change in changes) + flags
        self.folder.write(self.folder.flags, self.flags + progress.recorded_flags())
        self._write_metrics(progress)
        if progress.best and progress.best != self.saved_best:
            group = "params" if progress.best.step == progress.step else "best"
            params = checkpoint.load_params(self.folder.last, self.problem, group)
            if params is not None:  # Otherwise the user has deleted the only copy.
                self._save_best(progress, params)
        tf32 = ", which rounds float32 matrix multiplications to TF32" if hardware["tf32"] else ""
        resumed = f", resumed after update {progress.step:,}" if progress.step else ""
        console.note(f"Device: {', '.join(hardware['devices'])}{tf32}")
        console.note(f"Kernel: {hardware['kernel']}{', on AMX' if hardware['amx'] else ''}")
        console.note("\n".join([f"Run: {self.folder.path}{resumed}", *changes]))

    def start_training(self, progress: Progress) -> None:
        """Removes the curve's last lines, which the next updates replace."""
        self.folder.truncate_steps(progress.window.start)
        if self.board:
            self.board.resume(progress.window.start)

    def placement(self, summary: str, table: str) -> None:
        self.folder.write(self.folder.placement, table + "\n")
        console.note(f"{summary}\nEvery array and operation is listed in {self.folder.placement}")

    def first_update(self) -> None:
        self.facts["first_update_seconds"] = round(time.monotonic() - self.started, 2)

    def note(self, text: str) -> None:
        if text:
            with tqdm.external_write_mode():
                console.note(text)

    @_queued
    def step_record(self, progress: Progress, record: Record) -> None:
        self.folder.append_step(record)
        if self.board:
            self.board.add_step(record)
        if time.monotonic() - self.summarised_at > SUMMARY_SECONDS:
            self._write_summary(progress, "running")

    @_queued
    def keep(self, progress: Progress, params: Tree) -> None:
        if self.recent_models:
            self.recent_models.add(progress.step, params)

    @_queued
    def validation(self, progress: Progress, params: Tree, is_best: bool, record: Record) -> None:
        parts = [f"update {record['step']:,}", f"lr {record['lr']:g}", *self._losses(record)]
        self._report(progress, params, is_best, parts)

    @_queued
    def epoch(self, progress: Progress, params: Tree, is_best: bool) -> None:
        record = progress.history[-1]
        self._write_metrics(progress)
        if self.board:
            self.board.add_epoch(record)
        parts = [f"epoch {record['epoch']}", f"lr {record['lr_start']:g} to {record['lr_end']:g}"]
        parts += [*self._losses(record), f"{record['seconds']:.1f} s"]
        self._report(progress, params, is_best, parts)

    def save(self, progress: Progress, state: State) -> None:
        self.flush()  # Otherwise states could pile up in memory.
        self._save_checkpoint(progress, state)

    def flush(self) -> None:
        if self.background:
            self.background.flush()

    def finish(
        self,
        progress: Progress,
        stopped_by: str,
        params: Tree | None,
        refitted: Tree | None,
        test_loss: float | None,
    ) -> None:
        """Concludes the run with the `params` of its `best` file, which may be gone."""
        folder, warnings = self.folder, []
        best = self.saved_best = None if params is None else self.saved_best
        if best and params is not None:
            conclusion = conclude(self.problem, params, refitted, test_loss)
            if conclusion.header is not None:
                checkpoint.save_model(folder.best, params, conclusion.header, best)
            if refitted is not None:
                header = conclusion.header or self.problem.header
                checkpoint.save_model(folder.final, refitted, header)
            self.facts |= conclusion.test_metrics | conclusion.facts
            if conclusion.test_metrics:
                console.say("  ".join(self._held_out(conclusion.test_metrics, "test")))
            for result in conclusion.results:
                console.say(result)
            for note in conclusion.notes:
                console.note(note)
            if conclusion.backtest:
                folder.write_backtest(conclusion.backtest)
            outcome = Outcome(progress, folder.read_steps(), stopped_by, folder.last)
            warnings = review(self.problem, params, outcome, conclusion.warnings)
        self.facts |= {"stopped_by": stopped_by, "warnings": warnings}
        self._end(progress, "finished")
        if best:
            console.note(
                f"Finished by --{stopped_by}. The best model is epoch {best.epoch}'s, after update "
                f"{best.step:,}: {folder.best}"
            )
        else:
            console.note(
                f"Finished by --{stopped_by}. {folder.best} is gone or damaged, so no model was "
                f"tested. The newest model is {folder.last}"
            )
        if refitted is not None:
            console.note(f"It was then refitted, so use {folder.final}")
        for warning in warnings:
            console.note(f"Note: {warning}")

    def fail(self, progress: Progress, error: BaseException) -> None:
        if self.background:
            self.background.stop(abandon_queued=isinstance(error, KeyboardInterrupt))
        failure = errors.explain(error) or error
        statuses: dict[type, str] = {errors.Interrupted: "interrupted", errors.Diverged: "diverged"}
        self.facts["message"] = str(failure)
        with suppress(OSError):  # A full disk must not hide the first error.
            self.saved_best = self._read_best(progress)  # The error may have come during its save.
            self._end(progress, statuses.get(type(failure), "failed"))

    @_queued
    def _save_checkpoint(self, progress: Progress, state: State) -> None:
        displaced = None
        if progress.partial_is_best and progress.best_epoch and self.saved_best:
            displaced = checkpoint.load_params(self.folder.best, self.problem)
        self.folder.sync_steps()
        self._write_summary(progress, "running")
        checkpoint.save(self.folder.last, state, progress, self.problem, displaced)
        if recorded := progress.recorded_flags():
            self.folder.write(self.folder.flags, self.flags + recorded)

    def _report(self, progress: Progress, params: Tree, is_best: bool, parts: list[str]) -> None:
        """Saves the model if it is the best, and prints a validation's line and a sample."""
        if is_best:
            self._save_best(progress, params)
            parts = [*parts, "best"]
        with tqdm.external_write_mode():
            console.say("  ".join(parts))
        if sample := self.problem.sample(params):
            with tqdm.external_write_mode():
                console.say(f"  {sample}")

    def _losses(self, record: Record) -> list[str]:
        speed = f"{record['tokens_per_second']:,.0f} {self.problem.task.unit}/s"
        return [f"train {record['train_loss']:.4f}", *self._held_out(record, "valid"), speed]

    def _held_out(self, record: Record, split: str) -> list[str]:
        """Formats the split's loss and metrics, if the record has them."""
        loss = record.get(f"{split}_loss")
        if loss is None:
            return []
        parts = [f"{split} {loss:.4f}"]
        if self.problem.config.preprocessor.has_perplexity and loss < MAX_LOSS_WITH_PERPLEXITY:
            parts[0] += f" (perplexity {math.exp(loss):.2f})"
        for key, value in record.items():
            prefix, _, metric = key.partition("_")
            if prefix == split and metric not in ("loss", "ppl") and isinstance(value, float):
                parts.append(f"{metric} {value:.4g}")
        return parts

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
        return self.saved_best or progress.best  # Files of format version 1 do not say.

    def _save_best(self, progress: Progress, params: Tree) -> None:
        with self.folder.staging_summary(self._summary(progress, "running", progress.best)):
            checkpoint.save_model(self.folder.best, params, self.problem.header, progress.best)
        self.saved_best = progress.best

    def _write_metrics(self, progress: Progress) -> None:
        if self.num_records and len(progress.history) == self.num_records + 1:
            self.folder.append_metrics(progress.history[-1])
        else:
            self.folder.write_metrics(progress.history)
        self.num_records = len(progress.history)

    def _write_summary(self, progress: Progress, status: str) -> None:
        self.folder.write_summary(self._summary(progress, status, self.saved_best))
        self.summarised_at = time.monotonic()

    def _summary(self, progress: Progress, status: str, best: Best | None) -> dict[str, Any]:
        summary = {
            "status": status,
            "step": progress.step,
            "best_epoch": best and best.epoch,
            "best_step": best and best.step,
            "best_valid_loss": best.loss if best and self.problem.valid else None,
            "flag_changes": progress.flag_changes,
        }
        if progress.select_by != "loss":
            summary[f"best_valid_{progress.select_by}"] = best and best.score
            if progress.lower_is_better:
                summary["lower_is_better"] = True
        return summary | {"select_by": progress.select_by} | self.facts


class TensorBoard:
    """Writes a run's curves twice: by epoch, and by update."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.library = errors.import_extra("tensorboardX", "tensorboard", "--tensorboard")
        self.step_writer: Any = None

    def resume(self, step: int) -> None:
        self.step_writer = self._open(self.path / "steps", step + 1)

    def add_step(self, record: Record) -> None:
        self._add(self.step_writer, record, "steps/", record["step"])

    def add_epoch(self, record: Record) -> None:
        with self._open(self.path, record["epoch"]) as writer:
            self._add(writer, record, "", record["epoch"])

    def close(self) -> None:
        if self.step_writer:
            self.step_writer.close()

    def _open(self, path: Path, first_step: int) -> Any:
        """Starts a new event file, which purges what a killed run wrote from `first_step` on."""
        return self.library.SummaryWriter(
            str(path),
            purge_step=first_step,
            filename_suffix=f".{first_step:06}",
            flush_secs=5,
            comet_config={"disabled": True},
        )

    def _add(self, writer: Any, record: Record, prefix: str, step: int) -> None:
        for name, value in record.items():
            if value is not None and name not in ("epoch", "step"):
                writer.add_scalar(prefix + name, value, step)
