"""Finds the text files behind a path, inside folders and archives too, and reads them."""

import gzip
import io
import mimetypes
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from errors import BadInput

MAX_LINE = 2**22  # characters
MAX_PACKING, ALWAYS_UNPACKED = 100, 2**26  # text packs by a factor of 3 to 10

ABOUT_THE_DATA = re.compile(r"(_about|readme|licen[cs]e|copying|thumbs|desktop)(\..*)?")
NOT_TEXT = {".pdf", ".t7", ".h5", ".npy", ".npz", ".pkl", ".safetensors", ".xlsx", ".docx", ".zip"}
ROLES = {"train": "train(ing)?", "valid": "val(id(ation)?)?|dev", "test": "test(ing)?"}
UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Document:
    """A text file, wherever it lies."""

    path: str  # as messages show it
    open: Callable[[], IO[bytes]]
    stored_size: int

    @property
    def name(self) -> PurePosixPath:
        """In lower case, without folders or `.gz`."""
        return PurePosixPath(PurePosixPath(self.path.lower()).name.removesuffix(".gz"))

    def pieces(self, encoding: str | None, most: int = MAX_LINE) -> Iterator[str]:
        """The text, with every line end as "\\n", about `most` characters at a time."""
        line, mark = 1, "\ufeff"
        try:
            if self._swells:
                raise BadInput(
                    f"{self.path}: unpacks to more than {MAX_PACKING} times its size; "
                    "if that is right, unpack it first"
                )
            with io.TextIOWrapper(self.open(), encoding or "utf-8", "surrogateescape") as file:
                while piece := file.read(most):
                    piece, mark = piece.removeprefix(mark), ""
                    self._check(piece, line, encoding)
                    line += piece.count("\n")
                    yield piece
        except UnicodeError:
            raise self._undecodable(line, encoding) from None
        except (EOFError, RuntimeError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise BadInput(f"{self.path}: cannot be unpacked ({error}); use another copy") from None

    def lines(self, encoding: str | None) -> Iterator[tuple[int, str]]:
        """Each line with its number and without its end."""
        number, rest = 0, ""
        for piece in self.pieces(encoding, 2**16):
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
    def _swells(self) -> bool:
        """Asked before any parsing, which would take minutes to get as far."""
        with self.open() as file:
            file.seek(max(ALWAYS_UNPACKED, MAX_PACKING * self.stored_size))
            return bool(file.read(1))

    def _check(self, piece: str, line: int, encoding: str | None) -> None:
        if "\0" in piece:
            line += piece.count("\n", 0, piece.index("\0"))
            raise BadInput(
                f"{self.path}, line {line}: binary data, not text; save it as text or, "
                "if it is UTF-16, add --encoding utf-16"
            )
        if not piece.isascii() and (found := UNDECODED.search(piece)):
            raise self._undecodable(line + piece.count("\n", 0, found.start()), encoding)

    def _undecodable(self, line: int, encoding: str | None) -> BadInput:
        example = "utf-8" if encoding not in (None, "utf-8") else "cp1252"
        return BadInput(
            f"{self.path}, line {line}: not {encoding or 'UTF-8'} text; "
            f"name the file's encoding, as in --encoding {example}"
        )


def compose(text: str) -> str:
    """An accent and its letter as one character, however they were typed."""
    return unicodedata.normalize("NFC", text)


def documents(path: Path) -> list[Document]:
    """The file itself, or the text files in a folder or zip, in the order of their names."""
    if path.is_dir():
        runs = {
            each.parent
            for each in path.rglob("flags.txt")
            if each.with_name("summary.json").exists()
        }
        found = [
            document
            for file in sorted(path.rglob("*"))
            if file.is_file()
            and runs.isdisjoint(file.parents)
            and (_is_data(file.relative_to(path).as_posix()) or _is_zip(file))
            for document in documents(file)
        ]
    elif not path.is_file():
        problem = (
            "is a pipe or device; save it to a file" if path.exists() else "no such file or folder"
        )
        raise BadInput(f"{path}: {problem}")
    elif _is_zip(path):
        found = _members(path)
    else:
        return [_document(str(path), partial(path.open, "rb"), path.stat().st_size)]
    if not found:
        raise BadInput(f"{path}: holds no text files")
    return found


def by_role(found: Sequence[Document]) -> dict[str, list[Document]]:
    """Sorts files into train, valid, test and unused, where their names tell."""
    roles: dict[str, list[Document]] = {role: [] for role in (*ROLES, "unused")}
    top = PurePosixPath(os.path.commonpath([PurePosixPath(each.path).parent for each in found]))
    for document in found:
        folder = PurePosixPath(document.path).parent
        by_folder = None if folder == top else _role(folder.name.lower())
        roles[_role(str(document.name)) or by_folder or "unused"].append(document)
    if not roles["train"]:
        roles["train"], roles["unused"] = roles["unused"], []
    return roles if roles["train"] else {role: [] for role in roles} | {"train": list(found)}


def _role(name: str) -> str | None:
    for role, word in ROLES.items():
        if re.search(rf"(?<![a-z])({word})(set|data)?(?![a-z])", name):
            return role
    return None


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.name.startswith(".")


def _is_data(relative: str) -> bool:
    path = PurePosixPath(relative.lower())
    hidden = any(part.startswith((".", "__macosx", "~$")) and part != ".." for part in path.parts)
    media = (mimetypes.guess_type(path.name)[0] or "").startswith(("image", "audio", "video"))
    return not (hidden or media or path.suffix in NOT_TEXT or ABOUT_THE_DATA.fullmatch(path.name))


def _members(path: Path) -> list[Document]:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise BadInput(f"{path}: cannot be unpacked ({error}); use another copy") from None
    return [
        _document(f"{path}/{member.filename}", partial(archive.open, member), member.compress_size)
        for member in sorted(archive.infolist(), key=lambda member: member.filename)
        if not member.filename.endswith("/") and _is_data(member.filename)
    ]


def _document(path: str, opener: Callable[[], Any], size: int) -> Document:
    if path.lower().endswith(".gz"):
        return Document(path, lambda: gzip.open(opener()), size)  # type: ignore[arg-type,return-value]
    return Document(path, opener, size)
