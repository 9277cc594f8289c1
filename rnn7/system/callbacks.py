"""The callback through which a calling program or a notebook follows a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


class Callback:
    """The default callback, which the scripts use: it does nothing, and shows all output."""

    wants_results = True  # whether `console.say` prints
    wants_notes = True  # whether `console.note` prints
    wants_bars = True  # whether training shows its progress bar

    def on_note(self, text: str) -> None:
        """Receives every note, whether or not the console shows it."""

    def on_cautions(self, cautions: list[str]) -> None:
        """Receives what a reader skipped or warned of, which the notes also say."""

    def on_update(self, step: int, last_step: int, loss: float | None) -> None:
        """Is called after each group of updates, with the mean loss of the epoch so far."""

    def on_epoch_end(self, record: dict[str, Any]) -> None:
        """Is called after each epoch, with its record in metrics.jsonl."""


_current = ContextVar("callback", default=Callback())  # noqa: B039 (it has no state)


def current() -> Callback:
    return _current.get()


@contextmanager
def using(callback: Callback) -> Iterator[None]:
    """Makes `callback` the current one for the duration of the block, in this thread only."""
    token = _current.set(callback)
    try:
        yield
    finally:
        _current.reset(token)
