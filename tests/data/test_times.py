"""A forecaster's times are read as they were meant, or the run asks for a flag that works."""

from dataclasses import replace

import numpy as np
import pandas
import pytest

from rnn7.data.dialect import Dialect
from rnn7.data.reading import Reading
from rnn7.data.series.frequency import Frequency
from rnn7.data.series.layout import Layout
from rnn7.data.series.reader import PanelReader
from rnn7.data.sources import locate
from rnn7.system.errors import BadInput
from tests.data.reading import table, write
from tests.running import FIXTURES, read

SERIES = FIXTURES / "inputs" / "series"
SPLITS = FIXTURES / "inputs" / "splits"


def panel(path, flags=""):
    return read(f"--task forecast --data {path} {flags}").examples["train"].panel


def next_times(series, count=1):
    return series.frequency.labels(series.firsts[-1] + series.ends()[-1] + np.arange(count))


def write_times(times, name="a.csv", column="date"):
    return write(name, table([(column, "y"), *((time, n % 7) for n, time in enumerate(times))]))


def panel_for_model(path, frequency, **dialect):
    tables = PanelReader(Layout(), Reading(dialect=Dialect(**dialect)), of_a_model=True)
    tables.add(locate(path))
    return tables.panel(Frequency.from_header(frequency.to_header()))


@pytest.mark.parametrize(
    ("name", "steps", "next_time"),
    [
        ("newest_first.csv", 200, "2024-07-19"),
        ("month_postgres.csv", 72, "2024-01-01"),
        ("yyyymmdd.csv", 70, "2021-05-10"),
        ("yyyymmddhh.csv", 240, "2024-01-11 00:00:00"),
        ("headerless_year_month.csv", 60, "2020-01-01"),
        ("year_m_month.csv", 20, "2019-09-01"),
        ("two_digit_years.csv", 768, "2024-01-01"),
        ("year_first_short_daily.csv --dateFormat %y/%m/%d", 28, "2023-07-29"),
        ("date_and_time.xlsx", 240, "2021-03-11 00:00:00"),
        ("clock_change.csv", 72, "2021-11-02 00:00:00"),
        ("clock_change.csv --timeZone Europe/Oslo", 72, "2021-11-02 00:00:00"),
        ("shop_hours_with_offsets.csv", 512, "2023-11-30 09:00:00"),
        ("daily_utc_shift.csv", 340, "2023-11-20 05:00:00"),
        ("semi_monthly.csv", 120, "2020-01-01"),
        ("business_month_end.csv", 73, "2021-02-26"),
        ("one_sunday.csv", 130, "2021-08-30"),
        ("transactions.csv --aggregate sum", 45, "2021-04-15"),
        ("zero_days_left_out.csv --aggregate sum", 393, "2023-02-03"),
        ("event_rows.csv", 96, "2021-03-03 00:00:00"),
        ("total_row_long.csv", 42, "2021-04-12"),
        ("invoice_ids.csv", 60, "2021-04-30"),
        ("months_across.csv", 240, "2021-01-01"),
    ],
)
def test_files_are_read_with_no_missing_value(name, steps, next_time):
    series = panel(SERIES / name)
    assert set(series.lengths) == {steps} and next_times(series) == [next_time]
    assert not np.isnan(series.values).any()


@pytest.mark.parametrize(
    ("name", "message", "answer"),
    [
        ("year_first_short_daily.csv", "--dateFormat %y/%m/%d", "--dateFormat %d/%m/%y"),
        (
            "mistyped_year.csv",
            "line 52: 2030-03-01 is 63 steps after",
            "--frequency MS --validFraction 0",
        ),
        ("transactions.csv", "occurs twice.*--aggregate sum", "--aggregate last"),
        ("zero_days_left_out.csv", "--aggregate sum", "--aggregate mean"),
        ("clock_change.csv --timeZone Asia/Tokyo", "occurs twice", "--aggregate mean"),
    ],
)
def test_what_a_file_leaves_open_is_asked(name, message, answer):
    with pytest.raises(BadInput, match=message):
        panel(SERIES / name)
    panel(SERIES / name, answer)


@pytest.mark.parametrize(
    ("frequency", "format"),
    [
        ("D", "%A, %B %d, %Y"),
        ("D", "%d%b%Y"),
        ("D", "%y%m%d"),
        ("D", "%d%m%Y"),
        ("D", "%Y年%m月%d日"),
        ("D", "%y-%m-%d"),
        ("h", "%m/%d/%Y %I:%M:%S %p"),
        ("h", "%a %b %d %H:%M:%S UTC %Y"),
        ("h", "%Y-%m-%dT%H"),
        ("h", "%Y%m%d %H:%M"),
        ("h", "%d/%b/%Y:%H:%M:%S +0000"),
        ("250ms", "%Y-%m-%dT%H:%M:%S.%fZ"),
        ("10min", "%Y%m%d%H%M"),
        ("W-MON", "%G%V"),
        ("MS", "%Y %b"),
        ("SME", "%Y-%m-%d"),
        ("BMS", "%Y-%m-%d"),
        ("BQE", "%Y-%m-%d"),
    ],
)
def test_spellings_newest_first(frequency, format):
    times = pandas.date_range("2003-12-20", periods=120, freq=frequency)
    series = panel(write_times(times[:100].strftime(format)[::-1]), "--horizon 2")
    assert list(map(pandas.Timestamp, next_times(series, 20))) == list(times[100:])
    assert series.values.tolist() == [n % 7 for n in range(100)][::-1]


