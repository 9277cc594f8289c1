"""Finds the conversations in JSON, and in any other format that parses to lists and dicts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rnn7.data.files import Document, compose, quoted
from rnn7.data.readers import exports, message_records, pair_columns
from rnn7.data.readers.message_records import is_message, is_message_list, text_of, to_message
from rnn7.data.readers.messages import (
    ASSISTANT,
    NO_PARENT,
    NOTICE,
    ROLE_NAMES,
    USER,
    Conversation,
    Message,
    assign_roles,
)
from rnn7.data.reading import Reading
from rnn7.data.records import formats, splitting
from rnn7.data.splits import is_split, several_splits
from rnn7.system.errors import BadInput

JsonObject = dict[str, Any]

TURN_KEYS = "messages conversations conversation turns dialog dialogue utterances chat log".split()
COLLECTION_KEYS = [*TURN_KEYS, *"dialogs dialogues chats data pairs examples rows".split()]
HISTORY_KEYS = ("context", "history")
PREFERENCE_PROMPT_KEYS = (*TURN_KEYS, *pair_columns.PREFERENCE_PROMPTS)
INTENT_KEYS = ("patterns", "tag", "intent")
PATTERN_KEYS = ("patterns", "text", "examples", "utterances", "questions", "inputs")
RESPONSE_KEYS = ("responses", "response", "answers", "answer", "replies")
CHILD_KEYS = ("replies", "children")
HUMAN_OR_ASSISTANT = re.compile(r"(?:^|\n\n)(Human|Assistant): ?")
NAMED_TURN = re.compile(r"\s*(?P<name>[\w#][\w# ]{0,19})[:：]\s*(?P<text>.*)", re.DOTALL)
NO_KEYS = "no prompt and reply keys; name them with --columns"
EXAMPLE = """Write each conversation on a line, as a list of its turns:
  ["Hello", "Hi there"]
  ["Tea?", "Yes, please", "Here it is"]"""
MAX_PAIRS_PER_INTENT = 10**6


def read(document: Document, format_name: str, reading: Reading) -> Iterator[Conversation]:
    """Reads a file in one of the formats of `formats.PARSERS`."""
    values = splitting.values_of_split(document, format_name, reading)
    format_title = formats.PARSERS[format_name][0]
    try:
        yield from _LayoutReader(document, reading, format_title).read_values(values)
    except RecursionError:
        raise BadInput(f"{document.path}: nested too deeply; flatten it") from None


def _mixes_texts_and_lists(items: list[Any]) -> bool:
    """Tells whether a list is mostly texts, which would be lost if only its lists were read."""
    text_count = sum(isinstance(item, str) for item in items)
    return 2 * text_count >= len(items) and any(isinstance(item, list) for item in items)


@dataclass(frozen=True)
class _LayoutReader:
    """Descends through one file's values, and reads each by the first layout that fits it."""

    document: Document
    reading: Reading
    format_title: str

    def read_values(self, values: Iterable[tuple[str, Any]]) -> Iterator[Conversation]:
        """Reads values that are either single messages, or hold whole conversations."""
        messages = []
        for origin, value in values:
            if not self.reading.columns and is_message(value) and not _children(value):
                messages.append((origin, value))
            elif isinstance(value, list):
                yield from self.read_list(value, origin, may_be_turns=True)
            elif isinstance(value, dict):
                is_empty = True
                for conversation in self.read_object(value, origin):
                    is_empty = False
                    yield conversation
                if is_empty:
                    self.reading.report.skip(NO_KEYS, origin, list(value))
            else:
                self.reading.report.skip("not a list of turns", origin, value)
        if messages:
            _, first_record = messages[0]
            self.report(exports.identify(first_record) or "messages")
            yield from message_records.to_conversations(messages, self.reading)

    def read_list(
        self, items: list[Any], origin: str, may_be_turns: bool
    ) -> Iterator[Conversation]:
        if may_be_turns and items and all(isinstance(item, str | None) for item in items):
            self.report("lists of turns")
            yield Conversation(_messages_of_texts(items), origin)
        elif may_be_turns and _mixes_texts_and_lists(items):
            raise BadInput(f"{origin}: mixes texts with lists, so its turns are unclear. {EXAMPLE}")
        elif may_be_turns or any(isinstance(item, dict) for item in items):
            yield from self.read_values(
                (f"{origin}, record {number}", item) for number, item in enumerate(items, 1)
            )

    def read_object(self, record: JsonObject, origin: str) -> Iterable[Conversation]:
        if not self.reading.columns:
            keys = {key.strip().lower(): key for key in record}

            def find_key(names: Iterable[str], *types: type) -> str | None:
                present = (keys[name] for name in names if name in keys)
                return next((key for key in present if isinstance(record[key], types)), None)

            if chosen := find_key(pair_columns.CHOSEN, str, list, dict):
                prompt = find_key(PREFERENCE_PROMPT_KEYS, str, list, dict)
                rejected = find_key(pair_columns.REJECTED, str, list, dict)
                if rejected:
                    self.reading.report.skip("rejected reply", origin, record[rejected])
                used_keys = prompt, chosen, rejected, _history_key(record, prompt)
                self.report("preferences, the chosen replies", record, used_keys)
                return [_exchange(record, prompt, chosen, origin)]
            if tree := _reply_tree(record):
                self.report("trees of replies")
                return [Conversation(assign_roles(tree), origin)]
            if keys.keys() & INTENT_KEYS:
                patterns = find_key(PATTERN_KEYS, list)
                responses = find_key(RESPONSE_KEYS, list, str)
                if patterns and responses:
                    return self.read_intent(record, patterns, responses, origin)
            turns = find_key(TURN_KEYS, list)
            if turns and _is_one_conversation(record[turns]):
                return self.read_turns(record, turns, origin)
        names = list(record)
        if indices := pair_columns.find(names, self.reading):
            return self.read_pair(record, names[indices[0]], names[indices[1]], origin)
        return self.read_nested(record, origin)

    def read_turns(self, record: JsonObject, key: str, origin: str) -> Iterator[Conversation]:
        items = [item for turn in record[key] for item in _as_list(turn)]
        if items and isinstance(items[0], dict) and (export := exports.identify(items[0])):
            self.report(export)
        else:
            self.report("lists of turns", record, [key])
        if not all(isinstance(item, dict) for item in items):
            yield Conversation(_messages_of_texts(items), origin)
            return
        with_origins = ((origin, item) for item in items)
        for conversation in message_records.to_conversations(with_origins, self.reading):
            if record.get("label") is False:  # unpaired preference data marks a bad reply so
                conversation.messages[-1] = conversation.messages[-1]._replace(weight=0)
            yield conversation

    def read_pair(
        self, record: JsonObject, prompt: str, reply: str, origin: str
    ) -> Iterator[Conversation]:
        if not self.reading.columns:
            pair_columns.refuse_competing_replies(record, reply, origin)
        has_several_prompts = _is_text_list(record[prompt]) and prompt.lower() not in HISTORY_KEYS
        if has_several_prompts or _is_text_list(record[reply]):
            self.reading.report.skip("a list of texts where one should be", origin, record)
            return
        used_keys = prompt, reply, _input_key(record, prompt, reply), _history_key(record, prompt)
        self.report(f"keys {prompt!r} and {reply!r}", record, used_keys)
        # --saveData writes the turns of a prompt on separate lines.
        is_saved_data = (prompt, reply) == ("prompt", "reply") and isinstance(record[prompt], str)
        if is_saved_data and self.reading.context > 1:
            record = record | {prompt: record[prompt].split("\n")}
        yield _exchange(record, prompt, reply, origin)

    def read_intent(
        self, record: JsonObject, patterns_key: str, responses_key: str, origin: str
    ) -> Iterator[Conversation]:
        used_keys = patterns_key, responses_key
        self.report("intents, each pattern with each response", record, used_keys)
        patterns = record[patterns_key]
        responses = _as_list(record[responses_key])
        if len(patterns) * len(responses) > MAX_PAIRS_PER_INTENT:
            raise BadInput(f"{origin}: an intent of over {MAX_PAIRS_PER_INTENT:,} pairs; split it")
        if not patterns:
            self.reading.report.skip("an intent with no patterns", origin, record[responses_key])
        replies = [Message(text_of(response), parent="pattern") for response in responses]
        for pattern in patterns:
            prompt = Message(text_of(pattern), id="pattern", parent=NO_PARENT)
            yield Conversation([prompt, *replies], origin)

    def read_nested(self, record: JsonObject, origin: str) -> Iterator[Conversation]:
        """Searches a wrapper object, or an object whose keys are the ids of conversations.

        A list of strings is taken for turns only under an id, or under a key such as `dialogs`.
        """
        nested = [key for key, value in record.items() if value and isinstance(value, list | dict)]
        splits = list(filter(is_split, nested))
        if len(splits) > 1:
            raise several_splits(origin, splits)
        keys_are_ids = sum(1 for key in record if re.search(r"\d", key)) > len(record) / 2
        for key, value in record.items():
            key_origin = f"{origin}, {quoted(key)}"
            if isinstance(value, list):
                may_be_turns = keys_are_ids or key.lower() in COLLECTION_KEYS
                yield from self.read_list(value, key_origin, may_be_turns)
            elif isinstance(value, dict) and keys_are_ids:
                yield from self.read_values([(key_origin, value)])
            elif isinstance(value, dict):
                yield from self.read_object(value, key_origin)

    def report(
        self, layout: str, keys: Iterable[str] = (), used_keys: Iterable[str | None] = ()
    ) -> None:
        """Reports the layout that was recognised, and the keys that it does not use."""
        self.reading.report.found(self.document, f"{self.format_title}, {layout}")
        self.reading.report.skip_columns(key for key in keys if key not in used_keys)
        exports.report_if_one_sided(layout, self.document, self.reading)


