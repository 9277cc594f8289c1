"""Lets one user's runs on a machine spread over its cores and cards."""

import itertools
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import filelock

from rnn7.system import locks

_held: list[filelock.BaseFileLock] = []  # until the process ends, however it ends


def reserve(names: Sequence[str]) -> str:
    """Takes the first of `names` that has the fewest holders."""
    folder = Path(tempfile.gettempdir()) / f"rnn7-{os.getuid()}"
    with suppress(OSError):  # runs then only spread less well
        folder.mkdir(mode=0o700, exist_ok=True)
        for holders, name in ((count, name) for count in itertools.count() for name in names):
            with suppress(filelock.Timeout):
                locks.acquire(lock := locks.lock_at(folder / f"{name}.{holders}.lock"), 0)
                _held.append(lock)
                return name
    return names[0]
