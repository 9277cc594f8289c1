"""Prints results to standard output and notes to standard error, and formats text for both."""

import errno
import io
import os
import re
import signal
import sys
import time
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from typing import TextIO

from rnn7.system import callbacks

STARTED = time.monotonic()  # Every script imports this module early.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # except tab and newline
LISTED = 6  # the number of names that a report lists before "and N more"
ANSI_RED, ANSI_COLOURS = 31, 6  # Red is the first of six consecutive colour codes.

_is_script = False


def set_up() -> None:
    """Prepares a script: its streams are UTF-8 in any locale, and a closed one raises a signal."""
    global _is_script
    _is_script = True
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def say(text: str, end: str = "\n") -> None:
    """Prints a result for people to read, unless the callback wants none."""
    if callbacks.current().wants_results:
        _write(sys.stdout, printable(text) + end)


def note(text: str) -> None:
    """Prints progress or a warning to standard error, and passes it to the callback."""
    callbacks.current().on_note(text)
    if callbacks.current().wants_notes:
        _write(sys.stderr, printable(text) + "\n")


def output(text: str, end: str = "\n") -> None:
    """Prints a result that another program may read, so a file or a pipe gets it unescaped."""
    _write(sys.stdout, (printable(text) if sys.stdout.isatty() else text) + end)


def coloured(spans: Iterable[tuple[str, str | None]]) -> None:
    """Prints a line of (text, label) spans, in a colour for each label, and plain for None."""
    line = ""
    for text, label in spans:
        if label is None:
            line += printable(text)
        else:
            colour = ANSI_RED + zlib.crc32(label.encode()) % ANSI_COLOURS
            line += f"\x1b[1;{colour}m{printable(text)}\x1b[0m"
    _write(sys.stdout, line + "\n")


def printable(text: str) -> str:
    """Escapes control characters as JSON does, so that a terminal does not interpret them."""
    return CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def escape_filename(text: str) -> str:
    """Escapes the bytes of a file name that are not UTF-8, as in `caf\\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def table(rows: Sequence[Sequence[str]]) -> str:
    """Formats rows as left-aligned columns."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int) -> str:
        return cell + " " * (width - _width(cell))

    return "\n".join("  ".join(map(padded, row, widths)).rstrip() for row in rows)


def _width(text: str) -> int:
    """Counts terminal columns: a Chinese character takes two, and a combining accent none."""
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def listed(names: Iterable[str], most: int = LISTED) -> str:
    """Joins names with commas, as in "a, b and 3 more" if there are more than `most`."""
    names = list(names)
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def size(count: float) -> str:
    """Formats a number of bytes as MB or GB."""
    unit, scale = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6)
    return f"{count / scale:,.1f} {unit}"


def _write(stream: TextIO, text: str) -> None:
    """Writes and flushes. A closed stream raises a signal in a script, and OSError in a library."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        if not _is_script or error.errno not in (errno.EPIPE, errno.EIO):
            raise
        _silence(stream)
        signal.raise_signal(signal.SIGPIPE if error.errno == errno.EPIPE else signal.SIGHUP)
    except SystemExit:  # The SIGPIPE handler is exiting, and Python's last flush would fail too.
        _silence(stream)
        raise


def _silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
