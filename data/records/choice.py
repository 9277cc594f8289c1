"""Picks the columns that a task needs: by --columns, by their usual names, or by their values."""

import itertools
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rnn7.data.cells import is_missing, text_of
from rnn7.data.files import quoted
from rnn7.data.reading import Reading
from rnn7.data.records import delimited, formats, names, paths
from rnn7.data.records.columns import Column
from rnn7.data.records.groups import group_key
from rnn7.data.records.named import Records
from rnn7.data.records.rows import Record
from rnn7.data.summary import MAX_COLUMNS, SUMMARY_ROWS
from rnn7.system.errors import BadInput

Columns = tuple[Column, ...]  # The columns of one field, which has several if they are joined.
Views = Sequence[list[Column]]  # as `Records.views` gives them
MAX_LISTED = 12  # columns in a message
SPARSE = 20  # A column is sparse if it has a value in one of so many rows.
LONG_TEXT = 40  # characters; such values are text even if they repeat


class Field(NamedTuple):
    """Something that a task needs from each record, such as a text or a label."""

    name: str
    usual_names: Sequence[Sequence[str]]  # in groups, the most reliable first
    # Given the unassigned columns and those of the earlier fields, this returns the columns whose
    # values suit the field, the likeliest first.
    candidates: Callable[[list[Column], list[Columns]], list[Columns]]
    # Given some columns and those of the earlier fields, this says whether a run would accept them.
    accepts: Callable[[Columns, list[Columns]], bool] = lambda columns, earlier: True
    example: str = ""  # of a layout that is read, for a file in which no columns are accepted


class Selected(NamedTuple):
    origin: str
    record: dict[str, Any]  # the innermost object that holds the first field
    values: list[list[Any]]  # for each field, the value of each of its columns


class UnknownColumns(BadInput):
    """It is not clear which columns to use."""


def choose(records: Records, fields: Sequence[Field], reading: Reading) -> list[Columns]:
    """Return each field's columns, and report which columns are used and which are not."""
    views = records.views()
    group = group_key([column.name for column in views[0]], reading)
    for columns in views:
        if reading.columns:
            candidates = [[match] if match else [] for match in asked(reading.columns, columns)]
        else:
            candidates = options([column for column in columns if column.name != group], fields)
        if all(candidates) and not _are_under_ids(candidates[0]):
            break
    if any(column.name == group for choices in candidates for column in itertools.chain(*choices)):
        raise refusal(records, fields, reading, f"{group!r} is the --groupColumn")
    if any(len(choices) != 1 for choices in candidates):
        raise refusal(records, fields, reading)
    chosen = [choices[0] for choices in candidates]
    if records.delimiter:
        _refuse_short_rows(records, chosen)
    roles = {field.name: group for field, group in zip(fields, chosen, strict=True)}
    layout = " and ".join(f"the {role} of {joined_name(group)!r}" for role, group in roles.items())
    report_roles(records, columns, roles, layout, reading)
    return chosen


def _refuse_short_rows(records: Records, chosen: list[Columns]) -> None:
    """Refuse a table in which more than a few rows end before a column that is needed."""
    rows = records.rows or records.head
    for column in (group[0] for group in chosen if None in group[0].values):
        origins = [origin for origin, record in rows if column.name not in record]
        if delimited.are_too_many(len(origins), len(rows)):
            raise BadInput(
                f"{origins[0]}: ends before the column {column.name!r}, as do "
                f"{len(origins):,} of {len(rows):,} rows. Give each row all its cells, "
                "and put a text that has a line break in double quotes"
            )


def _are_under_ids(candidates: list[Columns]) -> bool:
    """Return whether the candidates are one name under several keys, which must then be ids."""
    return len(candidates) > 1 and len({candidate[0].key for candidate in candidates}) == 1


def joined_name(columns: Sequence[Column]) -> str:
    return "+".join(column.name for column in columns)


