"""The ways a script can fail, each with its exit code."""

import atexit
import errno
import gc
import importlib
import signal
import sys
from collections.abc import Callable
from types import ModuleType
from typing import NoReturn

from rnn7.system import console

MAX_QUOTED_CHARACTERS = 200


class Failure(Exception):
    """An expected error, which ends a script with a short message and no traceback."""

    exit_code = 1


class BadInput(Failure):
    """A flag, file or folder is invalid. The message says what is wrong, where, and the fix."""

    exit_code = 2


class Unavailable(Failure):
    """A device or another process is missing, or memory or disk space ran out."""

    exit_code = 3


class Diverged(Failure):
    """Training diverged."""

    exit_code = 4


class Interrupted(Failure):
    """A signal stopped the script. `outcome` says what was saved."""

    def __init__(self, signal_number: int, outcome: str) -> None:
        super().__init__(f"stopped by {signal.Signals(signal_number).name}; {outcome}")
        self.exit_code = 128 + signal_number


def explain(error: BaseException) -> Failure | None:
    """Converts an exception into a Failure, or returns None if it is a bug in rnn7."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Interrupted(signal.SIGINT, "nothing more was saved")
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        return Unavailable("out of memory; lower --batchSize, --hiddenSize or --maxVocabSize")
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        return BadInput(
            f"this needs more than an exported folder does, and {error.name} is not installed; "
            "install it, or rnn7 with all that it requires"
        )
    if isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM):
            return Unavailable(f"{message}; free some space and run again")
        return BadInput(f"{message}; check the path and its permissions")
    return None


def first_line(message: str) -> str:
    """Shortens another program's error message, for quoting in one of ours."""
    return message.partition("\n")[0][:MAX_QUOTED_CHARACTERS]


def import_extra(module: str, name: str, purpose: str) -> ModuleType:
    """Imports a module of the optional extra `name`, or says that `purpose` needs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0].replace("sklearn", "scikit-learn")
        raise BadInput(
            f"{purpose} needs rnn7's `{name}` extra; install it with `pip install {package}`"
        ) from None


def run(main: Callable[[list[str]], None], closed_pipe_code: int = 0) -> NoReturn:
    """Runs a script's `main` on the command line, and exits with the right code."""
    console.set_up()
    gc.set_threshold(50_000)  # Importing JAX and tracing create many objects but little garbage.
    atexit.register(gc.freeze)  # Otherwise Python would search them all for cycles at exit.
    signal.signal(signal.SIGPIPE, lambda *_: sys.exit(closed_pipe_code))
    try:
        main(sys.argv[1:])
    except (Exception, KeyboardInterrupt) as error:
        exit_with(error)
    sys.exit(0)


def exit_with(error: BaseException) -> NoReturn:
    """Prints an expected error and exits with its code, or raises an unexpected one again."""
    failure = explain(error)
    if failure is None:
        raise error
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    console.note(f"rnn7: {failure}")
    sys.exit(failure.exit_code)
