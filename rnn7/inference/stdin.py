"""Reads lines from standard input, piped or typed, in chunks that can be run as a batch."""

import codecs
import re
import select
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from rnn7.data.files import LONGEST_TEXT
from rnn7.system import console

BYTES_AT_ONCE = 2**16
TIMEOUT = 2  # This is in seconds.


def is_piped() -> bool:
    return sys.stdin is None or not sys.stdin.isatty()


def stays_silent() -> bool:
    """Waits briefly for input, since a program may leave its pipe open and never write to it."""
    with suppress(OSError, TypeError, ValueError):  # Standard input has no file descriptor.
        return not select.select([sys.stdin], [], [], TIMEOUT)[0]
    return False


def piped_lines(encoding: str | None = None, line_end: str = "\n") -> Iterator[list[str]]:
    """Yields all the whole lines that have arrived, and never waits for more than one.

    `line_end` is a regular expression.
    """
    buffer: Any = getattr(sys.stdin, "buffer", None)
    if not hasattr(buffer, "read1"):  # Standard input is closed, or a program has replaced it.
        lines = sys.stdin if sys.stdin and sys.stdin.readable() else ()
        yield from (re.split(line_end, _cleaned(line)) for line in lines)
        return
    unfinished = ""
    blocks = iter(partial(buffer.read1, BYTES_AT_ONCE), b"")
    for text in codecs.iterdecode(blocks, encoding or "utf-8", "replace"):
        *finished, unfinished = re.split(line_end, unfinished + text)
        unfinished = unfinished[: LONGEST_TEXT + 1]
        if finished:
            yield [_cleaned(line) for line in finished]
    if unfinished:
        yield [_cleaned(unfinished)]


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
