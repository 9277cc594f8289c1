"""Writes files atomically, and keeps an output that a user names from replacing the user's own.

Each kind of output has `Formats`: the endings that it may have, each with a signature that every
such file of rnn7's has. To add a format, write a signature into its files, and list the two.
"""

import mmap
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rnn7.system.errors import BadInput

# This maps a lower-case ending to a regular expression, which is matched at the start of a file.
Formats = Mapping[str, bytes]


def check(flag: str, path: Path, formats: Formats) -> str:
    """Returns the path's ending, or refuses one of no known format, or a file of the user's."""
    ending = path.suffix.lower()
    if ending not in formats:
        endings = " or ".join(filter(None, formats))
        raise BadInput(f"{flag} {path}: rnn7 cannot write that format; end the name in {endings}")
    if path.exists() and not _is_replaceable(path, formats[ending]):
        raise BadInput(
            f"{flag} {path}: exists, and rnn7 did not write it, or an earlier release did; give "
            "another name, or delete it"
        )
    return ending


def write(flag: str, path: Path, formats: Formats, content: bytes) -> None:
    """Checks the path again, since a file may have appeared while the content was made."""
    check(flag, path, formats)
    target = path.resolve() if path.is_symlink() else path
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as temporary:
        temporary.write_bytes(content)


def _is_replaceable(path: Path, signature: bytes) -> bool:
    if not path.is_file():
        return False
    if not path.stat().st_size:  # `mktemp` makes such a file, and it has nothing to lose.
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return re.match(signature, content, re.DOTALL) is not None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write, which then replaces `path` atomically and durably."""
    # The file gets a folder of its own, because some writers put temporary files beside it.
    folder = path.with_name(f".{path.name}.partial")
    temporary = folder / path.name
    try:
        folder.mkdir(exist_ok=True)
        yield temporary
        temporary.chmod(folder.stat().st_mode & 0o666)  # The new folder's mode reflects the umask.
        sync(temporary)
        os.replace(temporary, path)
        sync(path.parent)
    except OSError as error:
        if error.filename and not str(error.filename).startswith(str(folder)):
            raise  # The error is about another file, which the caller wrote inside the block.
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def sync(path: Path) -> None:
    """Flushes a file or a folder to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
