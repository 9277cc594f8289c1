"""Finds the conversations in JSON, and in whatever else parses to lists and dicts."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rnn7.data.files import Document, compose
from rnn7.data.readers import columns, exports, fields, preferences, roles
from rnn7.data.readers.fields import text_of
from rnn7.data.readers.messages import ASSISTANT, NO_PARENT, NOTICE, USER, Conversation, Message
from rnn7.data.reading import Reading
from rnn7.data.splits import is_split, several_splits
from rnn7.system.errors import BadInput

Record = dict[str, Any]

TURNS = "messages conversations conversation turns dialog dialogue utterances chat log".split()
COLLECTIONS = [*TURNS, *"dialogs dialogues chats data pairs examples rows".split()]
HISTORIES = ("context", "history")
ASKED = (*TURNS, *preferences.ASKED)
PATTERNS = ("patterns", "text", "examples", "utterances", "questions", "inputs")
RESPONSES = ("responses", "response", "answers", "answer", "replies")
CHILDREN = ("replies", "children")
SPEAKER_IN_TEXT = re.compile(r"(?:^|\n\n)(Human|Assistant): ?")
NO_KEYS = "no prompt and reply keys; name them with --columns"
MAX_INTENT = 10**6  # pairs


def conversations(
    values: Iterable[tuple[str, Any]], document: Document, reading: Reading, kind: str
) -> Iterator[Conversation]:
    """Of a file's values, each with its origin."""
    try:
        yield from _Finder(document, reading, kind).among(values)
    except RecursionError:
        raise BadInput(f"{document.path}: nested too deeply; flatten it") from None


