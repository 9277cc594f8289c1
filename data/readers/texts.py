"""Reads running text and lists: a plain file as it is, and the text column of any other file."""

import re
from collections.abc import Iterator, Sequence

from rnn7.data.cells import to_float
from rnn7.data.files import CODE, Document
from rnn7.data.readers import conll, detection
from rnn7.data.readers.cleaning import without_surrogates
from rnn7.data.reading import Reading
from rnn7.data.records import choice, formats, names
from rnn7.data.records.choice import Columns, Field, UnknownColumns
from rnn7.data.records.columns import Column
from rnn7.data.records.delimited import HEAD
from rnn7.data.records.kinds import Kind
from rnn7.data.records.named import Records, records_of
from rnn7.system.errors import BadInput

FORMATS = ("text", *formats.FORMATS)
TEXT_NAMES = ("text", "content", "contents")
MIN_LINES_TO_JUDGE = 4
MIN_FILLED_SHARE = 0.9  # of the rows, in the first two columns
MAX_ROW_LENGTH = 1000  # the characters of a list's line, if it is to have columns


def _item_candidates(columns: list[Column], _: list[Columns]) -> list[Columns]:
    """Lists the text columns, starting with those that have a name such as `name` or `word`."""
    text_columns = choice.text_columns(columns)
    usual = [column for column in text_columns if column.key in names.ITEMS]
    others = [column for column in text_columns if column not in usual]
    return [(column,) for column in usual + others]


def _prose_candidates(columns: list[Column], chosen: list[Columns]) -> list[Columns]:
    """Lists the text columns, starting with the one that has the longest texts."""
    return sorted(_item_candidates(columns, chosen), key=lambda candidate: -candidate[0].length)


ITEM = Field("text", [TEXT_NAMES], _item_candidates)
PROSE = Field("text", [TEXT_NAMES], _prose_candidates)


def readable(
    documents: Sequence[Document], reading: Reading, as_list: bool = False
) -> list[Document]:
    """Drops the files that have no text column, if others are plain text or fit --columns."""
    usable = []
    failures = []
    has_plain_text = False
    for document in documents:
        try:
            if record_format(document, reading, as_list):
                next(pieces(document, reading.with_new_report(), 1, as_list), None)
            else:
                has_plain_text = True
            usable.append(document)
        except UnknownColumns as failure:
            failures.append(failure)
            reading.report.unused_files[document.path] = "no text column"
    if failures and not has_plain_text and not (reading.columns and usable):
        raise failures[0]
    if reading.columns and not any(record_format(file, reading, as_list) for file in documents):
        raise BadInput(f"--columns: {documents[0].path} has no columns or keys; leave it out")
    return usable


def pieces(document: Document, reading: Reading, size: int, as_list: bool = False) -> Iterator[str]:
    """Yields the text, about `size` characters at a time. Each record's text ends a line."""
    format_name = record_format(document, reading, as_list)
    if not format_name:
        description = "an example a line" if as_list else "running text"
        dialog_format = reading.format == "auto" and detection.evident_format(document, reading)
        if dialog_format in ("subtitles", "whatsapp"):
            description += ", including its timestamps"
        reading.report.found(document, description)
        yield from document.pieces(reading.encoding, size)
        return
    buffer = []
    length = 0
    for text in _column_texts(document, format_name, reading, ITEM if as_list else PROSE):
        text = re.sub("\r\n?", "\n", without_surrogates(text))
        if as_list:
            text = re.sub(r"\s*\n\s*", " ", text.strip("\n"))
        buffer.append(text if text.endswith("\n") else text + "\n")
        length += len(text) + 1
        if length >= size:
            yield "".join(buffer)
            buffer = []
            length = 0
    if buffer:
        yield "".join(buffer)


def _column_texts(
    document: Document, format_name: str, reading: Reading, field: Field
) -> Iterator[str]:
    for records in records_of(document, format_name, reading):
        chosen = choice.choose(records, [field], reading)
        for origin, record, (values,) in choice.select(records, chosen):
            for text in choice.texts_of(values):
                if isinstance(text, str):
                    yield text
                else:
                    reading.report.skip(f"no text under {chosen[0][0].name!r}", origin, record)


def record_format(document: Document, reading: Reading, as_list: bool) -> str | None:
    """Returns the format of the file's records, or None if it is to be read as plain text.

    Code is plain text, and so is YAML as running text, unless a flag says otherwise.
    """
    name = formats.evident_format(document, reading)
    is_xml_data = name == "xml" and (as_list or reading.columns)
    is_code = document.name.suffix in CODE and not is_xml_data
    if reading.format == "text" or (is_code and reading.format == "auto"):
        return None
    if document.split or reading.format != "auto" or (name and reading.columns):
        return name or "table"
    if reading.columns:
        # In a list, --columns may pick the first word of each line. Prose has no such columns.
        records = next(records_of(document, "table", reading.with_new_report()), None)
        has_columns = records and (as_list or records.kind is not Kind.BY_A_WORD)
        return "table" if has_columns else None
    if not as_list:
        return None if name == "yaml" else name
    return name or ("table" if _is_list_with_columns(document, reading) else None)


def _is_list_with_columns(document: Document, reading: Reading) -> bool:
    """Tells whether each line is an item with numbers or codes beside it, and warns if unsure."""
    conll.refuse_tagged(document, reading)
    lines = [line for line in reading.start(document).split("\n")[:HEAD] if line.strip()]
    if len(lines) < MIN_LINES_TO_JUDGE or max(map(len, lines)) > MAX_ROW_LENGTH:
        return False
    try:
        records = next(records_of(document, "table", reading.with_new_report()))
    except (StopIteration, BadInput):
        return False
    columns = records.columns
    if records.kind is Kind.BY_A_WORD or len(columns) < 2:
        return False
    if any(len(column.filled) / len(records.head) < MIN_FILLED_SHARE for column in columns[:2]):
        return False
    if len(choice.text_columns(columns)) == 1 and _is_clearly_a_table(records, columns):
        return True
    if records.kind is not Kind.SPACES or any(column.is_numbers for column in columns):
        reading.report.warn(
            f"{document.path} seems to be {records.description}, and its whole lines are learnt; "
            "to learn one column, name it, as in --columns 1"
        )
    return False


def _is_clearly_a_table(records: Records, columns: list[Column]) -> bool:
    """Looks for more than a number beside a name, since `Apollo 11` and `Psalm 23:4` are items."""
    has_header = not all(column.name.isdecimal() for column in columns)
    if records.delimiter == "\t" or has_header:
        return True
    numeric = [column for column in columns if column.is_numbers]
    is_csv = records.delimiter is not None
    if is_csv and numeric and len(columns) > 2:
        return True
    ids = columns[0].sample
    are_regular_ids = len(set(map(len, ids))) == 1 or ids[:3] == ["1", "2", "3"]
    has_ids_or_counts = (columns[0].is_rising and are_regular_ids) or any(
        map(_is_descending, numeric)
    )
    return has_ids_or_counts and (is_csv or records.kind is Kind.SPACES)


def _is_descending(column: Column) -> bool:
    """Detects counts, by which a list is usually sorted."""
    numbers = (to_float(cell.replace(",", "."), ".") for cell in column.sample)
    values = [number for number in numbers if number is not None]
    return len(set(values)) > 1 and values == sorted(values, reverse=True)
