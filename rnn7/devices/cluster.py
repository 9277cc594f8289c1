"""Connects the processes of a distributed run, and reports a missing or dead one clearly."""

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
GRACE_SECONDS = 30
# XLA has no exception class for a lost connection, but its message names the library or service.
CONNECTION_ERROR = re.compile(
    r"gloo|[nr]ccl|coordination|heartbeat|GetKeyValue|UNAVAILABLE:|DEADLINE_EX", re.IGNORECASE
)


def join(request: Request) -> None:
    """Waits for all processes to connect to the coordinator, or exits after --peerTimeout."""
    assert request.coordinator
    timed_out = errors.Unavailable(
        f"--coordinator {request.coordinator}: not all {request.num_processes} processes arrived "
        f"within {request.peer_timeout} s; start each --processId once, or raise --peerTimeout"
    )
    # JAX aborts the process when its own timeout expires, so ours must expire first.
    watchdog = threading.Timer(request.peer_timeout, _exit_now, [timed_out])
    watchdog.daemon = True
    watchdog.start()
    jax.config.update("jax_enable_preemption_service", False)  # It would take over SIGTERM.
    is_loopback = request.coordinator.rpartition(":")[0] in LOOPBACK
    jax.distributed.initialize(
        request.coordinator,
        request.num_processes,
        request.process_id,
        cluster_detection_method="deactivate",
        initialization_timeout=request.peer_timeout + GRACE_SECONDS,
        heartbeat_timeout_seconds=request.peer_timeout,
        coordinator_bind_address=request.coordinator if is_loopback else None,
    )
    watchdog.cancel()


@contextmanager
def exiting_on_failure() -> Iterator[None]:
    """Exits at once if this process alone fails, because a normal exit waits for the others."""
    try:
        yield
    except (errors.Interrupted, errors.Diverged):
        raise  # All processes raise these together.
    except (Exception, KeyboardInterrupt) as error:
        if jax.process_count() == 1:
            raise
        if failure := errors.explain(error) or _explain_lost_peer(error):
            _exit_now(failure)
        traceback.print_exception(error)
        os._exit(1)


def _explain_lost_peer(error: BaseException) -> errors.Failure | None:
    is_from_xla = isinstance(error, jax.errors.JaxRuntimeError | ValueError)
    if not (is_from_xla and CONNECTION_ERROR.search(str(error))):
        return None
    return errors.Unavailable(
        f"lost the connection to another process ({errors.first_line(str(error))}); "
        "start all of them again with --resume"
    )


def _exit_now(failure: errors.Failure) -> NoReturn:
    console.note(f"rnn7: {failure}")
    os._exit(failure.exit_code)
