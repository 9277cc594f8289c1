"""Distributed training in two real processes, on loopback."""

import signal
import socket
import subprocess
import sys

import pytest

from tests.running import LM, ROOT, arrays, assert_same_run, finish, start, summary, train, wait_for


def launch(flags, ranks=(0, 1)):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    cluster = f"--coordinator 127.0.0.1:{port} --numProcesses 2"
    return [
        start(f"train.py {LM} --gpu -1 --runDir run {cluster} --processId {rank} {flags}")
        for rank in ranks
    ]


def test_a_signal_to_one_stops_both_and_the_result_is_that_of_one_process():
    leader, follower = launch("--maxEpoch 100000")
    wait_for("run/last.safetensors", leader)
    follower.send_signal(signal.SIGTERM)
    assert [finish(process).returncode for process in (leader, follower)] == [143, 143]
    assert summary("run")["devices"] == ["process0/cpu:0", "process1/cpu:0"]
    steps = arrays("run")["step"] + 3
    assert [finish(process).returncode for process in launch(f"--resume --maxSteps {steps}")] == [
        0,
        0,
    ]
    train(f"{LM} --runDir alone --maxEpoch 100000 --maxSteps {steps}")
    assert_same_run("run", "alone", within=1e-4)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_dead_peer_is_a_clear_error(victim):
    processes = launch("--maxEpoch 100000")
    wait_for("run/last.safetensors", processes[0])
    processes[victim].kill()
    finish(processes[victim])
    result = finish(processes[1 - victim])
    assert result.returncode == 3 and "lost the connection to another process" in result.stderr


def test_a_missing_peer_is_a_clear_error():
    result = finish(*launch("--peerTimeout 1", ranks=[0]))
    assert result.returncode == 3 and "not all 2 processes arrived within 1 s" in result.stderr


def test_a_bug_of_our_own_is_not_blamed_on_a_peer():
    program = """if True:
        import jax
        from rnn7.devices.cluster import exiting_on_failure
        jax.process_count = lambda: 2
        with exiting_on_failure():
            {}["oops"]
    """
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 1 and "KeyError: 'oops'" in result.stderr
    assert "lost the connection" not in result.stderr
