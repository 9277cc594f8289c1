"""Results go to standard output, notes to standard error."""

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

STARTED = time.monotonic()  # every script imports this module first
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but the tab and the line end
LISTED = 6  # names in a line of a report

_is_script = False


def set_up() -> None:
    """For a script: speaks UTF-8 whatever the locale, and takes a closed stream as a signal."""
    global _is_script
    _is_script = True
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def say(text: str, end: str = "\n") -> None:
    if callbacks.current().wants_results:
        _write(sys.stdout, printable(text) + end)


def note(text: str) -> None:
    callbacks.current().noted(text)
    if callbacks.current().wants_notes:
        _write(sys.stderr, printable(text) + "\n")


def output(text: str, end: str = "\n") -> None:
    """Text that another program may read: a file or pipe gets it exactly as it is."""
    _write(sys.stdout, (printable(text) if sys.stdout.isatty() else text) + end)


def coloured(stretches: Iterable[tuple[str, str | None]]) -> None:
    """A line for a terminal. Stretches with one key have one colour, and those with None none."""
    parts = (
        printable(text)
        if key is None
        else f"\x1b[1;{31 + zlib.crc32(key.encode()) % 6}m{printable(text)}\x1b[0m"
        for text, key in stretches
    )
    _write(sys.stdout, "".join(parts) + "\n")


def printable(text: str) -> str:
    """With control characters spelled out, as in JSON, so that a terminal does not obey them."""
    return CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def as_cell(text: str) -> str:
    """For a CSV file. An apostrophe keeps a spreadsheet from running it as a formula."""
    is_number = re.fullmatch(r"[-+][\d.,]+([eE][-+]?\d+)?", text)
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) and not is_number else text


def legible(text: str) -> str:
    """With the bytes of a file's name that are not UTF-8 spelled out, as in `caf\\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int) -> str:
        return cell + " " * (width - _width(cell))

    return "\n".join("  ".join(map(padded, row, widths)).rstrip() for row in rows)


def _width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two."""
    spacing = (each for each in text if not unicodedata.combining(each))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in spacing)


def listed(names: Iterable[str], most: int = LISTED) -> str:
    every = list(names)
    return ", ".join(every[:most]) + f" and {len(every) - most:,} more" * (len(every) > most)


def size(count: float) -> str:
    """A number of bytes, for people."""
    unit, scale = ("GB", 1e9) if count >= 1e9 else ("MB", 1e6)
    return f"{count / scale:,.1f} {unit}"


def _write(stream: TextIO, text: str) -> None:
    """A reader that has gone is a signal for a script to act on, and an exception in a library."""
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        if not _is_script or error.errno not in (errno.EPIPE, errno.EIO):
            raise
        _silence(stream)
        signal.raise_signal(signal.SIGPIPE if error.errno == errno.EPIPE else signal.SIGHUP)
    except SystemExit:  # from the handler of SIGPIPE; Python would flush once more, and complain
        _silence(stream)
        raise


def _silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
