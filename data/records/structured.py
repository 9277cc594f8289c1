"""Parses JSON, JSON Lines, YAML, XML and Parquet into values, each with its origin."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from rnn7.data.files import Document, check_unpacked
from rnn7.data.reading import Reading, at
from rnn7.system import errors
from rnn7.system.errors import BadInput

Values = Iterator[tuple[str, Any]]

MAX_WHOLE = 2**29  # characters of a file that must be parsed in one piece
MAX_DEPTH = 100  # of YAML


class Number(str):
    """One of JSON's, as it was written."""

    __slots__ = ()


def json_values(document: Document, reading: Reading) -> Values:
    """A file's one value, or that of each line, under whatever name."""
    if (value := one_value(document, reading)) is not None:
        yield document.path, value
        return
    for number, line in reading.lines(document):
        if line.strip():
            origin = at(document, number)
            try:
                yield origin, parse(line, origin)
            except json.JSONDecodeError:
                reading.report.skip("not a whole JSON record", origin, line)


def one_value(document: Document, reading: Reading) -> Any:
    """What a JSON file holds; None if it is JSON Lines."""
    indented = re.match(r"\s*[\[{]\s*\n", next(document.pieces(reading.encoding, 2**10), ""))
    if document.name.suffix != ".json" and not indented:
        return None
    text = whole_text(document, reading)
    try:
        return parse(text, document.path)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" or not text.strip():
            return None
        raise BadInput(f"{at(document, error.lineno)}: not JSON ({error.msg}); mend it") from None


def parse(text: str, origin: str) -> Any:
    """Numbers stay as they were written."""
    try:
        return json.loads(text, strict=False, parse_int=Number, parse_float=Number)
    except RecursionError:
        raise BadInput(f"{origin}: nested too deeply; flatten it") from None


def whole_text(document: Document, reading: Reading) -> str:
    pieces, size = [], 0
    for piece in document.pieces(reading.encoding):
        pieces.append(piece)
        if (size := size + len(piece)) > MAX_WHOLE:
            raise BadInput(f"{document.path}: over {MAX_WHOLE:,} characters; split it up")
    return "".join(pieces)


def yaml_values(document: Document, reading: Reading) -> Values:
    import yaml

    text = whole_text(document, reading)
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # builds no objects; `no` stays a word
    try:
        _check_size(yaml.parse(text, loader), document)
        parts = list(yaml.load_all(text, loader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise BadInput(f"{document.path}{where}: not YAML ({problem}); mend it") from None
    return ((document.path, part) for part in parts if part)


def xml_values(document: Document, reading: Reading) -> Values:
    """An element is an object of its attributes, its children, and its own `text`."""

    def value_of(element: ElementTree.Element) -> Any:
        found: dict[str, Any] = defaultdict(list)
        for child in element:
            found[child.tag.rpartition("}")[2]].append(value_of(child))
        found = element.attrib | {key: it if len(it) > 1 else it[0] for key, it in found.items()}
        text = "".join(element.itertext() if any(_tails(element)) else element.text or "").strip()
        return found | ({"text": text} if text else {}) if found else text

    try:
        yield document.path, value_of(ElementTree.fromstring(whole_text(document, reading)))
    except (ElementTree.ParseError, RecursionError) as error:
        raise BadInput(f"{document.path}: not XML that can be read ({error}); mend it") from None


def _tails(element: ElementTree.Element) -> Iterator[str]:
    """The text between its children, which is there if they only mark parts of a sentence."""
    return ((each.tail or "").strip() for each in element)


def parquet_values(document: Document, reading: Reading) -> Values:
    parquet = errors.extra("pyarrow.parquet", "parquet", f"{document.path}: reading it")
    number = size = 0
    try:
        with document.open() as file:
            table = parquet.ParquetFile(file)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            declared = sum(group.total_byte_size for group in groups)
            check_unpacked(document.path, declared, document.stored_size)
            for batch in table.iter_batches(256):
                check_unpacked(document.path, size := size + batch.nbytes, document.stored_size)
                for row in batch.to_pylist():
                    yield f"{document.path}, row {(number := number + 1)}", row
    except (ValueError, OSError, NotImplementedError) as error:
        raise BadInput(f"{document.path}: not Parquet ({error}); use another copy") from None


def parquet_metadata(document: Document) -> dict[bytes, bytes]:
    """Of a file whose values have been read."""
    from pyarrow import parquet

    with document.open() as file:
        return parquet.read_schema(file).metadata or {}


def _check_size(events: Iterator[Any], document: Document) -> None:
    """Deep nesting would crash the loader, and aliases can stand for any amount of text."""
    import yaml

    depth = 0
    for event in events:
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
            assert event.start_mark
            raise BadInput(
                f"{document.path}, line {event.start_mark.line + 1}: an alias, or nesting deeper "
                f"than {MAX_DEPTH}; write the turns out as a plain list"
            )
