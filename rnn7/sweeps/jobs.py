"""Runs train.py for each job of a grid or a search, one at a time in each device slot."""

import ctypes
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rnn7.storage.run_folder import RunFolder
from rnn7.system import console
from rnn7.system.errors import BadInput, Interrupted, Unavailable
from rnn7.system.signals import catching_signals

TRAIN = Path(__file__).parent.parent / "commands" / "train.py"
POLL_SECONDS = 0.05
PR_SET_PDEATHSIG = 1  # from Linux's prctl.h


class Job(NamedTuple):
    folder: RunFolder
    arguments: tuple[str, ...]  # for train.py


class JobQueue:
    """Hands out a sweep's jobs, and records which failed.

    This is all that a grid needs. A search extends it, to add jobs as it goes and to prune them.
    """

    def __init__(self, jobs: Iterable[Job] = ()) -> None:
        self.jobs = list(jobs)
        self.waiting = deque(self.jobs)
        self.failed: dict[Job, int] = {}  # with their exit codes

    def next_job(self) -> Job | None:
        """Returns a job for a free slot, or None if there is none for now."""
        return self.waiting.popleft() if self.waiting else None

    def should_prune(self, job: Job) -> bool:
        """Whether a running job should be stopped for good."""
        return False

    def record_end(self, job: Job, exit_code: int) -> None:
        if exit_code:
            self.failed[job] = exit_code

    def has_failed(self) -> bool:
        return bool(self.failed)

    def folders_with_results(self) -> list[RunFolder]:
        """Leaves out the runs that could not start, as on changed data: their results are old."""
        could_not_start = (BadInput.exit_code, Unavailable.exit_code)
        return [job.folder for job in self.jobs if self.failed.get(job) not in could_not_start]


@dataclass
class _Running:
    job: Job
    process: "subprocess.Popen[bytes]"
    is_pruned: bool = False  # It has been told to stop, and may still be saving.


def run_all(queue: JobQueue, slots: Sequence[list[str]]) -> None:
    """Keeps the slots busy until the queue has no more jobs. A signal saves the running jobs."""
    running: dict[int, _Running] = {}
    with catching_signals() as stop:
        try:
            while not stop.signal_number:
                running = {slot: run for slot, run in running.items() if not _has_ended(run, queue)}
                for slot, device in enumerate(slots):
                    if slot not in running and (job := queue.next_job()):
                        running[slot] = _Running(job, _start(job, device))
                if not running:
                    break
                time.sleep(POLL_SECONDS)
        finally:
            for run in running.values():
                run.process.terminate()
            for run in running.values():
                run.process.wait()
                if run.is_pruned:
                    _mark_as_pruned(run.job.folder)
    if stop.signal_number:
        raise Interrupted(stop.signal_number, "saved. Run it again to continue")


def _has_ended(run: _Running, queue: JobQueue) -> bool:
    """Prunes a running job if the queue says so, and tells the queue when the job ends."""
    exit_code = run.process.poll()
    if exit_code is None:
        if not run.is_pruned and queue.should_prune(run.job):
            run.is_pruned = True
            run.process.terminate()
        return False
    if run.is_pruned and exit_code in (-signal.SIGTERM, 128 + signal.SIGTERM):
        _mark_as_pruned(run.job.folder)
        exit_code = 0
    if exit_code:
        console.note(f"{run.job.folder.path}: {_last_log_line(run.job)}")
    queue.record_end(run.job, exit_code)
    return True


def _mark_as_pruned(folder: RunFolder) -> None:
    summary = folder.read_summary()
    if summary.get("status") == "interrupted":  # The run may have ended before the signal came.
        message = f"pruned after update {summary['step']:,}, because other trials were better"
        folder.write_summary(summary | {"status": "pruned", "message": message})
        console.note(f"{folder.path}: {message}")


def _start(job: Job, device: list[str]) -> subprocess.Popen[bytes]:
    job.folder.path.mkdir(parents=True, exist_ok=True)
    console.note(f"Training {job.folder.path}")
    with _log_file(job).open("ab") as log:
        command = [sys.executable, str(TRAIN), *device, *job.arguments]
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=_stop_with_parent
        )


def _stop_with_parent() -> None:
    """Makes a run save and stop if the sweep is killed. It would otherwise keep its device."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


def _log_file(job: Job) -> Path:
    return job.folder.path / "train.log"


def _last_log_line(job: Job) -> str:
    return _log_file(job).read_text("utf-8", "replace").rstrip().rpartition("\n")[2]
