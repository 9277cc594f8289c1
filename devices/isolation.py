"""Runs what may crash or hang in a process of its own."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).parent.parent


class Failed(Exception):
    """Its text is the reason, in a line."""


def run(command: list[str], timeout: float, environment: Mapping[str, str] | None = None) -> str:
    """Returns what it printed. One that is stuck in a driver is killed, and not waited for."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as notes:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": notes}
        try:
            process = subprocess.Popen(
                command, env={**os.environ, **(environment or {})}, **streams
            )  # type: ignore[call-overload]
        except OSError as error:
            raise Failed(f"{command[0]}: {error.strerror}") from None
        try:
            code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise Failed(f"no answer in {timeout:g} s") from None
        finally:
            process.kill()
        file = notes if code else output
        file.seek(0)
        text = file.read().decode(errors="replace")
    if not code:
        return text
    lines = text.strip().splitlines() or [f"exit code {code}"]
    raise Failed(next((each for each in lines if "error: " in each), lines[-1])[:200])


def python(statements: str, *arguments: str) -> list[str]:
    """The command that runs them with rnn7's modules at hand, and the arguments in `sys.argv`."""
    start = "import gc, sys; gc.disable(); sys.path[0] = sys.argv.pop(1)"
    return [sys.executable, "-c", f"{start}\n{statements}", str(ROOT), *arguments]
