"""File locks, which the system frees when their holder dies. Some file systems have none."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

# Lustre without its `flock` option, and NFS without its lock daemon.
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def lock_at(path: Path) -> filelock.BaseFileLock:
    """A marker file in a lock's place would outlive a killed run, and bar its resuming."""
    return filelock.FileLock(path, fallback_to_soft=False)


def acquire(lock: filelock.BaseFileLock, timeout: float) -> bool:
    """False if the file system cannot lock. Raises `filelock.Timeout` if another holds it."""
    try:
        lock.acquire(timeout)
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        return False
    return True


def work_in(folder: Path) -> bool:
    lock = lock_at(folder / ".probe")
    try:
        return acquire(lock, 0)
    except filelock.Timeout:
        return True
    finally:
        lock.release()


@contextmanager
def holding(path: Path, timeout: float = -1) -> Iterator[None]:
    """For work that the lock only keeps from being done twice."""
    lock = lock_at(path)
    with suppress(filelock.Timeout):
        acquire(lock, timeout)
    try:
        yield
    finally:
        lock.release()