def report_roles(
    records: Records,
    columns: Sequence[Column],
    roles: Mapping[str, Sequence[Column]],
    layout: str,
    reading: Reading,
) -> None:
    """Report how a table is read, and which of its `columns` have no role."""
    report, path = reading.report, records.document.path
    report.found(records.document, ", ".join(filter(None, [records.description, layout])))
    report.columns_used = True
    role_of = {column: role for role, group in roles.items() for column in group}
    unused = [column for column in columns if column not in role_of and column.filled]
    report.skip_columns(column.name for column in unused)
    if any(column.key == "split" and len(column.distinct) > 1 for column in unused):
        report.warn(
            f"{path}: all its rows are used, whatever their 'split'; to hold some out, call them "
            "train, valid and test"
        )
    if not report.summary.path:
        report.summary.path = path
        report.summary.roles = {column.name: role_of.get(column, "not used") for column in columns}
        for column in columns[:MAX_COLUMNS]:
            texts = column.texts() if len(column.path) == 1 else map(text_of, column.values)
            cells = itertools.islice(texts, SUMMARY_ROWS)
            values = [None if is_missing(cell, reading.dialect) else cell for cell in cells]
            report.summary.as_written[column.name] = column.type, values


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
    records: Records, fields: Sequence[Field], reading: Reading, hint: str = "", views: Views = ()
) -> UnknownColumns:
    """Return an error that lists the columns with a sample of each, and suggests --columns."""
    views = views or records.views()
    listed = {column.name: column for column in views[0] if column.filled}
    field_names = [field.name for field in fields]
    if guess := best_guess(views, fields):
        listed |= {column.name: column for column in itertools.chain(*guess)}
        flag = as_flag(guess, records)
        advice = f"Name the {' and then the '.join(field_names)}, as in --columns {flag}"
    else:
        advice = f"It needs a column for the {' and the '.join(field_names)}"
        if fields[0].example:
            hint = hint or f"found no {' with a '.join(field_names)}"
            advice += f". {fields[0].example}"
    if field_names[-1] == "text" and records.document.name.suffix not in formats.BINARY:
        advice += " or, to learn the file just as it is written, add --format text"

    path = records.document.path
    if reading.columns:
        problem = f"--columns {','.join(reading.columns)}: not in {path}"
    else:
        problem = f"{path}: {hint or 'it is not clear which columns to use'}"
    heading = f"{problem}. Its {'columns' if records.names else 'keys'} are"
    return UnknownColumns("\n".join([heading, *listing(list(listed.values())), advice]))


def best_guess(views: Views, fields: Sequence[Field]) -> list[Columns]:
    """Return the likeliest columns that a run would accept, or none if there are no such."""
    for guess in _guesses(views, fields):
        if all(field.accepts(guess[index], guess[:index]) for index, field in enumerate(fields)):
            return guess
    return []


def _guesses(views: Views, fields: Sequence[Field]) -> Iterator[list[Columns]]:
    """Yield each field's likeliest columns, and then long columns together with unvaried ones."""
    filled = [column for column in views[0] if column.filled]
    most_filled = max((len(column.filled) for column in filled), default=0)
    for columns in views:
        likeliest = [choices[0] for choices in options(columns, fields) if choices]
        if len(likeliest) == len(fields) and SPARSE * len(likeliest[0][0].filled) > most_filled:
            yield likeliest
    by_variety = sorted(
        filled, key=lambda column: (len(column.distinct) == 1, len(column.distinct))
    )
    for first in sorted(text_columns(filled), key=lambda column: -column.length):
        others = [column for column in by_variety if column is not first]
        for rest in itertools.combinations(others, len(fields) - 1):
            yield [(column,) for column in (first, *rest)]


def as_flag(chosen: Sequence[Columns], records: Records) -> str:
    """Return a value for --columns, which has a column's number if it would misread the name."""

    def entry(column: Column) -> str:
        is_ambiguous = column.name.isdecimal() or "," in column.name or "+" in column.name
        if is_ambiguous and column.name in records.names:
            return str(records.names.index(column.name) + 1)
        return column.name

    return shlex.quote(",".join("+".join(map(entry, group)) for group in chosen))


def listing(columns: Sequence[Column]) -> list[str]:
    """Return the lines of a message that show the first columns, with a sample of each."""
    lines = [f"  {column.name}: {quoted(column.example, 60)}" for column in columns[:MAX_LISTED]]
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
    position = names.position(name, [column.name for column in columns])
    if position is not None:
        return (columns[position],)
    suffix = f".{name.lower()}"
    if matches := [column for column in columns if column.name.lower().endswith(suffix)]:
        nearest = _nearest(matches, taken)
        return tuple(nearest) if len(nearest) == 1 else ()
    children = [
        column
        for column in columns
        if f".{column.name}".lower().rpartition(".")[0].endswith(suffix)
    ]
    return tuple([column for column in children if column.key == "text"] or children)
