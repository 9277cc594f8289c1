"""A file's rows, whole, each with the text that a model is to be given."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rnn7.data.files import Document
from rnn7.data.readers import labelled
from rnn7.data.reading import Reading, at
from rnn7.data.records import choice, formats, named, names, separators
from rnn7.data.records.choice import Columns, Field
from rnn7.data.records.tables import Table, every_row, tables
from rnn7.data.splitter import Words
from rnn7.system.errors import BadInput

OWN_NAMES = {"prompt": names.PROMPTS, "words": ("tokens", "words", "token", "word")}  # by the field


class Row(NamedTuple):
    record: dict[str, Any]
    text: str
    is_json: bool = False
    surplus: Sequence[str] = ()  # the cells of a row that has more than its header
    headings: Sequence[str] = ()  # a table's own, which may be empty or alike

    @property
    def is_empty(self) -> bool:
        return not any(self.record.values())


def rows(document: Document, field: str, reading: Reading) -> Iterator[Row]:
    """`field` is the task's name for its input. No row is left out, whatever its faults."""
    if reading.format not in ("auto", "text", *formats.FORMATS):
        raise BadInput(
            f"--format {reading.format}: must be text, {', '.join(formats.FORMATS)} here"
        )
    wanted = Field(
        "input", [OWN_NAMES.get(field, ()), *labelled.TEXT.usual_names], labelled.TEXT.candidates
    )
    name = formats.evident_format(document, reading)
    if name in formats.PARSERS:
        for records in named.records_of(document, name, reading):
            chosen = choice.choose(records, [wanted], reading)
            yield from _of_records(records, chosen, name != "parquet", field == "words")
    elif name or (reading.format == "auto" and _is_table(document, reading)):
        for table in tables(document, reading):
            yield from _of_table(table, document, wanted, reading)
    else:
        reading.report.found(document, "an input a line")
        yield from (Row({field: line}, line) for _, line in reading.lines(document))


def _is_table(document: Document, reading: Reading) -> bool:
    if reading.columns or formats.is_tabbed(document, reading):
        return True
    found = (each for each in tables(document, reading) if each.kind not in separators.BY_SPACES)
    headers = (named.header_of(each, reading) for each in found)
    return any(len(each.names) > 1 for each in headers)


def _of_records(
    records: named.Records, chosen: list[Columns], is_json: bool, are_words: bool
) -> Iterator[Row]:
    """A record that holds several inputs gives a row for each, of the object that holds it."""
    for origin, record in records:
        found = [
            Row(each.record, text if isinstance(text, str) else "", is_json)
            for each in choice.select([(origin, record)], chosen)
            for text in _texts(each.values[0], are_words)
        ]
        if len(found) > 1:
            key = chosen[0][0].path[-1]
            for row in found:
                is_one_of_a_list = isinstance(row.record.get(key), list)
                yield row._replace(record=row.record | {key: row.text}) if is_one_of_a_list else row
        else:
            yield Row(record, found[0].text if found else "", is_json)


def _texts(values: list[Any], are_words: bool) -> list[Any]:
    """To a tagger, a list is one sentence's words."""
    found = choice.texts_of(values)
    return [Words.of(map(str, found))] if are_words and isinstance(values[0], list) else found


def _of_table(table: Table, document: Document, wanted: Field, reading: Reading) -> Iterator[Row]:
    header = named.header_of(table, reading)
    keys = named.column_names(header, table)
    head = named.of_table(table._replace(rest=iter(())), header, document, reading.afresh(), True)
    (chosen,) = choice.choose(head, [wanted], reading)
    named.report_header(header, table, document, reading)
    for number, cells in every_row(table, header.start):
        record = dict(zip(keys, [*cells, *[""] * len(keys)], strict=False))
        (text,) = choice.texts_of([record[each.name] for each in chosen])
        if surplus := cells[len(keys) :] if any(cells[len(keys) :]) else []:
            reading.report.skip("too many cells, so no output", at(document, number), cells)
        yield Row(record, "" if surplus else text, surplus=surplus, headings=header.names)
