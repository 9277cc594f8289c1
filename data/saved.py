"""Writes the examples for --saveData, and recognises such a folder when it is read again."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rnn7.system.errors import BadInput

MANIFEST = ".rnn7-data.json"  # holds the hash of each file written, and where a text was cut
SPLITS = ("train", "valid", "test")
# JSON allows these characters in a string, but some programs take them for line breaks.
LINE_BREAK_ESCAPES = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def write(folder: Path, splits: Mapping[str, Iterable[dict[str, str]]], **facts: Any) -> str:
    """Write a JSON Lines file for every split, even an absent one, and return a note.

    The `facts` go into the manifest. A file that the user wrote or edited is never overwritten.
    """
    paths = {split: folder / f"{split}.jsonl" for split in SPLITS}
    earlier_hashes = _manifest(folder).get("hashes", {})
    for split, path in paths.items():
        if os.path.lexists(path) and _hash(path) != earlier_hashes.get(split):
            raise BadInput(
                f"--saveData {folder}: its {path.name} is not as rnn7 wrote it, and would be "
                "overwritten; choose another folder"
            )
    folder.mkdir(parents=True, exist_ok=True)
    temporary = {split: folder / f".{split}.{os.getpid()}.partial" for split in SPLITS}
    try:
        for split, path in temporary.items():
            with path.open("w", encoding="utf-8") as file:
                for record in splits.get(split, ()):
                    line = json.dumps(record, ensure_ascii=False)
                    file.write(line.translate(LINE_BREAK_ESCAPES) + "\n")
        hashes = {split: _hash(path) for split, path in temporary.items()}
        (folder / MANIFEST).write_text(json.dumps({"format_version": 1, "hashes": hashes} | facts))
        for split, path in temporary.items():
            path.replace(paths[split])
    finally:
        for path in temporary.values():
            path.unlink(missing_ok=True)
    return f"Saved the examples in {folder}"


def facts(train: Path, valid: Path) -> dict[str, Any]:
    """Return the manifest of two files, or {} unless both are exactly as `write` left them."""
    manifest = _manifest(train.parent)
    hashes = manifest.get("hashes", {})
    for split, path in (("train", train), ("valid", valid)):
        if not (hashes and path.is_file() and _hash(path) == hashes.get(split)):
            return {}
    return manifest


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
