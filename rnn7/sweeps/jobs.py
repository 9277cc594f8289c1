"""Runs train.py for each job, one at a time in each device slot."""

import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from rnn7.sweeps.grid import Job
from rnn7.system import console
from rnn7.system.errors import Interrupted
from rnn7.system.signals import catching_signals

TRAIN = Path(__file__).parent.parent / "commands" / "train.py"
POLL_SECONDS = 0.05


def run_all(jobs: Sequence[Job], slots: Sequence[list[str]]) -> dict[Job, int]:
    """Returns the exit codes of the jobs that failed. A signal saves the running jobs."""
    waiting = deque(jobs)
    failed = {}
    running: dict[int, tuple[Job, subprocess.Popen[bytes]]] = {}
    with catching_signals() as stop:
        try:
            while (waiting or running) and not stop.signal_number:
                for slot, device in enumerate(slots):
                    if slot in running and running[slot][1].poll() is not None:
                        job, process = running.pop(slot)
                        if process.returncode:
                            failed[job] = process.returncode
                            console.note(f"{job.folder.path}: {_last_log_line(job)}")
                    if slot not in running and waiting:
                        job = waiting.popleft()
                        running[slot] = (job, _start(job, device))
                time.sleep(POLL_SECONDS)
        finally:
            for _, process in running.values():
                process.terminate()
            for _, process in running.values():
                process.wait()
    if stop.signal_number:
        raise Interrupted(stop.signal_number, "saved. Run it again to continue")
    return failed


def _start(job: Job, device: list[str]) -> subprocess.Popen[bytes]:
    job.folder.path.mkdir(parents=True, exist_ok=True)
    console.note(f"Training {job.folder.path}")
    with _log_file(job).open("ab") as log:
        command = [sys.executable, str(TRAIN), *device, *job.arguments]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def _log_file(job: Job) -> Path:
    return job.folder.path / "train.log"


def _last_log_line(job: Job) -> str:
    return _log_file(job).read_text("utf-8", "replace").rstrip().rpartition("\n")[2]
