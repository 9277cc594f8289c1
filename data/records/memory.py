"""A program's own collection, as a document that reads as JSON Lines does."""

import io
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from rnn7.data.files import Document
from rnn7.system.errors import BadInput

KINDS = "a path, a DataFrame, a list of texts, tuples or dicts, or a dict of columns"


def document(data: Any, name: str, fields: Sequence[str]) -> Document:
    """`fields` name the places of a tuple that has as many."""
    lines = (json.dumps(each) for each in records(data, name, fields))
    if not (content := "\n".join(lines).encode()):
        raise BadInput(f"{name}: is empty; give {KINDS}")
    return Document(name, partial(io.BytesIO, content), len(content), format="json")


def records(data: Any, name: str, fields: Sequence[str]) -> Iterator[Any]:
    index = getattr(data, "index", None)  # of pandas, where it may be the time
    if (
        index is not None
        and hasattr(index, "names")
        and (any(index.names) or hasattr(index, "freq"))
    ):
        data = data.reset_index()
    if hasattr(data, "columns") and not isinstance(data, Mapping):  # of pandas, Polars or Arrow
        keys = getattr(data, "column_names", data.columns)
        if len(set(keys)) < len(keys):
            raise BadInput(f"{name}: two columns have one name; rename one")
        data = {key: data[key] for key in keys}
    if isinstance(data, Mapping):
        data = _rows(data, name)
    if isinstance(data, str | bytes | set | frozenset) or not isinstance(data, Iterable):
        raise BadInput(f"{name}: a {type(data).__name__} will not do; give {KINDS}")
    if isinstance(data, tuple) and len(data) == 2 and _are_series(data[0]):  # arrays, as X and y
        data = [list(each.values()) for each in _rows(dict(enumerate(data)), name)]
    rows = list(data)
    if 0 < len(rows) < 100 and all(
        isinstance(it, str) and "." in it and os.path.isfile(it) for it in rows
    ):
        raise BadInput(f"{name}: is a list of files; put them in a folder, and give its path")
    if (
        isinstance(data, tuple)
        and len(rows) == 2
        and not isinstance(rows[0], str | tuple | Mapping)
    ):
        raise BadInput(f"{name}: seems to be two columns; give a row for each example, by zip")
    for number, row in enumerate(rows, 1):
        row = _plain(row, f"{name}, item {number}")
        if isinstance(row, list) and len(row) == len(fields):
            yield dict(zip(fields, row, strict=True))
        elif isinstance(row, int | float | None) and fields == ("series",):
            yield {"value": row}
        elif isinstance(row, str | None):
            yield {"text": row}
        elif isinstance(row, list | dict):
            yield row
        else:
            raise BadInput(f"{name}, item {number}: {row!r} is no text; give {KINDS}")


def _are_series(values: Any) -> bool:
    return isinstance(values, np.ndarray | list) and all(
        isinstance(it, np.ndarray) for it in values
    )


def _rows(columns: Mapping[Any, Any], name: str) -> Iterator[dict[Any, Any]]:
    for key, column in columns.items():
        if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
            raise BadInput(f"{name}: {key!r} is not a column; give a list under each key")
    lists = list(map(list, columns.values()))
    if len(lengths := set(map(len, lists))) > 1:
        raise BadInput(
            f"{name}: its columns have {min(lengths)} to {max(lengths)} values; even them"
        )
    return (dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True))


def _plain(value: Any, origin: str) -> Any:
    """In JSON's types. What is missing, in any library's way, is None."""
    for method in ("tolist", "as_py"):  # of NumPy and of Arrow
        value = getattr(value, method)() if hasattr(value, method) else value
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): _plain(each, origin) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_plain(each, origin) for each in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=str)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, bytes) or hasattr(value, "columns") or " at 0x" in str(value):
        raise BadInput(f"{origin}: a {type(value).__name__} is no text or number; convert it")
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)
