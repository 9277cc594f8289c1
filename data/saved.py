"""Writes the examples for --saveData, and knows such a folder again."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rnn7.system.errors import BadInput

MANIFEST = ".rnn7-data.json"  # the hash of each file that we wrote, and how a text was cut
SPLITS = ("train", "valid", "test")
LINE_ENDS = {ord(each): f"\\u{ord(each):04x}" for each in "\x85\u2028\u2029"}  # to some programs


def write(folder: Path, splits: Mapping[str, Iterable[dict[str, str]]], **facts: Any) -> str:
    """An absent split gets an empty file. Returns a note for the user."""
    paths = {name: folder / f"{name}.jsonl" for name in SPLITS}
    ours = _manifest(folder).get("hashes", {})
    for name, path in paths.items():
        if os.path.lexists(path) and _hash(path) != ours.get(name):
            raise BadInput(
                f"--saveData {folder}: its {path.name} is not as rnn7 wrote it, and would be "
                "overwritten; choose another folder"
            )
    folder.mkdir(parents=True, exist_ok=True)
    scratch = {name: folder / f".{name}.{os.getpid()}.partial" for name in SPLITS}
    try:
        for name, path in scratch.items():
            with path.open("w", encoding="utf-8") as file:
                lines = (json.dumps(each, ensure_ascii=False) for each in splits.get(name, ()))
                file.writelines(f"{line.translate(LINE_ENDS)}\n" for line in lines)
        hashes = {name: _hash(path) for name, path in scratch.items()}
        (folder / MANIFEST).write_text(json.dumps({"format_version": 1, "hashes": hashes} | facts))
        for name, path in scratch.items():
            path.replace(paths[name])
    finally:
        for path in scratch.values():
            path.unlink(missing_ok=True)
    return f"Saved the examples in {folder}"


def facts(train: Path, valid: Path) -> dict[str, Any]:
    """What `write` was told of these two files; empty if they are not just as it left them."""
    manifest = _manifest(train.parent)
    hashes = manifest.get("hashes", {})
    files = {"train": train, "valid": valid}.items()
    unchanged = hashes and all(
        path.is_file() and _hash(path) == hashes.get(name) for name, path in files
    )
    return manifest if unchanged else {}


def _manifest(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    return {}


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
