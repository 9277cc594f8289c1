"""Turns a Python collection into a document that reads as JSON Lines."""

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

ACCEPTED = "a path, a DataFrame, a list of texts, tuples or dicts, or a dict of columns"
MAX_PATHS = 100  # A list of so many texts is not checked for being paths.


def document(data: Any, name: str, fields: Sequence[str]) -> Document:
    """Serialise the data. `fields` names the items of each tuple that has as many."""
    content = "\n".join(map(json.dumps, _records(data, name, fields))).encode()
    if not content:
        raise BadInput(f"{name}: is empty; give {ACCEPTED}")
    return Document(name, partial(io.BytesIO, content), len(content), format="json")


def _records(data: Any, name: str, fields: Sequence[str]) -> Iterator[Any]:
    for number, row in enumerate(_rows(data, name), 1):
        origin = f"{name}, item {number}"
        row = _json_value(row, origin)
        if isinstance(row, list) and len(row) == len(fields):
            yield dict(zip(fields, row, strict=True))
        elif isinstance(row, int | float | None) and fields == ("series",):
            yield {"value": row}
        elif isinstance(row, str | None):
            yield {"text": row}
        elif isinstance(row, list | dict):
            yield row
        else:
            raise BadInput(f"{origin}: {row!r} is not text; give {ACCEPTED}")


def _rows(data: Any, name: str) -> list[Any]:
    if _has_meaningful_index(data):
        data = data.reset_index()
    if hasattr(data, "columns") and not isinstance(data, Mapping):  # pandas, Polars or Arrow
        keys = getattr(data, "column_names", data.columns)
        if len(set(keys)) < len(keys):
            raise BadInput(f"{name}: two columns have one name; rename one")
        data = {key: data[key] for key in keys}
    if isinstance(data, Mapping):
        return _transposed(data, name)
    if isinstance(data, str | bytes | set | frozenset) or not isinstance(data, Iterable):
        raise BadInput(f"{name}: a {type(data).__name__} cannot be read; give {ACCEPTED}")
    if isinstance(data, tuple) and len(data) == 2:
        if _is_list_of_arrays(data[0]):  # The pair is scikit-learn's X and y.
            return [list(row.values()) for row in _transposed(dict(enumerate(data)), name)]
        if not isinstance(data[0], str | tuple | Mapping):
            raise BadInput(f"{name}: seems to be two columns; give a row for each example, by zip")
    rows = list(data)
    if 0 < len(rows) < MAX_PATHS and all(map(_is_path, rows)):
        raise BadInput(f"{name}: is a list of files; put them in a folder, and give its path")
    return rows


def _has_meaningful_index(data: Any) -> bool:
    """Return whether pandas data has an index with a name, or an index of times."""
    index: Any = getattr(data, "index", None)
    return hasattr(index, "names") and (any(index.names) or hasattr(index, "freq"))


def _is_list_of_arrays(values: Any) -> bool:
    if not isinstance(values, np.ndarray | list):
        return False
    return all(isinstance(value, np.ndarray) for value in values)


def _is_path(row: Any) -> bool:
    return isinstance(row, str) and "." in row and os.path.isfile(row)


def _transposed(columns: Mapping[Any, Any], name: str) -> list[dict[Any, Any]]:
    for key, column in columns.items():
        if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
            raise BadInput(f"{name}: {key!r} is not a column; give a list under each key")
    lists = [list(column) for column in columns.values()]
    lengths = set(map(len, lists))
    if len(lengths) > 1:
        raise BadInput(
            f"{name}: its columns have {min(lengths)} to {max(lengths)} values; "
            "make them equally long"
        )
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _json_value(value: Any, origin: str) -> Any:
    """Convert a value to JSON's types. A missing value of any library becomes None."""
    if hasattr(value, "tolist"):  # NumPy
        value = value.tolist()
    if hasattr(value, "as_py"):  # Arrow
        value = value.as_py()
    if hasattr(value, "_asdict"):  # a named tuple
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(key): _json_value(item, origin) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_value(item, origin) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_json_value(item, origin) for item in value), key=str)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, str | int | float | None):
        return value
    # An object that prints as its address has no meaningful text.
    if isinstance(value, bytes) or hasattr(value, "columns") or " at 0x" in str(value):
        raise BadInput(f"{origin}: a {type(value).__name__} is not text or a number; convert it")
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)
