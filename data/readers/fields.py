"""A record that is one message, whether a JSON object or a row of a table."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from data.readers import columns, exports, roles
from data.readers.reading import CHAT_PAUSE, NO_PARENT, TOOL, Conversation, Message, Reading

# Names in lower case, with only their letters. Each list has the surest first.
TEXTS = (
    "content text value utterance message msg body contents line sentence parts dialogue".split()
)
SURE_SPEAKERS = (
    "role speaker from sender sendername character speakerid speakeridx speakername senderid "
    "participant interlocutor agent"
).split()
SPEAKERS = SURE_SPEAKERS + "author authorid user username userid name person who actor".split()
CONVERSATIONS = [
    f"{thing}{suffix}"
    for suffix in ("id", "idx", "no", "num", "number", "")
    for thing in "conversation conv convo dialogue dialog chat thread session scene episode".split()
]
ORDERS = [
    f"{thing}{suffix}"
    for thing in ("turn", "utterance")
    for suffix in ("id", "idx", "index", "no", "num", "number")
] + ["turn", "order", "position", "seq"]
TIMES = "timestampms dateunixtime timestamp createdat createtime datetime date time".split()
IDS = "id messageid tweetid".split()
PARENTS = "replyto parentid inreplyto inresponsetotweetid parent".split()
TOOL_PARTS = ("tool_use", "tool_result", "tool_call")
UNSPOKEN_PARTS = (*TOOL_PARTS, "reasoning", "thinking", "image", "image_url", "audio", "video")


class Fields(NamedTuple):
    """A record's own names for the parts of a message."""

    text: str | None
    speaker: str | None
    conversation: str | None
    order: str | None
    time: str | None
    id: str | None
    parent: str | None


@lru_cache(maxsize=1024)
def fields_of(names: tuple[str, ...]) -> Fields:
    plain = {re.sub("[^a-z]", "", name.lower()): name for name in reversed(names)}
    lists = (TEXTS, SPEAKERS, CONVERSATIONS, ORDERS, TIMES, IDS, PARENTS)
    return Fields(
        *(next((plain.pop(each) for each in choices if each in plain), None) for choices in lists)
    )


def is_sure(fields: Fields) -> bool:
    """Whether such records can only be the turns of conversations, and not posts or quotations."""
    sure = fields.speaker and re.sub("[^a-z]", "", fields.speaker.lower()) in SURE_SPEAKERS
    return bool(fields.text and (sure or fields.conversation or (fields.id and fields.parent)))


def is_message(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    if exports.name_of(record):
        return True
    fields = fields_of(tuple(record))
    if not fields.text or is_nest(record[fields.text]):
        return "role" in record and not any(map(is_nest, record.values()))
    # An `agent` may be who speaks or what is answered; a name has no spaces or full stop.
    named = re.fullmatch(r"[\w-]+", str(record.get(fields.speaker)))
    others = [
        name for name in record if name != fields.parent and (name != fields.speaker or not named)
    ]
    is_pair = columns.find([name for name in others if not is_nest(record[name])], Reading())
    return not is_pair and bool(fields.speaker or is_sure(fields) or _typed(record))


def is_nest(value: Any) -> bool:
    """Whether it is a list of messages with their speakers, and not the parts of one."""
    first = value[0] if isinstance(value, list) and value else None
    if not isinstance(first, dict):
        return isinstance(first, list) and is_nest(first)
    fields = fields_of(tuple(first))
    return bool(fields.speaker and fields.text) and first.get("type") not in TOOL_PARTS


def message(record: Mapping[str, Any], fields: Fields | None = None) -> Message:
    fields = fields or fields_of(tuple(record))
    content, who = record.get(fields.text or ""), record.get(fields.speaker or "") or _typed(record)
    if isinstance(who, dict):
        names = ("role", "nickname", "global_name", "name", "username", "id")
        who = next(filter(None, map(who.get, names)), None)
    text = text_of(content)
    calls = record.get("tool_calls") or record.get("function_call") or _has_tool_parts(content)
    found = Message(
        text,
        None if who is None else text_of(who).strip() or None,
        TOOL if (calls and not text.strip()) or _is_call(record, text) else None,
        _id(record.get(fields.id or "")),
        (_id(record.get(fields.parent or "")) or NO_PARENT)
        if fields.id and fields.parent in record
        else None,
        _time(record.get(fields.order or fields.time or "")),
        int(text_of(record.get("weight")) not in ("0", "0.0")),
    )
    return exports.amended(found, record)


def gathered(
    records: Iterable[tuple[str, Mapping[str, Any]]], reading: Reading, fields: Fields | None = None
) -> Iterator[Conversation]:
    """The conversations among messages, which may stand in any order, each with its origin."""
    groups: dict[str, Conversation] = {}
    for origin, record in records:
        own = fields or fields_of(tuple(record))
        key = text_of(record.get(own.conversation or ""))
        if key not in groups:
            is_chat = not own.conversation and not own.order
            groups[key] = Conversation([], origin, CHAT_PAUSE if is_chat else None)
            if not exports.name_of(record):
                reading.leave_columns(name for name in record if name not in (*own, "weight"))
        groups[key].messages.append(message(record, own))
    for each in groups.values():
        yield each._replace(messages=roles.with_roles(_linked(each.messages)))


def text_of(value: Any) -> str:
    """A message's words: itself, its text field, or its parts together."""
    for _ in range(2):
        if isinstance(value, dict):
            value = value.get(fields_of(tuple(value)).text)
    if isinstance(value, list):
        parts = list(map(_part_text, value))
        kinds = {str(part.get("type")) if isinstance(part, dict) else None for part in value}
        # Telegram's parts are the stretches of one sentence that differ in style.
        styled = len(kinds) > 1 and (None in kinds or "plain" in kinds)
        value = ("" if styled else " ").join(part for part in parts if isinstance(part, str))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    # JSON can spell half of a surrogate pair, which no encoding can write.
    return value.encode(errors="ignore").decode() if isinstance(value, str) else ""


def _part_text(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    return part.get("text", part.get("value")) if part.get("type") not in UNSPOKEN_PARTS else None


def _linked(messages: list[Message]) -> list[Message]:
    """A column of parents that is empty throughout says nothing."""
    if any(each.parent for each in messages):
        return messages
    return [each._replace(parent=None) if each.parent == NO_PARENT else each for each in messages]


def _typed(record: Mapping[str, Any]) -> str | None:
    kind = record.get("type")
    return kind if kind in ("human", "ai", "system", "tool", "user", "assistant", "bot") else None


def _has_tool_parts(content: Any) -> bool:
    parts = content if isinstance(content, list) else ()
    return any(isinstance(part, dict) and part.get("type") in TOOL_PARTS for part in parts)


def _is_call(record: Mapping[str, Any], text: str) -> bool:
    """Some corpora give a call to the assistant as its text, or address it to the tool."""
    marked = re.match(r"\s*<(tool_call|function_?call|tool_response)>", text)
    return bool(marked) or (record.get("recipient") not in (None, "all") and "author" in record)


def _id(value: Any) -> str | None:
    return text_of(value).removesuffix(".0") or None  # pandas writes ids with gaps as floats


def _time(value: Any) -> float | None:
    try:
        if isinstance(value, datetime) or not re.fullmatch(r"[\d.]+", text := text_of(value)):
            moment = value if isinstance(value, datetime) else datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return float(text) / (1000 if float(text) > 1e11 else 1)
    except ValueError:
        return None
