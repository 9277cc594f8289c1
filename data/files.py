"""Reads the text of a data file, which may be compressed, in an archive or in memory."""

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

from rnn7.data.questions import FlagNeeded
from rnn7.system.errors import BadInput

CHUNK_SIZE = 2**16  # characters that are read at a time
MAX_LINE = 2**22  # characters
LONGEST_TEXT = 2**19  # characters that are read of one example or prompt
MAX_COMPRESSION_RATIO = 100  # text compresses by a factor of 3 to 10
HARMLESS_SIZE = 2**26  # bytes that a file may decompress to, whatever its ratio

DECOMPRESSORS: dict[str, Callable[..., Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
DECOMPRESSION_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)
COMPRESSED_SUFFIX = re.compile(r"\.t?(gz|bz2|xz)$")  # the suffix of a compressed file
CODE = set(  # the suffixes of source code
    ".py .pyi .ipynb .js .jsx .ts .tsx .c .h .cc .cpp .hpp .java .kt .go .rs .rb .php .lua .sh "
    ".swift .scala .r .m .sql .css .html .htm .xml .toml .ini .cfg".split()
)
NEXT_ENCODING_TO_TRY = {"utf-8": "cp1252", "cp1252": "latin-1"}  # Latin-1 accepts any byte
UNDECODED_BYTE = re.compile("[\udc80-\udcff]")  # as `surrogateescape` represents one
BYTE_ORDER_MARK = "\ufeff"
UTF_16_MARKS = ("\udcff\udcfe", "\udcfe\udcff")  # its byte-order marks, as undecoded bytes


@dataclass(frozen=True)
class Document:
    """A data file that can be opened any number of times."""

    path: str  # as messages show it
    open: Callable[[], IO[bytes]]
    stored_size: int  # in bytes, before decompression
    split: str | None = None  # the one split to read, if the file holds several
    format: str | None = None  # given if the name does not show it
    excluded_groups: frozenset[str] = frozenset()  # of --groupColumn, whose rows are not read

    @property
    def name(self) -> PurePosixPath:
        """The file's name in lower case, without folders or a suffix such as `.gz`."""
        return PurePosixPath(COMPRESSED_SUFFIX.sub("", PurePosixPath(self.path.lower()).name))

    def pieces(
        self, encoding: str | None, size: int = MAX_LINE, newline: str | None = None
    ) -> Iterator[str]:
        """Yield the text in chunks of `size` characters. `newline` is as for the builtin `open`."""
        line = 1
        prefix = BYTE_ORDER_MARK
        try:
            with reporting_damage(self.path):
                check_decompressed_size(self.path, self._size_if_over_limit, self.stored_size)
                codec = encoding or "utf-8"
                with io.TextIOWrapper(self.open(), codec, "surrogateescape", newline) as file:
                    while chunk := file.read(size):
                        chunk = chunk.removeprefix(prefix)
                        prefix = ""
                        self._check_is_text(chunk, line, encoding)
                        line += chunk.count("\n")
                        yield chunk
        except UnicodeError:
            raise self._encoding_error(line, encoding) from None

    def lines(self, encoding: str | None, newline: str | None = None) -> Iterator[tuple[int, str]]:
        """Yield each line's number, and the line without its line break."""
        count = 0
        unfinished = ""
        for chunk in self.pieces(encoding, CHUNK_SIZE, newline):
            *complete, unfinished = (unfinished + chunk).split("\n")
            yield from enumerate(complete, count + 1)
            count += len(complete)
            if len(unfinished) > MAX_LINE:
                raise BadInput(
                    f"{self.path}, line {count + 1}: longer than {MAX_LINE:,} characters; "
                    "break it up or, for prose, use --task lm"
                )
        if unfinished:
            yield count + 1, unfinished

    @cached_property
    def _size_if_over_limit(self) -> int:
        """Seek to the size limit, which parsing would take minutes to reach. 0 means within it."""
        with self.open() as file:
            file.seek(_size_limit(self.stored_size))
            return file.tell() if file.read(1) else 0

    def _check_is_text(self, chunk: str, first_line: int, encoding: str | None) -> None:
        if "\0" in chunk:
            line = first_line + chunk.count("\n", 0, chunk.index("\0"))
            if not encoding and chunk.startswith(UTF_16_MARKS):
                raise FlagNeeded(
                    f"{self.path}, line 1: has the byte-order mark of UTF-16",
                    "add --encoding utf-16",
                    "encoding",
                    {"utf-16": "Read it as UTF-16"},
                )
            advice = "save it as text"
            if encoding != "utf-16":
                advice += " or, if it is UTF-16, add --encoding utf-16"
            raise FlagNeeded(
                f"{self.path}, line {line}: binary data, not text", advice, "encoding", {}
            )
        if not chunk.isascii() and (match := UNDECODED_BYTE.search(chunk)):
            raise self._encoding_error(first_line + chunk.count("\n", 0, match.start()), encoding)

    def _encoding_error(self, line: int, encoding: str | None) -> BadInput:
        suggestion = NEXT_ENCODING_TO_TRY.get(encoding or "utf-8", "utf-8")
        return FlagNeeded(
            f"{self.path}, line {line}: not {encoding or 'UTF-8'} text",
            f"name the file's encoding, as in --encoding {suggestion}",
            "encoding",
            {suggestion: f"Read it as {suggestion.replace('cp', 'Windows-')}"},
        )


def compose(text: str) -> str:
    """Make a letter and its accent one character, however they were typed."""
    return unicodedata.normalize("NFC", text)


def quoted(value: object, length: int = 40) -> str:
    """Show a value in a message, with no more than so many of its characters."""
    text = value if isinstance(value, str) else repr(value)
    if len(text) > length:
        text = f"{text[:length]}..."
    return repr(text) if isinstance(value, str) else text


def lower_words(name: str) -> str:
    """Put a name in lower case and keep its words apart: `trainSrc` becomes `train_src`."""
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()


def file_document(path: Path) -> Document:
    return decompressing_document(str(path), partial(path.open, "rb"), path.stat().st_size)


def decompressing_document(path: str, opener: Callable[[], Any], stored_size: int) -> Document:
    """Return a document that is decompressed as it is read, if its suffix calls for that."""
    if suffix := COMPRESSED_SUFFIX.search(path.lower()):
        return Document(path, lambda: DECOMPRESSORS[suffix[1]](opener()), stored_size)
    return Document(path, opener, stored_size)


def check_decompressed_size(path: str, size: int, stored_size: int) -> None:
    """Refuse a decompression bomb."""
    if size > _size_limit(stored_size):
        raise BadInput(
            f"{path}: decompresses to more than {MAX_COMPRESSION_RATIO} times its size; "
            "if that is right, decompress it first"
        )


def _size_limit(stored_size: int) -> int:
    return max(HARMLESS_SIZE, MAX_COMPRESSION_RATIO * stored_size)


@contextmanager
def reporting_damage(path: str) -> Iterator[None]:
    """Turn the errors of a damaged archive or compressed file into a message for the user."""
    try:
        yield
    except DECOMPRESSION_ERRORS as error:
        if getattr(error, "errno", None):  # The operating system failed, not the decompressor.
            raise
        raise BadInput(f"{path}: cannot be decompressed ({error}); use another copy") from None
