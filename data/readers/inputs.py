"""Reads the rows of a file to predict on, each whole and with the text that the model is given."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rnn7.data.files import Document
from rnn7.data.readers import labelled
from rnn7.data.reading import Reading, at
from rnn7.data.records import choice, formats, named, names
from rnn7.data.records.choice import Columns, Field
from rnn7.data.records.kinds import BY_SPACES
from rnn7.data.records.tables import Table, every_row, tables
from rnn7.data.splitter import Words
from rnn7.system.errors import BadInput

USUAL_NAMES = {"prompt": names.PROMPTS, "words": ("tokens", "words", "token", "word")}


class Row(NamedTuple):
    record: dict[str, Any]
    text: str
    is_json: bool = False
    surplus: Sequence[str] = ()  # the cells beyond the width of the header
    headings: Sequence[str] = ()  # the header as it was written, with empty or repeated names

    @property
    def is_empty(self) -> bool:
        return not any(self.record.values())


def rows(document: Document, input_name: str, reading: Reading) -> Iterator[Row]:
    """Yields every row, even a faulty one. `input_name` is what the task calls its input."""
    if reading.format not in ("auto", "text", *formats.FORMATS):
        raise BadInput(
            f"--format {reading.format}: must be text, {', '.join(formats.FORMATS)} here"
        )
    usual_names = [USUAL_NAMES.get(input_name, ()), *labelled.TEXT.usual_names]
    field = Field("input", usual_names, labelled.TEXT.candidates)
    format_name = formats.evident_format(document, reading)
    if format_name in formats.PARSERS:
        for records in named.records_of(document, format_name, reading):
            chosen = choice.choose(records, [field], reading)
            yield from _record_rows(
                records, chosen, is_json=format_name != "parquet", are_words=input_name == "words"
            )
    elif format_name or (reading.format == "auto" and _is_table(document, reading)):
        for table in tables(document, reading):
            yield from _table_rows(table, document, field, reading)
    else:
        reading.report.found(document, "an input a line")
        yield from (Row({input_name: line}, line) for _, line in reading.lines(document))


def _is_table(document: Document, reading: Reading) -> bool:
    if reading.columns or formats.is_tabbed(document, reading):
        return True
    return any(
        table.kind not in BY_SPACES and len(named.header_of(table, reading).names) > 1
        for table in tables(document, reading)
    )


def _record_rows(
    records: named.Records, chosen: list[Columns], is_json: bool, are_words: bool
) -> Iterator[Row]:
    """Yields a row for each record or, if it has several inputs, for each object that has one."""
    key = chosen[0][0].path[-1]
    for origin, record in records:
        inputs = []
        for _, holder, (values,) in choice.select([(origin, record)], chosen):
            texts = choice.texts_of(values)
            if are_words and isinstance(values[0], list):  # to a tagger, a list is one sentence
                texts = [Words.of(map(str, texts))]
            inputs += [(holder, text if isinstance(text, str) else "") for text in texts]
        if len(inputs) <= 1:
            yield Row(record, inputs[0][1] if inputs else "", is_json)
            continue
        for holder, text in inputs:
            is_list_item = isinstance(holder.get(key), list)
            yield Row(holder | {key: text} if is_list_item else holder, text, is_json)


def _table_rows(table: Table, document: Document, field: Field, reading: Reading) -> Iterator[Row]:
    header = named.header_of(table, reading)
    keys = named.column_names(header, table)
    first_rows = table._replace(rest=iter(()))
    sample = named.of_table(first_rows, header, document, reading.with_new_report(), ragged=True)
    (chosen,) = choice.choose(sample, [field], reading)
    named.report_header(header, table, document, reading)
    for number, cells in every_row(table, header.start):
        record = dict(itertools.zip_longest(keys, cells[: len(keys)], fillvalue=""))
        surplus = cells[len(keys) :]
        if any(surplus):
            reading.report.skip("too many cells, so no output", at(document, number), cells)
            yield Row(record, "", surplus=surplus, headings=header.names)
        else:
            (text,) = choice.texts_of([record[column.name] for column in chosen])
            yield Row(record, text, headings=header.names)
