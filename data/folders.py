"""Finds the data files under a path, searching its folders and archives."""

import mimetypes
import os
import re
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from rnn7.data import saved
from rnn7.data.clips import SOUND_SUFFIX, is_sound
from rnn7.data.files import (
    CHUNK_SIZE,
    CODE,
    COMPRESSED_SUFFIX,
    Document,
    check_decompressed_size,
    decompressing_document,
    file_document,
    reporting_damage,
)
from rnn7.data.records import formats
from rnn7.system.errors import BadInput

ARCHIVE = re.compile(r"\.(zip|tar|tar\.(gz|bz2|xz)|t(gz|bz2|xz))$", re.IGNORECASE)
ABOUT_THE_DATA = re.compile(r"(_about|readme|licen[cs]e|copying|thumbs|desktop)(\..*)?")
# These are the magic numbers of gzip and pickle, and more zero bytes in a row than UTF-32 has.
BINARY_START = re.compile(rb"\x1f\x8b|\x80[\x02-\x05]|.*\0{6}", re.DOTALL)
START_BYTES = 256
HIDDEN_PREFIXES = (".", "__macosx", "__pycache__", "~$")
CHATGPT_CHATS = re.compile(r"conversations(-\d+)?\.json")
CHATGPT_SIDE_FILES = ("chat.html", "message_feedback.json", "shared_conversations.json")
UNSUPPORTED_SUFFIXES = set(
    ".pdf .doc .docx .rtf .odt .xls .ods .pptx .t7 .h5 .npy .npz .pkl .pt .bin .safetensors .onnx "
    ".arrow .db .sqlite .pyc .so .7z .rar .zst .opus .webp .tgs .heic .vcf".split()
)
TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet")

Members = Iterator[tuple[str, Document | None]]  # An archive's files by name; a link is None.


@dataclass
class FileFinder:
    """The data files under the paths that were added, and the files that were skipped."""

    documents: list[Document] = field(default_factory=list)
    unused: dict[str, str] = field(default_factory=dict)  # path -> reason
    takes_sound: bool = False  # Otherwise clips are skipped, as other media are.
    _visited: set[str] = field(default_factory=set)

    def add(self, path: Path) -> None:
        """Add a file, or the files of a folder or archive in the order of their names."""
        if not path.exists():
            raise BadInput(f"{path}: no such file or folder")
        if not (path.is_file() or path.is_dir()):
            raise BadInput(f"{path}: is a pipe or device; save it to a file")
        suffix = file_document(path).name.suffix
        if path.is_file() and suffix in UNSUPPORTED_SUFFIXES and not self._is_clip(path.name):
            raise BadInput(f"{path}: rnn7 reads no {suffix} files; save it as text, CSV or JSON")
        count_before = len(self.documents)
        self._visit(path)
        self._skip_chatgpt_side_files()
        self._keep_clips_or_texts()
        if len(self.documents) == count_before:
            reasons = [f"; {name} is {reason}" for name, reason in self.unused.items()]
            raise BadInput(f"{path}: holds no text files{''.join(reasons[:3])}")

    def _visit(self, path: Path) -> None:
        self._visited.add(os.path.realpath(path))
        if path.is_dir():
            for child in sorted(path.iterdir()):
                if reason := self._reason_to_skip(child):
                    self.unused[str(child)] = reason
                else:
                    self._visit(child)
        elif ARCHIVE.search(path.name):
            with reporting_damage(str(path)):
                self._visit_archive(path)
        else:
            self.documents.append(file_document(path))

    def _visit_archive(self, path: Path) -> None:
        for name, document in sorted(_members(path), key=lambda member: member[0]):
            reason = _reason_to_skip_member(name, self._is_clip(name))
            if document and not reason:
                self.documents.append(document)
            else:
                self.unused[f"{path}/{name}"] = reason or "a link"

    def _is_clip(self, name: str) -> bool:
        return self.takes_sound and is_sound(name)

    def _keep_clips_or_texts(self) -> None:
        """Keep any tables that list the clips, and otherwise whichever kind of file is commoner."""
        clips = [file for file in self.documents if self._is_clip(file.path)]
        others = [file for file in self.documents if not self._is_clip(file.path)]
        if not (clips and others):
            return
        tables = list(filter(_may_list_clips, others))
        if tables:
            self.documents, reason = tables, "in no row of the table"
        elif len(clips) > len(others):
            self.documents, reason = clips, "not sound"
        else:
            self.documents, reason = others, "not text"
        kept = {file.path for file in self.documents}
        self.unused |= {file.path: reason for file in clips + others if file.path not in kept}

    def _skip_chatgpt_side_files(self) -> None:
        """Keep only the chats of a ChatGPT export, which also has settings, uploads and a page."""
        paths = {Path(document.path) for document in self.documents}
        chats = {path for path in paths if CHATGPT_CHATS.fullmatch(path.name)}
        export_folders = {
            chat.parent
            for chat in chats
            if any(chat.with_name(name) in paths for name in CHATGPT_SIDE_FILES)
        }
        if not export_folders:
            return
        for document in self.documents:
            path = Path(document.path)
            if path not in chats and export_folders.intersection(path.parents):
                self.unused[document.path] = "beside the chats of ChatGPT's export"
        self.documents = [file for file in self.documents if file.path not in self.unused]

    def _reason_to_skip(self, path: Path) -> str | None:
        if reason := _reason_to_skip_name(path.name, path.is_dir(), self._is_clip(path.name)):
            return reason
        if not (path.is_file() or path.is_dir()):
            return "a broken link, or a pipe"
        if os.path.realpath(path) in self._visited:
            return "read under another name"
        if path.is_file() and not self._is_clip(path.name) and _is_unnamed_binary(path):
            return "not text"
        is_run = (path / "flags.txt").exists() and (path / "summary.json").exists()
        return "written by rnn7" if is_run or (path / saved.MANIFEST).exists() else None


