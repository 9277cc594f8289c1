"""A random table in a random dialect is read back equal, or is refused with its cause."""

import csv
import io
import random
import re
from dataclasses import dataclass

import numpy as np
import pandas
import pytest

from rnn7.system.errors import BadInput
from tests.data.reading import write
from tests.running import read

SEEDS = range(150)
DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y"),
    *("%m/%d/%y", "%d.%m.%y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"),
)
FORMATS = {  # by pandas' frequency
    "D": DAY_FORMATS,
    "7D": DAY_FORMATS,
    "MS": (*DAY_FORMATS, "%Y-%m", "%b %Y", "%b-%y", "%m/%Y"),
    "h": ("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"),
}
TITLES = ("Sales of the northern shops", "Source: the head office", "Exported by Ledger 4")
CAUSE = re.compile(r"--[a-z]\w+|line \d+|column '")  # a flag, or the place of the fault


@dataclass(frozen=True)
class Spelling:
    """How a table is written."""

    delimiter: str
    decimal: str
    groups_thousands: bool
    date_format: str
    order: str
    title_lines: int
    missing: str

    def number(self, value, digits):
        if np.isnan(value):
            return self.missing
        text = f"{value:,.{digits}f}" if self.groups_thousands else f"{value:.{digits}f}"
        return text.translate(str.maketrans(".,", ",.")) if self.decimal == "," else text


def random_table(rng):
    """Returns a frame of numbers by time, its frequency, and each column's number of decimals."""
    frequency = rng.choice(list(FORMATS))
    start = pandas.Timestamp(rng.randint(1995, 2018), rng.randint(1, 12), rng.randint(1, 28))
    frame = pandas.DataFrame(
        index=pandas.date_range(start, periods=rng.randint(30, 70), freq=frequency)
    )
    digits = {}
    for name in rng.sample(["north", "south", "Net Sales", "kWh"], rng.randint(1, 3)):
        digits[name] = rng.randint(0, 3)
        low, high = rng.choice([(2, 90), (-50, 50), (500, 1500), (2000, 90_000), (1e6, 9e6)])
        values = [round(rng.uniform(low, high), digits[name]) for _ in frame.index]
        for row in rng.sample(range(1, len(values) - 1), rng.choice([0, 1, 4])):
            values[row] = np.nan
        frame[name] = values
    return frame, frequency, digits


def random_spelling(rng, frequency):
    return Spelling(
        delimiter=rng.choice(",;\t|"),
        decimal=rng.choice(".,"),
        groups_thousands=rng.random() < 0.3,
        date_format=rng.choice(FORMATS[frequency]),
        order=rng.choice(["oldest first", "newest first", "shuffled"]),
        title_lines=rng.choice([0, 0, 1, 3]),
        missing=rng.choice(["", "NA", "NaN", "null", "n/a", "-", "?", ".", "#N/A"]),
    )


def as_text(frame, digits, spelling, rng):
    rows = [
        [time.strftime(spelling.date_format)]
        + [spelling.number(value, digits[name]) for name, value in row.items()]
        for time, row in frame.iterrows()
    ]
    if spelling.order == "newest first":
        rows.reverse()
    elif spelling.order == "shuffled":
        rng.shuffle(rows)
    text = io.StringIO()
    text.writelines(f"{title}\n" for title in TITLES[: spelling.title_lines])
    writer = csv.writer(text, delimiter=spelling.delimiter, lineterminator="\n")
    writer.writerows([[rng.choice(["Date", "time", "when"]), *frame], *rows])
    return text.getvalue()


def hides_its_decimal_comma(frame, digits, spelling):
    """Says whether the numbers, such as 34.162, are just as those of a table with points are."""
    columns = (
        " ".join(spelling.number(value, digits[name]) for value in frame[name].dropna())
        for name in frame
    )
    fits_either = r"(-?\d+( |$))+|(-?[1-9]\d{0,2}[.,]\d{3}( |$))+"
    return spelling.decimal == "," and all(re.fullmatch(fits_either, cells) for cells in columns)


def assert_is_read_as(frame, flags, context):
    panel = read(f"--task forecast --data table.csv --horizon 2 {flags}").examples["train"].panel
    assert len(panel.names) == len(frame.columns), context
    for index, name in enumerate(frame):
        np.testing.assert_allclose(panel.series(index), frame[name], 1e-6, err_msg=context)
        labels = panel.frequency.labels(panel.firsts[index] + np.arange(len(frame)))
        assert list(pandas.to_datetime(labels)) == list(frame.index), context


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_is_read_back_equal_or_refused_with_its_cause(seed):
    rng = random.Random(seed)
    frame, frequency, digits = random_table(rng)
    spelling = random_spelling(rng, frequency)
    text = as_text(frame, digits, spelling, rng)
    write("table.csv", text)
    context = f"{spelling}\n{text[:300]}"
    flags = "--decimal ," if hides_its_decimal_comma(frame, digits, spelling) else ""
    try:
        assert_is_read_as(frame, flags, context)
    except BadInput as refusal:
        assert "table.csv" in str(refusal) and CAUSE.search(str(refusal)), context
        flags = (
            f"--headerRow {spelling.title_lines + 1} --decimal {spelling.decimal} "
            f"--dateFormat '{spelling.date_format}'"
        )
        if spelling.missing:
            flags += f" --naValues='{spelling.missing}'"
        assert_is_read_as(frame, flags, context)  # The flags that describe it always settle it.
