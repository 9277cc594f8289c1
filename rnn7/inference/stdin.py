"""Reads lines from standard input, piped or typed, in chunks that can be run as a batch."""

import select
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rnn7.data.files import LONGEST_TEXT
from rnn7.system import console

BYTES_AT_ONCE = 2**16
MAX_LINE_BYTES = 4 * LONGEST_TEXT  # A character has up to four bytes.
TIMEOUT = 2  # This is in seconds.


def is_piped() -> bool:
    return sys.stdin is None or not sys.stdin.isatty()


def stays_silent() -> bool:
    """Waits briefly for input, since a program may leave its pipe open and never write to it."""
    with suppress(OSError, TypeError, ValueError):  # Standard input has no file descriptor.
        return not select.select([sys.stdin], [], [], TIMEOUT)[0]
    return False


def piped_lines() -> Iterator[list[str]]:
    """Yields all the whole lines that have arrived, and never waits for more than one."""
    buffer: Any = getattr(sys.stdin, "buffer", None)
    if not hasattr(buffer, "read1"):  # Standard input is closed, or a program has replaced it.
        lines = sys.stdin if sys.stdin and sys.stdin.readable() else ()
        yield from ([_cleaned(line)] for line in lines)
        return
    unfinished = b""
    while block := buffer.read1(BYTES_AT_ONCE):
        *finished, unfinished = (unfinished + block).split(b"\n")
        unfinished = unfinished[: MAX_LINE_BYTES + 1]
        if finished:
            yield [_cleaned(line.decode(errors="replace")) for line in finished]
    if unfinished:
        yield [_cleaned(unfinished.decode(errors="replace"))]


def _cleaned(line: str) -> str:
    if len(line) > LONGEST_TEXT:
        console.note(f"Note: a line was cut to {LONGEST_TEXT:,} characters")
    return line[:LONGEST_TEXT].removeprefix("\ufeff").rstrip("\r\n")


def typed_lines(greeting: str, prompt: str) -> Iterator[list[str]]:
    with suppress(ImportError):
        import readline  # noqa: F401  (It gives `input` line editing and history.)

    console.note(greeting)
    try:
        while True:
            yield [input(prompt)]
    except (EOFError, KeyboardInterrupt):
        console.say("")
