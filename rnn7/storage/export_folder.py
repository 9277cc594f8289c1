"""The folder that --export writes: a header as plain JSON, and the files that it vouches for."""

import json
import mmap
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rnn7.system.errors import BadInput

HEADER, FORMAT, FORMAT_VERSION = "codec.json", "rnn7 export", 1
SCRATCH = ".export.partial"

Header = dict[str, Any]
Files = dict[str, bytes | mmap.mmap]  # mapped, so they cost no memory and outlive their folder


def is_export(folder: Path) -> bool:
    return (folder / HEADER).is_file()


@contextmanager
def writing(folder: Path, header: Header) -> Iterator[Path]:
    """Yields a folder to fill. Its files take the place of an earlier export's, and no others."""
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"--export {folder}/: is a file; give another name")
    earlier = {HEADER, *_header(folder)["files"]} if is_export(folder) else set()
    scratch, header = folder / SCRATCH, dict(header)
    present = {each.name for each in folder.glob("*")} - {SCRATCH}
    if present and not earlier:
        raise BadInput(f"--export {folder}/: holds other files; give a new or an empty folder")
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        for name, array in header.pop("arrays", {}).items():
            np.save(scratch / name, array)
        yield scratch
        files = {each.name: _checksum(each) for each in sorted(scratch.iterdir())}
        if foreign := (present - earlier) & files.keys():
            raise BadInput(f"--export {folder}/: rnn7 did not write its {min(foreign)}; move that")
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "files": files} | header
        header["checksum"] = _header_checksum(header)
        (scratch / HEADER).write_text(json.dumps(header, ensure_ascii=False), encoding="utf-8")
        for name in (HEADER, *files):  # first the header, by which a half-moved export is known
            (scratch / name).chmod(scratch.stat().st_mode & 0o666)  # as the umask has it
            os.replace(scratch / name, folder / name)
        for name in (earlier & present) - {HEADER, *files}:
            (folder / name).unlink()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def read(folder: Path) -> tuple[Files, Header]:
    header, files = _header(folder), Files()
    if header.get("checksum") != _header_checksum(header):
        raise BadInput(f"{folder / HEADER}: was changed after --export wrote it; export again")
    for name, checksum in {HEADER: None, **header["files"]}.items():
        if not (path := folder / name).is_file():
            raise BadInput(f"{path}: missing; copy the whole folder, or export again")
        if checksum and checksum != _checksum(path):
            raise BadInput(f"{path}: damaged, or from another export; copy or export it again")
        with path.open("rb") as file:
            files[name] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    arrays = (folder / name for name in files if name.endswith(".npy"))
    return files, header | {"arrays": {each.stem: np.load(each, "r") for each in arrays}}


def _header(folder: Path) -> Header:
    try:
        header = json.loads((folder / HEADER).read_bytes())
        version, names = header["format_version"], header["files"].keys()
        is_ours = header["format"] == FORMAT and all(Path(it).name == it for it in names)
    except (ValueError, LookupError, TypeError, AttributeError):
        is_ours = False
    if not is_ours:
        raise BadInput(f"{folder / HEADER}: cut short, or not rnn7's; export to another folder")
    if version != FORMAT_VERSION:
        raise BadInput(
            f"{folder}: format version {version} is newer than this rnn7 reads "
            f"({FORMAT_VERSION}); upgrade rnn7"
        )
    return header


def _header_checksum(header: Header) -> str:
    """Of what it says, so that an editor may lay it out afresh."""
    said = {name: value for name, value in header.items() if name != "checksum"}
    return f"crc32:{zlib.crc32(json.dumps(said, sort_keys=True).encode()):08x}"


def _checksum(path: Path) -> str:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**18):
            crc = zlib.crc32(block, crc)
    return f"crc32:{crc:08x}"
