"""Results go to standard output, notes to standard error."""

import errno
import io
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import TextIO

STARTED = time.monotonic()  # every script imports this module first


def set_up() -> None:
    """Speaks UTF-8 whatever the locale."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def say(text: str, end: str = "\n") -> None:
    _write(sys.stdout, text + end)


def note(text: str) -> None:
    _write(sys.stderr, text + "\n")


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def size(count: float) -> str:
    """A number of bytes, for people."""
    unit, scale = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6)
    return f"{count / scale:,.1f} {unit}"


def _write(stream: TextIO, text: str) -> None:
    """A reader that has gone is a signal for the script to act on, and never an exception."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        _silence(stream)
        signal.raise_signal(signal.SIGPIPE if error.errno == errno.EPIPE else signal.SIGHUP)
    except SystemExit:  # from the handler of SIGPIPE; Python would flush once more, and complain
        _silence(stream)
        raise


def _silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
