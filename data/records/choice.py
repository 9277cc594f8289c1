"""Picks the columns that a task wants: by --columns, by their usual names, or by their values."""

import itertools
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rnn7.data.reading import Reading
from rnn7.data.records import formats, names, paths
from rnn7.data.records.columns import Column
from rnn7.data.records.named import Record, Records
from rnn7.system.errors import BadInput

Columns = tuple[Column, ...]  # those of one field: more than one if they are joined
SHOWN = 12  # columns in a message


class Field(NamedTuple):
    name: str
    usual_names: Sequence[Sequence[str]]  # in groups, the surest first
    # From the free columns and those of the fields before, to what it could be, likeliest first.
    candidates: Callable[[list[Column], list[Columns]], list[Columns]]


class Selected(NamedTuple):
    origin: str
    record: dict[str, Any]  # the innermost object that holds the first field
    values: list[list[Any]]  # for each field, that of each of its columns


class UnknownColumns(BadInput):
    """It is not plain which columns are meant."""


def choose(records: Records, fields: Sequence[Field], reading: Reading) -> list[Columns]:
    """Each field's columns. The report is told of them, and of the others."""
    literal = records.columns()
    views = [literal] if records.names else [literal, records.columns(by_entries=True)]
    found: list[list[Columns]] = []
    for columns in views:
        if reading.columns:
            found = [[each] if each else [] for each in asked(reading.columns, columns)]
        else:
            found = options(columns, fields)
        # One name under several keys shows that those keys are ids.
        if all(found) and not len(found[0]) > len({each[0].key for each in found[0]}) == 1:
            break
    if any(len(each) != 1 for each in found):
        raise refusal(records, views, fields, reading)
    chosen = [each for (each,) in found]
    parts = (f"the {it.name} of {_name(each)!r}" for it, each in zip(fields, chosen, strict=True))
    reading.report.found(records.document, f"{records.kind}, {' and '.join(parts)}")
    reading.report.columns_used = True
    used = set(itertools.chain(*chosen))
    unused = [each for each in columns if each not in used and each.filled]
    reading.report.leave_columns(each.name for each in unused)
    for each in (it for it in unused if it.key == "split" and len(it.distinct) > 1):
        reading.report.warn(
            f"{records.document.path}: all its rows are used, whatever their {each.name!r}; to "
            "hold some out, call them train, valid and test"
        )
    return chosen


def select(records: Iterable[Record], chosen: Sequence[Columns]) -> Iterator[Selected]:
    """Once for each object that holds the first field. Others are found from it, in or out."""
    way = max((each.path[:-1] for each in chosen[0]), key=len)
    if all(len(it.path) == 1 for each in chosen for it in each):  # a table's, which need no search
        keys = [[it.path[0] for it in each] for each in chosen]
        for origin, record in records:
            yield Selected(origin, record, [[record.get(key) for key in each] for each in keys])
        return
    places = [[(paths.shared(way, it.path[:-1]), it.path) for it in each] for each in chosen]
    for origin, record in records:
        for objects in paths.descents(record, way):
            values = [[paths.value_at(objects[n], path[n:]) for n, path in it] for it in places]
            yield Selected(origin, objects[-1], values)


def texts_of(values: Sequence[Any]) -> list[Any]:
    """A list is several texts, and the values of joined columns are one."""
    if len(values) == 1 and not isinstance(values[0], list):
        return list(values)
    lists = [each if isinstance(each, list) else [each] for each in values]
    if len(values) == 1 or all(isinstance(each, list) for each in values):
        return list(itertools.chain(*lists))
    parts = ([str(it).strip() for it in each if it not in (None, "")] or [""] for each in lists)
    return [" ".join(filter(None, each)) for each in itertools.product(*parts)]


def text_columns(columns: Sequence[Column]) -> list[Column]:
    """Those of words, less ids, and less short ones that repeat as labels and codes do."""
    found = [
        it for it in columns if it.is_text and it.key not in names.BOOKKEEPING and not it.is_id
    ]
    most = max((len(each.distinct) for each in found), default=0)
    fullest = max((len(each.filled) for each in found), default=0)
    return [
        each
        for each in found
        if 4 * len(each.filled) >= fullest
        and (3 * len(each.distinct) > 2 * most or each.length > 40)
    ]


