"""Lets one user's runs on a machine spread over its cores and cards."""

import itertools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import filelock

_held: list[filelock.BaseFileLock] = []  # until the process ends, however it ends


def reserve(names: Sequence[str]) -> str:
    """Takes the first of `names` that has the fewest holders."""
    folder = Path(tempfile.gettempdir()) / f"rnn7-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    for holders, name in ((count, name) for count in itertools.count() for name in names):
        lock = filelock.FileLock(folder / f"{name}.{holders}.lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            continue
        _held.append(lock)
        return name
    raise AssertionError("unreachable")
