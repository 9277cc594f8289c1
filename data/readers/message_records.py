"""Reads records that each hold one message, whether they are JSON objects or a table's rows."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from rnn7.data.readers import exports, pair_columns
from rnn7.data.readers.cleaning import without_surrogates
from rnn7.data.readers.messages import (
    CHAT_PAUSE,
    NO_PARENT,
    TOOL,
    Conversation,
    Message,
    assign_roles,
)
from rnn7.data.reading import Reading

# The usual keys, reduced to their lower-case letters. Each list has the surest first.
TEXT_KEYS = (
    "content text value utterance message msg body contents line sentence parts dialogue "
    "messagetext utterancetext linetext spokenwords"
).split()
DIALOG_SPEAKER_KEYS = (
    "role speaker from sender sendername character speakerid speakeridx speakername senderid "
    "participant interlocutor agent charactername rawcharactertext"
).split()
AUTHOR_KEYS = "author authorid user username userid name person who actor".split()
CONVERSATION_KEYS = [
    f"{noun}{suffix}"
    for suffix in ("id", "idx", "no", "num", "number", "")
    for noun in "conversation conv convo dialogue dialog chat thread session scene episode".split()
]
ORDER_KEYS = [
    f"{noun}{suffix}"
    for noun in ("turn", "utterance")
    for suffix in ("id", "idx", "index", "no", "num", "number")
] + ["turn", "order", "position", "seq"]
TIME_KEYS = "timestampms dateunixtime timestamp createdat createtime datetime date time".split()
ID_KEYS = "id messageid tweetid".split()
PARENT_KEYS = "replyto parentid inreplyto inresponsetotweetid parent".split()
# These always separate conversations: scene 1 of one episode is not scene 1 of the next.
SECTION_KEY = re.compile(r"(season|episode|scene|folder)(id|no|num|number)?")
# These separate conversations that have no id, but do not show that records are messages.
VENUE_KEY = re.compile(r"(channel|room|ticket|case|call|meeting|interview|transcript|movie)(id|no)")

SPEAKER_TYPES = ("human", "ai", "system", "tool", "user", "assistant", "bot")
SPEAKER_NAME_KEYS = ("role", "nickname", "global_name", "name", "username", "id")
TOOL_TYPES = ("tool_use", "tool_result", "tool_call", "function_call", "function_call_output")
TOOL_KEYS = ("functionCall", "functionResponse")
NON_TEXT_TYPES = (*TOOL_TYPES, "reasoning", "thinking", "image", "image_url", "audio", "video")
INLINE_TOOL_CALL = re.compile(r"<tool_call>.*?(</tool_call>|\Z)", re.DOTALL)
TOOL_TAG = re.compile(r"\s*<(tool_call|function_?call|tool_response)>")
MAX_UNIX_SECONDS = 1e11  # a larger time is in milliseconds


class MessageKeys(NamedTuple):
    """The keys under which a record holds each part of a message."""

    text: str | None = None
    speaker: str | None = None
    conversation: str | None = None
    order: str | None = None
    time: str | None = None
    id: str | None = None
    parent: str | None = None

    def imply_conversation(self) -> bool:
        """Tells whether such records can only be turns of a dialog, and not posts or quotations."""
        has_speaker = _letters(self.speaker or "") in DIALOG_SPEAKER_KEYS
        return bool(self.text and (has_speaker or self.conversation or (self.id and self.parent)))


@lru_cache(maxsize=1024)
def keys_of(names: tuple[str, ...]) -> MessageKeys:
    """Assigns a record's keys to the parts of a message. No key is assigned twice."""
    unassigned = {_letters(name): name for name in reversed(names)}

    def take(usual_keys: list[str]) -> str | None:
        return next((unassigned.pop(key) for key in usual_keys if key in unassigned), None)

    return MessageKeys(
        text=take(TEXT_KEYS),
        speaker=take(DIALOG_SPEAKER_KEYS + AUTHOR_KEYS),
        conversation=take(CONVERSATION_KEYS),
        order=take(ORDER_KEYS),
        time=take(TIME_KEYS),
        id=take(ID_KEYS),
        parent=take(PARENT_KEYS),
    )


@lru_cache(maxsize=1024)
def _grouping_keys(names: tuple[str, ...], conversation_key: str | None) -> tuple[str, ...]:
    """Returns the keys whose values together identify a conversation."""
    return tuple(
        name
        for name in sorted(names)
        if name == conversation_key
        or SECTION_KEY.fullmatch(_letters(name))
        or (not conversation_key and VENUE_KEY.fullmatch(_letters(name)))
    )


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def is_message(record: Any) -> bool:
    """Tells whether a record is a single message, and not a pair or a whole conversation."""
    if not isinstance(record, dict):
        return False
    if exports.identify(record):
        return True
    keys = keys_of(tuple(record))
    if not keys.text or is_message_list(record[keys.text]):
        return "role" in record and not any(map(is_message_list, record.values()))
    # The key `agent` may hold a speaker or a reply. A speaker's name has no spaces or full stop.
    speaker_is_a_name = re.fullmatch(r"[\w-]+", str(record.get(keys.speaker)))
    excluded = (keys.parent, keys.speaker) if speaker_is_a_name else (keys.parent,)
    names = [name for name in record if name not in excluded and not is_message_list(record[name])]
    if pair_columns.by_usual_names(names):
        return False
    return bool(keys.speaker or keys.imply_conversation() or _speaker_from_type(record))


def is_message_list(value: Any) -> bool:
    """Tells whether a value is a list of messages with speakers, and not the parts of one."""
    first = value[0] if isinstance(value, list) and value else None
    if not isinstance(first, dict):
        return isinstance(first, list) and is_message_list(first)
    keys = keys_of(tuple(first))
    return bool(keys.speaker and keys.text) and first.get("type") not in TOOL_TYPES