@dataclass(frozen=True)
class _Finder:
    document: Document
    reading: Reading
    kind: str

    def among(self, values: Iterable[tuple[str, Any]]) -> Iterator[Conversation]:
        """Each value is a message of its own, or holds whole conversations."""
        loose = []
        for origin, value in values:
            if not self.reading.columns and fields.is_message(value) and not _children(value):
                loose.append((origin, value))
            elif isinstance(value, list):
                yield from self.in_list(value, origin, may_be_turns=True)
            elif isinstance(value, dict):
                found = self.in_record(value, origin)
                if (first := next(found, None)) is None:
                    self.reading.report.skip(NO_KEYS, origin, list(value))
                yield from itertools.chain([first] if first else [], found)
            else:
                self.reading.report.skip("not a list of turns", origin, value)
        if loose:
            self.found(exports.name_of(loose[0][1]) or "messages")
            yield from fields.gathered(loose, self.reading)

    def in_list(self, items: list[Any], origin: str, may_be_turns: bool) -> Iterator[Conversation]:
        if may_be_turns and items and all(each is None or isinstance(each, str) for each in items):
            self.found("lists of turns")
            yield Conversation(_spoken(list(map(text_of, items))), origin)
        elif may_be_turns or any(isinstance(each, dict) for each in items):
            numbered = enumerate(items, 1)
            yield from self.among((f"{origin}, record {number}", each) for number, each in numbered)

    def in_record(self, record: Record, origin: str) -> Iterator[Conversation]:
        keys = {key.strip().lower(): key for key in record}

        def key(names: Iterable[str], *kinds: type) -> str | None:
            present = (keys[name] for name in names if name in keys)
            return next((each for each in present if isinstance(record[each], kinds)), None)

        named = self.reading.columns
        if not named and (chosen := key(preferences.CHOSEN, str, list, dict)):
            if rejected := key(preferences.REJECTED, str, list, dict):
                self.reading.report.skip("rejected reply", origin, record[rejected])
            asked = key(ASKED, str, list, dict)
            self.found(
                "preferences, the chosen replies",
                record,
                asked,
                chosen,
                rejected,
                _history(record, asked),
            )
            yield _exchange(record, asked, chosen, origin)
        elif not named and (tree := _tree(record)):
            self.found("trees of replies")
            yield Conversation(roles.with_roles(tree), origin)
        elif (
            not named
            and keys.keys() & {"patterns", "tag", "intent"}
            and (patterns := key(PATTERNS, list))
            and (responses := key(RESPONSES, list, str))
        ):
            self.found("intents, each pattern with each response", record, patterns, responses)
            yield from self.intent(record[patterns], record[responses], origin)
        elif not named and (turns := key(TURNS, list)) and self.is_talk(record, turns):
            yield from self.talk(record, turns, origin)
        elif chosen_pair := columns.find(list(record), self.reading):
            prompt, reply = (list(record)[each] for each in chosen_pair)
            if not named:
                preferences.refuse_rivals(record, reply, origin)
            yield from self.pair(record, prompt, reply, origin)
        else:
            yield from self.within(record, origin)

    def is_talk(self, record: Record, key: str) -> bool:
        """Whether a list is one conversation, and not many."""
        items = record[key]
        if all(isinstance(each, dict) for each in items):
            return not items or fields.is_message(items[0]) or _is_bare_text(items[0])
        if all(fields.is_nest(each) for each in items):  # a list for each turn has one speaker
            return all(len({it.speaker for it in _side(each, USER)}) == 1 for each in items)
        return all(isinstance(each, str) for each in items)

    def talk(self, record: Record, key: str, origin: str) -> Iterator[Conversation]:
        items = [it for each in record[key] for it in (each if isinstance(each, list) else [each])]
        export = exports.name_of(items[0]) if items and isinstance(items[0], dict) else None
        self.found(export or "lists of turns", {} if export else record, key)
        if not all(isinstance(each, dict) for each in items):
            yield Conversation(_spoken(list(map(text_of, items))), origin)
            return
        for each in fields.gathered(((origin, it) for it in items), self.reading):
            if record.get("label") is False:  # as preferences with one reply have it
                each.messages[-1] = each.messages[-1]._replace(weight=0)
            yield each

    def pair(self, record: Record, prompt: str, reply: str, origin: str) -> Iterator[Conversation]:
        several = [key for key in (prompt, reply) if _is_several(record[key])]
        if several and (several != [prompt] or prompt.lower() not in HISTORIES):
            self.reading.report.skip("a list of texts where one should be", origin, record)
            return
        others = _input(record, prompt, reply), _history(record, prompt)
        self.found(f"keys {prompt!r} and {reply!r}", record, prompt, reply, *others)
        is_saved = (prompt, reply) == ("prompt", "reply") and isinstance(record[prompt], str)
        if self.reading.context > 1 and is_saved:
            record = record | {prompt: record[prompt].split("\n")}  # as --saveData writes turns
        yield _exchange(record, prompt, reply, origin)

    def intent(self, patterns: list[Any], responses: Any, origin: str) -> Iterator[Conversation]:
        texts = responses if isinstance(responses, list) else [responses]
        if len(patterns) * len(texts) > MAX_INTENT:
            raise BadInput(f"{origin}: an intent of over {MAX_INTENT:,} pairs; split it")
        if not patterns:
            self.reading.report.skip("an intent with no patterns", origin, responses)
        replies = [Message(text_of(each), parent="pattern") for each in texts]
        for pattern in patterns:
            asked = Message(text_of(pattern), id="pattern", parent=NO_PARENT)
            yield Conversation([asked, *replies], origin)

    def within(self, record: Record, origin: str) -> Iterator[Conversation]:
        """A wrapper, or conversations by their ids. Not any list of words is a list of turns."""
        nested = (key for key, value in record.items() if value and isinstance(value, list | dict))
        if len(splits := list(filter(is_split, nested))) > 1:
            raise several_splits(origin, splits)
        by_id = 2 * sum(bool(re.search(r"\d", key)) for key in record) > len(record)
        for key, value in record.items():
            where = f"{origin}, {key!r:.40}"
            if isinstance(value, list):
                yield from self.in_list(value, where, by_id or key.lower() in COLLECTIONS)
            elif isinstance(value, dict):
                yield from self.among([(where, value)]) if by_id else self.in_record(value, where)

    def found(self, what: str, record: Record | None = None, *used: str | None) -> None:
        self.reading.report.found(self.document, f"{self.kind}, {what}")
        self.reading.report.leave_columns(key for key in record or () if key not in used)