def _is_one_conversation(items: list[Any]) -> bool:
    """Tells whether a list holds the turns of one conversation, and not many conversations."""
    if all(isinstance(item, dict) for item in items):
        return not items or is_message(items[0]) or _is_text_without_speaker(items[0])
    if all(map(is_message_list, items)):  # a list that is one turn has one speaker
        speakers = ({message.speaker for message in _side(item, USER)} for item in items)
        return all(len(turn_speakers) == 1 for turn_speakers in speakers)
    return all(isinstance(item, str) for item in items)


def _is_text_without_speaker(record: JsonObject) -> bool:
    text = record.get(message_records.keys_of(tuple(record)).text or "")
    return isinstance(text, str) and not pair_columns.by_usual_names(list(record))


def _exchange(
    record: JsonObject, prompt_key: str | None, reply_key: str, origin: str
) -> Conversation:
    """Joins a prompt and its reply. Either may be a text, a message or a whole conversation."""
    prompt_value = record.get(prompt_key or "")
    if input_key := _input_key(record, prompt_key, reply_key):
        prompt_value = f"{text_of(prompt_value)} {text_of(record[input_key])}"
    prompt = _side(prompt_value, USER) if prompt_key else []
    reply = _side(record[reply_key], ASSISTANT)
    reply_repeats_prompt = len(reply) > 1 and any(message.role == USER for message in reply)
    if reply_repeats_prompt:
        repeated = {message.text.strip() for message in reply}
        prompt = [message for message in prompt if message.text.strip() not in repeated]
    if len(prompt) == 1 and (history_key := _history_key(record, prompt_key)):
        # Alpaca has each exchange only once. In other layouts it is an earlier record too.
        weight = 1 if _is_alpaca(prompt_key) else 0
        history = [
            Message(text_of(text), role=role, weight=weight)
            for exchange in record[history_key]
            for text, role in zip(exchange, (USER, ASSISTANT), strict=True)
        ]
        prompt = [*history, prompt[0]._replace(role=USER)]
    if len(reply) == 1 and any(message.role for message in prompt):
        reply = [reply[0]._replace(role=ASSISTANT)]
    if record.get("label") is False:
        reply = [message._replace(weight=0) for message in reply]
    return Conversation(prompt + reply, origin)


