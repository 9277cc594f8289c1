"""Who follows a run besides the console: a program that calls it, or a notebook."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Audience:
    """A script's, which reads the console and nothing else."""

    wants_results = wants_notes = wants_bars = True

    def noted(self, text: str) -> None:
        """Whether or not it wants the console to show it."""

    def updated(self, step: int, last_step: int, loss: float | None) -> None:
        """After each dispatch. `loss` is the epoch's so far."""

    def epoch_ended(self, record: dict[str, Any]) -> None:
        """With its line of metrics.jsonl."""


_audience = ContextVar("audience", default=Audience())  # noqa: B039 (it has no state)


def current() -> Audience:
    return _audience.get()


@contextmanager
def present(audience: Audience) -> Iterator[None]:
    """For this thread alone."""
    token = _audience.set(audience)
    try:
        yield
    finally:
        _audience.reset(token)
