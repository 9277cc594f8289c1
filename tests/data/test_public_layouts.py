"""Layouts that public packages ship their data in, each with the value that it must give."""

import io
from pathlib import Path

import numpy as np
import pandas
import pytest

from rnn7 import BadInput
from rnn7.data.dialect import Dialect
from rnn7.data.readers import tagged
from rnn7.data.reading import Reading
from rnn7.data.series.frequency import DAY, SECONDS, Frequency
from rnn7.data.series.layout import Layout
from rnn7.data.series.reader import PanelReader
from rnn7.data.series.recording_reader import RecordingReader
from rnn7.data.sources import locate
from tests.data.reading import pairs, table, write

VALUES = np.random.RandomState(0).randint(100, 300, (30, 3))
DAILY = Frequency(SECONDS, DAY)


def panel(text, trained=None, max_summed_values=10**8, **dialect):
    reading = Reading(dialect=Dialect(**dialect), max_summed_values=max_summed_values)
    tables = PanelReader(Layout(), reading, of_a_model=bool(trained))
    tables.add(locate(write("a.csv", text)))
    return tables.panel(trained)


def recordings(text, columns, name="a.txt", **dialect):
    reading = Reading(columns=columns, dialect=Dialect(**dialect))
    return RecordingReader(reading).read(locate(write(name, text)))


@pytest.mark.parametrize("delimiter", " ,;")
@pytest.mark.parametrize("header", ["{}", "A pump\n{}", "{}\n\nFrom Hesse, Germany, in 2014"])
def test_the_header_and_comments_of_numpy_s_savetxt_are_read(header, delimiter):
    text = io.StringIO()
    np.savetxt(text, VALUES, delimiter=delimiter, header=header.format(delimiter.join("uvw")))
    read = recordings(text.getvalue(), ("u", "w"))
    assert read.inputs["u"].tolist() == VALUES[:, 0].tolist()
    assert read.targets["w"].tolist() == VALUES[:, 2].tolist()


@pytest.mark.parametrize("name", ["#", "# of cars"])
def test_a_number_sign_may_be_part_of_a_name(name):
    read = recordings(table([(name, "v", "w"), *VALUES]), (name, "w"))
    assert read.inputs[name].tolist() == VALUES[:, 0].tolist()


def test_a_header_with_more_words_than_the_rows_have_cells_is_refused():
    with pytest.raises(BadInput, match="header has 4 names and its rows have 3 cells"):
        recordings("Data:  u  v  w\n" + table(VALUES, " ").replace(" ", "  "), ("u", "v"))


def test_with_no_date_format_the_dates_do_not_separate_recordings():
    rows = [(f"2024-01-0{9 - row // 10}", u, w) for row, (u, _, w) in enumerate(VALUES)]
    read = recordings(table([("day", "u", "w"), *rows]), ("u", "w"), date_format="none")
    assert read.lengths.tolist() == [30]


@pytest.mark.parametrize("spelling", ["({})", "{}-", "{}.5 V"])
def test_numbers_in_an_unknown_spelling_are_no_categories(spelling):
    text = table([("u", "w"), *((spelling.format(u), w) for u, _, w in VALUES)])
    with pytest.raises(BadInput, match=r"line 2: .* is not a number"):
        recordings(text, ("u", "w"), "a.csv")


def test_a_timer_is_the_time_and_hr_may_be_a_heart_rate():
    rows = [(row * 8.5479, u, v) for row, (u, v, _) in enumerate(VALUES)]
    read = panel(table([("timer", "hr", "oxygen"), *rows]))
    assert read.names == ["hr", "oxygen"]
    assert read.frequency.step == pytest.approx(8.5479)


def test_a_day_of_the_month_is_part_of_the_date_and_a_day_of_the_week_is_no_target():
    days = pandas.date_range("1994-01-20", periods=30)
    rows = zip(days.year, days.month, days.day, days.weekday, VALUES[:, 0], strict=True)
    read = panel(table([("year", "month", "date_of_month", "day_of_week", "births"), *rows]))
    assert (read.names, str(read.frequency)) == (["births"], "1 day")


def test_columns_whose_headings_repeat_are_no_steps():
    header = ["slot", *(name for name in ("north", "south", "east", "west") for _ in range(4))]
    rows = [(f"slot {chr(65 + row)}", *np.tile(VALUES[row, :2], 8)) for row in range(20)]
    assert panel(table([header, *rows])).lengths.tolist() == [20] * 16


def test_hours_that_sparse_data_lacks_by_chance_are_not_closed():
    hours = pandas.date_range("2013-02-11", periods=4000, freq="h")
    starts = np.random.RandomState(0).choice(400, 30, replace=False)
    rows = [(hours[10 * start + hour], hour) for start in sorted(starts) for hour in range(10)]
    assert str(panel(table([("date", "y"), *rows])).frequency) == "1 hour"


@pytest.mark.parametrize("header", ["", "sales\n"])
def test_a_lone_column_with_decimal_commas_is_asked_about(header):
    text = header + table((u, 5) for u in VALUES[:, 0])
    with pytest.raises(BadInput, match="--decimal , for one"):
        panel(text)
    assert panel(text, decimal=",").values.tolist() == (VALUES[:, 0] + 0.5).tolist()


@pytest.mark.parametrize("header", ["d,y", "date\t€"])
def test_two_rows_of_numbers_are_enough_to_show_a_header(header):
    rows = table([("2024-01-01", 3), ("2024-01-02", 4)], "," if "," in header else "\t")
    assert panel(f"{header}\n{rows}", DAILY).values.tolist() == [3, 4]


def test_a_model_s_refusals_give_advice_that_eval_can_follow():
    with pytest.raises(BadInput, match="has no column of dates, and the model was trained with"):
        panel("y\n5\n3\n8\n1\n", DAILY)
    with pytest.raises(BadInput, match="apart by giving each its own file"):
        panel("date,y\n2024-01-01,3\n2024-01-01,4\n2024-01-02,5\n", DAILY)


def test_sums_fill_no_more_values_than_the_limit():
    text = "date,a,b\n2024-01-01,3,1\n2024-04-09,4,7\n"  # These span 100 days.
    assert len(panel(text, None, 200, aggregate="sum", frequency="D").values) == 200
    with pytest.raises(BadInput, match="nearly all its rows are missing"):
        panel(text, None, 199, aggregate="sum", frequency="D")


def test_a_percent_sign_separates_conversations():
    text = "Q: Why?\nA: Because.\n%\nQ: When?\nA: Now.\n%\nQ: Who?\nA: Me.\n"
    assert pairs(write("a.txt", text))[0] == [
        ("Why?", "Because."),
        ("When?", "Now."),
        ("Who?", "Me."),
    ]


def test_eos_ends_a_sentence():
    documents = locate(write("a.txt", "a\tX\nb\tY\nEOS\nc\tY\nEOS\tX\nEOS\n"))
    assert [tags for _, tags in tagged.read(documents, Reading())] == ["X Y", "Y X"]


def test_a_binary_file_in_a_folder_is_skipped_whatever_its_name():
    write("texts/jokes", "A joke.\n")
    write("texts/wide", "A joke.\n", "utf-32")
    Path("texts/jokes.dat").write_bytes(b"\0\0\0\2%" + bytes(8))
    assert [document.name.name for document in locate("texts")] == ["jokes", "wide"]
