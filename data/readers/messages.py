"""The messages and conversations that every dialog reader yields, and their speakers' roles."""

from collections.abc import Iterable
from typing import NamedTuple

USER = "user"
ASSISTANT = "assistant"
MEMBER = "member"  # a person in a chat app, whose name says nothing about their role
MISSING = "missing"  # a placeholder for a message that has been reported as missing
# Messages with these roles are skipped. Each role is also the reason that the report gives.
SYSTEM = "system prompt"
TOOL = "tool call or result"
NOTICE = "notice"
MEDIA = "attachment, or deleted or forwarded message"
SKIPPED_ROLES = SYSTEM, TOOL, NOTICE, MEDIA

NO_PARENT = ""  # the parent of a message that starts a thread
CHAT_PAUSE = 6 * 3600  # seconds

USER_NAMES = set("user human prompter customer client usr patient you q question prompt".split())
ASSISTANT_NAMES = set("assistant gpt chatgpt chatbot bot".split())
# These name an assistant only in a conversation that also has a user.
RESPONDER_NAMES = set("ai model agent support operator bing bard claude a answer response".split())
SYSTEM_NAMES = set("system sys developer".split())
TOOL_NAMES = set(
    "tool function ipython observation function_call function_response function_result "
    "tool_call tool_calls tool_response tool_result".split()
)
ROLE_NAMES = USER_NAMES | ASSISTANT_NAMES | RESPONDER_NAMES | SYSTEM_NAMES | TOOL_NAMES


class Message(NamedTuple):
    text: str
    speaker: str | None = None
    role: str | None = None
    id: str | None = None
    parent: str | None = None  # the id that it answers; None means the previous message
    time: float | None = None  # seconds, or any number that gives the order
    weight: int = 1  # 0 allows it in a prompt, but not as a reply to be learnt


class Conversation(NamedTuple):
    messages: list[Message]
    origin: str  # the file and line, for the report
    cut_at_pause: float | None = None  # a long conversation is cut at a pause of so many seconds
    whole_turns: bool = False  # one speaker's consecutive messages are not to be joined


def conversation_of(texts: Iterable[str], origin: str) -> Conversation:
    """Makes a conversation without speakers, in which each text answers the previous one."""
    return Conversation([Message(text) for text in texts], origin)


def assign_roles(messages: list[Message]) -> list[Message]:
    """Gives each message that has no role the one that its speaker's name implies, if any."""
    names = [(message.speaker or "").lower() for message in messages]
    users = USER_NAMES.intersection(names)
    assistants = set(ASSISTANT_NAMES)
    if users:
        assistants |= RESPONDER_NAMES
        if "q" not in users:  # `A` means the answer only beside `Q`
            assistants.remove("a")
        if set(names) <= USER_NAMES | SYSTEM_NAMES | TOOL_NAMES:
            # In task-oriented corpora it is the `system` that answers the user.
            first_user_turn = min(map(names.index, users))
            assistants |= {"system", "sys"}.intersection(names[first_user_turn:])
    roles = dict.fromkeys(SYSTEM_NAMES, SYSTEM) | dict.fromkeys(TOOL_NAMES, TOOL)
    roles |= dict.fromkeys(users, USER) | dict.fromkeys(assistants, ASSISTANT)
    return [
        message._replace(role=roles[name]) if name in roles and not message.role else message
        for message, name in zip(messages, names, strict=True)
    ]
