"""The peculiarities of the JSON that Telegram, Messenger, Instagram, Discord and ChatGPT export."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

from rnn7.data.files import Document
from rnn7.data.readers.cleaning import without_surrogates
from rnn7.data.readers.messages import MEDIA, MEMBER, NOTICE, Message
from rnn7.data.reading import Reading

TELEGRAM = "a Telegram chat"
MESSENGER = "a Messenger chat"  # Instagram's export has the same format
DISCORD = "a Discord chat"
DISCORD_PACKAGE = "Discord's data package"
ONLY_OWN_MESSAGES = "only your own side of each chat"  # why that package is in `unused_files`

DISCORD_MESSAGE_TYPES = ("Default", "Reply", "0", "19")
DISCORD_MENTION_OR_EMOJI = re.compile(r"<@!?(?P<user>\d+)>|<a?(?P<emoji>:\w+:)\d+>")
MESSENGER_MESSAGE_TYPES = ("Generic", "Share", "text", "link", "media")
MESSENGER_NOTICE = re.compile(
    r"(You are now connected on Messenger|Say hi to your new Facebook friend|Liked a message"
    r"|Reacted \S+ to your message|You can now (message|call) and|The (video )?(call|chat) ended"
    r"|This poll is no longer available|.{1,50} poll has multiple updates).*"
)
MESSENGER_ACTION = re.compile(  # such a notice begins with the sender's name, or with "You"
    r"\S+( \S+){0,2} (sent (an attachment|a (photo|link|sticker|video|voice message|GIF|location)"
    r"|a live location)|reacted \S+ to your message|named the group|changed the (chat|group|theme)"
    r"|set (the|your|his|her|their)( own)? (nickname|emoji|quick reaction)|(left|joined) the group"
    r"|(added|removed) .* (to|from) the group|created (the group|a poll)|voted for .* poll"
    r"|(missed|started|joined) (a|the|your) (video )?(call|chat)|unsent a message|waved)\b.*"
)
EDITED = " (edited)"
MAX_SECONDS_TO_EDIT = 15 * 60
MAX_MESSAGES_TO_EDIT = 20
CHATGPT_HIDDEN = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context")


def identify(record: Mapping[str, Any]) -> str | None:
    """Returns the export that a message's record comes from, or None for any other record."""
    keys = record.keys()
    is_encrypted_messenger = keys >= {"senderName", "timestamp", "isUnsent"}
    if keys >= {"sender_name", "timestamp_ms"} or is_encrypted_messenger:
        return MESSENGER
    if record.get("type") in ("message", "service") and keys & {"from", "actor", "date"}:
        return TELEGRAM if "id" in record and "text" in record else None
    if isinstance(record.get("author"), dict) and "timestamp" in record and "content" in record:
        return DISCORD
    return DISCORD_PACKAGE if keys >= {"ID", "Timestamp", "Contents"} else None


def report_if_one_sided(export: str | None, document: Document, reading: Reading) -> None:
    """Records a file of Discord's data package as unused, since it has no replies."""
    if export == DISCORD_PACKAGE:
        reading.report.unused_files[document.path] = ONLY_OWN_MESSAGES


def adjust(message: Message, record: Mapping[str, Any]) -> Message:
    """Corrects a message's text, speaker, role and parent by the conventions of its export.

    A message from a chat app always gets a role here, as a member may well be called "Bot".
    """
    export = identify(record)
    if export is None:
        if _is_hidden_by_chatgpt(record):
            return message._replace(role=NOTICE)
        is_deleted = record.get("deleted") is True or message.text in ("[deleted]", "[removed]")
        return message._replace(role=MEDIA) if is_deleted else message

    text = message.text
    is_notice = False
    parent = None
    if export == MESSENGER:
        text = _fix_mojibake(text)
        speaker = _fix_mojibake(message.speaker or "")
        message = message._replace(text=text, speaker=speaker)
        is_notice = _is_messenger_notice(text, speaker, record)
    elif export == TELEGRAM:
        message = message._replace(speaker=message.speaker or str(record.get("from_id")))
        is_notice = record["type"] == "service"
        parent = record.get("reply_to_message_id")
    elif export == DISCORD:
        message = message._replace(text=_as_discord_shows(text, record.get("mentions")))
        is_notice = record.get("type", "Default") not in DISCORD_MESSAGE_TYPES
        reference = record.get("reference") or record.get("message_reference")
        if isinstance(reference, dict):
            parent = reference.get("messageId") or reference.get("message_id")
    else:
        message = message._replace(speaker="you")

    if is_notice:
        return message._replace(role=NOTICE, parent=None)
    is_unsent = record.get("is_unsent") or record.get("isUnsent")
    if not text.strip() or is_unsent or "forwarded_from" in record:
        return message._replace(role=MEDIA, parent=None)
    return message._replace(role=MEMBER, parent=str(parent) if parent else None)


def apply_edits(messages: list[Message]) -> list[Message]:
    """Puts each edit in the place of its original. Instagram exports the two as two messages."""
    messages = list(messages)
    by_time = sorted(range(len(messages)), key=lambda index: (messages[index].time or 0, -index))
    for position, index in enumerate(by_time):
        edit = messages[index]
        if not edit.text.endswith(EDITED):
            continue
        text = edit.text.removesuffix(EDITED)
        candidates = {
            messages[earlier].text: earlier
            for earlier in by_time[max(position - MAX_MESSAGES_TO_EDIT, 0) : position]
            if (messages[earlier].speaker, messages[earlier].role) == (edit.speaker, edit.role)
            and (edit.time or 0) - (messages[earlier].time or 0) <= MAX_SECONDS_TO_EDIT
        }
        if closest := difflib.get_close_matches(text, candidates, n=1):
            original = candidates[closest[0]]
            messages[original] = messages[original]._replace(text=text)
            messages[index] = edit._replace(role=NOTICE)
        else:
            messages[index] = edit._replace(text=text)
    return messages


def _is_messenger_notice(text: str, speaker: str, record: Mapping[str, Any]) -> bool:
    may_be_action = text.startswith(("You ", speaker.split(" ")[0])) or "share" in record
    return bool(
        (may_be_action and MESSENGER_ACTION.fullmatch(text))
        or MESSENGER_NOTICE.fullmatch(text)
        or record.keys() & {"call_duration", "users"}
        or record.get("type", "Generic") not in MESSENGER_MESSAGE_TYPES
    )


def _is_hidden_by_chatgpt(record: Mapping[str, Any]) -> bool:
    """Detects reasoning, the line "Thought for 4 seconds", and messages that the page hides."""
    content = record.get("content")
    if isinstance(content, dict) and content.get("content_type") in CHATGPT_HIDDEN:
        return True
    metadata = record.get("metadata")
    if not isinstance(metadata, dict):
        return False
    return metadata.get("is_visually_hidden_from_conversation") is True


def _as_discord_shows(text: str, mentions: Any) -> str:
    """Turns `<@123>` back into `@ann`, and `<:wave:456>` into `:wave:`."""
    users = mentions if isinstance(mentions, list) else []
    names = {
        str(user.get("id")): user.get("global_name") or user.get("username") or user.get("name")
        for user in users
        if isinstance(user, dict)
    }

    def shown(match: re.Match[str]) -> str:
        return match["emoji"] or f"@{names.get(match['user']) or 'user'}"

    return without_surrogates(DISCORD_MENTION_OR_EMOJI.sub(shown, text))


def _fix_mojibake(text: str) -> str:
    """Decodes Facebook's text, in which each byte of UTF-8 is written as a character."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return text
