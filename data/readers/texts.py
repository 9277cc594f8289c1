"""Running text and lists: plain files as they are, and the text column of the others."""

import re
from collections.abc import Iterator, Sequence

from rnn7.data.files import CODE, Document
from rnn7.data.readers import conll, detection
from rnn7.data.reading import Reading
from rnn7.data.records import choice, formats, names, separators
from rnn7.data.records.choice import Columns, Field, UnknownColumns
from rnn7.data.records.columns import Column
from rnn7.data.records.delimited import HEAD
from rnn7.data.records.header import NUMBER
from rnn7.data.records.named import Records, records_of
from rnn7.system.errors import BadInput

FORMATS = ("text", *formats.FORMATS)
TEXTS = ("text", "content", "contents")
RUNNING_TEXT, LINES = "running text", "an example a line"


def _candidates(columns: list[Column], _: list[Columns]) -> list[Columns]:
    found = choice.text_columns(columns)
    return [(each,) for each in sorted(found, key=lambda it: it.key not in names.ITEMS)]


def _longest(columns: list[Column], before: list[Columns]) -> list[Columns]:
    return sorted(_candidates(columns, before), key=lambda each: -each[0].length)


FIELDS = {
    RUNNING_TEXT: Field("text", [TEXTS], _longest),
    LINES: Field("text", [TEXTS], _candidates),
}


def readable(
    documents: Sequence[Document], reading: Reading, kind: str = RUNNING_TEXT
) -> list[Document]:
    """A file with no text column is left out, beside plain text or files that fit --columns."""
    kept, failures, has_plain = [], [], False
    for document in documents:
        try:
            if format_of(document, reading, kind):
                next(pieces(document, reading.afresh(), 1, kind), None)
            else:
                has_plain = True
            kept.append(document)
        except UnknownColumns as failure:
            failures.append(failure)
            reading.report.unused_files[document.path] = "no text column"
    if failures and not has_plain and not (reading.columns and kept):
        raise failures[0]
    if reading.columns and not any(format_of(each, reading, kind) for each in documents):
        raise BadInput(f"--columns: {documents[0].path} has no columns or keys; leave it out")
    return kept


def pieces(
    document: Document, reading: Reading, size: int, kind: str = RUNNING_TEXT
) -> Iterator[str]:
    """The text, about `size` characters at a time. Each record's ends a line."""
    if not (name := format_of(document, reading, kind)):
        timed = reading.format == "auto" and detection.evident_format(document, reading)
        warning = ", its times and all" if timed in ("subtitles", "whatsapp") else ""
        reading.report.found(document, kind + warning)
        yield from document.pieces(reading.encoding, size)
        return
    gathered, length = [], 0
    for text in _texts(document, name, reading, FIELDS[kind]):
        text = re.sub("\r\n?", "\n", text.encode(errors="ignore").decode())
        text = re.sub(r"\s*\n\s*", " ", text.strip("\n")) if kind == LINES else text
        gathered.append(text if text.endswith("\n") else text + "\n")
        if (length := length + len(text) + 1) >= size:
            yield "".join(gathered)
            gathered, length = [], 0
    if gathered:
        yield "".join(gathered)


def _texts(document: Document, name: str, reading: Reading, field: Field) -> Iterator[str]:
    for records in records_of(document, name, reading):
        chosen = choice.choose(records, [field], reading)
        for origin, record, (values,) in choice.select(records, chosen):
            for text in choice.texts_of(values):
                if isinstance(text, str):
                    yield text
                else:
                    reading.report.skip(f"no text under {chosen[0][0].name!r}", origin, record)


def format_of(document: Document, reading: Reading, kind: str) -> str | None:
    """None for plain text. Code, and YAML as running text, are plain unless a flag says not."""
    name = formats.evident_format(document, reading)
    is_code = document.name.suffix in CODE and not (
        name == "xml" and (kind == LINES or reading.columns)
    )
    if reading.format == "text" or (is_code and reading.format == "auto"):
        return None
    if document.split or reading.format != "auto" or (name and reading.columns):
        return name or "table"
    if reading.columns:
        return "table" if _has_columns(document, reading, kind) else None
    if kind == RUNNING_TEXT:
        return None if name == "yaml" else name
    return name or ("table" if _is_list_with_columns(document, reading) else None)


def _has_columns(document: Document, reading: Reading, kind: str) -> bool:
    """Any list has a first word for --columns to take, but prose has no columns."""
    records = next(records_of(document, "table", reading.afresh()), None)
    return bool(records and (kind == LINES or records.kind not in separators.BY_A_WORD))


def _is_list_with_columns(document: Document, reading: Reading) -> bool:
    """Whether each line is an item with figures or codes beside it. Other columns get a note."""
    conll.refuse(document, reading)
    lines = [line for line in reading.start(document).split("\n")[:HEAD] if line.strip()]
    if len(lines) < 4 or max(map(len, lines)) > 1000:
        return False
    try:
        records = next(records_of(document, "table", reading.afresh()))
    except (StopIteration, BadInput):
        return False
    if records.kind in separators.BY_A_WORD:
        return False
    columns = records.columns()
    if len(columns) < 2 or any(10 * len(it.filled) < 9 * len(records.head) for it in columns[:2]):
        return False
    if len(choice.text_columns(columns)) == 1 and _is_plainly_a_table(records, columns):
        return True
    if records.kind == separators.SPACES and not any(each.is_numbers for each in columns):
        return False
    reading.report.warn(
        f"{document.path} seems to be {records.kind}, and its whole lines are learnt; to learn "
        "one column, name it, as in --columns 1"
    )
    return False


def _is_plainly_a_table(records: Records, columns: list[Column]) -> bool:
    """`Apollo 11` and `Psalm 23:4` are items, so a number beside a name is not enough."""
    if records.kind == "tab-separated" or not all(each.name.isdecimal() for each in columns):
        return True
    numbers = [each for each in columns if each.is_numbers]
    is_csv = records.kind.endswith("-separated")
    if is_csv and numbers and len(columns) > 2:
        return True
    first = columns[0].sample
    are_keys = columns[0].is_id and (len(set(map(len, first))) == 1 or first[:3] == ["1", "2", "3"])
    return (is_csv or records.kind == separators.SPACES) and (are_keys or any(map(_falls, numbers)))


def _falls(column: Column) -> bool:
    """As counts do, down a list."""
    values = [float(each.replace(",", ".")) for each in column.sample if NUMBER.fullmatch(each)]
    return values[0] > values[-1] and values == sorted(values, reverse=True)
