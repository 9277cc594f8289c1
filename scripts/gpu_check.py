"""Runs the GPU tests and the benchmark within ten minutes, and prints a report for a bug report."""

import os
import platform
import signal
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).parent.parent
SECONDS, TEST_SECONDS = 580, 280
WORKLOADS = ("plain", "char", "wide", "ptb", "dialog")
PACKAGES = ("jax", "torch", "nvidia-cudnn", "optax")
LINES = 40  # of each command's output


def section(arguments: list[str], seconds: float) -> bool:
    """Prints a command with the end of its output, and says whether it succeeded."""
    started, pipe = time.monotonic(), subprocess.PIPE
    process = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=ROOT,
        stdout=pipe,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    )
    try:
        output = process.communicate(timeout=max(seconds, 0))[0]
        outcome = f"exit {process.returncode}"
    except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
        os.killpg(process.pid, signal.SIGKILL)  # with the runs that it started
        if isinstance(error, KeyboardInterrupt):
            sys.exit(130)
        output, outcome = process.communicate()[0], "out of time"
    print(f"\n`python {' '.join(arguments)}`: {outcome}, {time.monotonic() - started:.0f} s")
    lines = output.replace(str(Path.home()), "~").splitlines()[-LINES:]
    print("```text", *lines, "```", sep="\n", flush=True)
    return process.returncode == 0


def main() -> int:
    """Any arguments, such as --corpora, go to the benchmark."""
    end = time.monotonic() + SECONDS
    installed = metadata.distributions(path=[*sys.path, str(ROOT / ".venv" / "torch")])
    found = (each for each in installed if each.name.startswith(PACKAGES))
    print(f"## rnn7's GPU check\n\n{platform.platform()}, Python {platform.python_version()}")
    print(", ".join(sorted(f"{each.name} {each.version}" for each in found)))
    if not section(["device_query.py", "0"], 30):
        return 3
    os.environ["RNN7_NEEDS_GPU"] = "1"
    passed = [section(["-m", "pytest", "-q", "-m", "gpu", "-n", "4", "--tb=short"], TEST_SECONDS)]
    for name in WORKLOADS:
        command = ["-m", "benchmarks", name, "--gpu=0", "--repeats=1", *sys.argv[1:]]
        passed.append(section(command, end - time.monotonic()))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
