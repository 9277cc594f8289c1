"""The folder of a training run, with its flags, logs, summary, models and checkpoint."""

import itertools
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from rnn7.system import console, locks, outputs
from rnn7.system.errors import BadInput

Record = dict[str, Any]  # a line of metrics.jsonl or steps.jsonl

FORMAT_VERSION = 2
RUNS = Path("runs")
LOCK_WAIT_SECONDS = 0.5  # This outlasts the moment for which `abandoned` holds the lock.
STEP_LINE_START = b'{"step": '
BACKTEST_START = b"series,origin,time,actual,forecast,lower,upper\n"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.flags = path / "flags.txt"
        self.metrics = path / "metrics.jsonl"
        self.steps = path / "steps.jsonl"
        self.summary = path / "summary.json"
        self.best = path / "best.safetensors"
        self.final = path / "final.safetensors"  # `best`, refitted on the validation data too
        self.last = path / "last.safetensors"
        self.placement = path / "placement.txt"
        self.backtest = path / "backtest.csv"
        self.lock_file = path / ".lock"
        self.lock = locks.lock_at(self.lock_file)

    @classmethod
    def new(cls) -> "RunFolder":
        """Creates a folder under `runs/`, named by the time, that no other process has."""
        RUNS.mkdir(exist_ok=True)
        stamp = time.strftime("%Y%m%d-%H%M%S")
        for attempt in itertools.count(1):
            path = RUNS / (stamp if attempt == 1 else f"{stamp}-{attempt}")
            try:
                path.mkdir()
                break
            except FileExistsError:
                continue
        return cls(path)

    def models(self) -> list[Path]:
        """Lists its model files, the one to use first. Only some tasks are refitted."""
        files = [self.best, self.last]
        if self.read_summary().get("task", "forecast") in ("forecast", "signal"):
            files.insert(0, self.final)
        return [file for file in files if file.exists()]

    def holds_run(self) -> bool:
        return any(path.exists() for path in (self.summary, self.metrics, self.best, self.last))

    def is_ours(self) -> bool:
        """Whether rnn7 has begun a run here. The summary is the first file that it writes."""
        if {"format_version", "status"} <= self.read_summary().keys():
            return True
        # In format version 1, flags.txt comes first, so a killed run may have only it and the lock.
        has_flags = self.flags.is_file() and b"\n--checkpointEvery=" in self.flags.read_bytes()
        return self.last.is_file() or (has_flags and self.lock_file.exists())

    def has_lost_its_checkpoint(self) -> bool:
        """Whether the checkpoint was deleted. A run that died early or diverged never had one."""
        status = self.read_summary().get("status")
        had_one = status == "finished" or (len(self.read_metrics()) > 1 and status != "diverged")
        return had_one and not self.last.exists()

    def abandoned(self) -> bool:
        """Whether a process once locked the folder, and none has it locked now."""
        if not self.lock_file.exists():
            return False
        try:
            with self.lock.acquire(blocking=False):
                return True
        except OSError:  # Another process has the lock, or we lack the permission.
            return False

    @contextmanager
    def locked(self, resume: bool) -> Iterator[None]:
        """Locks the folder for writing, unless that could overwrite a run or a user's file."""
        self._refuse_foreign_files()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not locks.acquire(self.lock, LOCK_WAIT_SECONDS):
                console.note(
                    f"{self.path} cannot be locked here, so do not start a second run in it"
                )
        except filelock.Timeout:
            raise BadInput(
                f"--runDir {self.path}: in use by another process; choose another folder"
            ) from None
        except OSError as error:
            raise OSError(error.errno, error.strerror, f"--runDir {self.path}") from error
        try:
            if self.holds_run() and not resume:
                raise BadInput(
                    f"--runDir {self.path}: holds a run already; "
                    "add --resume to continue it, or choose another folder"
                )
            yield
        finally:
            self.lock.release()

    def _refuse_foreign_files(self) -> None:
        foreign = self._foreign_files()
        if foreign:
            raise BadInput(
                f"--runDir {self.path}: holds a {foreign[0].name} that is not from a run here, and "
                "would be overwritten; move it, or choose another folder"
            )

    def _foreign_files(self) -> list[Path]:
        """Lists the user's own files that a run would overwrite."""
        # Format version 1 has no steps.jsonl, so even in a run's folder that may be the user's.
        steps = self.steps.read_bytes() if self.steps.is_file() else b""
        if steps and not steps.startswith(STEP_LINE_START):
            return [self.steps]
        if self.is_ours():
            return []
        logs = [self.flags, self.metrics, self.steps, self.summary]
        written = [*logs, self.best, self.final, self.placement]
        foreign = [path for path in written if os.path.lexists(path)]
        if self.lock_file.is_file() and self.lock_file.stat().st_size:  # Locking would empty it.
            foreign.append(self.lock_file)
        return foreign

    def write(self, path: Path, text: str) -> None:
        """Replaces a text file atomically."""
        with outputs.replacing(path) as temporary:
            temporary.write_text(text, encoding="utf-8", errors="surrogateescape")

    def write_backtest(self, table: str) -> None:
        """Leaves a user's file of that name alone. Earlier releases did not reserve it."""
        existing = self.backtest.read_bytes() if self.backtest.is_file() else b""
        if os.path.lexists(self.backtest) and not existing.startswith(BACKTEST_START):
            console.note(f"{self.backtest} is not from a run, so the backtest was not written")
            return
        self.write(self.backtest, table)
        console.note(f"Backtest: {self.backtest}")

    def write_metrics(self, history: Sequence[Record]) -> None:
        """Makes metrics.jsonl hold `history`, by appending if possible, so `tail -f` works."""
        text = "".join(json.dumps(record) + "\n" for record in history)
        existing = self.metrics.read_text("latin-1") if self.metrics.exists() else None
        if existing is not None and text.startswith(existing):
            self._append(self.metrics, text.removeprefix(existing))
        else:
            self.write(self.metrics, text)

    def append_metrics(self, record: Record) -> None:
        self._append(self.metrics, json.dumps(record) + "\n")

    def append_step(self, line: Record) -> None:
        self._append(self.steps, json.dumps(line) + "\n", sync=False)

    def sync_steps(self) -> None:
        self._append(self.steps, "")

    def truncate_steps(self, step: int) -> None:
        """Removes the lines of steps.jsonl that come after `step`."""
        lines = [json.dumps(line) + "\n" for line in self.read_steps() if line["step"] <= step]
        if not self.steps.exists() or self.steps.read_text("latin-1") != "".join(lines):
            self.write(self.steps, "".join(lines))

    def _append(self, path: Path, lines: str, sync: bool = True) -> None:
        try:
            with path.open("a") as file:
                file.write(lines)
                file.flush()
                if sync:
                    os.fsync(file.fileno())  # The next checkpoint relies on these lines.
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error

    def write_summary(self, summary: dict[str, Any]) -> None:
        with self.staging_summary(summary):
            pass

    @contextmanager
    def staging_summary(self, summary: dict[str, Any]) -> Iterator[None]:
        """Writes the summary to a temporary file, and renames that if the block succeeds.

        Renaming needs no disk space, so the summary agrees with whatever the block saves.
        """
        with outputs.replacing(self.summary) as temporary:
            temporary.write_text(
                json.dumps({"format_version": FORMAT_VERSION} | summary, indent=2) + "\n"
            )
            outputs.sync(temporary)  # A full disk may be reported only now.
            yield

    def read_summary(self) -> dict[str, Any]:
        """Returns the summary, or an empty dict if it is missing or damaged."""
        return _json_object(self.summary.read_bytes()) if self.summary.is_file() else {}

    def read_metrics(self) -> list[Record]:
        """Returns the records of metrics.jsonl, skipping any half-written line."""
        return _records(self.metrics)

    def read_steps(self) -> list[Record]:
        return [record for record in _records(self.steps) if "step" in record]


def _records(path: Path) -> list[Record]:
    lines = path.read_bytes().splitlines() if path.is_file() else []
    return [record for record in map(_json_object, lines) if "epoch" in record]


def _json_object(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
