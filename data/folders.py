"""Finds the files of data behind a path, through folders and archives."""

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
from rnn7.data.files import (
    CODE,
    Document,
    check_unpacked,
    file_document,
    reporting_damage,
    unpacking,
)
from rnn7.system.errors import BadInput

ARCHIVE = re.compile(r"\.(zip|tar|tar\.(gz|bz2|xz)|t(gz|bz2|xz))$", re.IGNORECASE)
ABOUT_THE_DATA = re.compile(r"(_about|readme|licen[cs]e|copying|thumbs|desktop)(\..*)?")
CHATGPT_CHATS = re.compile(r"conversations(-\d+)?\.json")
CHATGPT_SIGNS = ("chat.html", "message_feedback.json", "shared_conversations.json")
NOT_READ = set(
    ".pdf .doc .docx .rtf .odt .xls .ods .pptx .t7 .h5 .npy .npz .pkl .pt .bin .safetensors .onnx "
    ".arrow .db .sqlite .pyc .so .7z .rar .zst .opus .webp .tgs .heic .vcf".split()
)


@dataclass
class Found:
    documents: list[Document] = field(default_factory=list)
    unused: dict[str, str] = field(default_factory=dict)  # the other files, each with the reason
    _seen: set[str] = field(default_factory=set)

    def add(self, path: Path) -> None:
        """The file itself, or those in a folder or archive, in the order of their names."""
        if not (path.is_file() or path.is_dir()):
            problem = (
                "is a pipe or device; save it to a file"
                if path.exists()
                else "no such file or folder"
            )
            raise BadInput(f"{path}: {problem}")
        if path.is_file() and (suffix := file_document(path).name.suffix) in NOT_READ:
            raise BadInput(f"{path}: rnn7 reads no {suffix} files; save it as text, CSV or JSON")
        count = len(self.documents)
        self._visit(path)
        self._leave_side_files()
        if len(self.documents) == count:
            others = "".join(f"; {name} is {why}" for name, why in list(self.unused.items())[:3])
            raise BadInput(f"{path}: holds no text files{others}")

    def _visit(self, path: Path) -> None:
        self._seen.add(os.path.realpath(path))
        if path.is_dir():
            for child in sorted(path.iterdir()):
                if reason := _why_not(child.name, child.is_dir()) or self._why_not_here(child):
                    self.unused[str(child)] = reason
                else:
                    self._visit(child)
        elif ARCHIVE.search(path.name):
            with reporting_damage(str(path)):
                members = _zipped(path) if path.suffix.lower() == ".zip" else _tarred(path)
                for name, member in sorted(members, key=lambda each: each[0]):
                    reason = _why_not_member(name) or (None if member else "a link")
                    if member and not reason:
                        self.documents.append(member)
                    else:
                        self.unused[f"{path}/{name}"] = str(reason)
        else:
            self.documents.append(file_document(path))

    def _leave_side_files(self) -> None:
        """ChatGPT's export has its chats again as a page, the account's settings, and uploads."""
        paths = {Path(each.path) for each in self.documents}
        chats = {each for each in paths if CHATGPT_CHATS.fullmatch(each.name)}
        exports = {
            each.parent for each in chats if paths.intersection(map(each.with_name, CHATGPT_SIGNS))
        }
        if not exports:
            return
        for each in self.documents:
            if Path(each.path) not in chats and exports.intersection(Path(each.path).parents):
                self.unused[each.path] = "beside the chats of ChatGPT's export"
        self.documents = [each for each in self.documents if each.path not in self.unused]

    def _why_not_here(self, path: Path) -> str | None:
        if not (path.is_file() or path.is_dir()):
            return "a broken link, or a pipe"
        if os.path.realpath(path) in self._seen:
            return "read under another name"
        is_run = (path / "flags.txt").exists() and (path / "summary.json").exists()
        return "written by rnn7" if is_run or (path / saved.MANIFEST).exists() else None


def _why_not(name: str, is_folder: bool = False) -> str | None:
    path = PurePosixPath(name.lower())
    if path.name.startswith((".", "__macosx", "__pycache__", "~$")) and name not in (".", ".."):
        return "hidden"
    if is_folder:
        return None
    if ABOUT_THE_DATA.fullmatch(path.name):
        return "about the data"
    kind = mimetypes.types_map.get(path.suffix, "") if path.suffix not in CODE else ""
    is_media = kind.startswith(("image", "audio", "video")) and len(path.suffix) > 3
    return "not text" if is_media or path.suffix in NOT_READ else None


def _why_not_member(name: str) -> str | None:
    *folders, last = name.split("/")
    reasons = [*(_why_not(each, is_folder=True) for each in folders), _why_not(last)]
    nested = "an archive in an archive" if ARCHIVE.search(name) else None
    return next(filter(None, reasons), nested)


def _zipped(path: Path) -> Iterator[tuple[str, Document | None]]:
    try:
        archive = zipfile.ZipFile(path)
    except UnicodeError as error:
        raise zipfile.BadZipFile(error) from None
    members = [each for each in archive.infolist() if not each.is_dir()]
    check_unpacked(str(path), sum(each.file_size for each in members), path.stat().st_size)
    for each in members:
        opener = partial(archive.open, each)
        yield each.filename, unpacking(f"{path}/{each.filename}", opener, each.compress_size)


def _tarred(path: Path) -> Iterator[tuple[str, Document | None]]:
    """Unpacked once, into a nameless file, for a packed one can only be read from its start."""
    size, packed = path.stat().st_size, file_document(path)
    unpacked = tempfile.TemporaryFile()  # noqa: SIM115 (its members read from it later)
    with packed.open() as file:
        while block := file.read(2**20):
            unpacked.write(block)
            check_unpacked(str(path), unpacked.tell(), size)
    unpacked.seek(0)
    archive = tarfile.TarFile(fileobj=unpacked)
    members = [each for each in archive if not each.isdir()]
    check_unpacked(str(path), sum(each.size for each in members), size)
    for each in members:
        name, opener = each.name.removeprefix("./"), partial(archive.extractfile, each)
        yield name, unpacking(f"{path}/{name}", opener, each.size) if each.isfile() else None
