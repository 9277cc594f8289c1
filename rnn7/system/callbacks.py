"""Who follows a run besides the console: a program that calls it, or a notebook."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Callback:
    """A script's, which reads the console and nothing else."""

    wants_results = wants_notes = wants_bars = True

    def noted(self, text: str) -> None:
        """Whether or not it wants the console to show it."""

    def updated(self, step: int, last_step: int, loss: float | None) -> None:
        """After each dispatch. `loss` is the epoch's so far."""

    def epoch_ended(self, record: dict[str, Any]) -> None:
        """With its line of metrics.jsonl."""


_audience = ContextVar("audience", default=Callback())  # noqa: B039 (it has no state)


def current() -> Callback:
    return _audience.get()


@contextmanager
def using(callback: Callback) -> Iterator[None]:
    """For this thread alone."""
    token = _audience.set(callback)
    try:
        yield
    finally:
        _audience.reset(token)
