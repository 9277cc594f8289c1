"""Real processes, real signals."""

import errno
import os
import resource
import signal
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rnn7.system import signals
from rnn7.training import checkpoint, logger, memory
from tests.running import (
    DIALOG,
    arrays,
    assert_same_run,
    finish,
    metrics,
    run,
    start,
    summary,
    train,
    wait_for,
)

ENDLESS = f"train.py {DIALOG} --gpu -1 --runDir run --maxEpoch 1000000 --checkpointEvery 1"


@pytest.mark.parametrize(
    ("number", "code", "status"),
    [
        (signal.SIGINT, 130, "interrupted"),
        (signal.SIGHUP, 129, "interrupted"),
        (signal.SIGKILL, -9, "running"),
    ],
)
def test_a_stopped_run_resumes_to_the_bit(number, code, status):
    process = start(ENDLESS, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    wait_for("run/last.safetensors", process)
    process.send_signal(number)
    assert (finish(process).returncode, summary("run")["status"]) == (code, status)
    epochs = len(metrics("run")) + 2
    train(f"--runDir run --resume --maxEpoch {epochs}")
    train(f"{DIALOG} --runDir whole --maxEpoch {epochs}")
    assert_same_run("run", "whole")


def test_a_closed_pipe_saves_and_says_so():
    process = start(ENDLESS)
    process.stdout.close()
    assert process.wait(200) == 141 and "SIGPIPE" in process.stderr.read()
    assert (summary("run")["status"], arrays("run")["step"]) == ("interrupted", 4)


def test_a_second_ctrl_c_does_not_wait_but_an_echo_of_the_first_does(monkeypatch):
    monkeypatch.setattr(signals, "time", SimpleNamespace(monotonic=iter([5, 5.1, 5.3]).__next__))
    with signals.catching_signals() as stop:
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert stop.signal_number == signal.SIGINT


def test_a_full_disk_is_exit_3_and_keeps_the_last_checkpoint():
    train(f"{DIALOG} --runDir run --maxEpoch 1")
    limit = os.path.getsize("run/last.safetensors") - 100
    result = run(
        "train.py --runDir run --resume --maxEpoch 2",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        env={"JAX_ENABLE_COMPILATION_CACHE": "false"},
    )
    assert result.returncode == 3 and "last.safetensors" in result.stderr
    assert (summary("run")["status"], arrays("run")["step"]) == ("failed", 4)
    assert not [name for name in os.listdir("run") if "partial" in name]


def test_three_runs_share_a_cold_cache_and_the_next_outlives_a_torn_one():
    line = f"train.py {DIALOG} --gpu -1 --kernel jax --maxSteps 1"
    env = {"XDG_CACHE_HOME": os.path.abspath("cache")}
    processes = [start(line, env) for _ in range(3)]
    assert [finish(process).returncode for process in processes] == [0] * 3
    first, *others = Path("runs").iterdir()
    assert len(others) == 2
    for other in others:
        assert_same_run(first, other)

    entries = list(Path("cache").rglob("*-cache"))
    assert entries
    for entry in entries:
        entry.write_bytes(b"torn")
    result = run(f"{line} --runDir after", env=env)
    assert result.returncode == 0 and "Warning" not in result.stderr
    assert_same_run(first, "after")
    assert not any(entry.read_bytes() == b"torn" for entry in Path("cache").rglob("*-cache"))


@pytest.mark.parametrize("flags", ["", "--placeOn embedding=cpu"])
def test_saves_written_in_the_background_are_those_written_at_once(monkeypatch, flags):
    saved, save = [], checkpoint.save

    def slowly(path, state, progress, *others):
        time.sleep(0.03)
        save(path, state, progress, *others)
        saved.append((progress.step, arrays(path.parent), threading.get_ident()))

    monkeypatch.setattr(checkpoint, "save", slowly)
    line = f"{DIALOG} {flags} --maxEpoch 2 --checkpointEvery 1 --runDir"
    train(f"{line} at_once")
    monkeypatch.setattr(memory, "LARGE_STATE", 0)
    train(f"{line} background")
    assert_same_run("at_once", "background")
    for first, second in zip(saved[:8], saved[8:], strict=True):
        np.testing.assert_equal(first[:2], second[:2])
        assert first[2] != second[2]


def test_a_second_ctrl_c_during_a_save_in_the_background_loses_nothing(monkeypatch):
    save, wait, given_up = checkpoint.save, logger.wait, threading.Event()
    receive = signals.StopRequest.receive

    def interrupted(*arguments):
        """Presses until one is taken for the second, however late the first is seen."""
        while not given_up.wait(0.02):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        save(*arguments)

    def unless_stopping(*arguments):
        if not isinstance(sys.exception(), KeyboardInterrupt):
            receive(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(memory, "LARGE_STATE", 0)
        patch.setattr(checkpoint, "save", interrupted)
        patch.setattr(signals.StopRequest, "receive", unless_stopping)
        patch.setattr(logger, "wait", lambda writes: (given_up.set(), wait(writes)))
        train(f"{DIALOG} --maxEpoch 2 --runDir run")
    assert arrays("run")["step"] == 4 and not Path("run/best.safetensors").exists()
    train("--runDir run --resume")
    train(f"{DIALOG} --maxEpoch 2 --runDir whole")
    assert_same_run("run", "whole")


def test_nothing_is_written_after_a_save_that_failed_in_the_background(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(memory, "LARGE_STATE", 0)
    monkeypatch.setattr(checkpoint, "save", fail)
    with pytest.raises(OSError, match="full"):
        train(f"{DIALOG} --maxEpoch 1 --runDir run")
    assert summary("run")["status"] == "failed" and not Path("run/best.safetensors").exists()
