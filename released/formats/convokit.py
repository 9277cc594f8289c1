"""ConvoKit's utterances: records that each name the one that it replies to, in any order."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from data.files import Document
from data.records.structured import one_value
from released.formats import records
from released.formats.reading import Conversation, Reading

FILE = "utterances.jsonl"


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    """Yields each tree of replies as one conversation, with a gap where a branch starts."""
    reading.report.found(document, "ConvoKit utterances")
    texts, origins, parents = {}, {}, dict[str, Any]()
    for origin, record in _utterances(document, reading):
        if not isinstance(record, dict) or not isinstance(name := record.get("id"), str):
            reading.report.skip("no id", origin, record)
            continue
        texts[name], origins[name] = records.text_of(record.get("text")), origin
        parents[name] = record.get("reply-to", record.get("reply_to"))

    replies, roots = defaultdict(list), []
    for name, parent in parents.items():
        if isinstance(parent, str) and parent in texts:
            replies[parent].append(name)
            continue
        roots.append(name)
        if parent:
            reading.report.skip("dangling line id", origins[name], parent)

    for root in roots:
        turns: list[str | None] = [texts[root]]
        last, waiting = root, replies[root][::-1]
        while waiting:
            name = waiting.pop()
            if parents[name] != last:
                turns += [None, texts[parents[name]]]
            turns.append(texts[name])
            last = name
            waiting += replies[name][::-1]
        yield Conversation(turns, origins[root])


def _utterances(document: Document, reading: Reading) -> Iterator[tuple[str, Any]]:
    """They stand one to a line, or in a list."""
    whole = one_value(document, reading)
    values = records.json_lines(document, reading) if whole is None else [(document.path, whole)]
    for origin, value in values:
        yield from ((origin, each) for each in (value if isinstance(value, list) else [value]))
