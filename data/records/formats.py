"""Recognises the formats that hold records."""

import re
from collections.abc import Callable

from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records import structured

# Each format has a name for the report, and a parser.
PARSERS: dict[str, tuple[str, Callable[[Document, Reading], structured.Values]]] = {
    "json": ("JSON", structured.json_values),
    "yaml": ("YAML", structured.yaml_values),
    "xml": ("XML", structured.xml_values),
    "parquet": ("Parquet", structured.parquet_values),
}
FORMATS = ("table", *PARSERS)
BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".arff"), "table"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".yml", ".yaml"), "yaml"),
    ".parquet": "parquet",
    ".xml": "xml",
}
BINARY = (".xlsx", ".parquet")
JSON_START = re.compile(r'\s*(\[\s*)*(\{\s*"[^"\n]+"\s*:|\[\s*"[^\n]*"\s*[,\]])')


def evident_format(document: Document, reading: Reading) -> str | None:
    """Return the format that --format, the file's name or its first characters show, if any."""
    if reading.format != "auto":
        return reading.format if reading.format in FORMATS else None
    if name := document.format or BY_SUFFIX.get(document.name.suffix):
        return name
    return "json" if JSON_START.match(reading.start(document)) else None


def is_tabbed(document: Document, reading: Reading) -> bool:
    """Return whether most lines at the start of a document have a tab within them."""
    lines = [line.strip() for line in reading.start(document).split("\n") if line.strip()]
    return sum("\t" in line for line in lines) > len(lines) / 2
