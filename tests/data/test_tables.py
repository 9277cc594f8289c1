"""From bytes to typed columns: headers, widths, numbers and missing values."""

import csv
import random
from pathlib import Path

import numpy as np
import pandas
import pytest

from rnn7.data.dialect import Dialect
from rnn7.data.reading import Reading
from rnn7.data.records.typed import typed_tables
from rnn7.data.series.layout import Layout
from rnn7.data.series.reader import PanelReader
from rnn7.data.sources import locate
from rnn7.system.errors import BadInput
from tests.data.reading import lines, pairs, table, write
from tests.running import FIXTURES, read

SERIES = FIXTURES / "inputs" / "series"
LABELS = FIXTURES / "inputs" / "labels"
DAYS = [f"2024-01-{day:02}" for day in range(1, 31)]
TEXTS = [(f"text number {n} is here", "ab"[n % 2]) for n in range(40)]


def series(path, columns=None, **dialect):
    reader = PanelReader(Layout(), Reading(columns=columns, dialect=Dialect(**dialect)))
    reader.add(locate(str(path)))
    panel = reader.panel()
    return dict(zip(panel.names, panel.all_series(), strict=True))


def examples(line):
    dataset = read(f"{line} --validFraction 0")
    return [tuple(map(str, example)) for example in dataset.examples["train"]]


def parsed(cells, **dialect):
    (document,) = locate(write("a.tsv", table(([cell, "x"] for cell in cells), "\t")))
    (typed,) = typed_tables(document, Reading(dialect=Dialect(header_row=0, **dialect)))
    return typed.numbers(typed.columns[:1])[:, 0].tolist()


@pytest.mark.parametrize(
    ("name", "dialect", "options", "names"),
    [
        ("dots_thousands.csv", {"decimal": ","}, {"thousands": ".", "decimal": ","}, ["Pontos"]),
        (
            "pasted_german.tsv",
            {"decimal": ","},
            {"thousands": ".", "decimal": ",", "sep": "\t"},
            ["Absatz"],
        ),
        ("currency.csv", {}, {"converters": {1: lambda cell: cell[1:]}}, ["Close", "Volume"]),
        ("missing_dot.csv", {}, {"na_values": "."}, ["level"]),
        ("missing_colon.csv", {}, {"na_values": ":"}, ["level"]),
        ("one_na_hides_header.csv", {}, {}, ["Sales"]),
        ("sentinel.csv", {"na_values": ("-200",)}, {"na_values": "-200"}, ["ozone"]),
        ("meter_number.csv", {}, {}, ["Reading"]),
        ("three_header_rows.csv", {}, {"skiprows": [1, 2]}, ["Close", "Volume"]),
    ],
)
def test_a_table_has_the_values_that_pandas_reads_when_told_how(name, dialect, options, names):
    expected = pandas.read_csv(SERIES / name, **options)[names].astype(float)
    np.testing.assert_equal(series(SERIES / name, **dialect), expected.to_dict("list"))


@pytest.mark.parametrize("header_row", [None, 5])
def test_notes_units_and_remarks_around_a_table_of_numbers_are_not_data(header_row):
    rows = [line.split() for line in (SERIES / "prose_title.txt").read_text().splitlines()[6:]]
    values = series(SERIES / "prose_title.txt", ("tmax", "rain"), header_row=header_row)
    assert values["tmax"].tolist() == [float(row[2]) for row in rows]
    assert values["rain"].tolist() == [float(row[3]) for row in rows]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dots_thousands.csv", "line 2: the point in 41.000 .* --decimal ,"),
        ("pasted_german.tsv", "line 30: the point in 1.161 .* --decimal ,"),
        ("sales_and_target.tsv", "--columns Target or --columns Sales"),
    ],
)
def test_what_a_table_leaves_open_is_asked_for(name, message):
    with pytest.raises(BadInput, match=message):
        series(SERIES / name)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200.50", "-$3", "($4.25)", "$-5", "6"], [1200.5, -3, -4.25, -5, 6]),
        (["1\u00a0200,5 €", "\u22123 €", "1.200 €"], [1200.5, -3, 1200]),
        (["1.5%", "0", "-2 %"], [1.5, 0, -2]),
        (["12,34,567", "1,200"], [1234567, 1200]),
        (["994", "1,091"], [994, 1091]),
        (["2.621", "3.495"], [2.621, 3.495]),
        (["994", "1.091", "0.125"], [994, 1.091, 0.125]),
        (["1.091", "1.234.567"], [1091, 1234567]),
    ],
)
def test_the_whole_column_decides_how_a_number_is_read(cells, expected):
    assert parsed(cells) == expected


