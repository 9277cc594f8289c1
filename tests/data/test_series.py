"""Tables of numbers as people have them give the same series, or say what is in doubt."""

import datetime

import numpy as np
import pandas
import pytest

from rnn7.data.reading import Reading
from rnn7.data.series.layout import Layout
from rnn7.data.series.reader import Tables
from rnn7.data.sources import locate
from rnn7.system.errors import BadInput
from tests.data.reading import lines, table, write

DAYS = [datetime.date(2023, 12, 25) + datetime.timedelta(n) for n in range(10)]
A = [1200.5, 1300.25, np.nan, 0, -4, 5, 6, 7, 8, 9]
B = [3 * n % 7 + 2.5 for n in range(10)]
WIDE = [(day, "" if a != a else a, b) for day, a, b in zip(DAYS, A, B, strict=True)]
LONG = [
    (name, day, it) for day, *row in WIDE for name, it in zip("ab", row, strict=True) if it != ""
]


def panel(path, **layout):
    tables = Tables(Layout(**layout), Reading())
    tables.add(locate(path))
    return tables.panel()


def next_times(found, count):
    return found.clock.labels(found.firsts[0] + found.ends()[0] + np.arange(count))


def dated(form, rows=WIDE):
    return [(day.strftime(form), *rest) for day, *rest in rows]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", table([("when", "a", "b"), *WIDE])),
        ("a.csv", table([("when", "a", "b"), *WIDE[::-1], ("Total", 1, 2)])),
        (
            "a.csv",
            table(
                [("n", "a", "when", "b", "mood")]
                + [
                    (n, a or "0" * (a == 0) or "NA", day, b, "ok"[n % 2])
                    for n, (day, a, b) in enumerate(WIDE)
                ]
            ),
        ),
        ("a.csv", table([("when", "a", "b"), *dated("%d/%m/%Y")])),
        ("a.csv", table([("Date", "a", "b"), *((n, *it[1:]) for n, it in enumerate(WIDE, 45285))])),
        ("a.csv", table([("when", "a", "b"), *dated("%m/%d/%y")])),
        ("a.csv", table([("when", "a", "b"), *dated("%d %b %Y")])),
        ("a.csv", table([("when", "a", "b"), *dated("%Y-%m-%dT00:00+01:00")])),
        (
            "a.csv",
            table([("when", "a", "b"), *dated("%d_%m_%Y")], ";")
            .replace(".", ",")
            .replace("_", ".")
            .replace("1200", "1.200"),
        ),
        ("a.csv", table([("when", "a", "b"), *WIDE]).replace("1200.5", '"1,200.5"')),
        (
            "a.csv",
            table(
                [("year", "month", "day", "a", "b")]
                + [(*day.timetuple()[:3], *rest) for day, *rest in WIDE]
            ),
        ),
        ("a.csv", table([("unique_id", "ds", "y"), *LONG[:1], *LONG[:0:-1]])),
        ("a.csv", table([("shop", "date", "sold"), *sorted(LONG)])),
        ("a.csv", table([("shop", *DAYS), ("a", *(it[1] for it in WIDE)), ("b", *B)])),
        (
            "a.jsonl",
            lines({"when": str(day), "a": a if a != "" else None, "b": b} for day, a, b in WIDE),
        ),
    ],
)
def test_each_layout_gives_the_same_series(name, text):
    found = panel(write(name, text))
    assert found.names == ["a", "b"] and next_times(found, 1) == ["2024-01-04"]
    np.testing.assert_equal(found.each(), [A, B])


def test_series_with_no_time_go_by_their_order():
    np.testing.assert_equal(panel(write("a.txt", "".join(f"{a}\n" for _, a, _ in WIDE))).values, A)
    header = [f"V{n}" for n in range(1, 12)]
    found = panel(write("a.csv", table([header, ("H1", *B), ("H2", *B[:4], *[""] * 6)])))
    assert found.names == ["H1", "H2"] and next_times(found, 2) == ["11", "12"]
    np.testing.assert_equal(found.each(), [B, B[:4]])