def refusal(
    records: Records,
    views: Sequence[list[Column]],
    fields: Sequence[Field],
    reading: Reading,
    hint: str = "",
) -> UnknownColumns:
    """Lists the columns, each with a sample, and advises the likeliest choice."""
    guess = next(filter(all, (options(each, fields) for each in views)), [])
    columns = [each for each in views[0] if each.filled]
    if not guess and len(columns) >= len(fields):
        longest, *others = sorted(columns, key=lambda each: -each.length)
        others.sort(key=lambda each: (len(each.distinct) == 1, len(each.distinct)))
        guess = [[(each,)] for each in [longest, *others][: len(fields)]]
    columns += [each for it in guess for each in it[0] if each.name not in map(_name_of, columns)]
    wanted = " and then the ".join(field.name for field in fields)
    advice = f"It needs a column for the {wanted.replace(' then', '')}"
    if guess:
        typed = ",".join("+".join(_typed(it, records) for it in each[0]) for each in guess)
        advice = f"Name the {wanted}, as in --columns {shlex.quote(typed)}"
    if fields[-1].name == "text" and records.document.name.suffix not in formats.BINARY:
        advice += " or, to learn the file just as it is written, add --format text"
    path = records.document.path
    problem = f"{path}: {hint or 'it is not plain which columns to use'}"
    if reading.columns:
        problem = f"--columns {','.join(reading.columns)}: not in {path}"
    kind = "columns" if records.names else "keys"
    return UnknownColumns("\n".join([f"{problem}. Its {kind} are", *listing(columns), advice]))


def listing(columns: Sequence[Column]) -> list[str]:
    shown = [f"  {each.name}: {each.example!r:.60}" for each in columns[:SHOWN]]
    return shown + [f"  and {len(columns) - SHOWN:,} more"] * (len(columns) > SHOWN)


def options(columns: list[Column], fields: Sequence[Field]) -> list[list[Columns]]:
    """What each field could be. Each supposes that those before it take their likeliest."""
    every: list[list[Columns]] = []
    for place, field in enumerate(fields):
        before = [each[0] for each in every if each]
        free = [it for it in columns if it not in itertools.chain(*before)]
        found = _by_name(free, field, before)
        if not found and len(before) == place:
            later = [it for each in fields[place + 1 :] for it in _by_name(free, each, before)]
            found = field.candidates(
                [it for it in free if it.filled and (it,) not in later], before
            )
            usual = set(itertools.chain(*field.usual_names))
            hinted: list[Columns] = [
                each for each in found if len(each) == 1 and each[0].words & usual
            ]
            found = hinted if len(hinted) == 1 else found
        every.append(found)
    return every


def _by_name(columns: list[Column], field: Field, before: list[Columns]) -> list[Columns]:
    for group in field.usual_names:
        if found := [each for name in group for each in columns if each.key == name]:
            return [(each,) for each in _nearest(found, before)]
    return []


def _nearest(found: list[Column], before: list[Columns]) -> list[Column]:
    """Of nested columns, those closest to the first field's, and then the outermost."""
    anchor = before[0][0].path[:-1] if before and before[0] else ()
    ranks = [(-paths.shared(anchor, each.path[:-1]), len(each.path)) for each in found]
    return [each for each, rank in zip(found, ranks, strict=True) if rank == min(ranks)]


def asked(entries: Sequence[str], columns: list[Column]) -> list[Columns]:
    """Each entry's columns; none if any of its parts is not there."""
    chosen: list[Columns] = []
    for entry in entries:
        parts = [_named(each.strip(), columns, chosen) for each in entry.split("+")]
        joined = tuple(itertools.chain(*parts)) if all(parts) else ()
        chosen.append(_named(entry, columns, chosen) or joined)
    return chosen


def _named(wanted: str, columns: list[Column], before: list[Columns]) -> Columns:
    """By its number, its whole path, the end of its path, or the object that holds it."""
    if wanted.isdecimal() and 0 < int(wanted) <= len(columns):
        return (columns[int(wanted) - 1],)
    lower = wanted.lower()
    tests: list[Callable[[str], bool]] = [
        wanted.__eq__,
        lambda name: name.strip().lower() == lower,
        lambda name: name.lower().endswith(f".{lower}"),
    ]
    for test in tests:
        if found := _nearest([each for each in columns if test(each.name)], before):
            return tuple(found) if len(found) == 1 else ()
    within = [
        it for it in columns if f".{it.name}".lower().rpartition(".")[0].endswith(f".{lower}")
    ]
    return tuple([each for each in within if each.key == "text"] or within)


def _typed(column: Column, records: Records) -> str:
    """As --columns takes it."""
    is_awkward = column.name.isdecimal() or "," in column.name or "+" in column.name
    if is_awkward and column.name in records.names:
        return str(records.names.index(column.name) + 1)
    return column.name


def _name_of(column: Column) -> str:
    return column.name


def _name(columns: Columns) -> str:
    return "+".join(map(_name_of, columns))
