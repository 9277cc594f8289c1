"""The files that the first release found in a folder, and the splits that it gave them."""

import mimetypes
import os
import re
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from data.files import Document, file_document, unpacking
from system.errors import BadInput

ABOUT_THE_DATA = re.compile(r"(_about|readme|licen[cs]e|copying|thumbs|desktop)(\..*)?")
NOT_TEXT = {".pdf", ".t7", ".h5", ".npy", ".npz", ".pkl", ".safetensors", ".xlsx", ".docx", ".zip"}
ROLES = {"train": "train(ing)?", "valid": "val(id(ation)?)?|dev", "test": "test(ing)?"}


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
        return [file_document(path)]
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
        unpacking(f"{path}/{member.filename}", partial(archive.open, member), member.compress_size)
        for member in sorted(archive.infolist(), key=lambda member: member.filename)
        if not member.filename.endswith("/") and _is_data(member.filename)
    ]