class FileLookup:
    """Finds files by their paths, which may lead through an archive, as `a.zip/b.wav` does."""

    def __init__(self) -> None:
        self._archives: dict[Path, dict[str, Document | None]] = {}

    def find(self, name: str) -> Document | None:
        path = Path(name)
        if os.path.isfile(path):
            return file_document(path)
        for parent in path.parents:
            if ARCHIVE.search(parent.name) and os.path.isfile(parent):
                if parent not in self._archives:
                    self._archives[parent] = dict(_members(parent))
                return self._archives[parent].get(path.relative_to(parent).as_posix())
        return None


def _may_list_clips(document: Document) -> bool:
    if document.name.suffix not in TABLE_SUFFIXES:
        return False
    if document.name.suffix in (".xlsx", ".parquet"):  # Their text is compressed.
        return True
    with reporting_damage(document.path), document.open() as file:
        start = file.read(CHUNK_SIZE).replace(b"\0", b"")  # UTF-16 has zeros between its letters.
    return bool(re.search(f"{SOUND_SUFFIX}\\b".encode(), start, re.IGNORECASE))


def _reason_to_skip_name(name: str, is_folder: bool, is_clip: bool = False) -> str | None:
    path = PurePosixPath(name.lower())
    if path.name.startswith(HIDDEN_PREFIXES) and name not in (".", ".."):
        return "hidden"
    if is_folder or is_clip:
        return None
    if ABOUT_THE_DATA.fullmatch(path.name):
        return "about the data"
    return "not text" if _is_media(path.suffix) or path.suffix in UNSUPPORTED_SUFFIXES else None


def _is_unnamed_binary(path: Path) -> bool:
    """Tell whether a file is binary, though its suffix does not say so."""
    if ARCHIVE.search(path.name) or COMPRESSED_SUFFIX.search(path.name.lower()):
        return False
    if path.suffix.lower() in formats.BINARY:
        return False
    with path.open("rb") as file:
        return bool(BINARY_START.match(file.read(START_BYTES)))


def _is_media(suffix: str) -> bool:
    """A suffix of two letters is never taken for media, because it may be a language code."""
    if suffix in CODE or len(suffix.removeprefix(".")) <= 2:
        return False
    return mimetypes.types_map.get(suffix, "").startswith(("image", "audio", "video"))


def _reason_to_skip_member(name: str, is_clip: bool) -> str | None:
    *folders, file = name.split("/")
    for folder in folders:
        if reason := _reason_to_skip_name(folder, is_folder=True):
            return reason
    if reason := _reason_to_skip_name(file, is_folder=False, is_clip=is_clip):
        return reason
    return "an archive in an archive" if ARCHIVE.search(name) else None


def _members(path: Path) -> Members:
    return _zip_members(path) if path.suffix.lower() == ".zip" else _tar_members(path)


def _zip_members(path: Path) -> Members:
    try:
        archive = zipfile.ZipFile(path)
    except UnicodeError as error:
        raise zipfile.BadZipFile(error) from None
    members = [member for member in archive.infolist() if not member.is_dir()]
    total_size = sum(member.file_size for member in members)
    check_decompressed_size(str(path), total_size, path.stat().st_size)
    for member in members:
        name = member.filename
        opener = partial(archive.open, member)
        yield name, decompressing_document(f"{path}/{name}", opener, member.compress_size)


def _tar_members(path: Path) -> Members:
    """Decompress the archive once, into a temporary file, since a compressed tar cannot seek."""
    compressed = file_document(path)
    decompressed = tempfile.TemporaryFile()  # noqa: SIM115 (the members read from it later)
    with compressed.open() as file:
        while block := file.read(2**20):
            decompressed.write(block)
            check_decompressed_size(str(path), decompressed.tell(), compressed.stored_size)
    decompressed.seek(0)
    archive = tarfile.TarFile(fileobj=decompressed)
    members = [member for member in archive if not member.isdir()]
    total_size = sum(member.size for member in members)
    check_decompressed_size(str(path), total_size, compressed.stored_size)
    for member in members:
        name = member.name.removeprefix("./")
        opener = partial(archive.extractfile, member)
        document = decompressing_document(f"{path}/{name}", opener, member.size)
        yield name, document if member.isfile() else None
