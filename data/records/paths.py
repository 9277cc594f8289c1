"""Sees nested values as columns. A path is the keys on the way down; lists need no step."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Path = tuple[str, ...]

ENTRIES = "*"  # a step into an object whose keys are data, which gives each `key` and `value`
MOST_KEYS = 50  # of an object of objects or lists; more are data, such as ids
SLOT_KEYS = {"entity", "slot_name", "alias"}


def outline(records: Iterable[Any], by_entries: bool = False) -> dict[Path, list[Any]]:
    """Every path that ends in a plain value, with those values.

    `by_entries` takes the first object on the way whose values are alike for a list of entries.
    """
    found: dict[Path, list[Any]] = {}

    def visit(value: Any, path: Path, is_single: bool) -> None:
        if isinstance(value := _joined(value), list):
            for each in value:
                visit(each, path, False)
        elif not isinstance(value, dict):
            found.setdefault(path, []).append(value)
        elif is_single and _has_entries(value, by_entries):
            visit(_step(value, ENTRIES), (*path, ENTRIES), False)
        else:
            for key, each in value.items():
                visit(each, (*path, key), is_single)

    records = list(records)
    for record in records:
        visit(record, (), len(records) == 1)
    return found


def descents(record: Any, path: Path) -> Iterator[list[Any]]:
    """Each way down the path, as the objects that it passes, the record first."""
    for each in _items(record):
        if not path:
            yield [each]
        else:
            yield from ([each, *rest] for rest in descents(_step(each, path[0]), path[1:]))


def value_at(record: Any, path: Sequence[str]) -> Any:
    """A list, if there was one on the way."""
    for place, key in enumerate(path):
        if isinstance(record := _joined(record), list):
            found = (value_at(each, path[place:]) for each in record)
            return [it for each in found for it in (each if isinstance(each, list) else [each])]
        record = _step(record, key)
    return record


def as_rows(whole: dict[str, Any], asked: Sequence[str]) -> list[dict[str, Any]] | None:
    """Of an object that holds a table: by columns, or as pandas's `split` does."""
    if isinstance(keys := whole.get("columns"), list) and isinstance(whole.get("data"), list):
        rows = (row if isinstance(row, list) else [row] for row in whole["data"])
        return [dict(zip(map(str, keys), row, strict=False)) for row in rows]
    found = [list(each.values()) if isinstance(each, dict) else each for each in whole.values()]
    if len(found) < 2 or not all(isinstance(it, list) and len(it) == len(found[0]) for it in found):
        return None
    if all(isinstance(each, dict) for each in whole.values()):  # columns share their rows' ids
        ids = list(map(list, whole.values()))
        if ids.count(ids[0]) < len(ids) or not all(each.isdecimal() for each in ids[0]):
            return None
    repeats = any(2 * len(set(map(str, each))) <= len(each) for each in found)
    is_asked = len(asked) > 1 and set(asked) <= whole.keys()
    if (
        repeats
        or is_asked
        or {key.lower() for key in whole} & {"text", "content", "sentence", "label"}
    ):
        return [dict(zip(whole, cells, strict=True)) for cells in zip(*found, strict=True)]
    return None


def shared(first: Path, second: Path) -> int:
    """How many steps they begin with alike."""
    pairs = zip(first, second, strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _items(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value := _joined(value), dict):
        yield value
    elif isinstance(value, list):
        yield from itertools.chain.from_iterable(map(_items, value))


def _step(value: Any, key: str) -> Any:
    if not isinstance(value, dict):
        return None
    if key == ENTRIES and key not in value:
        return [{"key": name, "value": each} for name, each in value.items()]
    return value.get(key)


def _has_entries(value: dict[str, Any], by_entries: bool) -> bool:
    kinds = {type(each) if isinstance(each, list | dict) else str for each in value.values()}
    is_wrapper = len(value) == 1 and kinds != {list}
    return len(kinds) == 1 and not is_wrapper and (by_entries or len(value) > MOST_KEYS)


def _joined(value: Any) -> Any:
    """Snips and Dialogflow cut a sentence into pieces at its entities. This is the sentence."""
    if not isinstance(value, list) or not value or not isinstance(value[0], dict):
        return value
    if not all(isinstance(each, dict) and isinstance(each.get("text"), str) for each in value):
        return value
    marked = [bool(SLOT_KEYS & each.keys()) for each in value]
    is_plain = all(
        it or each.keys() <= {"text", "userDefined"} for it, each in zip(marked, value, strict=True)
    )
    if any(marked) and is_plain:
        return {"text": "".join(each["text"] for each in value)}
    return value
