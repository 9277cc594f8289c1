"""Picks the columns that a task needs: by --columns, by their usual names, or by their values."""

import itertools
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rnn7.data.reading import Reading
from rnn7.data.records import delimited, formats, names, paths
from rnn7.data.records.columns import Column
from rnn7.data.records.groups import group_key
from rnn7.data.records.named import Record, Records
from rnn7.system.errors import BadInput

Columns = tuple[Column, ...]  # The columns of one field, which has several if they are joined.
MAX_LISTED = 12  # columns in a message
LONG_TEXT = 40  # characters; such values are text even if they repeat


class Field(NamedTuple):
    """Something that a task needs from each record, such as a text or a label."""

    name: str
    usual_names: Sequence[Sequence[str]]  # in groups, the most reliable first
    # Given the unassigned columns and those of the earlier fields, this returns the columns whose
    # values suit the field, the likeliest first.
    candidates: Callable[[list[Column], list[Columns]], list[Columns]]


class Selected(NamedTuple):
    origin: str
    record: dict[str, Any]  # the innermost object that holds the first field
    values: list[list[Any]]  # for each field, the value of each of its columns


class UnknownColumns(BadInput):
    """It is not clear which columns to use."""


def choose(records: Records, fields: Sequence[Field], reading: Reading) -> list[Columns]:
    """Return each field's columns, and report which columns are used and which are not."""
    views = [records.columns()]
    if not records.names:  # In JSON, the keys of an object may be data.
        views.append(records.columns(by_entries=True))
    group = group_key([column.name for column in views[0]], reading)
    for columns in views:
        if reading.columns:
            candidates = [[match] if match else [] for match in asked(reading.columns, columns)]
        else:
            candidates = options([column for column in columns if column.name != group], fields)
        if all(candidates) and not _are_under_ids(candidates[0]):
            break
    if any(column.name == group for choices in candidates for column in itertools.chain(*choices)):
        raise refusal(records, views, fields, reading, f"{group!r} is the --groupColumn")
    if any(len(choices) != 1 for choices in candidates):
        raise refusal(records, views, fields, reading)
    chosen = [choices[0] for choices in candidates]
    if records.delimiter:
        _refuse_short_rows(records, chosen)
    _report_choice(records, fields, chosen, columns, reading)
    return chosen


def _refuse_short_rows(records: Records, chosen: list[Columns]) -> None:
    """Refuse a table in which more than a few rows end before a column that is needed."""
    for first_column, *_ in chosen:
        origins = [origin for origin, record in records.head if first_column.name not in record]
        if delimited.are_too_many(len(origins), len(records.head)):
            raise BadInput(
                f"{origins[0]}: ends before the column {first_column.name!r}, as do "
                f"{len(origins):,} of {len(records.head):,} rows. Give each row all its cells, "
                "and put a text that has a line break in double quotes"
            )


def _are_under_ids(candidates: list[Columns]) -> bool:
    """Return whether the candidates are one name under several keys, which must then be ids."""
    return len(candidates) > 1 and len({candidate[0].key for candidate in candidates}) == 1


def _report_choice(
    records: Records,
    fields: Sequence[Field],
    chosen: list[Columns],
    columns: list[Column],
    reading: Reading,
) -> None:
    roles = [
        f"the {field.name} of {'+'.join(column.name for column in group)!r}"
        for field, group in zip(fields, chosen, strict=True)
    ]
    reading.report.found(records.document, f"{records.description}, {' and '.join(roles)}")
    reading.report.columns_used = True
    for_fields = zip(fields, chosen, strict=True)
    records.report_roles(
        {column.name: field.name for field, group in for_fields for column in group}, reading
    )
    used = set(itertools.chain(*chosen))
    unused = [column for column in columns if column not in used and column.filled]
    reading.report.skip_columns(column.name for column in unused)
    for column in unused:
        if column.key == "split" and len(column.distinct) > 1:
            reading.report.warn(
                f"{records.document.path}: all its rows are used, whatever their {column.name!r}; "
                "to hold some out, call them train, valid and test"
            )


