"""A record that is one message, whether a JSON object or a row of a table."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from rnn7.data.readers import columns, exports, roles
from rnn7.data.readers.messages import CHAT_PAUSE, NO_PARENT, TOOL, Conversation, Message
from rnn7.data.reading import Reading

# Names in lower case, with only their letters. Each list has the surest first.
TEXTS = (
    "content text value utterance message msg body contents line sentence parts dialogue "
    "messagetext utterancetext linetext spokenwords"
).split()
SURE_SPEAKERS = (
    "role speaker from sender sendername character speakerid speakeridx speakername senderid "
    "participant interlocutor agent charactername rawcharactertext"
).split()
SPEAKERS = SURE_SPEAKERS + "author authorid user username userid name person who actor".split()
CONVERSATIONS = [
    f"{thing}{suffix}"
    for suffix in ("id", "idx", "no", "num", "number", "")
    for thing in "conversation conv convo dialogue dialog chat thread session scene episode".split()
]
# Scene 1 of one episode is not scene 1 of the next.
WIDER = re.compile(r"(season|episode|scene|folder)(id|no|num|number)?")
# These keep conversations apart, but do not show that records are conversations.
OCCASION = re.compile(r"(channel|room|ticket|case|call|meeting|interview|transcript|movie)(id|no)")
ORDERS = [
    f"{thing}{suffix}"
    for thing in ("turn", "utterance")
    for suffix in ("id", "idx", "index", "no", "num", "number")
] + ["turn", "order", "position", "seq"]
TIMES = "timestampms dateunixtime timestamp createdat createtime datetime date time".split()
IDS = "id messageid tweetid".split()
PARENTS = "replyto parentid inreplyto inresponsetotweetid parent".split()
TOOL_PARTS = ("tool_use", "tool_result", "tool_call", "function_call", "function_call_output")
TOOL_KEYS = ("functionCall", "functionResponse")
CALL_IN_TEXT = re.compile(r"<tool_call>.*?(</tool_call>|\Z)", re.DOTALL)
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


@lru_cache(maxsize=1024)
def _grouping(names: tuple[str, ...], conversation: str | None) -> tuple[str, ...]:
    """The names whose values together tell one conversation from another."""
    plain = {name: re.sub("[^a-z]", "", name.lower()) for name in sorted(names)}
    return tuple(
        name
        for name, each in plain.items()
        if name == conversation
        or WIDER.fullmatch(each)
        or (not conversation and OCCASION.fullmatch(each))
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
    content, who = record.get(fields.text or ""), record.get(fields.speaker or "")
    if who in (None, ""):
        who = _typed(record)
    if isinstance(who, dict):
        names = ("role", "nickname", "global_name", "name", "username", "id")
        who = next(filter(None, map(who.get, names)), None)
    text = text_of(content)
    calls = record.get("tool_calls") or record.get("function_call") or _has_tool_parts(content)
    is_call = (calls and not text.strip()) or _is_call(record, text)
    found = Message(
        text if is_call else CALL_IN_TEXT.sub(" ", text),
        None if who is None else text_of(who).strip() or None,
        TOOL if is_call else None,
        _id(record.get(fields.id or "")),
        (_id(record.get(fields.parent or "")) or NO_PARENT)
        if fields.id and fields.parent in record
        else None,
        _time(record.get(fields.order or fields.time or "")),
        int(str(record.get("weight")) not in ("0", "0.0", "False")),
    )
    return exports.amended(found, record)


def gathered(
    records: Iterable[tuple[str, Mapping[str, Any]]], reading: Reading, fields: Fields | None = None
) -> Iterator[Conversation]:
    """The conversations among messages, which may stand in any order, each with its origin."""
    groups: dict[tuple[str, ...], Conversation] = {}
    finished, export = [], None
    for origin, record in records:
        own = fields or fields_of(tuple(record))
        names, found = _grouping(tuple(record), own.conversation), message(record, own)
        key = tuple(filter(None, (text_of(record[name]) for name in names)))
        if own.order and not own.conversation and key in groups:
            first, last = groups[key].messages[0], groups[key].messages[-1]
            if found.time == first.time != last.time:  # the count of turns begins again
                finished.append(groups.pop(key))
        if key not in groups:
            is_chat = not own.conversation and not own.order
            groups[key] = Conversation([], origin, CHAT_PAUSE if is_chat else None)
            if not (export := exports.name_of(record)):
                used = (*own, *names, "weight")
                reading.report.leave_columns(name for name in record if name not in used)
        groups[key].messages.append(found)
    for each in (*finished, *groups.values()):
        said = exports.with_edits(each.messages) if export == exports.MESSENGER else each.messages
        yield each._replace(messages=roles.with_roles(_linked(said)))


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
    if part.get("type") in UNSPOKEN_PARTS:
        return None
    content = part.get("content") if part.get("type") == "text" else None
    return part.get("text", part.get("value", content))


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
    return any(
        isinstance(part, dict) and (part.get("type") in TOOL_PARTS or part.keys() & TOOL_KEYS)
        for part in parts
    )


def _is_call(record: Mapping[str, Any], text: str) -> bool:
    """Some corpora give a call to the assistant as its text, or address it to the tool."""
    marked = re.match(r"\s*<(tool_call|function_?call|tool_response)>", text)
    addressed = record.get("recipient") not in (None, "all") and "author" in record
    return bool(marked) or addressed or record.get("type") in TOOL_PARTS


def _id(value: Any) -> str | None:
    """pandas writes ids with gaps as floats, and Reddit puts `t1_` before a parent's."""
    return re.sub(r"^t[13]_|\.0$", "", text_of(value)) or None


def _time(value: Any) -> float | None:
    try:
        if isinstance(value, datetime) or not re.fullmatch(r"[\d.]+", text := text_of(value)):
            moment = value if isinstance(value, datetime) else datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return float(text) / (1000 if float(text) > 1e11 else 1)
    except ValueError:
        return None