def _side(value: Any, role: str) -> list[Message]:
    """Returns the messages of a prompt, whose role is `USER`, or of a reply."""
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        value = value["messages"]
    if isinstance(value, str) and value.lstrip("\n").startswith("Human: ") and "\n\n" in value:
        _, *parts = HUMAN_OR_ASSISTANT.split(value)
        turns = zip(parts[::2], parts[1::2], strict=True)
        return assign_roles([Message(text, speaker) for speaker, text in turns if text.strip()])
    if is_message_list(value):
        messages = [
            to_message(item) if isinstance(item, dict) else Message(text_of(item)) for item in value
        ]
        return assign_roles(messages)
    if role == USER and _is_text_list(value):
        return [Message(text_of(item), weight=0) for item in value]
    return [Message(text_of(value))]


def _messages_of_texts(items: list[Any]) -> list[Message]:
    """Takes a name off the start of each text, if all have one and names recur or are roles."""
    texts = [text_of(item) for item in items]
    matches = (NAMED_TURN.match(compose(text)) for text in texts)
    named = [Message(match["text"], match["name"]) for match in matches if match]
    names = {str(message.speaker) for message in named}
    are_speakers = len(names) < len(texts) or {name.lower() for name in names} <= ROLE_NAMES
    if len(texts) > 1 and len(named) == len(texts) and are_speakers:
        return assign_roles(named)
    return [Message(text) for text in texts]


