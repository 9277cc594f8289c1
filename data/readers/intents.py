"""Reads labelled texts in fastText's and Rasa's formats, as records with a text and a label."""

import re
from collections.abc import Iterator
from typing import Any

from rnn7.data.files import Document
from rnn7.data.reading import Reading, at
from rnn7.data.records import structured
from rnn7.data.records.kinds import Kind
from rnn7.data.records.named import Records, collected
from rnn7.data.records.rows import Record

KEYS = "text", "label"
FASTTEXT_LABEL = re.compile(r"__label__((?:(?!__label__)[^\s,])+)(?: ?,)?")
RASA_HEADING = re.compile(r"^##\s*(?P<type>\w+)\s*:\s*(?P<name>.+?)\s*$", re.MULTILINE)
RASA_ITEM = re.compile(r"\s*[-*+]\s+(.*)")
RASA_ENTITY = re.compile(r"\[([^\]]*)\](\([^)]*\)|\{[^}]*\}|\[\{.*?\}\])")


def records_of(document: Document, reading: Reading) -> Records | None:
    """Returns None if the file is in neither format."""
    start = reading.start(document)
    first_line = start.lstrip().partition("\n")[0]
    if document.name.suffix in (".yml", ".yaml"):
        if re.search(r"^nlu:", start, re.MULTILINE):
            return collected(
                document, "Rasa's YAML", _rasa_yaml(document, reading), KEYS, Kind.RASA
            )
    elif re.search(r"(?<!\S)__label__", first_line):
        return collected(document, "fastText's lines", _fasttext(document, reading), KEYS)
    elif any(heading["type"] == "intent" for heading in RASA_HEADING.finditer(start)):
        return collected(
            document, "Rasa's Markdown", _rasa_markdown(document, reading), KEYS, Kind.RASA
        )
    return None


def _fasttext(document: Document, reading: Reading) -> Iterator[Record]:
    for number, line in reading.lines(document):
        if line.strip():
            labels = FASTTEXT_LABEL.findall(line) or None
            yield at(document, number), {"text": FASTTEXT_LABEL.sub("", line), "label": labels}


def _rasa_markdown(document: Document, reading: Reading) -> Iterator[Record]:
    intent = None
    for number, line in reading.lines(document):
        if heading := RASA_HEADING.match(line):  # it may also head synonyms or regexes
            intent = heading["name"] if heading["type"] == "intent" else None
        elif intent and (item := RASA_ITEM.match(line)):
            yield at(document, number), _rasa_record(re.sub("<!--.*?-->", "", item[1]), intent)


def _rasa_yaml(document: Document, reading: Reading) -> Iterator[Record]:
    for origin, root in structured.yaml_values(document, reading):
        entries = root.get("nlu") if isinstance(root, dict) else None
        for entry in entries or ():
            if isinstance(entry, dict) and "intent" in entry:
                for text in _rasa_texts(entry.get("examples")):
                    yield origin, _rasa_record(text, entry["intent"])


def _rasa_texts(examples: Any) -> list[str]:
    """Lists an intent's examples, which are the lines of one string or a list of objects."""
    if isinstance(examples, str):
        return [item[1] for item in map(RASA_ITEM.match, examples.splitlines()) if item]
    items = examples if isinstance(examples, list) else []
    return [str(item.get("text", "") if isinstance(item, dict) else item) for item in items]


def _rasa_record(text: str, intent: Any) -> dict[str, Any]:
    return {"text": RASA_ENTITY.sub(r"\1", text), "label": intent}
