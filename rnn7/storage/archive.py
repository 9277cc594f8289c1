"""The file format of models and checkpoints: safetensors, with a JSON header and a checksum."""

import errno
import json
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rnn7.storage import migration
from rnn7.system.errors import BadInput
from rnn7.system.outputs import replacing

FORMAT_VERSION = 4  # migration.py describes the earlier ones.
HEADER_ARRAY_PREFIX = "codec/"  # This marks the arrays that belong in `header["arrays"]`.

Header = dict[str, Any]


def write(path: Path, arrays: Mapping[str, np.ndarray], header: Header) -> None:
    """Writes a file atomically. The header is JSON, except for any arrays under `arrays`."""
    header = dict(header)
    arrays = dict(arrays)
    for name, array in header.pop("arrays", {}).items():
        arrays[HEADER_ARRAY_PREFIX + name] = array
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    header_json = json.dumps(header)
    metadata = {
        "format": "rnn7",
        "format_version": str(FORMAT_VERSION),
        "header": header_json,
        "checksum": _checksum(header_json, arrays),
    }
    with replacing(path) as temporary:
        try:
            safetensors.numpy.save_file(arrays, temporary, metadata)
        except safetensors.SafetensorError as error:  # It has the errno only in its message.
            match = re.search(r"os error (\d+)", str(error))
            code = int(match[1]) if match else errno.EIO
            raise OSError(code, os.strerror(code)) from error


def read(path: Path) -> tuple[dict[str, np.ndarray], Header]:
    """Reads and verifies a file of any format version, and upgrades it to the current one."""
    if not path.is_file():
        raise BadInput(f"{path}: no such file; give a run folder or a model file")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            version = _supported_version(path, metadata)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        raise BadInput(
            f"{path}: cut short, or not a model file ({error}); use another copy"
        ) from None
    if metadata.get("checksum") != _checksum(metadata.get("header", ""), arrays):
        raise BadInput(f"{path}: damaged (its checksum does not match); use another copy")
    header = json.loads(metadata["header"])
    for name in list(arrays):
        if name.startswith(HEADER_ARRAY_PREFIX):
            header_arrays = header.setdefault("arrays", {})
            header_arrays[name.removeprefix(HEADER_ARRAY_PREFIX)] = arrays.pop(name)
    return migration.upgrade(version, arrays, header)


def _supported_version(path: Path, metadata: Mapping[str, str]) -> int:
    if metadata.get("format") != "rnn7":
        raise BadInput(f"{path}: not written by rnn7; give a run's best.safetensors")
    version = metadata.get("format_version", "")
    if not version.isdecimal() or int(version) > FORMAT_VERSION:
        raise BadInput(
            f"{path}: format version {version} is newer than this rnn7 reads ({FORMAT_VERSION}); "
            "upgrade rnn7"
        )
    return int(version)


def _checksum(header_json: str, arrays: Mapping[str, np.ndarray]) -> str:
    crc = zlib.crc32(header_json.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.data, crc)
    return f"crc32:{crc:08x}"