def _is_alpaca(prompt_key: str | None) -> bool:
    return (prompt_key or "").lower() == "instruction"


def _input_key(record: JsonObject, prompt_key: str | None, reply_key: str) -> str | None:
    """Returns the key of the input that follows the instruction in Alpaca's prompts."""
    if not _is_alpaca(prompt_key):
        return None
    return next((key for key in record if key.lower() == "input" and key != reply_key), None)


def _history_key(record: JsonObject, prompt_key: str | None) -> str | None:
    """Returns the key of the exchanges before the prompt, each of which is a list of two texts."""
    history = record.get("history")
    if prompt_key == "history" or not isinstance(history, list):
        return None
    return "history" if all(isinstance(pair, list) and len(pair) == 2 for pair in history) else None


def _reply_tree(record: JsonObject) -> list[Message]:
    """Flattens messages that nest their replies, or ChatGPT's nodes, which name their parents."""
    if isinstance(nodes := record.get("mapping"), dict):
        return [
            _chatgpt_message(node_id, node)
            for node_id, node in nodes.items()
            if isinstance(node, dict)
        ]
    root = next(filter(_children, (record, record.get("prompt"))), None)
    messages: list[Message] = []
    stack = [(root, NO_PARENT)] if root else []
    while stack:
        node, parent_id = stack.pop()
        node_id = str(len(messages))
        messages.append(to_message(node)._replace(id=node_id, parent=parent_id))
        stack += [(child, node_id) for child in reversed(_children(node))]
    return messages


def _chatgpt_message(node_id: str, node: JsonObject) -> Message:
    record = node.get("message")
    message = to_message(record) if isinstance(record, dict) else Message("")
    if not message.text.strip() and not message.role:
        message = message._replace(role=NOTICE)
    return message._replace(id=node_id, parent=text_of(node.get("parent")))


def _children(record: Any) -> list[JsonObject]:
    """Returns the replies that are nested in a message."""
    if isinstance(record, dict) and message_records.keys_of(tuple(record)).text:
        for key in CHILD_KEYS:
            if isinstance(record.get(key), list):
                return [child for child in record[key] if isinstance(child, dict)]
    return []


def _is_text_list(value: Any) -> bool:
    """Tells whether a value lists several texts, and not messages or the parts of one text."""
    if not isinstance(value, list) or len(value) < 2 or is_message_list(value):
        return False
    return not all(isinstance(item, dict) and "type" in item for item in value)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