def select(records: Iterable[Record], chosen: Sequence[Columns]) -> Iterator[Selected]:
    """Yield the chosen values, once for each object that holds the first field.

    The other fields may be nested in that object, or belong to an object around it.
    """
    field_paths = [[column.path for column in group] for group in chosen]
    if all(len(path) == 1 for path in itertools.chain(*field_paths)):  # Flat records are faster.
        for origin, record in records:
            values = [[record.get(path[0]) for path in group] for group in field_paths]
            yield Selected(origin, record, values)
        return
    anchor = max((path[:-1] for path in field_paths[0]), key=len)
    # Each column is looked up from the deepest object that its path shares with the anchor.
    lookups = [[(paths.shared(anchor, path[:-1]), path) for path in group] for group in field_paths]
    for origin, record in records:
        for objects in paths.descents(record, anchor):
            values = [
                [paths.value_at(objects[depth], path[depth:]) for depth, path in group]
                for group in lookups
            ]
            yield Selected(origin, objects[-1], values)


def texts_of(values: Sequence[Any]) -> list[Any]:
    """Return the texts of a field. A list is several texts, and joined columns make one."""
    if len(values) == 1 and not isinstance(values[0], list):
        return list(values)
    if all(isinstance(value, list) for value in values):
        return list(itertools.chain(*values))
    alternatives = []
    for value in values:
        texts = [str(item).strip() for item in paths.as_list(value) if item not in (None, "")]
        alternatives.append(texts or [""])
    return [" ".join(filter(None, parts)) for parts in itertools.product(*alternatives)]


def text_columns(columns: Sequence[Column]) -> list[Column]:
    """Return the columns of free text: not ids, sparse columns, or short values that repeat."""
    texts = [
        column
        for column in columns
        if column.is_text and column.key not in names.BOOKKEEPING and not column.is_id
    ]
    max_distinct = max((len(column.distinct) for column in texts), default=0)
    max_filled = max((len(column.filled) for column in texts), default=0)
    return [
        column
        for column in texts
        if len(column.filled) >= max_filled / 4
        and (3 * len(column.distinct) > 2 * max_distinct or column.length > LONG_TEXT)
    ]


def refusal(
    records: Records,
    views: Sequence[list[Column]],
    fields: Sequence[Field],
    reading: Reading,
    hint: str = "",
) -> UnknownColumns:
    """Return an error that lists the columns with a sample of each, and suggests --columns."""
    columns = [column for column in views[0] if column.filled]
    guess = _best_guess(views, columns, fields)
    for column in itertools.chain(*guess):
        if all(column.name != other.name for other in columns):
            columns.append(column)

    field_names = [field.name for field in fields]
    if guess:
        flag = ",".join("+".join(_as_flag(column, records) for column in group) for group in guess)
        advice = (
            f"Name the {' and then the '.join(field_names)}, as in --columns {shlex.quote(flag)}"
        )
    else:
        advice = f"It needs a column for the {' and the '.join(field_names)}"
    if field_names[-1] == "text" and records.document.name.suffix not in formats.BINARY:
        advice += " or, to learn the file just as it is written, add --format text"

    path = records.document.path
    if reading.columns:
        problem = f"--columns {','.join(reading.columns)}: not in {path}"
    else:
        problem = f"{path}: {hint or 'it is not clear which columns to use'}"
    noun = "columns" if records.names else "keys"
    return UnknownColumns("\n".join([f"{problem}. Its {noun} are", *listing(columns), advice]))


def _best_guess(
    views: Sequence[list[Column]], filled: list[Column], fields: Sequence[Field]
) -> list[Columns]:
    """Return each field's likeliest columns, or else the longest column and the least varied."""
    for columns in views:
        candidates = options(columns, fields)
        if all(candidates):
            return [choices[0] for choices in candidates]
    if len(filled) < len(fields):
        return []
    longest, *others = sorted(filled, key=lambda column: -column.length)
    others.sort(key=lambda column: (len(column.distinct) == 1, len(column.distinct)))
    return [(column,) for column in [longest, *others][: len(fields)]]


