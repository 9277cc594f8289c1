"""What is particular to the JSON of Telegram, Messenger, Instagram, Discord and ChatGPT."""

import difflib
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rnn7.data.readers.messages import MEDIA, NOTICE, Message

TELEGRAM, MESSENGER, DISCORD = "a Telegram chat", "a Messenger chat", "a Discord chat"
DISCORD_PACKAGE = "Discord's data package, which holds only your own side of each chat"
DISCORD_SPEECH = ("Default", "Reply", "0", "19")
DISCORD_CODE = re.compile(r"<@!?(?P<user>\d+)>|<a?(?P<emoji>:\w+:)\d+>")
MESSENGER_SPEECH = ("Generic", "Share", "text", "link", "media")
MESSENGER_NOTICE = re.compile(
    r"(You are now connected on Messenger|Say hi to your new Facebook friend|Liked a message"
    r"|Reacted \S+ to your message|You can now (message|call) and|The (video )?(call|chat) ended"
    r"|This poll is no longer available|.{1,50} poll has multiple updates).*"
)
MESSENGER_DEED = re.compile(  # after the sender's name, or "You"
    r"\S+( \S+){0,2} (sent (an attachment|a (photo|link|sticker|video|voice message|GIF|location)"
    r"|a live location)|reacted \S+ to your message|named the group|changed the (chat|group|theme)"
    r"|set (the|your|his|her|their)( own)? (nickname|emoji|quick reaction)|(left|joined) the group"
    r"|(added|removed) .* (to|from) the group|created (the group|a poll)|voted for .* poll"
    r"|(missed|started|joined) (a|the|your) (video )?(call|chat)|unsent a message|waved)\b.*"
)
EDITED = " (edited)"
EDIT_SECONDS, EDIT_MESSAGES = 15 * 60, 20  # how far back the first wording may be
CHATGPT_UNSAID = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context")


def name_of(record: Mapping[str, Any]) -> str | None:
    """The export that a message is from, if it is from one."""
    keys = record.keys()  # encrypted chats are exported with the second spelling
    if keys >= {"sender_name", "timestamp_ms"} or keys >= {"senderName", "timestamp", "isUnsent"}:
        return MESSENGER
    if record.get("type") in ("message", "service") and record.keys() & {"from", "actor", "date"}:
        return TELEGRAM if "id" in record and "text" in record else None
    if isinstance(record.get("author"), dict) and "timestamp" in record and "content" in record:
        return DISCORD
    return DISCORD_PACKAGE if record.keys() >= {"ID", "Timestamp", "Contents"} else None


def amended(message: Message, record: Mapping[str, Any]) -> Message:
    """In an export a name is only a name, so the role is always settled here."""
    name, parent, text = name_of(record), None, message.text
    if name is None:
        if _is_unsaid_by_chatgpt(record):
            return message._replace(role=NOTICE)
        deleted = record.get("deleted") is True or text in ("[deleted]", "[removed]")
        return message._replace(role=MEDIA) if deleted else message
    if name == MESSENGER:
        text, speaker = _repaired(text), _repaired(message.speaker or "")
        message = message._replace(text=text, speaker=speaker)
        by_name = text.startswith(("You ", speaker.split(" ")[0])) or "share" in record
        notice = bool(
            (by_name and MESSENGER_DEED.fullmatch(text))
            or MESSENGER_NOTICE.fullmatch(text)
            or record.keys() & {"call_duration", "users"}
            or record.get("type", "Generic") not in MESSENGER_SPEECH
        )
    elif name == TELEGRAM:
        notice, parent = record["type"] == "service", record.get("reply_to_message_id")
        message = message._replace(speaker=message.speaker or str(record.get("from_id")))
    elif name == DISCORD:
        notice = record.get("type", "Default") not in DISCORD_SPEECH
        message = message._replace(text=_as_shown(text, record.get("mentions")))
        reference = record.get("reference") or record.get("message_reference")
        if isinstance(reference, dict):
            parent = reference.get("messageId") or reference.get("message_id")
    else:
        notice, message = False, message._replace(speaker="you")
    unsent = record.get("is_unsent") or record.get("isUnsent")
    unsaid = not text.strip() or unsent or "forwarded_from" in record
    role = NOTICE if notice else MEDIA if unsaid else "member"
    return message._replace(role=role, parent=str(parent) if parent and role == "member" else None)


def with_edits(messages: list[Message]) -> list[Message]:
    """Instagram keeps a message's first wording, and adds the edit as a later message."""
    messages = list(messages)
    order = sorted(range(len(messages)), key=lambda index: (messages[index].time or 0, -index))
    for place, index in enumerate(order):
        edit = messages[index]
        if not edit.text.endswith(EDITED):
            continue
        text = edit.text.removesuffix(EDITED)
        earlier = {
            messages[each].text: each
            for each in order[max(place - EDIT_MESSAGES, 0) : place]
            if (messages[each].speaker, messages[each].role) == (edit.speaker, edit.role)
            and (edit.time or 0) - (messages[each].time or 0) <= EDIT_SECONDS
        }
        messages[index] = edit._replace(text=text)
        for wording in difflib.get_close_matches(text, earlier, n=1):
            messages[earlier[wording]] = messages[earlier[wording]]._replace(text=text)
            messages[index] = edit._replace(role=NOTICE)
    return messages


def _is_unsaid_by_chatgpt(record: Mapping[str, Any]) -> bool:
    """Its reasoning, the line "Thought for 4 seconds", and what the page hides."""
    content, about = record.get("content"), record.get("metadata")
    if isinstance(content, dict) and content.get("content_type") in CHATGPT_UNSAID:
        return True
    return isinstance(about, dict) and about.get("is_visually_hidden_from_conversation") is True


def _as_shown(text: str, mentions: Any) -> str:
    """Discord stores `@ann` as `<@123>`, and `:wave:` as `<:wave:456>`."""
    users = mentions if isinstance(mentions, list) else []
    names = {
        str(each.get("id")): each.get("global_name") or each.get("username") or each.get("name")
        for each in users
        if isinstance(each, dict)
    }
    shown = DISCORD_CODE.sub(lambda it: it["emoji"] or f"@{names.get(it['user']) or 'user'}", text)
    return shown.encode(errors="ignore").decode()


def _repaired(text: str) -> str:
    """Facebook writes each byte of UTF-8 as if it were a character."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text
