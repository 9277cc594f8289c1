"""Turns signals into a request to stop, which the loop obeys between updates."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rnn7.system import console

ECHO_SECONDS = 0.2  # `timeout` and some shells deliver one Ctrl-C twice


@dataclass
class StopRequest:
    signal_number: int = 0
    since: float = 0.0

    def receive(self, number: int, frame: object) -> None:
        if not self.signal_number:
            self.signal_number, self.since = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self.since > ECHO_SECONDS:
            raise KeyboardInterrupt

    def announce(self) -> None:
        if self.signal_number == signal.SIGINT:
            console.note("Saving. Press Ctrl-C again to stop without it.")


@contextmanager
def catching_signals() -> Iterator[StopRequest]:
    request = StopRequest()
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # which is what `nohup` asks for
        numbers.append(signal.SIGHUP)
    earlier = {number: signal.signal(number, request.receive) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
