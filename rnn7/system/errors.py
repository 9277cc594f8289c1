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


class Failure(Exception):
    """Ends the script with a short message and no traceback."""

    exit_code = 1


class BadInput(Failure):
    """A bad flag, file or folder. The message says what, where, and the fix."""

    exit_code = 2


class Unavailable(Failure):
    """A device or a peer is absent, or memory or disk ran out."""

    exit_code = 3


class Diverged(Failure):
    exit_code = 4


class Interrupted(Failure):
    def __init__(self, signal_number: int, outcome: str) -> None:
        super().__init__(f"stopped by {signal.Signals(signal_number).name}; {outcome}")
        self.exit_code = 128 + signal_number


def explain(error: BaseException) -> Failure | None:
    """The failure that an exception stands for, or None if it is a fault of rnn7's own."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Interrupted(signal.SIGINT, "nothing more was saved")
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        return Unavailable("out of memory; lower --batchSize, --hiddenSize or --maxVocabSize")
    if isinstance(error, ModuleNotFoundError) and "." not in (error.name or "."):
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


def extra(module: str, name: str, purpose: str) -> ModuleType:
    """Imports a module of the optional extra `name`."""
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
    gc.set_threshold(50_000)  # importing JAX and tracing make many objects, and little garbage
    atexit.register(gc.freeze)  # or Python would search them all for cycles as it exits
    signal.signal(signal.SIGPIPE, lambda *_: sys.exit(closed_pipe_code))
    try:
        main(sys.argv[1:])
    except (Exception, KeyboardInterrupt) as error:
        exit_with(error)
    sys.exit(0)


def exit_with(error: BaseException) -> NoReturn:
    if (failure := explain(error)) is None:
        raise error
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    console.note(f"rnn7: {failure}")
    sys.exit(failure.exit_code)
