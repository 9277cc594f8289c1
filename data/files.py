"""A file of data, wherever it lies and however it is packed, and its text."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from rnn7.system.errors import BadInput

MAX_LINE = 2**22  # characters
LONGEST_TEXT = 2**19  # characters that are read of one example or prompt
MAX_PACKING, ALWAYS_UNPACKED = 100, 2**26  # text packs by a factor of 3 to 10

UNPACKERS: dict[str, Callable[[Any], Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
PACKED = re.compile(r"\.t?(gz|bz2|xz)$")
CODE = set(
    ".py .pyi .ipynb .js .jsx .ts .tsx .c .h .cc .cpp .hpp .java .kt .go .rs .rb .php .lua .sh "
    ".swift .scala .r .m .sql .css .html .htm .xml .toml .ini .cfg".split()
)
NEXT_TO_TRY = {"utf-8": "cp1252", "cp1252": "latin-1"}  # which takes any byte
UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Document:
    path: str  # as messages show it
    open: Callable[[], IO[bytes]]
    stored_size: int
    split: str | None = None  # the part that it stands for, of a file that holds several splits
    format: str | None = None  # where its name cannot tell

    @property
    def name(self) -> PurePosixPath:
        """In lower case, without folders, and without a suffix such as `.gz`."""
        return PurePosixPath(PACKED.sub("", PurePosixPath(self.path.lower()).name))

    def pieces(
        self, encoding: str | None, most: int = MAX_LINE, newline: str | None = None
    ) -> Iterator[str]:
        """The text, about `most` characters at a time. `newline` is as for `open`."""
        line, mark = 1, "\ufeff"
        try:
            with reporting_damage(self.path):
                check_unpacked(self.path, self._size_at_least, self.stored_size)
                errors = "surrogateescape"
                with io.TextIOWrapper(self.open(), encoding or "utf-8", errors, newline) as file:
                    while piece := file.read(most):
                        piece, mark = piece.removeprefix(mark), ""
                        self._check(piece, line, encoding)
                        line += piece.count("\n")
                        yield piece
        except UnicodeError:
            raise self._undecodable(line, encoding) from None

    def lines(self, encoding: str | None, newline: str | None = None) -> Iterator[tuple[int, str]]:
        """Each line with its number and without its end."""
        number, rest = 0, ""
        for piece in self.pieces(encoding, 2**16, newline):
            *complete, rest = (rest + piece).split("\n")
            yield from enumerate(complete, number + 1)
            number += len(complete)
            if len(rest) > MAX_LINE:
                raise BadInput(
                    f"{self.path}, line {number + 1}: longer than {MAX_LINE:,} characters; "
                    "break it up or, for prose, use --task lm"
                )
        if rest:
            yield number + 1, rest

    @cached_property
    def _size_at_least(self) -> int:
        """Asked before any parsing, which would take minutes to get as far."""
        with self.open() as file:
            file.seek(most_unpacked(self.stored_size))
            return file.tell() if file.read(1) else 0

    def _check(self, piece: str, line: int, encoding: str | None) -> None:
        if "\0" in piece:
            line += piece.count("\n", 0, piece.index("\0"))
            raise BadInput(
                f"{self.path}, line {line}: binary data, not text; save it as text"
                + " or, if it is UTF-16, add --encoding utf-16" * (encoding != "utf-16")
            )
        if not piece.isascii() and (found := UNDECODED.search(piece)):
            raise self._undecodable(line + piece.count("\n", 0, found.start()), encoding)

    def _undecodable(self, line: int, encoding: str | None) -> BadInput:
        example = NEXT_TO_TRY.get(encoding or "utf-8", "utf-8")
        return BadInput(
            f"{self.path}, line {line}: not {encoding or 'UTF-8'} text; "
            f"name the file's encoding, as in --encoding {example}"
        )


def compose(text: str) -> str:
    """An accent and its letter as one character, however they were typed."""
    return unicodedata.normalize("NFC", text)


def lower_words(name: str) -> str:
    """In lower case, with the words of a name such as `trainSrc` still apart."""
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def file_document(path: Path) -> Document:
    return unpacking(str(path), partial(path.open, "rb"), path.stat().st_size)


def unpacking(path: str, opener: Callable[[], Any], size: int) -> Document:
    """A document that is unpacked as it is read, if its name says that it is packed."""
    if packed := PACKED.search(path.lower()):
        return Document(path, lambda: UNPACKERS[packed[1]](opener()), size)
    return Document(path, opener, size)


def most_unpacked(stored_size: int) -> int:
    return max(ALWAYS_UNPACKED, MAX_PACKING * stored_size)


def check_unpacked(path: str, size: int, stored_size: int) -> None:
    if size > most_unpacked(stored_size):
        raise BadInput(
            f"{path}: unpacks to more than {MAX_PACKING} times its size; "
            "if that is right, unpack it first"
        )


@contextmanager
def reporting_damage(path: str) -> Iterator[None]:
    damage = (
        EOFError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
        tarfile.TarError,
    )
    try:
        yield
    except (OSError, *damage) as error:
        if getattr(error, "errno", None):  # the system's, and not an unpacker's
            raise
        raise BadInput(f"{path}: cannot be unpacked ({error}); use another copy") from None
