"""Which of a table's columns are the time, the series' names, the values and the inputs."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rnn7.data.records import choice
from rnn7.data.records.columns import Column
from rnn7.data.series import dates
from rnn7.data.series.numbers import MISSING
from rnn7.system.errors import BadInput

IDS = {"unique_id", "id", "series", "series_id", "item_id", "item", "symbol", "ticker", "store"}
CODES = {*dates.PARTS, "yr", "mnth", "hr", "weekday", "dayofweek", "week", "quarter", "season"}
VALUES = ("y", "target", "value")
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

    @property
    def columns(self) -> set[str]:
        return {*self.values, *self.time, *self.ids, *self.known, *self.past, *self.steps}

    def adapted(self, columns: list[Column], path: str) -> "Layout":
        """For another table, whose own columns stand in where it lacks these."""
        present = {each.name for each in columns}
        if lacking := {*self.known, *self.past} - present:
            raise BadInput(f"{path}: has no {min(lacking)!r}, which the model reads; add it")
        values = [each for each in self.values if each in present]
        time, ids = (each if present.issuperset(each) else () for each in (self.time, self.ids))
        return replace(self, values=values, time=time, ids=ids, steps=())


def settled(asked: Layout, every: list[Column], path: str) -> Layout:
    """With the table's own spelling of each name, and with what was not asked for found."""
    columns = [each for each in every if each.filled]
    listing = "\n".join([f"{path}. Its columns are", *choice.listing(every)])

    def named(entries: Sequence[str], flag: str) -> list[Column]:
        found = choice.asked(entries, every)
        if not all(found):
            raise BadInput(f"--{flag} {entries[found.index(())]}: not in {listing}")
        return list(itertools.chain(*found))

    values, ids = named(asked.values, "columns"), named(asked.ids, "idColumn")
    known, past = named(asked.known, "knownColumns"), named(asked.past, "pastColumns")
    if twice := [it.name for it in known if it in values or it in past]:
        raise BadInput(f"--knownColumns {twice[0]}: is not known ahead, if another flag is right")
    free = [each for each in columns if each not in (*values, *past)]
    time = named(asked.time, "timeColumn") or dates.time_columns(free)
    if columns and not (asked.time or values) and (steps := _steps(columns, time)):
        ids = ids or _names_of_rows([it for it in columns if it not in steps])
        if ids and len(set(_rows(ids))) < len(ids[0].values):
            raise BadInput(
                f"two series have one name in {listing}\nTell them apart with --idColumn"
            )
        return Layout(ids=[each.name for each in ids], steps=[each.name for each in steps])
    free = [each for each in free if each not in (*known, *time)]
    ids = ids or _ids(free, time)
    values = values or _values([it for it in free if it not in ids])
    if not values:
        raise BadInput(f"no column of numbers in {listing}\nName one with --columns")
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
    texts = [each for each in columns if not are_amounts(each)]
    has_names = columns[0] in texts and not _repeats(texts)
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
    if not time:  # then each name has one run of rows
        runs = (it for it in texts if len(list(itertools.groupby(it.filled))) == len(it.distinct))
        return [*named, *(it for it in runs if len(it.distinct) > 1)][:1]
    return named[:1] if _repeats([*time, *chosen]) else chosen


def _names_of_rows(free: list[Column]) -> list[Column]:
    """As many as tell them apart."""
    firsts = (free[:count] for count in range(1, len(free)))
    return next((it for it in firsts if len(set(_rows(it))) == len(it[0].values)), free)


def _rows(columns: list[Column]) -> list[tuple[str, ...]]:
    return list(zip(*(map(str, each.values) for each in columns), strict=False))


def _repeats(columns: list[Column]) -> bool:
    """Whether many rows are alike in them. One that stands twice is a slip."""
    rows = _rows(columns)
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
