"""Views nested values as columns. A path lists the keys down to a value, and ignores lists."""

from collections.abc import Iterator, Sequence
from typing import Any

Path = tuple[str, ...]

ENTRIES = "*"  # In a path, it views an object as a list of entries with a `key` and a `value`.
MAX_KEYS = 50  # An object with more keys, and values of one type, has data such as ids for keys.
SLOT_KEYS = {"entity", "slot_name", "alias"}
COLUMN_KEYS = {"text", "content", "sentence", "label"}


def flatten(records: Sequence[Any], by_entries: bool) -> dict[Path, list[Any]]:
    """Return every path that ends in a scalar, with all the scalars at that path.

    If there is only one record, the first object on each path whose values are of one type may be
    viewed as a list of entries: always if `by_entries`, and otherwise if it has many keys.
    """
    scalars: dict[Path, list[Any]] = {}

    def visit(value: Any, path: Path, is_only_one: bool) -> None:
        value = _join_segments(value)
        if isinstance(value, list):
            for item in value:
                visit(item, path, False)
        elif not isinstance(value, dict):
            scalars.setdefault(path, []).append(value)
        elif is_only_one and _is_uniform(value) and (by_entries or len(value) > MAX_KEYS):
            visit(_child(value, ENTRIES), (*path, ENTRIES), False)
        else:
            for key, child in value.items():
                visit(child, (*path, key), is_only_one)

    for record in records:
        visit(record, (), len(records) == 1)
    return scalars


def descents(record: Any, path: Path) -> Iterator[list[Any]]:
    """For each object at the end of a path, yield the objects from the record down to it."""
    for parent in _objects(record):
        if not path:
            yield [parent]
        else:
            for descendants in descents(_child(parent, path[0]), path[1:]):
                yield [parent, *descendants]


def value_at(value: Any, path: Sequence[str]) -> Any:
    """Return the value at a path, or a flat list of values if the path goes through a list."""
    for depth, key in enumerate(path):
        value = _join_segments(value)
        if isinstance(value, list):
            return [leaf for item in value for leaf in as_list(value_at(item, path[depth:]))]
        value = _child(value, key)
    return value


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_rows(table: dict[str, Any], requested: Sequence[str]) -> list[dict[str, Any]] | None:
    """Return the rows of a table that is stored by columns or in pandas's `split` orientation.

    The result is None for any other object. `requested` holds the entries of --columns.
    """
    if isinstance(table.get("columns"), list) and isinstance(table.get("data"), list):
        names = list(map(str, table["columns"]))
        return [dict(zip(names, as_list(row), strict=False)) for row in table["data"]]
    columns = [
        list(value.values()) if isinstance(value, dict) else value for value in table.values()
    ]
    if len(columns) < 2 or not all(isinstance(column, list) for column in columns):
        return None
    if any(len(column) != len(columns[0]) for column in columns):
        return None
    if all(isinstance(value, dict) for value in table.values()):
        # pandas keys every column by the same row numbers.
        index, *other_indexes = map(list, table.values())
        if any(other != index for other in other_indexes) or not all(map(str.isdecimal, index)):
            return None
    has_labels = any(len(set(map(str, column))) <= len(column) / 2 for column in columns)
    is_requested = len(requested) > 1 and set(requested) <= table.keys()
    if has_labels or is_requested or any(key.lower() in COLUMN_KEYS for key in table):
        return [dict(zip(table, cells, strict=True)) for cells in zip(*columns, strict=True)]
    return None


def collection_keys(value: dict[str, Any]) -> list[str]:
    """Return the keys under which an object has a list or an object that is not empty."""
    return [key for key, child in value.items() if child and isinstance(child, list | dict)]


def shared(first: Path, second: Path) -> int:
    """Return the length of the common prefix of two paths."""
    length = 0
    while length < min(len(first), len(second)) and first[length] == second[length]:
        length += 1
    return length


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """Yield the value if it is an object, or else the objects in its nested lists."""
    value = _join_segments(value)
    if isinstance(value, dict):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _objects(item)


def _child(value: Any, key: str) -> Any:
    if not isinstance(value, dict):
        return None
    if key == ENTRIES and key not in value:
        return [{"key": name, "value": child} for name, child in value.items()]
    return value.get(key)


def _is_uniform(value: dict[str, Any]) -> bool:
    """Return whether an object is not a wrapper and holds only lists, objects or scalars."""
    types = {type(child) if isinstance(child, list | dict) else str for child in value.values()}
    is_wrapper = len(value) == 1 and types != {list}
    return len(types) == 1 and not is_wrapper


def _join_segments(value: Any) -> Any:
    """Rejoin a sentence that Snips or Dialogflow cut at its entities. Other values are kept."""
    if not isinstance(value, list):
        return value
    if not all(isinstance(item, dict) and isinstance(item.get("text"), str) for item in value):
        return value
    plain = [segment for segment in value if SLOT_KEYS.isdisjoint(segment)]
    has_entities = len(plain) < len(value)
    if has_entities and all(segment.keys() <= {"text", "userDefined"} for segment in plain):
        return {"text": "".join(segment["text"] for segment in value)}
    return value
