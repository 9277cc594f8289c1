"""Which of a table's columns are the time, the series' names, the values and the inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from data.records import choice
from data.records.columns import Column
from data.records.named import Records
from data.series import dates
from system.errors import BadInput

IDS = {"unique_id", "id", "series", "series_id", "item_id", "item", "symbol", "ticker", "store"}
CODES = {*dates.PARTS, "yr", "mnth", "hr", "weekday", "dayofweek", "week", "quarter", "season"}
VALUES = ("y", "target", "value")
MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "?", "#n/a"}
AMOUNT = re.compile(r"[-+]?[\d.,' ]*\d([eE][-+]?\d+)?\.?")
FEWEST_STEPS, MOST_LEVELS = 8, 32


@dataclass(frozen=True)
class Layout:
    """By the columns' names. What is empty is to be found."""

    values: Sequence[str] = ()
    time: Sequence[str] = ()
    ids: Sequence[str] = ()
    known: Sequence[str] = ()
    past: Sequence[str] = ()
    levels: dict[str, list[str]] = field(default_factory=dict)  # of each input that is text
    steps: Sequence[str] = ()  # the columns of a table with a series a row

    def width(self, names: Sequence[str]) -> int:
        """An input that is text is a 0 or 1 for each of its levels."""
        return sum(len(self.levels.get(each, "1")) for each in names)

    def adapted(self, records: Records) -> "Layout":
        """For another table, whose own columns stand in where it lacks these."""
        present = {each.name for each in records.columns()}
        for name in (each for each in (*self.known, *self.past) if each not in present):
            raise BadInput(
                f"{records.document.path}: has no {name!r}, which the model reads; add it"
            )
        values = [each for each in self.values if each in present]
        time, ids = (each if present.issuperset(each) else () for each in (self.time, self.ids))
        return replace(self, values=values, time=time, ids=ids, steps=())


def settled(asked: Layout, records: Records) -> Layout:
    """With the table's own spelling of each name, and with what was not asked for found."""
    columns = [each for each in records.columns() if each.filled]

    def named(entries: Sequence[str], flag: str) -> list[Column]:
        found = choice.asked(entries, records.columns())
        for entry in (entry for entry, each in zip(entries, found, strict=True) if not each):
            raise BadInput(f"--{flag} {entry}: not in {_listing(records)}")
        return [column for each in found for column in each]

    values, known, past = (
        named(*it)
        for it in (
            (asked.values, "columns"),
            (asked.known, "knownColumns"),
            (asked.past, "pastColumns"),
        )
    )
    for twice in (it for it in known if it in values or it in past):
        raise BadInput(f"--knownColumns {twice.name}: is not known ahead, if another flag is right")
    free = [each for each in columns if each.name not in {it.name for it in (*values, *past)}]
    time = named(asked.time, "timeColumn") or dates.time_columns(free)
    taken = {each.name for each in (*values, *known, *past, *time)}
    free = [each for each in columns if each.name not in taken]
    steps = [] if asked.time or values else _steps(columns, time)
    if steps:
        ids = named(asked.ids, "idColumn") or [it for it in columns if it not in steps][:1]
        return Layout(ids=[each.name for each in ids], steps=[each.name for each in steps])
    ids = named(asked.ids, "idColumn") or _ids(free, time)
    values = values or _values([it for it in free if it.name not in {each.name for each in ids}])
    if not values:
        raise BadInput(f"no column of numbers in {_listing(records)}\nName one with --columns")
    levels = asked.levels or {it.name: _levels(it) for it in known + past if not are_amounts(it)}
    groups = (values, time, ids, known, past)
    return Layout(*([each.name for each in group] for group in groups), levels=levels)  # type: ignore[misc, arg-type]


def _steps(columns: list[Column], time: list[Column]) -> list[Column]:
    """A table with a series a row has dates or numbers as its columns' names."""
    found = [
        it for it in columns if dates.DATE.match(it.name) or re.fullmatch(r"\D{0,2}\d+", it.name)
    ]
    found = list(filter(are_amounts, found))
    is_dated = any(not each.is_numbers for each in time)
    has_names = not are_amounts(columns[0]) and len(columns[0].distinct) == len(columns[0].filled)
    is_long_enough = len(found) >= FEWEST_STEPS and 2 * len(found) > len(columns)
    by_row = has_names or len(found) > len(columns[0].values)
    return found if is_long_enough and by_row and not is_dated else []


def _ids(free: list[Column], time: list[Column]) -> list[Column]:
    """By a usual name, or as the codes that tell apart the rows of one time."""
    few = [it for it in free if 2 * len(it.distinct) <= len(it.filled) == len(it.values)]
    named = [it for it in few if it.key in IDS or "id" in it.words]
    texts = [it for it in few if it not in named and not are_amounts(it)]
    chosen = named[:1]
    for column in (*named[1:], *texts):
        if not _repeats([*time, *chosen]):
            break
        chosen.append(column)
    if time and not chosen:  # the table may be sorted by series, and its head all of one
        return [each for each in texts if len(each.distinct) == 1][:1]
    return chosen if time and not _repeats([*time, *chosen]) else named[:1]


def _repeats(columns: list[Column]) -> bool:
    """Whether many rows are alike in them. One that stands twice is a slip."""
    rows = list(zip(*(map(str, each.values) for each in columns), strict=False))
    return 10 * len(set(rows)) < 9 * len(rows)


def _values(free: list[Column]) -> list[Column]:
    """One of a usual name, or else all but row numbers, and codes such as a weekday's."""
    numbers = list(filter(are_amounts, free))
    if named := [each for name in VALUES for each in numbers if each.key == name]:
        return named[:1]
    numbers = [each for each in numbers if not dates.counts(each)] or numbers

    def is_code(column: Column) -> bool:
        return column.key in CODES or (column.is_switch and len(column.distinct) > 1)

    return [each for each in numbers if not is_code(each)] or numbers


def are_amounts(column: Column) -> bool:
    cells = [each for each in column.sample if each.lower() not in MISSING]
    is_true = column.is_switch and bool(cells)
    return is_true or 2 * sum(bool(AMOUNT.fullmatch(each)) for each in cells) > len(cells)


def _levels(column: Column) -> list[str]:
    if len(column.distinct) > MOST_LEVELS:
        raise BadInput(f"{column.name!r} has too many different texts to be an input; leave it out")
    return sorted(column.distinct)


def _listing(records: Records) -> str:
    return "\n".join(
        [f"{records.document.path}. Its columns are", *choice.listing(records.columns())]
    )
