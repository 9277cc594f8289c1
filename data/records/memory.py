"""Turns a Python collection into a document that reads as JSON Lines."""

import io
import itertools
import json
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from rnn7.data.files import Document, quoted
from rnn7.system import console
from rnn7.system.errors import BadInput

ACCEPTED = "a path, a DataFrame, a list of texts, tuples or dicts, or a dict of columns"
MAX_PATHS = 100  # A list of so many texts is not checked for being paths.


def document(
    data: Any, name: str, fields: Sequence[str], channels_first: bool | None = None
) -> Document:
    """Serialise the data. `fields` names the items of each tuple that has as many."""
    rows = _rows(data, name)
    _check_axes([cell for row in rows for cell in _cells(row)], name, channels_first)
    if channels_first:
        rows = [_with_steps_first(row) for row in rows]
    content = "\n".join(map(json.dumps, _records(rows, name, fields))).encode()
    if not content:
        raise BadInput(f"{name}: is empty; give {ACCEPTED}")
    return Document(name, partial(io.BytesIO, content), len(content), format="json")


def inputs_with_steps_first(
    inputs: list[Any], name: str, channels_first: bool | None, num_channels: int
) -> list[Any]:
    """Return a model's inputs with each series as [steps, channels]."""
    shapes = _shapes(inputs, name, channels_first)
    if channels_first is None:
        for rows, columns in shapes:
            if rows == num_channels and columns != num_channels:
                raise BadInput(
                    f"{name}: a series of shape {[rows, columns]} is not [steps, {num_channels} "
                    "channels]; if it is [channels, steps], add channelsFirst=True"
                )
        if num_channels > 1 and set(shapes) == {(num_channels, num_channels)}:
            message = "square series are read as [steps, channels]; channelsFirst sets the order"
            warnings.warn(f"{name}: {message}", stacklevel=4)
    return list(map(_transposed_series, inputs)) if channels_first else inputs


def _check_axes(cells: list[Any], name: str, channels_first: bool | None) -> None:
    """Say how the axes of any series are read, or ask if steps first is unlikely."""
    shapes = _shapes(cells, name, channels_first)
    if not shapes:
        return
    heights, widths = map(set, zip(*shapes, strict=True))
    shape = [len(shapes), *shapes[0]]
    is_unlikely = len(heights) == 1 and (len(widths) > 1 or max(widths) > max(heights))
    if channels_first is None and is_unlikely:
        raise BadInput(
            f"{name}: series of shape {shape} seem to be [samples, channels, steps], as aeon and "
            "sktime have them; if so add channelsFirst=True, and otherwise channelsFirst=False"
        )
    axes = "channels, steps" if channels_first else "steps, channels"
    console.note(f"Read {name}, of shape {shape}, as [samples, {axes}]; channelsFirst sets this")


def _shapes(values: list[Any], name: str, channels_first: bool | None) -> list[tuple[int, int]]:
    """Return the shapes of the series with two axes. `channels_first` needs there to be some."""
    if not isinstance(channels_first, bool | None):
        raise BadInput(f"channelsFirst: {quoted(channels_first)} is not True or False")
    shapes = [(len(value), len(value[0])) for value in values if _has_two_axes(value)]
    if channels_first is not None and not shapes:
        raise BadInput(f"channelsFirst: {name} has no series with two axes; leave it out")
    return shapes


def _has_two_axes(value: Any) -> bool:
    if not isinstance(value, np.ndarray | list) or not np.iterable(value) or not len(value):
        return False
    first = value[0]
    if not isinstance(first, np.ndarray | list) or not np.iterable(first) or not len(first):
        return False
    return isinstance(first[0], int | float | np.number)


def _cells(row: Any) -> Iterable[Any]:
    if isinstance(row, Mapping):
        return row.values()
    return row if isinstance(row, list | tuple) else ()


def _with_steps_first(row: Any) -> Any:
    if hasattr(row, "_asdict"):  # a named tuple
        row = row._asdict()
    cells = list(map(_transposed_series, _cells(row)))
    return dict(zip(row, cells, strict=True)) if isinstance(row, Mapping) else cells or row


def _transposed_series(value: Any) -> Any:
    return list(map(list, itertools.zip_longest(*value))) if _has_two_axes(value) else value


def _records(rows: list[Any], name: str, fields: Sequence[str]) -> Iterator[Any]:
    for number, row in enumerate(rows, 1):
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
