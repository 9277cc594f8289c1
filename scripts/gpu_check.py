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
TOTAL_SECONDS, TEST_SECONDS, QUERY_SECONDS = 580, 280, 30
WORKLOADS = ("plain", "char", "wide", "ptb", "dialog")
PACKAGES = ("jax", "torch", "nvidia-cudnn", "optax")
SHOWN_LINES = 40  # from the end of each command's output


def run_and_report(arguments: list[str], seconds: float) -> bool:
    """Runs Python, prints the end of its output as Markdown, and returns whether it succeeded."""
    started = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    )
    try:
        output = process.communicate(timeout=max(seconds, 0))[0]
        outcome = f"exit {process.returncode}"
    except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
        os.killpg(process.pid, signal.SIGKILL)  # This also kills the runs that it started.
        if isinstance(error, KeyboardInterrupt):
            sys.exit(130)
        output = process.communicate()[0]
        outcome = "timed out"
    print(f"\n`python {' '.join(arguments)}`: {outcome}, {time.monotonic() - started:.0f} s")
    lines = output.replace(str(Path.home()), "~").splitlines()[-SHOWN_LINES:]
    print("```text", *lines, "```", sep="\n", flush=True)
    return process.returncode == 0


def main() -> int:
    """Returns the exit code. Any arguments, such as --corpora, are passed to the benchmark."""
    deadline = time.monotonic() + TOTAL_SECONDS
    installed = metadata.distributions(path=[*sys.path, str(ROOT / ".venv" / "torch")])
    relevant = (package for package in installed if package.name.startswith(PACKAGES))
    print(f"## rnn7's GPU check\n\n{platform.platform()}, Python {platform.python_version()}")
    print(", ".join(sorted(f"{package.name} {package.version}" for package in relevant)))
    if not run_and_report(["device_query.py", "0"], QUERY_SECONDS):
        return 3
    os.environ["RNN7_NEEDS_GPU"] = "1"
    passed = [
        run_and_report(["-m", "pytest", "-q", "-m", "gpu", "-n", "4", "--tb=short"], TEST_SECONDS)
    ]
    for name in WORKLOADS:
        command = ["-m", "benchmarks", name, "--gpu=0", "--repeats=1", *sys.argv[1:]]
        passed.append(run_and_report(command, deadline - time.monotonic()))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
