"""Tables of numbers as people have them give the same series, or say what is ambiguous."""

import datetime

import numpy as np
import pandas
import pytest

from rnn7.data.reading import Reading
from rnn7.data.series.layout import Layout
from rnn7.data.series.reader import PanelReader
from rnn7.data.sources import locate
from rnn7.system.errors import BadInput
from tests.data.reading import lines, table, write

DAYS = [datetime.date(2023, 12, 25) + datetime.timedelta(n) for n in range(10)]
A = [1200.5, 1300.25, np.nan, 0, -4, 5, 6, 7, 8, 9]
B = [3 * n % 7 + 2.5 for n in range(10)]
WIDE = [(day, "" if np.isnan(a) else a, b) for day, a, b in zip(DAYS, A, B, strict=True)]
LONG = [
    (name, day, value)
    for day, *row in WIDE
    for name, value in zip("ab", row, strict=True)
    if value != ""
]


def panel(path, **layout):
    tables = PanelReader(Layout(**layout), Reading())
    tables.add(locate(path))
    return tables.panel()


def next_times(series, count):
    return series.frequency.labels(series.firsts[0] + series.ends()[0] + np.arange(count))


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
                    (n, "NA" if a == "" else a, day, b, "ok"[n % 2])
                    for n, (day, a, b) in enumerate(WIDE)
                ]
            ),
        ),
        ("a.csv", table([("when", "a", "b"), *dated("%d/%m/%Y")])),
        (
            "a.csv",
            table([("Date", "a", "b"), *((n, *row[1:]) for n, row in enumerate(WIDE, 45285))]),
        ),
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
        ("a.csv", table([("shop", *DAYS), ("a", *(row[1] for row in WIDE)), ("b", *B)])),
        (
            "a.jsonl",
            lines({"when": str(day), "a": a if a != "" else None, "b": b} for day, a, b in WIDE),
        ),
    ],
)
def test_each_layout_gives_the_same_series(name, text):
    series = panel(write(name, text))
    assert series.names == ["a", "b"] and next_times(series, 1) == ["2024-01-04"]
    np.testing.assert_equal(series.all_series(), [A, B])


def test_series_with_no_time_go_by_their_order():
    np.testing.assert_equal(panel(write("a.txt", "".join(f"{a}\n" for _, a, _ in WIDE))).values, A)
    header = [f"V{n}" for n in range(1, 12)]
    series = panel(write("a.csv", table([header, ("H1", *B), ("H2", *B[:4], *[""] * 6)])))
    assert series.names == ["H1", "H2"] and next_times(series, 2) == ["11", "12"]
    np.testing.assert_equal(series.all_series(), [B, B[:4]])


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
def test_the_future_has_the_times_that_pandas_gives_and_closed_hours_are_not_missing(
    frequency, form, season
):
    times = pandas.date_range("1801-01-05", periods=240, freq=frequency)
    rows = [(time.strftime(form), n % 5) for n, time in enumerate(times[:200])]
    series = panel(write("a.csv", table([("date", "y"), *rows])))
    assert list(map(pandas.Timestamp, next_times(series, 40))) == list(times[200:])
    assert series.frequency.season == season and len(series.values) == 200


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (dated("%d/%m/%Y", WIDE[7:]), "line 3: 02/01/2024 may have its day or its month first"),
        ([*WIDE, WIDE[1]], "line 12: 2023-12-26 occurs twice, with line 3"),
        ([*WIDE, ("2024-13-45", 1, 2)], "line 12: '2024-13-45' is not a time"),
        ([*WIDE, ("2024-01-04", "about 3", 2)], "line 12: 'about 3' is not a number"),
        (
            [*WIDE, ("2024-01-04", "1,5", 2)],
            "line 12: 1,5 does not have the decimal separator ..., as 1200.5",
        ),
        ([*WIDE, ("2204-01-04", 1, 2)], "line 12: 2204-01-04 is 65,744 steps after the other"),
    ],
)
def test_ambiguous_or_bad_data_is_refused_with_its_line(rows, message):
    with pytest.raises(BadInput, match=message):
        panel(write("a.csv", table([("date", "a", "b"), *rows])))


def test_a_categorical_covariate_is_one_hot():
    rows = [(day, b, ("sun", "rain")[n % 2]) for n, (day, _, b) in enumerate(WIDE)]
    series = panel(write("a.csv", table([("date", "y", "sky"), *rows])), past=["sky"])
    assert series.covariates.tolist() == [[0, 1], [1, 0]] * 5