@pytest.mark.parametrize(
    ("cells", "dialect", "message"),
    [
        (["$1", "€2"], {}, "line 2: €2 has a different unit"),
        (["0.5", "50%"], {}, "line 2: 50% has a different unit"),
        (["1,5", "2.5"], {"decimal": ","}, "line 2: 2.5 does not have the decimal separator"),
        (["1", "n.a."], {}, "line 2: .* --naValues=n.a."),
    ],
)
def test_a_cell_that_does_not_fit_its_column_is_refused(cells, dialect, message):
    with pytest.raises(BadInput, match=message):
        parsed(cells, **dialect)


def test_a_missing_number_is_recognised_however_it_is_spelt():
    values = parsed(["-200", "-200,0", "2,5", "x"], na_values=("-200", "x"))
    np.testing.assert_equal(values, [np.nan, np.nan, 2.5, np.nan])


def test_decimal_does_not_change_the_floats_of_json():
    path = write("a.jsonl", lines({"date": day, "y": 41.745} for day in DAYS))
    assert set(series(path, decimal=",")["y"]) == {41.745}


@pytest.mark.parametrize("seed", range(40))
def test_a_table_in_a_random_dialect_is_read_back_or_asks_for_a_flag_that_works(seed):
    choose = random.Random(seed).choice
    delimiter, decimal, places = choose(",;\t|"), choose(".,"), choose([0, 2, 3])
    thousands = choose(["", " ", "," if decimal == "." else "."])
    unit, missing = choose(["{}", "${}", "{} €"]), choose(["", "NA", ".", ":"])
    values = np.random.default_rng(seed).uniform(100, 3000, len(DAYS)).round(places)
    marks = str.maketrans({",": thousands, ".": decimal})
    cells = [unit.format(f"{value:,.{places}f}".translate(marks)) for value in values]
    cells[7] = missing
    values[7] = np.nan
    title = "A line of the title\n" * choose([0, 1, 12])
    rows = [("Day", "Sold"), *zip(DAYS, cells, strict=True)]
    path = write("a.csv", title + table(rows, delimiter))
    try:
        actual = series(path)
    except BadInput as error:
        assert "--decimal" in str(error)
        actual = series(path, decimal=decimal)
    np.testing.assert_equal(actual, {"Sold": values})


def test_a_number_whose_steps_are_counted_beside_it_is_a_series_id():
    lengths = {1: 40, 2: 35, 3: 50}
    rows = [(unit, n + 1, n % 7 + 0.5) for unit, count in lengths.items() for n in range(count)]
    values = series(write("a.csv", table(rows)))
    assert {int(name): len(steps) for name, steps in values.items()} == lengths


def test_the_row_names_of_r_have_no_header_cell():
    expected = pandas.read_csv(LABELS / "r_row_names.csv")["temp"].tolist()
    assert series(LABELS / "r_row_names.csv", ("temp",))["temp"].tolist() == expected


def test_unquoted_decimal_commas_are_not_taken_for_row_names():
    path = write("a.csv", "year,y\n" + "".join(f"{2000 + n},{n},5\n" for n in range(20)))
    with pytest.raises(BadInput, match="line 2: has more than 2 cells, as do 20 of the 20 rows"):
        series(path)


