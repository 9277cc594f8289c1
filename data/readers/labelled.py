"""Reads texts with their labels or numbers, from records or from plain files."""

import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rnn7.data.cells import is_missing, is_number, to_float
from rnn7.data.files import Document, quoted
from rnn7.data.labels import LABEL_SEPARATOR, labels_of_folders
from rnn7.data.readers import conll, intents, labelled_files, texts
from rnn7.data.readers.cleaning import without_surrogates
from rnn7.data.readers.labelled_columns import (
    LABEL,
    LAYOUT_EXAMPLE,
    SCORE,
    TEXT,
    choose_columns,
    no_target_error,
    refuse_numbers,
)
from rnn7.data.readers.labelled_files import RawExample
from rnn7.data.readers.training_layout import table_as_in_training
from rnn7.data.reading import Reading
from rnn7.data.records import choice, formats, named, separators
from rnn7.data.records.choice import Columns, Field, UnknownColumns
from rnn7.data.records.columns import Column, listed_in
from rnn7.data.records.kinds import BY_SPACES, Kind
from rnn7.data.records.named import Records, records_of
from rnn7.data.records.numbers import parse_numbers, with_decimal_point
from rnn7.data.roles import LABEL_DELIMITER
from rnn7.data.turns import Example, tidy
from rnn7.system.errors import BadInput

FORMATS = texts.FORMATS
FILE_COLUMN = "file"  # in --columns, this means the name of the file that a record is in
FALSE_WORDS = ("", "none", "false")
TOTAL = re.compile(r"\b(total|sum)\b", re.IGNORECASE)
MIN_ROWS_FOR_UNNAMED_TOTAL = 20  # with fewer, the last number may equal the sum by chance


