"""Running text for a language model: plain files as they are, and the text column of the others."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from data.files import CODE, Document
from data.readers import columns, delimited, detection, table
from data.reading import Reading, at
from system.console import listed
from system.errors import BadInput

FORMATS = ("text", "table", *detection.PARSERS)
TEXTS = ("text", "content", "contents")
HEADINGS = (*TEXTS, "name", "names")
NO_TEXT = re.compile(r"[\d\W_]*|https?://\S+|[\dTZ:.+ -]+|[\da-f-]{16,}|true|false", re.IGNORECASE)

Record = tuple[str, dict[str, Any]]  # with its origin


class NoTextColumn(BadInput):
    """A file of records has none that is plainly the text."""


def readable(documents: Sequence[Document], reading: Reading) -> list[Document]:
    """A file with no text column is left out, beside plain text or files that fit --columns."""
    formats = [_format(each, reading) for each in documents]
    kept, failures = [], []
    for document, name in zip(documents, formats, strict=True):
        try:
            if name != "text":
                next(pieces(document, reading.afresh(), 1), None)
            kept.append(document)
        except NoTextColumn as failure:
            failures.append(failure)
            reading.report.unused_files[document.path] = (
                "no text column; see --columns and --format text"
            )
    if failures and "text" not in formats and not (reading.columns and kept):
        raise failures[0]
    if reading.columns and set(formats) == {"text"}:
        raise BadInput(f"--columns: {documents[0].path} has no columns or keys; leave it out")
    return kept


def pieces(
    document: Document, reading: Reading, size: int, kind: str = "running text"
) -> Iterator[str]:
    """The text, about `size` characters at a time. Each record's ends a line."""
    if (name := _format(document, reading)) == "text":
        timed = reading.format == "auto" and detection.evident_format(document, reading)
        warning = ", its times and all" if timed in ("subtitles", "whatsapp") else ""
        reading.report.found(document, kind + warning)
        yield from document.pieces(reading.encoding, size)
        return
    gathered, length = [], 0
    for text in _texts(document, name, reading):
        text = re.sub("\r\n?", "\n", text.encode(errors="ignore").decode())
        gathered.append(text if text.endswith("\n") else text + "\n")
        if (length := length + len(text) + 1) >= size:
            yield "".join(gathered)
            gathered, length = [], 0
    if gathered:
        yield "".join(gathered)


def _format(document: Document, reading: Reading) -> str:
    if reading.format != "auto":
        return reading.format
    if document.name.suffix in CODE:
        return "text"
    if (name := detection.evident_format(document, reading)) in ("table", "json", "parquet"):
        return name
    return "table" if reading.columns and _has_column(document, reading) else "text"


def _has_column(document: Document, reading: Reading) -> bool:
    first = reading.start(document).lstrip().partition("\n")[0].lower()
    return "\t" in first or (reading.columns or ("",))[0].lower() in re.split("[,;|]", first)


def record_groups(
    document: Document, name: str, reading: Reading, headings: Sequence[str] = HEADINGS
) -> Iterator[tuple[str, list[dict[str, Any]], Iterator[Record]]]:
    """Of each table or file: its kind, its first records, and all. `headings` show a header."""
    if name == "table":
        found = table.tables(document, reading)
        groups = ((each.kind, _rows(each, document, reading, headings)) for each in found)
    else:
        kind, parse = detection.PARSERS[name]
        groups = (each for each in [(kind, _records(parse(document, reading)))])
    for kind, records in groups:
        if head := list(itertools.islice(records, delimited.HEAD)):
            yield kind, [record for _, record in head], itertools.chain(head, records)


def named(keys: Sequence[str], wanted: str) -> list[str]:
    """The key that an entry of --columns stands for, if any."""
    numbered = keys[int(wanted) - 1 :][:1] if wanted.isdecimal() else []
    return [key for key in keys if key.strip().lower() == wanted.lower()] or list(numbered)


def _texts(document: Document, name: str, reading: Reading) -> Iterator[str]:
    for kind, head, records in record_groups(document, name, reading):
        key = _choose(head, document, reading)
        reading.report.found(document, f"{kind}, the text of {key!r}")
        reading.report.leave_columns(each for record in head for each in record if each != key)
        for origin, record in records:
            if isinstance(text := record.get(key), str):
                yield text
            else:
                reading.report.skip(f"no text under {key!r}", origin, record)


def _rows(
    found: table.Table, document: Document, reading: Reading, headings: Sequence[str]
) -> Iterator[Record]:
    start, names = _header(found.head, reading, headings)
    for number, cells in found.head[: max(start - 1, 0)]:
        reading.report.skip("above the header", at(document, number), cells)
    width = len(names) or delimited.own_width(found.head)
    for origin, cells in table.body(found, start, names, document, reading):
        if any(cells[width:]):
            reading.report.skip("too many cells; quote text with a tab", origin, cells)
        else:
            yield origin, dict(zip(names or map(str, itertools.count(1)), cells, strict=False))


def _header(
    head: list[delimited.Row], reading: Reading, headings: Sequence[str]
) -> tuple[int, list[str]]:
    """Where the body starts, and the columns' names, if a row has them."""
    asked = {each.lower() for each in reading.columns or () if not each.isdecimal()}
    second = {each.lower() for _, cells in head[1:2] for each in cells}
    is_title = bool(second & {*asked, *headings}) and "" in head[0][1]  # a merged cell above them
    for index, (_, cells) in enumerate(head[: delimited.TITLE_ROWS]):
        below, lower = [each for _, each in head[index + 1 :]], {each.lower() for each in cells}
        # Names are single words, above cells that are not.
        stands_out = index == 0 and all(re.fullmatch(r"([^\W\d][\w.-]*)?", each) for each in cells)
        stands_out &= 2 * sum(" " in "".join(each) for each in below) > len(below)
        likely = (
            (stands_out and not is_title)
            or lower & {*headings}
            or columns.is_header(cells, Reading())
        )
        # A label such as `question` stands again in its column, and a name does not.
        others = (each for _, each in head if each != cells)
        recurs = any(a and a == b for each in others for a, b in zip(cells, each, strict=False))
        if asked & lower or (likely and not recurs):
            return index + 1, cells
    return 0, []


def _records(values: Iterator[tuple[str, Any]]) -> Iterator[Record]:
    for origin, value in values:
        if isinstance(value, dict) and not any(isinstance(value.get(key), str) for key in TEXTS):
            lists = [
                value[key] for key in ("data", "rows", "texts") if isinstance(value.get(key), list)
            ]
            value = lists[0] if lists else value
        for each in value if isinstance(value, list) else [value]:
            yield origin, each if isinstance(each, dict) else {"text": each}


def _choose(head: list[dict[str, Any]], document: Document, reading: Reading) -> str:
    keys = list(dict.fromkeys(key for record in head for key in record))
    if reading.columns:
        found = named(keys, *reading.columns)
    else:
        texts = [key for key in keys if any(isinstance(each.get(key), str) for each in head)]
        found = [key for key in texts if key.strip().lower() in TEXTS] or [
            key
            for key in texts
            if key.lower() not in columns.BOOKKEEPING
            and any(not NO_TEXT.fullmatch(str(each.get(key) or "")) for each in head)
            and not any(isinstance(it, list | dict) for it in head[0].values())
        ]
    if len(found) != 1:
        is_text = document.name.suffix not in (".parquet", ".xlsx")
        raise NoTextColumn(
            f"{document.path}: its columns or keys are {listed(keys, 12)}; name the one with the "
            "text with --columns"
            + " or, to learn the file just as it is written, add --format text"
            * is_text
        )
    return found[0]
