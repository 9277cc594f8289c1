"""The folder that a run writes."""

import itertools
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from rnn7.storage import archive
from rnn7.system import console, locks
from rnn7.system.errors import BadInput

Record = dict[str, Any]  # a line of metrics.jsonl or steps.jsonl

FORMAT_VERSION = 2  # version 1 has no --format in flags.txt; see flags/train.py
RUNS = Path("runs")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.flags = path / "flags.txt"
        self.metrics = path / "metrics.jsonl"
        self.steps = path / "steps.jsonl"
        self.summary = path / "summary.json"
        self.best = path / "best.safetensors"
        self.final = path / "final.safetensors"  # `best`, once it has learnt the newest data too
        self.last = path / "last.safetensors"
        self.placement = path / "placement.txt"
        self.lock = locks.lock_at(path / ".lock")

    @classmethod
    def new(cls) -> "RunFolder":
        """A folder under `runs/` that no other process was given."""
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

    def holds_run(self) -> bool:
        return any(path.exists() for path in (self.summary, self.metrics, self.best, self.last))

    def is_ours(self) -> bool:
        """Whether rnn7 has begun a run here. The summary is the first file that it writes."""
        if {"format_version", "status"} <= self.read_summary().keys():
            return True
        # Version 1 began with flags.txt, and a kill could leave nothing else but the lock.
        began = self.flags.is_file() and b"\n--checkpointEvery=" in self.flags.read_bytes()
        return self.last.is_file() or (began and Path(self.lock.lock_file).exists())

    def has_lost_its_checkpoint(self) -> bool:
        """A run that has none, having been killed early or having diverged, has lost nothing."""
        status = self.read_summary().get("status")
        saved = status == "finished" or (len(self.read_metrics()) > 1 and status != "diverged")
        return saved and not self.last.exists()

    def abandoned(self) -> bool:
        """Whether a process has held the folder, and none holds it now."""
        if not Path(self.lock.lock_file).exists():
            return False
        try:
            with self.lock.acquire(blocking=False):
                return True
        except OSError:  # held, or not ours to lock
            return False

    @contextmanager
    def held(self, resume: bool) -> Iterator[None]:
        """Makes this process the folder's one writer."""
        self._refuse_foreign_files()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not locks.acquire(self.lock, 0.5):  # long enough to outwait a look by compare.py
                console.note(f"{self.path} cannot be locked here, so start no second run in it")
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
        files = [
            self.flags,
            self.metrics,
            self.steps,
            self.summary,
            self.best,
            self.final,
            self.placement,
        ]
        found = [path for path in files if os.path.lexists(path)]
        lock = Path(self.lock.lock_file)
        found += [lock] if lock.is_file() and lock.stat().st_size else []  # locking empties it
        if self.steps.is_file() and self.steps.read_bytes()[:9] not in (b"", b'{"step": '):
            found = [self.steps]  # in a run of the first release, which wrote none
        elif self.is_ours():
            return
        if found:
            raise BadInput(
                f"--runDir {self.path}: holds a {found[0].name} that is not from a run here, and "
                "would be overwritten; move it, or choose another folder"
            )

    def write(self, path: Path, text: str) -> None:
        with archive.replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8", errors="surrogateescape")

    def write_metrics(self, history: Sequence[Record]) -> None:
        """Appends where it can, so that `tail -f` follows."""
        wanted = "".join(json.dumps(record) + "\n" for record in history)
        if self.metrics.exists() and wanted.startswith(
            present := self.metrics.read_text("latin-1")
        ):
            self._append(self.metrics, wanted.removeprefix(present))
        else:
            self.write(self.metrics, wanted)

    def append_metrics(self, record: Record) -> None:
        self._append(self.metrics, json.dumps(record) + "\n")

    def append_step(self, line: Record) -> None:
        self._append(self.steps, json.dumps(line) + "\n", sync=False)

    def sync_steps(self) -> None:
        self._append(self.steps, "")

    def cut_steps(self, step: int) -> None:
        """Withdraws the lines after `step`."""
        lines = [json.dumps(each) + "\n" for each in self.read_steps() if each["step"] <= step]
        if not self.steps.exists() or self.steps.read_text("latin-1") != "".join(lines):
            self.write(self.steps, "".join(lines))

    def _append(self, path: Path, lines: str, sync: bool = True) -> None:
        try:
            with path.open("a") as file:
                file.write(lines)
                file.flush()
                if sync:
                    os.fsync(file.fileno())  # the next checkpoint counts on these lines
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error

    def write_summary(self, summary: dict[str, Any]) -> None:
        with self.staging_summary(summary):
            pass

    @contextmanager
    def staging_summary(self, summary: dict[str, Any]) -> Iterator[None]:
        """Writes the summary aside, and puts it in place, which needs no room, if all goes well."""
        with archive.replacing(self.summary) as scratch:
            scratch.write_text(
                json.dumps({"format_version": FORMAT_VERSION} | summary, indent=2) + "\n"
            )
            archive.sync(scratch)  # a full disk may show itself only now
            yield

    def read_summary(self) -> dict[str, Any]:
        """Empty if there is none to read."""
        return _json_object(self.summary.read_bytes()) if self.summary.is_file() else {}

    def read_metrics(self) -> list[Record]:
        """The lines that are complete."""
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
