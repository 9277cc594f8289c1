"""What is particular to the JSON of Telegram, Messenger and Discord."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from data.readers.reading import MEDIA, NOTICE, Message

TELEGRAM, MESSENGER, DISCORD = "a Telegram chat", "a Messenger chat", "a Discord chat"
DISCORD_PACKAGE = "Discord's data package, which holds only your own side of each chat"
DISCORD_SPEECH = ("Default", "Reply", "0", "19")
MESSENGER_NOTICE = re.compile(
    r"(You are now connected on Messenger|Say hi to your new Facebook friend|Liked a message"
    r"|Reacted \S+ to your message|You can now (message|call) and|The (video )?(call|chat) ended).*"
)
MESSENGER_DEED = re.compile(  # after the sender's name, or "You"
    r"\S+( \S+){0,2} (sent (an attachment|a (photo|link|sticker|video|voice message|GIF|location)"
    r"|a live location)|reacted \S+ to your message|named the group|changed the (chat|group|theme)"
    r"|set (the|your|his|her|their)( own)? (nickname|emoji|quick reaction)|left the group"
    r"|(added|removed) .* (to|from) the group|created the group"
    r"|(missed|started|joined) (a|the|your) (video )?(call|chat)|unsent a message|waved)\b.*"
)


def name_of(record: Mapping[str, Any]) -> str | None:
    """The export that a message is from, if it is from one."""
    if "sender_name" in record and "timestamp_ms" in record:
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
        return message._replace(role=MEDIA) if record.get("deleted") is True else message
    if name == MESSENGER:
        text, speaker = _repaired(text), _repaired(message.speaker or "")
        message = message._replace(text=text, speaker=speaker)
        deed = text.startswith(("You ", speaker.split(" ")[0])) and MESSENGER_DEED.fullmatch(text)
        notice = bool(deed or MESSENGER_NOTICE.fullmatch(text)) or "call_duration" in record
        notice |= record.get("type", "Generic") not in ("Generic", "Share")
    elif name == TELEGRAM:
        notice, parent = record["type"] == "service", record.get("reply_to_message_id")
        message = message._replace(speaker=message.speaker or str(record.get("from_id")))
    elif name == DISCORD:
        notice = record.get("type", "Default") not in DISCORD_SPEECH
        reference = record.get("reference") or record.get("message_reference")
        if isinstance(reference, dict):
            parent = reference.get("messageId") or reference.get("message_id")
    else:
        notice, message = False, message._replace(speaker="you")
    unsaid = not text.strip() or record.get("is_unsent") or "forwarded_from" in record
    role = NOTICE if notice else MEDIA if unsaid else "member"
    return message._replace(role=role, parent=str(parent) if parent and role == "member" else None)


def _repaired(text: str) -> str:
    """Facebook writes each byte of UTF-8 as if it were a character."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text
