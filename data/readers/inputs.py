"""Reads the rows of a file to predict on, each whole and with the text that the model is given."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rnn7.data.files import Document
from rnn7.data.readers import intents
from rnn7.data.readers.labelled_columns import TEXT
from rnn7.data.readers.training_layout import table_as_in_training
from rnn7.data.reading import Reading, at, line_of
from rnn7.data.records import choice, formats, named, names
from rnn7.data.records.choice import Columns, Field
from rnn7.data.records.header import Header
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
    line: int = 0  # in a table, or the number of a record

    @property
    def is_empty(self) -> bool:
        return not any(self.record.values())


def rows(document: Document, input_name: str, reading: Reading) -> Iterator[Row]:
    """Yields every row, even a faulty one. `input_name` is what the task calls its input."""
    if reading.format not in ("auto", "text", *formats.FORMATS):
        raise BadInput(
            f"--format {reading.format}: must be text, {', '.join(formats.FORMATS)} here"
        )
    usual_names = [USUAL_NAMES.get(input_name, ()), *TEXT.usual_names]
    field = Field("input", usual_names, TEXT.candidates)
    format_name = formats.evident_format(document, reading)
    is_labelled = reading.report.roles and reading.format == "auto" and not format_name
    if format_name in formats.PARSERS:
        for records in named.records_of(document, format_name, reading):
            chosen = [_choose(records, field, reading)]
            yield from _record_rows(
                records, chosen, is_json=format_name != "parquet", are_words=input_name == "words"
            )
    elif trained := table_as_in_training(document, reading):
        yield from _table_rows(*trained, document, field, reading, has_same_layout=True)
    elif is_labelled and (intent_records := intents.records_of(document, reading)):
        chosen = [_choose(intent_records, field, reading)]
        yield from _record_rows(intent_records, chosen, is_json=False, are_words=False)
    elif format_name or (reading.format == "auto" and _is_table(document, reading)):
        for table in tables(document, reading):
            yield from _table_rows(table, named.header_of(table, reading), document, field, reading)
    else:
        reading.report.found(document, "an input a line")
        yield from (Row({input_name: line}, line) for _, line in reading.lines(document))


def _choose(
    records: named.Records, field: Field, reading: Reading, has_same_layout: bool = False
) -> Columns:
    """Returns the input's columns: those of --columns, of the training data, or the likeliest."""
    roles = reading.report.roles
    if roles and roles.inputs and not reading.columns:
        text_flag = roles.as_flag()[:1]
        has_names = not roles.inputs[0].isdecimal()
        if has_same_layout or (has_names and all(choice.asked(text_flag, records.columns))):
            reading = replace(reading, columns=text_flag)
    return choice.choose(records, [field], reading)[0]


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
            yield Row(record, inputs[0][1] if inputs else "", is_json, line=line_of(origin))
            continue
        for holder, text in inputs:
            is_list_item = isinstance(holder.get(key), list)
            yield Row(holder | {key: text} if is_list_item else holder, text, is_json)


def _table_rows(
    table: Table,
    header: Header,
    document: Document,
    field: Field,
    reading: Reading,
    has_same_layout: bool = False,
) -> Iterator[Row]:
    keys = named.column_names(header, table)
    first_rows = table._replace(rest=iter(()))
    trial = reading.with_new_report()
    sample = named.of_table(first_rows, header, document, trial, ragged=True)
    chosen = _choose(sample, field, reading, has_same_layout)
    named.report_header(header, table, document, reading)
    reading.report.used_flags |= trial.report.used_flags
    na_values = reading.dialect.na_values or ()
    for number, cells in every_row(table, header.start):
        record = dict(itertools.zip_longest(keys, cells[: len(keys)], fillvalue=""))
        surplus = cells[len(keys) :]
        if any(surplus):
            reading.report.skip("too many cells, so no output", at(document, number), cells)
            yield Row(record, "", surplus=surplus, headings=header.names)
        else:
            texts = (record[column.name] for column in chosen)
            (text,) = choice.texts_of(["" if cell in na_values else cell for cell in texts])
            yield Row(record, text, headings=header.names, line=number)
