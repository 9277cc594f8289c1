"""What the first release's readers yield."""

from typing import NamedTuple

from data.reading import Reading, at

__all__ = ["Conversation", "Reading", "at"]


class Conversation(NamedTuple):
    """Each turn replies to the one before it. None is a gap, which no pair spans."""

    turns: list[str | None]
    origin: str
