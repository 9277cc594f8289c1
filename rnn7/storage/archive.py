"""The file format of models and checkpoints: safetensors, with a header and a checksum."""

import errno
import json
import os
import re
import shutil
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rnn7.storage import migration
from rnn7.system.errors import BadInput

FORMAT_VERSION, CHECKPOINT_VERSION = 1, 2  # of a model, and of a model with all that a resume needs
NEWEST_VERSION = 3  # of either, if its header has one of these, which earlier releases pass over:
NEWER_KEYS = {*"source pieces pairs vector_size bag_of_words temperature threshold".split()}
CODEC = "codec/"  # before the name of each array that a header has under `arrays`

Header = dict[str, Any]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write. It takes the place of `path` whole, and on disk, or not at all."""
    scratch = path.with_name(f".{path.name}.partial")  # a folder, for writers' own scratch files
    try:
        scratch.mkdir(exist_ok=True)
        yield scratch / path.name
        (scratch / path.name).chmod(scratch.stat().st_mode & 0o666)  # as the umask has it
        sync(scratch / path.name)
        os.replace(scratch / path.name, path)
        sync(path.parent)
    except OSError as error:
        if error.filename and not str(error.filename).startswith(str(scratch)):
            raise  # another file's, which the caller wrote meanwhile
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write(path: Path, arrays: Mapping[str, np.ndarray], header: Header) -> None:
    header = dict(header)
    arrays = {**arrays, **{CODEC + name: it for name, it in header.pop("arrays", {}).items()}}
    version = NEWEST_VERSION if NEWER_KEYS & header.keys() else _usual_version(arrays)
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    text = json.dumps(header)
    metadata = {
        "format": "rnn7",
        "format_version": str(version),
        "header": text,
        "checksum": _checksum(text, arrays),
    }
    with replacing(path) as scratch:
        try:
            safetensors.numpy.save_file(arrays, scratch, metadata)
        except safetensors.SafetensorError as error:  # it names the system's error only in words
            found = re.search(r"os error (\d+)", str(error))
            code = int(found[1]) if found else errno.EIO
            raise OSError(code, os.strerror(code)) from error


def read(path: Path) -> tuple[dict[str, np.ndarray], Header]:
    """In today's format, whichever it was written in."""
    if not path.is_file():
        raise BadInput(f"{path}: no such file; give a run folder or a model file")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            version = _version(path, metadata, NEWEST_VERSION)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        raise BadInput(
            f"{path}: cut short, or not a model file ({error}); use another copy"
        ) from None
    if metadata.get("checksum") != _checksum(metadata.get("header", ""), arrays):
        raise BadInput(f"{path}: damaged, for its checksum does not match; use another copy")
    header = json.loads(metadata["header"])
    if names := [name for name in arrays if name.startswith(CODEC)]:
        header["arrays"] = {name.removeprefix(CODEC): arrays.pop(name) for name in names}
    if version < _usual_version(arrays):
        return migration.from_version_1(arrays, header)
    return arrays, header


def _usual_version(names: Collection[str]) -> int:
    return CHECKPOINT_VERSION if "step" in names else FORMAT_VERSION


def _version(path: Path, metadata: Mapping[str, str], newest: int) -> int:
    if metadata.get("format") != "rnn7":
        raise BadInput(f"{path}: not written by rnn7; give a run's best.safetensors")
    version = metadata.get("format_version", "")
    if not (version.isdecimal() and int(version) <= newest):
        raise BadInput(
            f"{path}: format version {version} is newer than this rnn7 reads ({newest}); "
            "upgrade rnn7"
        )
    return int(version)


def _checksum(header: str, arrays: Mapping[str, np.ndarray]) -> str:
    crc = zlib.crc32(header.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.data, crc)
    return f"crc32:{crc:08x}"


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
