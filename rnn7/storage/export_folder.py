"""The folder that --export writes: a JSON header, and the files whose checksums it lists."""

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

HEADER = "codec.json"
FORMAT = "rnn7 export"
FORMAT_VERSION = 1
STAGING_FOLDER = ".export.partial"
READ_BYTES = 2**18

Header = dict[str, Any]
# Memory-mapped files take no memory until they are read, and stay valid if they are deleted.
Files = dict[str, bytes | mmap.mmap]


def is_export(folder: Path) -> bool:
    return (folder / HEADER).is_file()


@contextmanager
def writing(folder: Path, header: Header) -> Iterator[Path]:
    """Yields a folder to fill. Its files then replace an earlier export's, but never a user's."""
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"--export {folder}/: is a file; give another name")
    previous = {HEADER, *_read_header(folder)["files"]} if is_export(folder) else set()
    existing = {path.name for path in folder.glob("*")} - {STAGING_FOLDER}
    if existing and not previous:
        raise BadInput(f"--export {folder}/: holds other files; give a new or an empty folder")
    staging = folder / STAGING_FOLDER
    header = dict(header)
    try:
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        for name, array in header.pop("arrays", {}).items():
            np.save(staging / name, array)
        yield staging
        files = {path.name: _checksum(path) for path in sorted(staging.iterdir())}
        if clashes := (existing - previous) & files.keys():
            raise BadInput(f"--export {folder}/: rnn7 did not write its {min(clashes)}; move that")
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "files": files} | header
        header["checksum"] = _header_checksum(header)
        (staging / HEADER).write_text(json.dumps(header, ensure_ascii=False), encoding="utf-8")
        # The header moves first, so that its checksums reveal an export that was interrupted.
        for name in (HEADER, *files):
            (staging / name).chmod(staging.stat().st_mode & 0o666)  # This applies the umask.
            os.replace(staging / name, folder / name)
        for name in (previous & existing) - {HEADER, *files}:
            (folder / name).unlink()
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def read(folder: Path) -> tuple[Files, Header]:
    """Verifies an export, and returns its files and its header, with any arrays under `arrays`."""
    header = _read_header(folder)
    if header.get("checksum") != _header_checksum(header):
        raise BadInput(f"{folder / HEADER}: was changed after --export wrote it; export again")
    files: Files = {HEADER: _memory_map(folder / HEADER)}
    arrays = {}
    for name, checksum in header["files"].items():
        path = folder / name
        if not path.is_file():
            raise BadInput(f"{path}: missing; copy the whole folder, or export again")
        if checksum != _checksum(path):
            raise BadInput(f"{path}: damaged, or from another export; copy or export it again")
        files[name] = _memory_map(path)
        if path.suffix == ".npy":
            arrays[path.stem] = np.load(path, mmap_mode="r")
    return files, header | {"arrays": arrays}


def _memory_map(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _read_header(folder: Path) -> Header:
    try:
        header = json.loads((folder / HEADER).read_bytes())
        version = header["format_version"]
        names = header["files"].keys()
        stays_in_folder = all(Path(name).name == name for name in names)
        is_ours = header["format"] == FORMAT and stays_in_folder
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
    """Checksums the content and not the text, so that the JSON file may be reformatted."""
    content = {name: value for name, value in header.items() if name != "checksum"}
    return f"crc32:{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"


def _checksum(path: Path) -> str:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(READ_BYTES):
            crc = zlib.crc32(block, crc)
    return f"crc32:{crc:08x}"
