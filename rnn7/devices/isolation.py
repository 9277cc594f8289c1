"""Runs what may crash or hang in a process of its own."""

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
from typing import IO

ROOT = Path(__file__).parent.parent
# A compiler's first error, or the first line of a Python exception, which JAX's notes may follow.
REASON = re.compile(r"^(?:.*\b[Ee]rror: |[\w.]*(?:Error|Exception)\b).*", re.MULTILINE)
BUSY = re.compile(
    r"RESOURCE_EXHAUSTED|ALLOC_FAILED|out.of.memory|memory exhausted|MemoryError|Cannot allocate"
    r"|DEVICE_UNAVAILABLE|No space left|quota exceeded|Killed|Terminated",
    re.IGNORECASE,
)


class Failed(Exception):
    """Its text is the reason, in a line. It is not `lasting` if memory or disk was short."""

    def __init__(self, reason: str, lasting: bool = True) -> None:
        super().__init__(reason)
        self.lasting = lasting


def run(command: list[str], timeout: float, environment: Mapping[str, str] | None = None) -> str:
    """Returns what it printed. One that is stuck in a driver is killed, and not waited for."""
    return run_together([command], timeout, environment)[0]


def run_together(
    commands: Sequence[list[str]], timeout: float, environment: Mapping[str, str] | None = None
) -> list[str]:
    with unwinding_on_signals(), ExitStack() as stack:
        started = [stack.enter_context(_running(each, environment or {})) for each in commands]
        return [_output(*each, timeout) for each in started]


def python(statements: str, *arguments: str) -> list[str]:
    """The command that runs them with rnn7's modules at hand, and the arguments in `sys.argv`."""
    start = "import gc, sys; gc.disable(); sys.path[0] = sys.argv.pop(1)"
    return [sys.executable, "-c", f"{start}\n{statements}", str(ROOT.parent), *arguments]


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """A signal that would end the process at once lets the block clean up, and then ends it."""
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
    fatal = [each for each in numbers if signal.getsignal(each) == signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, unwind)
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _running(
    command: list[str], environment: Mapping[str, str]
) -> Iterator[tuple[subprocess.Popen[bytes], IO[bytes], IO[bytes]]]:
    """In a group of its own, so that its children end with it, as a compiler's must."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as notes:
        try:
            process = subprocess.Popen(
                command,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=notes,
                process_group=0,
            )
        except OSError as error:
            raise Failed(f"{command[0]}: {error.strerror}", lasting=False) from None
        try:
            yield process, output, notes
        finally:
            if process.returncode is None:
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait(1)


def _output(
    process: subprocess.Popen[bytes], output: IO[bytes], notes: IO[bytes], timeout: float
) -> str:
    try:
        code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        raise Failed(f"no answer in {timeout:g} s") from None
    file = notes if code else output
    file.seek(0)
    text = file.read().decode(errors="replace")
    if not code:
        return text
    last_line = text.strip().rpartition("\n")[2] or f"exit code {code}"
    found = REASON.search(text.rpartition("Traceback (most recent call last)")[2])
    killed = -code in (signal.SIGKILL, signal.SIGTERM)
    raise Failed((found[0] if found else last_line)[:200], not (killed or BUSY.search(text)))
