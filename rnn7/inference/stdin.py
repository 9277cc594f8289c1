"""The lines that eval.py is given: piped, or typed."""

import select
import sys
from collections.abc import Iterator
from contextlib import suppress

from rnn7.data.files import LONGEST_TEXT
from rnn7.system import console

BYTES_AT_ONCE = 2**16
PATIENCE = 2  # seconds


def is_piped() -> bool:
    return sys.stdin is None or not sys.stdin.isatty()


def stays_silent() -> bool:
    """A program that wants one sample may leave its pipe open, and never write to it."""
    with suppress(OSError, TypeError, ValueError):  # it is no file of the system's
        return not select.select([sys.stdin], [], [], PATIENCE)[0]
    return False


def piped_lines() -> Iterator[list[str]]:
    """All the whole lines that have arrived, again and again. It never waits for more than one."""
    if not hasattr(getattr(sys.stdin, "buffer", None), "read1"):  # closed, or a program's stand-in
        lines = sys.stdin if sys.stdin and sys.stdin.readable() else ()
        yield from ([_plain(line)] for line in lines)
        return
    rest = b""
    while block := sys.stdin.buffer.read1(BYTES_AT_ONCE):  # type: ignore[union-attr]
        *whole, last = block.split(b"\n")
        if whole:
            whole[0], rest = rest + whole[0], b""
            yield [_plain(line.decode(errors="replace")) for line in whole]
        if len(rest) <= 4 * LONGEST_TEXT:  # a character has up to four bytes
            rest += last
    if rest:
        yield [_plain(rest.decode(errors="replace"))]


def _plain(line: str) -> str:
    if len(line) > LONGEST_TEXT:
        console.note(f"Note: a line was cut to {LONGEST_TEXT:,} characters")
    return line[:LONGEST_TEXT].removeprefix("\ufeff").rstrip("\r\n")


def typed_lines(greeting: str, prompt: str) -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` line editing and history)

    console.note(greeting)
    try:
        while True:
            yield input(prompt)
    except (EOFError, KeyboardInterrupt):
        console.say("")
