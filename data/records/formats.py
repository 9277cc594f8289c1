"""Which files hold records."""

import re
from collections.abc import Callable

from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records import structured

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
    """By --format, the file's name, or its first characters."""
    if reading.format != "auto":
        return reading.format if reading.format in FORMATS else None
    if name := document.format or BY_SUFFIX.get(document.name.suffix):
        return name
    return "json" if JSON_START.match(reading.start(document)) else None


def is_tabbed(document: Document, reading: Reading) -> bool:
    lines = list(filter(None, map(str.strip, reading.start(document).split("\n"))))
    return 2 * sum("\t" in line for line in lines) > len(lines)
