"""File locks, which the system releases when their holder dies. Some file systems have none."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

# These come from Lustre without its `flock` option, and from NFS without its lock daemon.
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def lock_at(path: Path) -> filelock.BaseFileLock:
    """Makes a lock with no marker-file fallback, which would stop a killed run from resuming."""
    return filelock.FileLock(path, fallback_to_soft=False)


def acquire(lock: filelock.BaseFileLock, timeout: float) -> bool:
    """Returns False if the file system has no locks. Raises `filelock.Timeout` if it is taken."""
    try:
        lock.acquire(timeout)
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        return False
    return True


def are_supported_in(folder: Path) -> bool:
    lock = lock_at(folder / ".probe")
    try:
        return acquire(lock, 0)
    except filelock.Timeout:
        return True
    finally:
        lock.release()


@contextmanager
def holding(path: Path, timeout: float = -1) -> Iterator[None]:
    """Holds a lock if possible, and otherwise runs the block anyway.

    Use it where the lock only saves doing the same work twice.
    """
    lock = lock_at(path)
    with suppress(filelock.Timeout):
        acquire(lock, timeout)
    try:
        yield
    finally:
        lock.release()