def test_texts_with_unquoted_commas_or_single_quotes_are_read_whole():
    _, *rows = (LABELS / "unquoted_commas.csv").read_text().splitlines()
    actual = examples(f"--task classify --data {LABELS}/unquoted_commas.csv")
    assert actual == [tuple(row.rsplit(",", 1)) for row in rows]
    with (LABELS / "single_quotes.csv").open() as file:
        expected = [(text, label) for label, text in csv.reader(file, delimiter=";", quotechar="'")]
    assert examples(f"--task classify --data {LABELS}/single_quotes.csv") == expected


@pytest.mark.parametrize(
    ("bad_row", "message"), [("one,two,a\n", "has more than 2 cells"), ("one\n", "ends before")]
)
def test_only_a_few_rows_may_have_the_wrong_number_of_cells(bad_row, message):
    good_rows = table([("text", "label"), *TEXTS])
    assert examples(f"--task classify --data {write('a.csv', good_rows + bad_row * 2)}") == TEXTS
    with pytest.raises(BadInput, match=f"line 42: {message}"):
        read(f"--task classify --data {write('a.csv', good_rows + bad_row * 3)}")


def test_a_first_row_that_repeats_like_any_other_is_no_header():
    path = LABELS / "first_row_repeats.tsv"
    assert pairs(path)[0] == [tuple(line.split("\t")) for line in path.read_text().splitlines()]


def test_utf_16_is_named():
    with pytest.raises(BadInput, match="byte-order mark of UTF-16; add --encoding utf-16"):
        read(f"--task classify --data {LABELS}/utf16_bom.csv")


def test_header_row_is_obeyed():
    write("a.csv", table([("made", "by", "me"), (), ("one two", "a"), *TEXTS]))
    assert examples("--task classify --data a.csv --headerRow 3") == TEXTS
    assert pairs("a.csv", dialect=Dialect(header_row=3))[0] == TEXTS
    with pytest.raises(BadInput, match=r"line 2 is empty.* --headerRow 3"):
        read("--task classify --data a.csv --headerRow 2")
    rows = [("text", "label"), *TEXTS]
    write("a.csv", table(rows))
    assert examples("--task classify --data a.csv --headerRow 0") == rows
    assert pairs("a.csv", dialect=Dialect(header_row=0))[0] == rows


def test_the_header_row_of_a_model_is_asked_about_in_a_file_without_a_title():
    remembered = Dialect().over(Dialect(header_row=2))
    text = table([("one", "two"), *TEXTS])
    assert pairs(write("a.csv", f"A title\n{text}"), dialect=remembered)[0] == TEXTS
    with pytest.raises(BadInput, match="no title; add --headerRow 1"):
        pairs(write("a.csv", text), dialect=remembered)
    assert pairs("a.csv", dialect=Dialect(header_row=1).over(remembered))[0] == TEXTS


def test_labels_and_scores_obey_the_flags():
    write("a.csv", table([("text", "label"), *TEXTS, ("no idea", "unknown")]))
    assert examples("--task classify --data a.csv --naValues unknown") == TEXTS
    write("b.csv", table([("text", "price"), ("a car", "1.200"), ("a pen", "3"), ("air", "-1")]))
    actual = examples("--task regress --data b.csv --decimal , --naValues -1")
    assert [float(price) for _, price in actual] == [1200, 3]


@pytest.mark.parametrize("flag", ["--headerRow 0", "--naValues x", "--decimal ,"])
def test_a_flag_that_no_reader_used_is_refused(flag):
    Path("a.txt").write_text("Some running text.\n" * 200)
    with pytest.raises(BadInput, match=f"{flag.split()[0]}: has no effect"):
        read(f"--task lm --data a.txt {flag}")


def test_a_dry_run_describes_each_column():
    dataset = read(f"--task forecast --data {SERIES}/dots_thousands.csv --decimal ,")
    _, _, day, points, change, _ = (
        " ".join(line.split()) for line in dataset.description.column_table
    )
    assert day == "Dia time, %d/%m/%Y time 0 2021-03-01, 2021-03-02, 2021-03-03"
    assert change.startswith("Variação number not used 0")
    assert points == "Pontos number, decimal comma target 0 41000, 41745, 41960"
