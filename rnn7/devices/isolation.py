"""Runs commands that may crash or hang, such as compilers and kernel checks, in subprocesses."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from rnn7.system import errors

PACKAGE = Path(__file__).parent.parent
# This matches a compiler's error, or a Python exception's first line, which JAX's notes may follow.
ERROR_LINE = re.compile(r"^(?:.*\b[Ee]rror: |[\w.]*(?:Error|Exception)\b).*", re.MULTILINE)
TRANSIENT_ERROR = re.compile(
    r"RESOURCE_EXHAUSTED|ALLOC_FAILED|out.of.memory|memory exhausted|MemoryError|Cannot allocate"
    r"|DEVICE_UNAVAILABLE|No space left|quota exceeded|Killed|Terminated",
    re.IGNORECASE,
)


class CommandFailed(Exception):
    """A command failed. The failure is `transient` if a retry may succeed, as after a full disk."""

    def __init__(self, reason: str, transient: bool = False) -> None:
        super().__init__(reason)
        self.transient = transient


class _Child(NamedTuple):
    process: subprocess.Popen[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]


def run(command: list[str], timeout: float, environment: Mapping[str, str]) -> str:
    """Runs a command with extra environment variables, and returns its standard output."""
    return run_in_parallel([command], timeout, environment)[0]


def run_in_parallel(
    commands: Sequence[list[str]], timeout: float, environment: Mapping[str, str]
) -> list[str]:
    with cleanup_on_signal(), ExitStack() as stack:
        children = [stack.enter_context(_started(command, environment)) for command in commands]
        return [_wait_for_output(child, timeout) for child in children]


def python_command(code: str, *arguments: str) -> list[str]:
    """Returns a command that runs `code` with this rnn7 importable and with `sys` imported."""
    prelude = "import gc, sys; gc.disable(); sys.path[0] = sys.argv.pop(1)"
    return [sys.executable, "-c", f"{prelude}\n{code}", str(PACKAGE.parent), *arguments]


@contextmanager
def cleanup_on_signal() -> Iterator[None]:
    """Lets the block's cleanup run before SIGTERM or SIGHUP ends the process."""
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if is_main_thread else ()
    unhandled = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in unhandled:
            signal.signal(number, unwind)
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _started(command: list[str], environment: Mapping[str, str]) -> Iterator[_Child]:
    """Starts a command in a new process group, so that killing it kills its children too."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(
                command,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                process_group=0,
            )
        except OSError as error:
            raise CommandFailed(f"{command[0]}: {error.strerror}", transient=True) from None
        try:
            yield _Child(process, stdout, stderr)
        finally:
            if process.returncode is None:
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait(timeout=1)  # A process that is stuck in a driver may never end.


def _wait_for_output(child: _Child, timeout: float) -> str:
    try:
        exit_code = child.process.wait(timeout)
    except subprocess.TimeoutExpired:
        raise CommandFailed(f"timed out after {timeout:g} s") from None
    if exit_code == 0:
        return _read(child.stdout)
    stderr = _read(child.stderr)
    last_traceback = stderr.rpartition("Traceback (most recent call last)")[2]
    if match := ERROR_LINE.search(last_traceback):
        reason = match[0]
    else:
        reason = stderr.strip().rpartition("\n")[2] or f"exit code {exit_code}"
    was_killed = -exit_code in (signal.SIGKILL, signal.SIGTERM)
    transient = was_killed or bool(TRANSIENT_ERROR.search(stderr))
    raise CommandFailed(errors.first_line(reason), transient)


def _read(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
