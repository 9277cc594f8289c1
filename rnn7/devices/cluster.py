"""Joins the other processes of a run, and turns their absence into a clear error."""

import os
import re
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import jax

from rnn7.devices.settings import Request
from rnn7.system import console, errors

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
# XLA has no class of error for a broken link, but names the library or service that met it.
LINK = re.compile(r"gloo|[nr]ccl|coordination|heartbeat|GetKeyValue|UNAVAILABLE:|DEADLINE_EX", re.I)


def join(request: Request) -> None:
    assert request.coordinator
    late = errors.Unavailable(
        f"--coordinator {request.coordinator}: not all {request.num_processes} processes arrived "
        f"within {request.peer_timeout} s; start each --processId once, or raise --peerTimeout"
    )
    # JAX aborts the process when its own time runs out, so ours must run out first.
    watchdog = threading.Timer(request.peer_timeout, _leave, [late])
    watchdog.daemon = True
    watchdog.start()
    jax.config.update("jax_enable_preemption_service", False)  # it would take over SIGTERM
    local = request.coordinator.rpartition(":")[0] in LOOPBACK
    jax.distributed.initialize(
        request.coordinator,
        request.num_processes,
        request.process_id,
        cluster_detection_method="deactivate",
        initialization_timeout=request.peer_timeout + 30,
        heartbeat_timeout_seconds=request.peer_timeout,
        coordinator_bind_address=request.coordinator if local else None,
    )
    watchdog.cancel()


@contextmanager
def leaving_on_failure() -> Iterator[None]:
    """A process that fails alone must not wait at exit for the others to say goodbye."""
    try:
        yield
    except (errors.Interrupted, errors.Diverged):
        raise  # all reach these together
    except (Exception, KeyboardInterrupt) as error:
        if jax.process_count() == 1:
            raise
        if failure := errors.explain(error) or _lost_peer(error):
            _leave(failure)
        traceback.print_exception(error)
        os._exit(1)


def _lost_peer(error: BaseException) -> errors.Failure | None:
    if not (isinstance(error, jax.errors.JaxRuntimeError | ValueError) and LINK.search(str(error))):
        return None
    cause = str(error).partition("\n")[0][:200]
    return errors.Unavailable(
        f"lost touch with another process ({cause}); start all again with --resume"
    )


def _leave(failure: errors.Failure) -> NoReturn:
    console.note(f"rnn7: {failure}")
    os._exit(failure.exit_code)
