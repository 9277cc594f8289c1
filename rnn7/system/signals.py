"""Turns signals into a request to stop, which the training loop checks between updates."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rnn7.system import console

DUPLICATE_SECONDS = 0.2  # `timeout` and some shells deliver one Ctrl-C twice.


@dataclass
class StopRequest:
    """The first signal that was received. A second Ctrl-C raises KeyboardInterrupt."""

    signal_number: int = 0  # 0 until a signal arrives
    received_at: float = 0.0

    def receive(self, number: int, frame: object) -> None:
        if not self.signal_number:
            self.signal_number = number
            self.received_at = time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self.received_at > DUPLICATE_SECONDS:
            raise KeyboardInterrupt

    def announce(self) -> None:
        if self.signal_number == signal.SIGINT:
            console.note("Saving. Press Ctrl-C again to stop without saving.")


@contextmanager
def catching_signals() -> Iterator[StopRequest]:
    """Records signals in a StopRequest during the block, instead of ending the process."""
    request = StopRequest()
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under `nohup`, it must stay ignored.
        numbers.append(signal.SIGHUP)
    previous_handlers = {number: signal.signal(number, request.receive) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
