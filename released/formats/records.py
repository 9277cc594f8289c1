"""JSON and JSON Lines: records with a prompt and a reply, with `messages`, or lists of turns."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from data.files import Document
from data.readers import columns
from data.records.structured import one_value, parse
from released.formats.reading import Conversation, Reading, at

LISTS = ("messages", "conversations", "conversation", "turns", "dialog", "dialogue", "utterances")
COLLECTIONS = (*LISTS, "dialogs", "dialogues", "data", "pairs", "examples", "rows")
TEXTS, SPEAKERS = ("content", "text", "value", "utterance", "message"), ("role", "from", "speaker")
ASIDES = ("system", "developer", "tool", "function")


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    if (value := one_value(document, reading)) is not None:
        yield from collection(value, document, reading, "JSON")
        return
    for origin, record in json_lines(document, reading):
        yield from _conversation(record, origin, document, reading, "JSON Lines")


def json_lines(document: Document, reading: Reading) -> Iterator[tuple[str, Any]]:
    for number, line in document.lines(reading.encoding):
        if line.strip():
            origin = at(document, number)
            try:
                yield origin, parse(line, origin)
            except json.JSONDecodeError:
                reading.report.skip("not a whole JSON record", origin, line)


def collection(
    value: Any, document: Document, reading: Reading, kind: str
) -> Iterator[Conversation]:
    """A file's one value: a list of records, an object that holds such a list, or one record."""
    if isinstance(value, dict):
        lists = [each for each in value.values() if isinstance(each, list)]
        value = _field(value, COLLECTIONS) or (lists[0] if len(lists) == 1 else value)
    one = not isinstance(value, list) or all(_is_turn(each, reading) for each in value)
    for number, record in enumerate([value] if one else value, 1):
        yield from _conversation(
            record, f"{document.path}, record {number}", document, reading, kind
        )


def text_of(value: Any) -> str:
    """A turn's words: itself, its text field, or its parts together."""
    for _ in range(2):
        value = _field(value, TEXTS) if isinstance(value, dict) else value
    if isinstance(value, list):
        parts = (_field(part, TEXTS) if isinstance(part, dict) else part for part in value)
        value = " ".join(part for part in parts if isinstance(part, str))
    # JSON can spell half of a surrogate pair, which no encoding can write.
    return value.encode(errors="ignore").decode() if isinstance(value, str) else ""


def _conversation(
    record: Any, origin: str, document: Document, reading: Reading, kind: str
) -> Iterator[Conversation]:
    turns = _field(record, LISTS) if isinstance(record, dict) and not reading.columns else record
    if isinstance(record, list) and record and all(_is_record(each, reading) for each in record):
        for turns in record:  # a whole file's conversations on one line
            yield from _conversation(turns, origin, document, reading, kind)
    elif isinstance(turns, list) and not reading.columns:
        reading.report.found(document, f"{kind}, lists of turns")
        yield Conversation(_merged(turns), origin)
    elif isinstance(record, dict) and (chosen := columns.find(list(record), reading)):
        names, values = list(record), list(record.values())
        reading.report.found(
            document, f"{kind}, keys {names[chosen[0]]!r} and {names[chosen[1]]!r}"
        )
        if any(map(_is_several, (values[index] for index in chosen))):
            reading.report.skip("a list of texts where one should be", origin, record)
        else:
            yield Conversation(columns.pair(list(map(text_of, values)), names, chosen), origin)
    elif isinstance(record, dict):
        reading.report.skip("no prompt and reply keys; name them with --columns", origin, record)
    else:
        reading.report.skip("not a list of turns", origin, record)


def _merged(turns: list[Any]) -> list[str | None]:
    """Without asides such as a system prompt, and with a speaker's successive messages as one."""

    def speaker(turn: Any) -> object:
        return (isinstance(turn, dict) and _field(turn, SPEAKERS)) or object()

    spoken = (turn for turn in turns if speaker(turn) not in ASIDES)
    return [" ".join(map(text_of, group)) for _, group in itertools.groupby(spoken, speaker)]


def _is_several(value: Any) -> bool:
    return (
        isinstance(value, list) and len(value) > 1 and all(isinstance(each, str) for each in value)
    )


def _is_record(value: Any, reading: Reading) -> bool:
    if isinstance(value, dict):
        return isinstance(_field(value, LISTS), list) or bool(columns.find(list(value), reading))
    return _is_several(value)


def _is_turn(value: Any, reading: Reading) -> bool:
    if isinstance(value, dict):
        spoken = None not in (_field(value, SPEAKERS), _field(value, TEXTS))
        return spoken and not columns.find(list(value), reading)
    return isinstance(value, str)


def _field(record: dict[str, Any], names: tuple[str, ...]) -> Any:
    lowered = {key.strip().lower(): value for key, value in record.items()}
    return next((lowered[name] for name in names if name in lowered), None)
