"""The second release's functions for the columns of records, in terms of today's."""

from collections.abc import Iterator, Sequence
from typing import Any

from data.files import Document
from data.reading import Reading
from data.records.named import Record, records_of

HEADINGS = ("text", "content", "contents", "name", "names")


def record_groups(
    document: Document, name: str, reading: Reading, headings: Sequence[str] = HEADINGS
) -> Iterator[tuple[str, list[dict[str, Any]], Iterator[Record]]]:
    """A header is found with no `headings` now."""
    for each in records_of(document, name, reading):
        yield each.kind, [record for _, record in each.head], iter(each)


def named(keys: Sequence[str], wanted: str) -> list[str]:
    numbered = keys[int(wanted) - 1 :][:1] if wanted.isdecimal() else []
    return [key for key in keys if key.strip().lower() == wanted.lower()] or list(numbered)
