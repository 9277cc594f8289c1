"""What is particular to the JSON of Telegram, Messenger and Discord."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from data.readers.messages import MEDIA, NOTICE, Message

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