@pytest.mark.parametrize(
    ("frequency", "form", "season"),
    [
        ("ME", "%Y-%m-%d", 12),
        ("MS", "%d/%m/%Y", 12),
        ("MS", "%b %Y", 12),
        ("QS", "%Y-%m", 4),
        ("MS", "%Y%m", 12),
        ("YS", "%Y", 1),
        ("W-MON", "%G-W%V", 52),
        ("W-WED", "%Y-%m-%d", 52),
        ("B", "%Y-%m-%d", 5),
        ("bh", "%Y-%m-%d %H:%M", 8),
        ("15min", "%Y-%m-%d %H:%M:%S", 96),
    ],
)
def test_the_future_has_the_times_that_pandas_gives_and_a_closed_hour_is_no_gap(
    frequency, form, season
):
    times = pandas.date_range("1801-01-05", periods=240, freq=frequency)
    rows = [(each.strftime(form), n % 5) for n, each in enumerate(times[:200])]
    found = panel(write("a.csv", table([("date", "y"), *rows])))
    assert list(map(pandas.Timestamp, next_times(found, 40))) == list(times[200:])
    assert found.clock.season == season and len(found.values) == 200


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (dated("%d/%m/%Y", WIDE[7:]), "line 3: 02/01/2024 may have its day or its month first"),
        ([*WIDE, WIDE[1]], "line 12: 2023-12-26 stands twice, with line 3"),
        ([*WIDE, ("2024-13-45", 1, 2)], "line 12: '2024-13-45' is no time"),
        ([*WIDE, ("2024-01-04", "about 3", 2)], "line 12: 'about 3' is no number"),
        ([*WIDE, ("2024-01-04", "1,5", 2)], "line 12: 1,5 marks its decimals unlike 1200.5"),
        ([*WIDE, ("2204-01-04", 1, 2)], "nearly all its rows are missing"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_line(rows, message):
    with pytest.raises(BadInput, match=message):
        panel(write("a.csv", table([("date", "a", "b"), *rows])))


def test_an_input_that_is_text_has_a_column_for_each_level():
    rows = [(day, b, ("sun", "rain")[n % 2]) for n, (day, _, b) in enumerate(WIDE)]
    found = panel(write("a.csv", table([("date", "y", "sky"), *rows])), past=["sky"])
    assert found.inputs.tolist() == [[0, 1], [1, 0]] * 5


@pytest.mark.parametrize(
    ("frequency", "written"),
    [
        ("MS", lambda it: it.strftime("%b-%y")),
        ("MS", lambda it: it.strftime("%d-%b-%Y")),
        ("MS", lambda it: it.strftime("%B %Y")),
        ("MS", lambda it: str(it.tz_localize("Europe/Berlin"))),
        ("D", lambda it: it.strftime("%d/%m/%y")),
        ("QS", lambda it: f"Q{it.quarter} {it.year}"),
        ("QS", lambda it: f"{it.year},{it.quarter}"),
    ],
)
def test_times_that_begin_in_may_and_stand_newest_first(frequency, written):
    times = pandas.date_range(end="2020-05-01", periods=60, freq=frequency)
    rows = [(*written(each).split(","), n % 7) for n, each in enumerate(times)][::-1]
    found = panel(write("a.csv", table([("year", "quarter", "y")[-len(rows[0]) :], *rows])))
    assert pandas.Timestamp(next_times(found, 1)[0]) == times[-1] + times.freq
    assert found.values.tolist() == [n % 7 for n in range(60)]


def test_years_across_the_top_are_times_and_as_many_columns_name_a_row_as_it_takes():
    rows = [("NO", "gdp", *B), ("NO", "people", *B[::-1])]
    found = panel(write("a.csv", table([("land", "what", *range(2020, 2010, -1)), *rows])))
    assert found.names == ["NO/gdp", "NO/people"] and next_times(found, 1) == ["2021-01-01"]
    np.testing.assert_equal(found.each(), [B[::-1], B])


def test_dots_beside_hundreds_mark_thousands_in_a_file_of_semicolons():
    rows = zip(DAYS, ["994", "1.091"] * 5, strict=True)
    assert panel(write("a.csv", table([("date", "y"), *rows], ";"))).values[1] == 1091


def test_a_series_or_a_column_that_begins_far_down_is_found():
    rows = [(name, n, n % 3, n % 5 if name == "b" else "") for name in "ab" for n in range(2100)]
    found = panel(write("a.csv", table([("shop", "t", "in", "out"), *rows])))
    assert found.names == ["a/in", "b/in", "a/out", "b/out"]


def test_files_are_a_series_each_unless_they_follow_one_another():
    for folder, second in (("beside", DAYS[:5]), ("after", DAYS[5:])):
        write(f"{folder}/a.csv", table([("date", "y"), *zip(DAYS, B[:5], strict=False)]))
        write(f"{folder}/b.csv", table([("date", "y"), *zip(second, B[5:], strict=True)]))
    assert panel("beside").names == ["a", "b"] and panel("after").names == ["y"]
    assert panel("beside").values.tolist() == panel("after").values.tolist() == B