def _exchange(record: Record, prompt: str | None, reply: str, origin: str) -> Conversation:
    """A prompt and its reply, where either may be a text, a message or a whole conversation."""
    asked, answered = record.get(prompt or ""), record[reply]
    if extra := _input(record, prompt, reply):
        asked = f"{text_of(asked)} {text_of(record[extra])}"
    before, after = _side(asked, USER) if prompt else [], _side(answered, ASSISTANT)
    if len(after) > 1 and any(each.role == USER for each in after):  # it repeats the prompt
        said = {each.text.strip() for each in after}
        before = [each for each in before if each.text.strip() not in said]
    if len(before) == 1 and (history := _history(record, prompt)):
        # Alpaca's layout has each exchange once. Others repeat it in every later record.
        weight = int((prompt or "").lower() == "instruction")
        earlier = [
            Message(text_of(text), role=role, weight=weight)
            for exchange in record[history]
            for text, role in zip(exchange, (USER, ASSISTANT), strict=True)
        ]
        before = [*earlier, before[0]._replace(role=USER)]
    if len(after) == 1 and any(each.role for each in before):
        after = [after[0]._replace(role=ASSISTANT)]
    if record.get("label") is False:
        after = [each._replace(weight=0) for each in after]
    return Conversation(before + after, origin)


def _side(value: Any, role: str) -> list[Message]:
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        value = value["messages"]
    if isinstance(value, str) and value.lstrip("\n").startswith("Human: ") and "\n\n" in value:
        parts = SPEAKER_IN_TEXT.split(value)[1:]
        spoken = map(Message, parts[1::2], parts[::2])
        return roles.with_roles([each for each in spoken if each.text.strip()])
    if fields.is_nest(value):
        messages = [
            fields.message(it) if isinstance(it, dict) else Message(text_of(it)) for it in value
        ]
        return roles.with_roles(messages)
    if role == USER and _is_several(value):
        return [Message(text_of(each), weight=0) for each in value]
    return [Message(text_of(value))]


def _spoken(texts: list[str]) -> list[Message]:
    """Turns that each begin with one of two or three names have speakers."""
    found = [re.match(r"\s*([\w#][\w# ]{0,19})[:：]\s*(.*)", compose(each), re.S) for each in texts]
    named = [Message(each[2], each[1]) for each in found if each]
    names = {each.speaker for each in named}
    if len(named) == len(texts) > 1 and (
        len(names) < len(texts) or {str(it).lower() for it in names} <= roles.NAMES
    ):
        return roles.with_roles(named)
    return list(map(Message, texts))


def _input(record: Record, prompt: str | None, reply: str) -> str | None:
    """In Alpaca's layout the prompt is an instruction and then an input."""
    others = (key for key in record if key.lower() == "input" and key != reply)
    return next(others, None) if (prompt or "").lower() == "instruction" else None


def _history(record: Record, prompt: str | None) -> str | None:
    """The key of the exchanges before the prompt, each a list of two texts."""
    exchanges = record.get("history")
    if prompt == "history" or not isinstance(exchanges, list):
        return None
    return "history" if all(isinstance(it, list) and len(it) == 2 for it in exchanges) else None


def _tree(record: Record) -> list[Message]:
    """Messages that nest their replies, or ChatGPT's, which name their parents."""
    if isinstance(nodes := record.get("mapping"), dict):
        return [
            _node(node.get("message"))._replace(id=name, parent=text_of(node.get("parent")))
            for name, node in nodes.items()
            if isinstance(node, dict)
        ]
    root = next(filter(_children, (record, record.get("prompt"))), None)
    messages: list[Message] = []
    waiting = [(root, NO_PARENT)] if root else []
    while waiting:
        node, parent = waiting.pop()
        messages.append(fields.message(node)._replace(id=str(len(messages)), parent=parent))
        waiting += [(each, str(len(messages) - 1)) for each in _children(node)[::-1]]
    return messages


def _node(message: Any) -> Message:
    found = fields.message(message) if isinstance(message, dict) else Message("")
    return found if found.text.strip() or found.role else found._replace(role=NOTICE)


def _children(record: Any) -> list[Record]:
    if not (isinstance(record, dict) and fields.fields_of(tuple(record)).text):
        return []
    lists = (record[key] for key in CHILDREN if isinstance(record.get(key), list))
    return [each for each in next(lists, ()) if isinstance(each, dict)]


def _is_several(value: Any) -> bool:
    """Whether it is a list of texts, and not one text in parts or a list of messages."""
    if not isinstance(value, list) or len(value) < 2 or fields.is_nest(value):
        return False
    return not all(isinstance(each, dict) and "type" in each for each in value)


def _is_bare_text(record: Record) -> bool:
    text = fields.fields_of(tuple(record)).text
    return isinstance(record.get(text or ""), str) and not columns.find(list(record), Reading())