@pytest.mark.parametrize(
    ("column", "times"),
    [
        ("Monat", [f"{month} {year}" for year in range(2001, 2019) for month in ("Mär", "Okt")]),
        ("date", pandas.date_range("2021-01-01", periods=59).strftime("%b-%d")),
        ("period", [f"{year}-{month:02}" for year in (1, 2) for month in range(1, 13)]),
    ],
)
def test_a_time_that_cannot_be_parsed_stops_the_run(column, times):
    path = write_times(times, column=column)
    with pytest.raises(BadInput, match=r"line 2: .* is not a time.*--dateFormat none"):
        panel(path)
    assert len(panel(path, "--dateFormat none").values) == len(times)


def test_a_column_of_quarters_beside_years_is_part_of_the_time():
    rows = [(2000 + n // 4, f"Q{n % 4 + 1}", n % 7) for n in range(40)]
    series = panel(write("a.csv", table([("Jahr", "Quartal", "y"), *rows])))
    assert series.names == ["y"] and next_times(series) == ["2010-01-01"]


def test_a_given_format_is_obeyed_and_names_the_cell_that_breaks_it():
    times = list(pandas.date_range("2021-01-01", periods=40, freq="h").strftime("%Y-%d-%m %H:%M"))
    flag = "--dateFormat '%Y-%d-%m %H:%M'"
    assert next_times(panel(write_times(times), flag)) == ["2021-01-02 16:00:00"]
    with pytest.raises(BadInput, match=r"line 42: .* is not a time in the format"):
        panel(write_times([*times, "2021-01-13 00:00"]), flag)


@pytest.mark.parametrize("aggregate", ["sum", "mean", "last"])
@pytest.mark.parametrize("frequency", ["6h", "D", "W", "W-WED", "MS", "ME", "QS", "QE"])
def test_aggregation_is_that_of_pandas(frequency, aggregate):
    random = np.random.RandomState(0)
    minutes = random.choice(1200 * 24 * 60, 500, replace=False)
    times = pandas.Timestamp("2019-02-10") + pandas.to_timedelta(minutes, "min")
    rows = pandas.Series(random.randint(9, size=500), times.rename("date"), name="y")
    rows.to_csv("a.csv")
    expected = rows.sort_index().resample(frequency).agg(aggregate)
    series = panel("a.csv", f"--frequency {frequency} --aggregate {aggregate}")
    np.testing.assert_allclose(series.values, expected)
    assert pandas.Timestamp(next_times(series)[0]) == expected.index[-1] + expected.index.freq


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--frequency fortnight", "give one such as"),
        ("--dateFormat %Q", "--dateFormat %Q"),
        ("--frequency W", "falls in one step of 1 week.*--aggregate"),
        ("--frequency B", "line 3: 2021-01-02 is at a time of the week"),
    ],
)
def test_a_flag_that_does_not_fit_is_refused(flags, message):
    with pytest.raises(BadInput, match=message):
        panel(write_times(pandas.date_range("2021-01-01", periods=90).date), flags)


def test_hours_around_the_clock_are_counted_in_utc_and_stamped_in_their_zone():
    times = pandas.date_range(end="2021-10-31 01:00", periods=99, freq="h", tz="Europe/Oslo")
    path = write_times(times)
    series = panel(path)
    assert next_times(series, 2) == ["2021-10-31 02:00:00+02:00", "2021-10-31 03:00:00+02:00"]
    zoned = panel(path, "--timeZone Europe/Oslo")
    assert next_times(zoned, 2) == ["2021-10-31 02:00:00+02:00", "2021-10-31 02:00:00+01:00"]
    stored_without_zone = replace(series.frequency, zone="")
    assert next_times(panel_for_model(path, stored_without_zone)) == ["2021-10-31 00:00:00"]


def test_unix_times_get_the_days_of_the_time_zone():
    days = pandas.date_range("2021-03-01", periods=60, tz="Europe/Berlin")
    path = write_times([int(day.timestamp()) for day in days], column="timestamp")
    assert next_times(panel(path, "--timeZone Europe/Berlin")) == ["2021-04-30"]


def test_a_model_reads_ambiguous_dates_as_its_training_data_had_them():
    days = pandas.date_range("2021-01-01", periods=40).strftime("%d/%m/%Y")
    frequency = panel(write_times(days)).frequency
    assert next_times(panel_for_model(write_times(days[:5]), frequency)) == ["2021-01-06"]
    path = write_times(["2021-03-01", "2021-03-02"])
    assert next_times(panel_for_model(path, frequency, date_format="%d/%m/%Y")) == ["2021-03-03"]


def test_held_out_rows_must_follow_the_training_rows():
    with pytest.raises(BadInput, match=r"test.csv, line 2: 2022-01-11 is held out, but is not"):
        panel(SPLITS / "shuffled_train.csv", f"--testData {SPLITS}/shuffled_test.csv")


@pytest.mark.parametrize("columns", [["date", "y", "split"], ["y", "split"]])
def test_a_split_column_must_split_by_time(columns):
    frame = pandas.DataFrame({"date": pandas.date_range("2021-01-01", periods=60)})
    frame["y"] = np.arange(60) % 7
    frame.assign(split=["train"] * 50 + ["test"] * 10)[columns].to_csv("a.csv", index=False)
    assert panel("a.csv").values.tolist() == frame["y"].tolist()
    frame.assign(split=["train", "train", "test"] * 20)[columns].to_csv("a.csv", index=False)
    with pytest.raises(BadInput, match=r"line 4: .* is held out, but is not after"):
        panel("a.csv")
