"""Turns signals into a request to stop, which the training loop checks between updates."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rnn7.system import console
from rnn7.system.errors import Interrupted

DUPLICATE_SECONDS = 0.2  # `timeout` and some shells deliver one Ctrl-C twice.
DELIBERATE = (signal.SIGINT, signal.SIGTERM)  # The others say only that nobody is watching.


@dataclass
class StopRequest:
    """The first signal that was received. A second Ctrl-C raises KeyboardInterrupt."""

    signal_number: int = 0  # 0 until a signal arrives
    received_at: float = 0.0
    outcome: str = ""  # While this is set, a deliberate signal raises at once, and says this.

    def receive(self, number: int, frame: object) -> None:
        if self.outcome and number in DELIBERATE:
            self._interrupt(number)
        if not self.signal_number:
            self.signal_number = number
            self.received_at = time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self.received_at > DUPLICATE_SECONDS:
            raise KeyboardInterrupt

    @contextmanager
    def at_once(self, outcome: str) -> Iterator[None]:
        """Lets Ctrl-C end a block that has nothing to save. `outcome` says what is left to do."""
        self.outcome = outcome
        try:
            if self.signal_number in DELIBERATE:
                self._interrupt(self.signal_number)
            yield
        finally:
            self.outcome = ""

    def _interrupt(self, number: int) -> None:
        outcome, self.outcome = self.outcome, ""  # A duplicate must not interrupt the clean-up.
        self.signal_number, self.received_at = number, time.monotonic()
        raise Interrupted(number, outcome)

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