@pytest.mark.parametrize(
    ("frequency", "written"),
    [
        ("MS", lambda time: time.strftime("%b-%y")),
        ("MS", lambda time: time.strftime("%d-%b-%Y")),
        ("MS", lambda time: time.strftime("%B %Y")),
        ("MS", lambda time: str(time.tz_localize("Europe/Berlin"))),
        ("D", lambda time: time.strftime("%d/%m/%y")),
        ("QS", lambda time: f"Q{time.quarter} {time.year}"),
        ("QS", lambda time: f"{time.year},{time.quarter}"),
    ],
)
def test_times_that_begin_in_may_and_come_newest_first(frequency, written):
    times = pandas.date_range(end="2020-05-01", periods=60, freq=frequency)
    rows = [(*written(time).split(","), n % 7) for n, time in enumerate(times)][::-1]
    series = panel(write("a.csv", table([("year", "quarter", "y")[-len(rows[0]) :], *rows])))
    assert pandas.Timestamp(next_times(series, 1)[0]) == times[-1] + times.freq
    assert series.values.tolist() == [n % 7 for n in range(60)]


def test_years_across_the_top_are_times_and_as_many_columns_name_a_row_as_it_takes():
    rows = [("NO", "gdp", *B), ("NO", "people", *B[::-1])]
    series = panel(write("a.csv", table([("land", "what", *range(2020, 2010, -1)), *rows])))
    assert series.names == ["NO/gdp", "NO/people"] and next_times(series, 1) == ["2021-01-01"]
    np.testing.assert_equal(series.all_series(), [B[::-1], B])


def test_dots_beside_hundreds_separate_thousands_in_a_file_of_semicolons():
    rows = zip(DAYS, ["994", "1.091"] * 5, strict=True)
    assert panel(write("a.csv", table([("date", "y"), *rows], ";"))).values[1] == 1091


def test_a_series_or_a_column_that_begins_far_down_is_found():
    rows = [(name, n, n % 3, n % 5 if name == "b" else "") for name in "ab" for n in range(2100)]
    series = panel(write("a.csv", table([("shop", "t", "in", "out"), *rows])))
    assert series.names == ["a/in", "b/in", "a/out", "b/out"]


def test_files_are_a_series_each_unless_they_follow_one_another():
    for folder, second in (("beside", DAYS[:5]), ("after", DAYS[5:])):
        write(f"{folder}/a.csv", table([("date", "y"), *zip(DAYS, B[:5], strict=False)]))
        write(f"{folder}/b.csv", table([("date", "y"), *zip(second, B[5:], strict=True)]))
    assert panel("beside").names == ["a", "b"] and panel("after").names == ["y"]
    assert panel("beside").values.tolist() == panel("after").values.tolist() == B


@pytest.mark.parametrize(("delimiter", "expected"), [(",", 1200), (";", 1.2)])
def test_the_delimiter_decides_what_an_ambiguous_comma_means(delimiter, expected):
    rows = [("date", "y"), *((day, "1,200") for day in DAYS)]
    assert panel(write("a.csv", table(rows, delimiter))).values[0] == expected
    with pytest.raises(BadInput, match="line 2: the comma in 1,200 may separate thousands"):
        panel(write("a.tsv", table(rows, "\t")))


def test_a_skipped_row_is_a_caution_but_a_header_above_numbers_is_not():
    reading = Reading()
    path = write("a.csv", table([("when", "north", "south"), *WIDE, ("Total", 1, 2)]))
    PanelReader(Layout(), reading).add(locate(path))
    skip = "Skipped 1 (no time); the first is at a.csv, line 12: ['Total', '1', '2']"
    assert reading.report.cautions() == [skip]
    reading.report.warn("a warning")
    assert reading.report.cautions() == [skip, "a warning"]
    assert reading.notes()[-2:] == [skip, "Note: a warning"]


def test_rows_without_ids_are_separate_series_across_blocks_and_files(monkeypatch):
    monkeypatch.setattr("rnn7.data.records.rows.BLOCK_ROWS", 1)
    header = [f"V{n}" for n in range(1, 11)]
    rows = [[value + n for value in B] for n in range(4)]
    write("train/a.csv", table([header, *rows[:2]]))
    write("train/b.csv", table([header, *rows[2:]]))
    series = panel("train")
    assert series.names == ["1", "2", "3", "4"]
    np.testing.assert_equal(series.all_series(), rows)

    tables = PanelReader(Layout(), Reading())
    tables.add(locate("train/a.csv"))
    tables.add(locate("train/b.csv"))  # The rows of a later split continue the same series.
    np.testing.assert_equal(tables.panel().all_series(), [rows[0] + rows[2], rows[1] + rows[3]])


@pytest.mark.parametrize("block_rows", [1, 2, 3])
def test_a_blank_line_in_a_bare_column_is_missing_wherever_a_block_ends(monkeypatch, block_rows):
    monkeypatch.setattr("rnn7.data.records.rows.BLOCK_ROWS", block_rows)
    series = panel(write("a.txt", "5\n7\n\n2\n\n\n9\n4\n"))
    np.testing.assert_equal(series.values, [5, 7, np.nan, 2, np.nan, np.nan, 9, 4])
