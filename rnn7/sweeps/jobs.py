"""Runs train.py for each job, with one at a time in each slot."""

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


def run_all(jobs: Sequence[Job], slots: Sequence[list[str]]) -> dict[Job, int]:
    """Returns those that failed, with their exit codes. A signal saves the runs under way."""
    waiting, failed = deque(jobs), {}
    running: dict[int, tuple[Job, subprocess.Popen[bytes]]] = {}
    with catching_signals() as stop:
        try:
            while (waiting or running) and not stop.signal_number:
                for slot, device in enumerate(slots):
                    if slot in running and running[slot][1].poll() is not None:
                        job, process = running.pop(slot)
                        if process.returncode:
                            failed[job] = process.returncode
                            console.note(f"{job.folder.path}: {_last_words(job)}")
                    if slot not in running and waiting:
                        running[slot] = (job := waiting.popleft()), _start(job, device)
                time.sleep(0.05)
        finally:
            for _, process in running.values():
                process.terminate()
            for _, process in running.values():
                process.wait()
    if stop.signal_number:
        raise Interrupted(stop.signal_number, "saved. Run it again to go on")
    return failed


def _start(job: Job, device: list[str]) -> subprocess.Popen[bytes]:
    job.folder.path.mkdir(parents=True, exist_ok=True)
    console.note(f"Training {job.folder.path}")
    with _log(job).open("ab") as log:
        command = [sys.executable, str(TRAIN), *device, *job.arguments]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def _log(job: Job) -> Path:
    return job.folder.path / "train.log"


def _last_words(job: Job) -> str:
    return _log(job).read_text("utf-8", "replace").rstrip().rpartition("\n")[2]