def read(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    """Yields each text with its label. Several labels are joined by `LABEL_SEPARATOR`."""
    examples: deque[tuple[str, Any, list[str] | None]] = deque()
    label_lists: dict[tuple[str, ...], list[str]] = {}
    for origin, text, value in _raw_examples(documents, reading, LABEL):
        labels = _parse_labels(value, reading.multi_label)
        if labels and _is_text(text, reading):  # It will not be skipped, so it needs no origin.
            examples.append(("", text, label_lists.setdefault(tuple(labels), labels)))
        else:
            examples.append((origin, text, labels))
    if reading.report.several_labels is None:  # The training data, which is read first, decides.
        has_several = any(labels and len(labels) > 1 for _, _, labels in examples)
        reading.report.several_labels = reading.multi_label or has_several
    while examples:  # Each is freed as it is yielded, so that they are not held twice.
        origin, text, labels = examples.popleft()
        if labels is None or not (labels or reading.report.several_labels):
            reading.report.skip("no label", origin, text)
        elif not _is_text(text, reading):
            reading.report.skip(f"no {reading.input_name}", origin, labels)
        else:
            yield _clean(text), LABEL_SEPARATOR.join(labels)


def read_numbers(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    """Yields each text with its number, but skips a last row that is the sum of the others."""
    examples = []
    for origin, text, number in _raw_examples(documents, reading, SCORE):
        if number is None:
            reading.report.skip("no number", origin, text)
        elif not _is_text(text, reading):
            reading.report.skip(f"no {reading.input_name}", origin, number)
        else:
            examples.append((origin, _clean(text), number))
    if _ends_in_a_total(examples):
        origin, text, _ = examples.pop()
        reading.report.skip("a total of the rows above", origin, text)
    yield from ((text, number) for _, text, number in examples)


def _with_numbers(
    rows: list[RawExample], columns: Columns, records: Records, reading: Reading
) -> Iterator[RawExample]:
    """Spells each target so that `float` reads it. A missing value becomes None."""
    cells = []
    for origin, _, value in rows:
        if isinstance(value, list) and len(value) > 1:
            raise BadInput(f"{origin}: has {len(value)} numbers for one text. {LAYOUT_EXAMPLE}")
        cell = "".join(_parse_labels(value, multi_label=False) or ())
        if not is_number(cell) and not is_missing(cell, reading.dialect):
            raise BadInput(
                f"{origin}: {quoted(cell)} is no number that can be learnt; fix it, name it with "
                "--naValues or, if these are classes, use --task classify"
            )
        cells.append(cell)
    numbers = parse_numbers(cells.__iter__, lambda row: rows[row][0], columns[:1], records, reading)
    for (origin, text, _), cell, number in zip(rows, cells, numbers.tolist(), strict=True):
        yield origin, text, None if math.isnan(number) else with_decimal_point(cell, number)


def _ends_in_a_total(examples: list[tuple[str, str, str]]) -> bool:
    if len(examples) < 3:
        return False
    *above, last = (float(number) for _, _, number in examples)
    _, last_text, _ = examples[-1]
    is_outlier = len(above) >= MIN_ROWS_FOR_UNNAMED_TOTAL and abs(last) > 2 * max(map(abs, above))
    is_sum = math.isclose(sum(above), last, rel_tol=1e-3)
    return is_sum and (is_outlier or bool(TOTAL.search(last_text)))


def _is_text(value: Any, reading: Reading) -> bool:
    return isinstance(value, str) and bool(value.strip() or reading.keep_empty)


def _clean(text: str) -> str:
    cleaned = without_surrogates(text)
    return tidy(text if cleaned == text else cleaned)  # A copy would double the table's memory.


def _parse_labels(value: Any, multi_label: bool) -> list[str] | None:
    """Returns None for a missing value, whereas an empty list means that no label applies."""
    if isinstance(value, str) and multi_label:
        value = LABEL_DELIMITER.split(value)
    if value is None or isinstance(value, dict):
        return None
    labels = []
    for item in value if isinstance(value, list) else [value]:
        is_label = isinstance(item, str | int) or (isinstance(item, float) and not math.isnan(item))
        if is_label and (label := _clean(str(item))):
            # In a column that has a missing value, pandas writes 1 as 1.0.
            labels.append(re.sub(r"^(-?\d+)\.0$", r"\1", label))
    return list(dict.fromkeys(labels))


def is_plain_text(document: Document, reading: Reading) -> bool:
    """Tells whether a file has no labels of its own, so that only its path could give one."""
    return _tables_of(document, reading.with_new_report(), LABEL, in_class_folder=False) is None


def _raw_examples(
    documents: Sequence[Document], reading: Reading, target: Field
) -> Iterator[RawExample]:
    """Finds where the targets are: in aligned files, in the paths, or in each file's columns."""
    folder_labels = labels_of_folders(documents, reading) if target is LABEL else []
    tables = {
        document: _tables_of(document, reading, target, in_class_folder=bool(folder_labels))
        for document in documents
    }
    plain = [document for document in documents if tables[document] is None]
    one_column = [file for file, sheets in tables.items() if sheets and _has_one_column(sheets[0])]
    is_auto = reading.format == "auto"
    paths_may_be_labels = target is LABEL and (len(documents) > 1 or folder_labels)
    if is_auto and (aligned := labelled_files.aligned_tables(plain + one_column, reading)):
        tables = {records.document: [records] for records in aligned}
    elif is_auto and reading.columns:
        tables |= {document: list(records_of(document, "table", reading)) for document in plain}
    elif paths_may_be_labels and len(plain) == len(documents):
        examples = list(labelled_files.read(documents, folder_labels, reading))
        refuse_numbers(
            documents[0].path, "its text", [text.strip() for _, text, _ in examples], reading
        )
        return iter(examples)
    unlabelled = [document for document, sheets in tables.items() if sheets is None]
    whole_tables = [records.whole() for sheets in tables.values() for records in sheets or ()]
    return _read_tables(whole_tables, unlabelled, reading, target)


def _read_tables(
    tables: list[Records], unlabelled: list[Document], reading: Reading, target: Field
) -> Iterator[RawExample]:
    """Skips the files that have no targets, unless none has any."""
    files = [records.document for records in tables]
    if FILE_COLUMN in (reading.columns or ()) and len(files) > 1:
        tables = list(map(_with_file_column, tables, labelled_files.file_labels(files)))
    is_rasa_project = any(table.kind is Kind.RASA for table in tables)
    failures = []
    for records in tables:
        path = records.document.path
        if is_rasa_project and _is_other_yaml(records, reading):
            reading.report.unused_files[path] = "no examples of intents"
            continue
        try:
            yield from _read_table(records, reading, target)
        except UnknownColumns as failure:
            failures.append(failure)
            reading.report.unused_files[path] = f"no text with a {target.name}"
    for document in unlabelled:
        reading.report.unused_files[document.path] = "plain text, with no labels"
    if len(failures) == len(tables) and (failures or unlabelled):
        has_texts = any(choice.text_columns(records.columns) for records in tables)
        if len(set(files)) > 1 and target is LABEL and has_texts and not reading.columns:
            raise UnknownColumns(
                f"{failures[0]}\nIf each file is a class, the label is `{FILE_COLUMN}`, as in "
                f"--columns text,{FILE_COLUMN}"
            )
        raise failures[0] if failures else no_target_error(unlabelled[0], reading, target)


def _is_other_yaml(records: Records, reading: Reading) -> bool:
    """Tells whether a file of a Rasa project holds its rules or settings."""
    is_table = bool(records.names)
    return not is_table and formats.evident_format(records.document, reading) == "yaml"


def _has_one_column(records: Records) -> bool:
    """Tells whether a table has a single column, apart from ids."""
    return bool(records.names) and all(
        column.is_id or column.is_rising for column in records.columns[:-1]
    )


def _with_file_column(records: Records, file_label: str) -> Records:
    rows = ((origin, {FILE_COLUMN: file_label} | record) for origin, record in records)
    return records.replaced_by(rows, (*records.names, FILE_COLUMN) if records.names else ())


def _tables_of(
    document: Document, reading: Reading, target: Field, in_class_folder: bool
) -> list[Records] | None:
    """Returns None for plain text. A file in a class's folder is that, unless its suffix tells."""
    if reading.format == "text":
        return None
    suffix = document.name.suffix
    suffix_format = formats.BY_SUFFIX.get(suffix)
    if reading.format == "auto" and suffix_format != "json" and suffix not in formats.BINARY:
        if in_class_folder and not suffix_format:
            return None
        if records := intents.records_of(document, reading):
            return [records]
    if not document.split and (trained := table_as_in_training(document, reading)):
        return [named.of_table(*trained, document, reading)]
    if format_name := formats.evident_format(document, reading):
        return list(records_of(document, format_name, reading))
    if not reading.columns:
        conll.refuse_tagged(document, reading)
    if formats.is_tabbed(document, reading) or _has_target_column(document, reading, target):
        return list(records_of(document, "table", reading))
    return None


def _has_target_column(document: Document, reading: Reading, target: Field) -> bool:
    """Tells whether a file of unknown format has a header, or a label beside each text."""
    trial = replace(reading.with_new_report(), columns=None)
    with suppress(BadInput, StopIteration):
        records = next(records_of(document, "table", trial)).whole()
        if len(records.names) > 1 and not records.names[0].isdecimal():
            return records.kind not in BY_SPACES
        (text,), (label, *_) = choice.choose(records, [TEXT, target], trial)
        are_two_words = records.kind is Kind.SPACES and not text.is_sentences
        if records.kind is Kind.BY_A_WORD or are_two_words:
            return len(label.distinct) > 1 and all(map(separators.is_code, label.distinct))
        return len(label.distinct) > 1 and not label.is_sentences
    return False


def _read_table(records: Records, reading: Reading, target: Field) -> Iterator[RawExample]:
    text_columns, label_columns = choose_columns(records, reading, target)
    if target is LABEL and label_columns[0].name.isdecimal() and not _holds_lists(label_columns[0]):
        _warn_of_header(records, label_columns[0], reading)
    rows = _select(records, text_columns, label_columns)
    return rows if target is LABEL else _with_numbers(list(rows), label_columns, records, reading)


def _select(
    records: Records, text_columns: Columns, label_columns: Columns
) -> Iterator[RawExample]:
    is_tokenized = text_columns[0].key in ("tokens", "words")
    is_multi_hot = len(label_columns) > 1 and all(
        column.is_boolean or column.is_numbers for column in label_columns
    )
    has_label_lists = len(label_columns) == 1 and _holds_lists(label_columns[0])
    for origin, _, (text_cells, cells) in choice.select(records, [text_columns, label_columns]):
        label = cells[0] if len(cells) == 1 else cells
        if is_multi_hot:
            columns_and_cells = zip(label_columns, cells, strict=True)
            label = [column.path[-1] for column, cell in columns_and_cells if _is_true(cell)]
        elif has_label_lists:
            label = listed_in(str(label))
        row_texts = choice.texts_of(text_cells)
        if is_tokenized:
            row_texts = [" ".join(map(str, row_texts))]
        yield from ((origin, text, label) for text in row_texts)


def _holds_lists(column: Column) -> bool:
    """Detects lists as pandas writes them. Cells such as `[0, 10]`, all as long, are classes."""
    lists = [listed_in(cell) for cell in column.distinct]
    lengths = {len(items or ()) for items in lists}
    holds_strings = column.example[1:2] in ("'", '"')
    return None not in lists and (len(lengths) > 1 or holds_strings)


def _warn_of_header(records: Records, label: Column, reading: Reading) -> None:
    """Warns if the first row of a table without a header has a label that no other row has."""
    if label.filled.count(label.example) == 1 and len(label.distinct) <= len(label.filled) / 10:
        origin, _ = records.head[0]
        reading.report.warn(
            f"{origin} is learnt, though no other row has its {quoted(label.example)}; "
            "if it is a header, name its columns with --columns"
        )


def _is_true(cell: Any) -> bool:
    text = str(cell).strip().lower()
    number = to_float(text.replace(",", "."), ".")
    return text not in FALSE_WORDS if number is None else number >= 0.5
