"""What every reader of dialogs yields."""

from collections.abc import Iterable
from typing import NamedTuple

USER, ASSISTANT = "user", "assistant"
# The roles of what nobody said to anybody. Each is also the cause that the report gives.
SYSTEM, TOOL, NOTICE, MEDIA = ASIDES = (
    "system prompt",
    "tool call or result",
    "notice",
    "attachment, or deleted or forwarded message",
)
MISSING = "missing"  # stands where a message should be, and has been reported
NO_PARENT = ""
CHAT_PAUSE = 6 * 3600


class Message(NamedTuple):
    text: str
    speaker: str | None = None
    role: str | None = None
    id: str | None = None
    parent: str | None = None  # the id that it answers; None for the message before it
    time: float | None = None  # in seconds, or any number that gives the order
    weight: int = 1  # 0: it may stand in a prompt, but is not learnt as a reply


class Conversation(NamedTuple):
    messages: list[Message]
    origin: str
    pause: float | None = None  # the seconds of silence at which a long one may be cut
    in_turns: bool = False  # each message is a whole turn, even if a speaker has two in a row


def turns(texts: Iterable[str], origin: str) -> Conversation:
    """Of texts with no speakers, each the reply to the one before."""
    return Conversation(list(map(Message, texts)), origin)
