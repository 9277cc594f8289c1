"""Labelled texts in a syntax of their own, as records: fastText's lines, and Rasa's lists."""

import re
from collections.abc import Iterator
from typing import Any

from rnn7.data.files import Document
from rnn7.data.reading import Reading, at
from rnn7.data.records import structured
from rnn7.data.records.named import Record, Records, collected

FASTTEXT = re.compile(r"__label__((?:(?!__label__)[^\s,])+)(?: ?,)?")
RASA = "Rasa's YAML", "Rasa's Markdown"
RASA_HEADING = re.compile(r"^##\s*(\w+)\s*:\s*(.+?)\s*$", re.MULTILINE)
RASA_ITEM = re.compile(r"\s*[-*+]\s+(.*)")
RASA_ENTITY = re.compile(r"\[([^\]]*)\](\([^)]*\)|\{[^}]*\}|\[\{.*?\}\])")


def records_of(document: Document, reading: Reading) -> Records | None:
    """None for any other file."""
    start = reading.start(document)
    if document.name.suffix in (".yml", ".yaml"):
        is_rasa = bool(re.search(r"^nlu:", start, re.MULTILINE))
        found = (RASA[0], _rasa_yaml) if is_rasa else None
    elif re.search(r"(?<!\S)__label__", start.lstrip().partition("\n")[0]):
        found = "fastText's lines", _fasttext
    else:
        is_rasa = any(each[1] == "intent" for each in RASA_HEADING.finditer(start))
        found = (RASA[1], _rasa_markdown) if is_rasa else None
    if found is None:
        return None
    return collected(document, found[0], found[1](document, reading), ("text", "label"))


def _fasttext(document: Document, reading: Reading) -> Iterator[Record]:
    for number, line in reading.lines(document):
        if line.strip():
            labels = FASTTEXT.findall(line) or None
            yield at(document, number), {"text": FASTTEXT.sub("", line), "label": labels}


def _rasa_markdown(document: Document, reading: Reading) -> Iterator[Record]:
    intent = None
    for number, line in reading.lines(document):
        if heading := RASA_HEADING.match(line):
            intent = heading[2] if heading[1] == "intent" else None  # or a synonym, or a regex
        elif intent and (item := RASA_ITEM.match(line)):
            yield at(document, number), _example(re.sub("<!--.*?-->", "", item[1]), intent)


def _rasa_yaml(document: Document, reading: Reading) -> Iterator[Record]:
    for origin, whole in structured.yaml_values(document, reading):
        for entry in whole.get("nlu") or () if isinstance(whole, dict) else ():
            if isinstance(entry, dict) and "intent" in entry:
                texts = _rasa_examples(entry.get("examples"))
                yield from ((origin, _example(each, entry["intent"])) for each in texts)


def _rasa_examples(value: Any) -> list[str]:
    """They are the lines of one text, or a list of objects."""
    if isinstance(value, str):
        return [item[1] for item in map(RASA_ITEM.match, value.splitlines()) if item]
    items = value if isinstance(value, list) else []
    return [str(each.get("text", "") if isinstance(each, dict) else each) for each in items]


def _example(text: str, intent: Any) -> dict[str, Any]:
    return {"text": RASA_ENTITY.sub(r"\1", text), "label": intent}