def to_message(record: Mapping[str, Any], keys: MessageKeys | None = None) -> Message:
    keys = keys or keys_of(tuple(record))
    content = record.get(keys.text or "")
    text = text_of(content)
    is_tool_call = _is_tool_call(record, content, text)
    parent = None
    if keys.id and keys.parent in record:
        parent = _parse_id(record.get(keys.parent or "")) or NO_PARENT
    message = Message(
        text if is_tool_call else INLINE_TOOL_CALL.sub(" ", text),
        speaker=_speaker(record, keys),
        role=TOOL if is_tool_call else None,
        id=_parse_id(record.get(keys.id or "")),
        parent=parent,
        time=_parse_time(record.get(keys.order or keys.time or "")),
        weight=0 if str(record.get("weight")) in ("0", "0.0", "False") else 1,
    )
    return exports.adjust(message, record)


def to_conversations(
    records: Iterable[tuple[str, Mapping[str, Any]]],
    reading: Reading,
    given_keys: MessageKeys | None = None,
) -> Iterator[Conversation]:
    """Groups records, each with its origin, into conversations. They may come in any order."""
    ongoing: dict[tuple[str, ...], Conversation] = {}
    finished = []
    export = None
    for origin, record in records:
        keys = given_keys or keys_of(tuple(record))
        message = to_message(record, keys)
        grouping_keys = _grouping_keys(tuple(record), keys.conversation)
        group = tuple(filter(None, (text_of(record[key]) for key in grouping_keys)))
        if keys.order and not keys.conversation and group in ongoing:
            earlier = ongoing[group].messages
            numbering_restarts = message.time == earlier[0].time
            if numbering_restarts and message.time != earlier[-1].time:
                finished.append(ongoing.pop(group))
        if group not in ongoing:
            is_chat = not keys.conversation and not keys.order
            ongoing[group] = Conversation([], origin, CHAT_PAUSE if is_chat else None)
            export = exports.identify(record)
            if not export:
                used_keys = (*keys, *grouping_keys, "weight")
                reading.report.skip_columns(key for key in record if key not in used_keys)
        ongoing[group].messages.append(message)
    for conversation in (*finished, *ongoing.values()):
        messages = conversation.messages
        if export == exports.MESSENGER:
            messages = exports.apply_edits(messages)
        yield conversation._replace(messages=assign_roles(_ignore_empty_parents(messages)))


def _ignore_empty_parents(messages: list[Message]) -> list[Message]:
    """Makes each message answer the previous one, if the parent column is empty throughout."""
    if any(message.parent for message in messages):
        return messages
    return [
        message._replace(parent=None) if message.parent == NO_PARENT else message
        for message in messages
    ]


def text_of(value: Any) -> str:
    """Returns the text of a string, a number, an object with a text key, or a list of parts."""
    for _ in range(2):  # a message's content may itself be an object, as ChatGPT's is
        if isinstance(value, dict):
            value = value.get(keys_of(tuple(value)).text)
    if isinstance(value, list):
        types = {str(part.get("type")) if isinstance(part, dict) else None for part in value}
        # Telegram cuts a sentence into parts wherever its style changes, even within a word.
        is_styled_text = len(types) > 1 and (None in types or "plain" in types)
        texts = [text for text in map(_part_text, value) if isinstance(text, str)]
        value = "".join(texts) if is_styled_text else " ".join(texts)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    return without_surrogates(value) if isinstance(value, str) else ""


def _part_text(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if part.get("type") in NON_TEXT_TYPES:
        return None
    content = part.get("content") if part.get("type") == "text" else None
    return part.get("text", part.get("value", content))


def _speaker(record: Mapping[str, Any], keys: MessageKeys) -> str | None:
    speaker = record.get(keys.speaker or "")
    if speaker in (None, ""):
        return _speaker_from_type(record)
    if isinstance(speaker, dict):
        speaker = next((speaker[key] for key in SPEAKER_NAME_KEYS if speaker.get(key)), None)
    return text_of(speaker).strip() or None


def _speaker_from_type(record: Mapping[str, Any]) -> str | None:
    return record["type"] if record.get("type") in SPEAKER_TYPES else None


def _is_tool_call(record: Mapping[str, Any], content: Any, text: str) -> bool:
    """Tells whether a message is a tool's call or result, and has nothing for a person to read."""
    has_tool_part = isinstance(content, list) and any(
        isinstance(part, dict) and (part.get("type") in TOOL_TYPES or part.keys() & TOOL_KEYS)
        for part in content
    )
    has_call = record.get("tool_calls") or record.get("function_call") or has_tool_part
    is_addressed_to_a_tool = record.get("recipient") not in (None, "all") and "author" in record
    return bool(
        (has_call and not text.strip())
        or TOOL_TAG.match(text)
        or is_addressed_to_a_tool
        or record.get("type") in TOOL_TYPES
    )


def _parse_id(value: Any) -> str | None:
    """Drops Reddit's prefix `t1_`, and the `.0` that pandas adds in a column with empty cells."""
    return re.sub(r"^t[13]_|\.0$", "", text_of(value)) or None


def _parse_time(value: Any) -> float | None:
    """Returns seconds, from a datetime, an ISO date, or Unix time in seconds or milliseconds."""
    try:
        if not isinstance(value, datetime):
            text = text_of(value)
            if re.fullmatch(r"[\d.]+", text):
                number = float(text)
                return number / 1000 if number > MAX_UNIX_SECONDS else number
            value = datetime.fromisoformat(text)
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    except ValueError:
        return None