def _as_flag(column: Column, records: Records) -> str:
    """Return a column's name, or its number if --columns would misread the name."""
    is_ambiguous = column.name.isdecimal() or "," in column.name or "+" in column.name
    if is_ambiguous and column.name in records.names:
        return str(records.names.index(column.name) + 1)
    return column.name


def listing(columns: Sequence[Column]) -> list[str]:
    """Return the lines of a message that show the first columns, with a sample of each."""
    lines = [f"  {column.name}: {column.example!r:.60}" for column in columns[:MAX_LISTED]]
    if len(columns) > MAX_LISTED:
        lines.append(f"  and {len(columns) - MAX_LISTED:,} more")
    return lines


def options(columns: list[Column], fields: Sequence[Field]) -> list[list[Columns]]:
    """Return each field's candidates, supposing that the earlier fields take their likeliest."""
    by_field: list[list[Columns]] = []
    for index, field in enumerate(fields):
        taken = [candidates[0] for candidates in by_field if candidates]
        free = [column for column in columns if column not in itertools.chain(*taken)]
        candidates = _by_name(free, field, taken)
        if not candidates and all(by_field):
            reserved = [
                match for later in fields[index + 1 :] for match in _by_name(free, later, taken)
            ]
            free = [column for column in free if column.filled and (column,) not in reserved]
            candidates = _by_values(free, field, taken)
        by_field.append(candidates)
    return by_field


def _by_name(columns: list[Column], field: Field, taken: list[Columns]) -> list[Columns]:
    for group in field.usual_names:
        if matches := [column for name in group for column in columns if column.key == name]:
            return [(column,) for column in _nearest(matches, taken)]
    return []


def _by_values(columns: list[Column], field: Field, taken: list[Columns]) -> list[Columns]:
    """Return the candidates whose values fit, or the only one with a usual word in its name."""
    candidates = field.candidates(columns, taken)
    usual_words = set(itertools.chain(*field.usual_names))
    hinted: list[Columns] = [
        group for group in candidates if len(group) == 1 and group[0].words & usual_words
    ]
    return hinted if len(hinted) == 1 else candidates


def _nearest(columns: list[Column], taken: list[Columns]) -> list[Column]:
    """Keep the columns that are nested closest to the first field, and of those the outermost."""
    anchor = taken[0][0].path[:-1] if taken and taken[0] else ()
    ranks = [(-paths.shared(anchor, column.path[:-1]), len(column.path)) for column in columns]
    return [column for column, rank in zip(columns, ranks, strict=True) if rank == min(ranks)]


def asked(entries: Sequence[str], columns: list[Column]) -> list[Columns]:
    """Return the columns for each entry of --columns, which are () if any of them is absent."""
    chosen: list[Columns] = []
    for entry in entries:
        parts = [_lookup(name.strip(), columns, chosen) for name in entry.split("+")]
        joined = tuple(itertools.chain(*parts)) if all(parts) else ()
        chosen.append(_lookup(entry, columns, chosen) or joined)  # A name may contain a `+`.
    return chosen


def _lookup(name: str, columns: list[Column], taken: list[Columns]) -> Columns:
    """Find a column by its number, its path, the end of its path, or the object that holds it."""
    if name.isdecimal() and 0 < int(name) <= len(columns):
        return (columns[int(name) - 1],)
    suffix = f".{name.lower()}"
    matches = (
        [column for column in columns if column.name == name]
        or [column for column in columns if column.name.strip().lower() == name.lower()]
        or [column for column in columns if column.name.lower().endswith(suffix)]
    )
    if matches:
        nearest = _nearest(matches, taken)
        return tuple(nearest) if len(nearest) == 1 else ()
    children = [
        column
        for column in columns
        if f".{column.name}".lower().rpartition(".")[0].endswith(suffix)
    ]
    return tuple([column for column in children if column.key == "text"] or children)
