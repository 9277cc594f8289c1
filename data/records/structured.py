"""Parses JSON, JSON Lines, YAML, XML and Parquet into values, each with its origin."""

import json
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from rnn7.data.files import Document, check_decompressed_size
from rnn7.data.reading import Origin, Reading, at
from rnn7.system import errors
from rnn7.system.errors import BadInput

Values = Iterator[tuple[str, Any]]

MAX_WHOLE_FILE = 2**29  # characters of a file that must be parsed all at once
MAX_YAML_DEPTH = 100
PARQUET_BATCH = 256  # rows


class Number(str):
    """A JSON number, kept as it was written."""

    __slots__ = ()


def json_values(document: Document, reading: Reading) -> Values:
    """Yield the one value of a JSON file, or that of each line of JSON Lines, whatever its name."""
    value = _single_json_value(document, reading)
    if value is not None:
        yield document.path, value
        return
    for number, line in reading.lines(document):
        if line.strip():
            origin = at(document, number)
            try:
                yield origin, _parse_json(line, origin)
            except json.JSONDecodeError:
                reading.report.skip("not a whole JSON record", origin, line)


def _single_json_value(document: Document, reading: Reading) -> Any:
    """Return the value of a JSON file, or None if the file is JSON Lines."""
    start = next(document.pieces(reading.encoding, 2**10), "")
    is_indented = re.match(r"\s*[\[{]\s*\n", start)
    if document.name.suffix != ".json" and not is_indented:
        return None
    text = whole_text(document, reading)
    try:
        return _parse_json(text, document.path)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" or not text.strip():
            return None
        raise BadInput(f"{at(document, error.lineno)}: not JSON ({error.msg}); fix it") from None


def _parse_json(text: str, origin: str) -> Any:
    try:
        return json.loads(text, strict=False, parse_int=Number, parse_float=Number)
    except RecursionError:
        raise BadInput(f"{origin}: nested too deeply; flatten it") from None


def whole_text(document: Document, reading: Reading) -> str:
    chunks = []
    size = 0
    for chunk in document.pieces(reading.encoding):
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_WHOLE_FILE:
            raise BadInput(f"{document.path}: over {MAX_WHOLE_FILE:,} characters; split it up")
    return "".join(chunks)


def yaml_values(document: Document, reading: Reading) -> Values:
    import yaml

    text = whole_text(document, reading)
    # The base loader builds no Python objects, and reads `no` as a word.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        _check_yaml_is_safe(yaml.parse(text, loader), document)
        values = list(yaml.load_all(text, loader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        origin = at(document, mark.line + 1) if mark else document.path
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise BadInput(f"{origin}: not YAML ({problem}); fix it") from None
    return ((document.path, value) for value in values if value)


def _check_yaml_is_safe(events: Iterator[Any], document: Document) -> None:
    """Refuse deep nesting, which crashes the loader, and aliases, which can expand without end."""
    import yaml

    depth = 0
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_YAML_DEPTH or isinstance(event, yaml.AliasEvent):
            assert event.start_mark
            raise BadInput(
                f"{at(document, event.start_mark.line + 1)}: an alias, or nesting deeper "
                f"than {MAX_YAML_DEPTH}; write the turns out as a plain list"
            )


def xml_values(document: Document, reading: Reading) -> Values:
    try:
        yield document.path, _xml_value(ElementTree.fromstring(whole_text(document, reading)))
    except (ElementTree.ParseError, RecursionError) as error:
        raise BadInput(f"{document.path}: not XML that can be read ({error}); fix it") from None


def _xml_value(element: ElementTree.Element) -> Any:
    """Return an object of an element's attributes, children and `text`, or else just its text."""
    children: dict[str, list[Any]] = {}
    for child in element:
        tag = child.tag.rpartition("}")[2]  # without its namespace
        children.setdefault(tag, []).append(_xml_value(child))
    value: dict[str, Any] = dict(element.attrib)
    value |= {tag: items if len(items) > 1 else items[0] for tag, items in children.items()}
    # If there is text between the children, they only mark up parts of a sentence.
    is_markup = any((child.tail or "").strip() for child in element)
    text = ("".join(element.itertext()) if is_markup else element.text or "").strip()
    if value and text:
        value["text"] = text
    return value or text


def parquet_values(document: Document, reading: Reading) -> Values:
    parquet = errors.import_extra("pyarrow.parquet", "parquet", f"{document.path}: reading it")
    row_count = 0
    size = 0
    try:
        with document.open() as file:
            table = parquet.ParquetFile(file)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            declared_size = sum(group.total_byte_size for group in groups)
            check_decompressed_size(document.path, declared_size, document.stored_size)
            for batch in table.iter_batches(PARQUET_BATCH):
                size += batch.nbytes
                check_decompressed_size(document.path, size, document.stored_size)
                for row in batch.to_pylist():
                    row_count += 1
                    yield Origin(document.path, "row", row_count), row
    except (ValueError, OSError, NotImplementedError) as error:
        raise BadInput(f"{document.path}: not Parquet ({error}); use another copy") from None


def parquet_metadata(document: Document) -> dict[bytes, bytes]:
    """Return the schema's metadata. Call it after `parquet_values`, which checks the file."""
    from pyarrow import parquet

    with document.open() as file:
        return parquet.read_schema(file).metadata or {}
