"""Tables as statistical offices, R and weather stations write them are read as their users mean."""

import json
from pathlib import Path

import numpy as np
import pytest

from rnn7.data.dialect import Dialect
from rnn7.data.folders import FileFinder
from rnn7.data.reading import Reading
from rnn7.data.series.reader import PanelReader
from rnn7.system.errors import BadInput
from tests.running import read

INPUTS = Path(__file__).parents[1] / "fixtures/inputs"


def dataset(header, rows, flags="", name="a.csv"):
    Path(name).write_text("\n".join([*header.splitlines(), *rows]) + "\n", encoding="utf-8")
    return read(f"--task forecast --data {name} {flags}")


def panel(*arguments, **options):
    return dataset(*arguments, **options).examples["train"].panel


def next_time(series):
    return series.frequency.labels(series.firsts[:1] + series.lengths[:1])[0]


@pytest.mark.parametrize("quarter", ["Q0{}", "Qtr{}", "q{}"])
def test_a_year_and_a_quarter_are_one_time_wherever_their_columns_are(quarter):
    rows = [f"{quarter.format(i % 4 + 1)},LN1,{2000 + i // 4},{i * i}" for i in range(42)]
    series = panel("Period,Series id,Year,Value", rows)
    assert series.values.tolist() == [i * i for i in range(42)]
    assert next_time(series) == "2010-07-01"


def test_short_names_of_the_parts_of_a_date_need_no_whole_year():
    rows = [f"2021,{3 + i // 31},{i % 31 + 1},{i * i}" for i in range(50)]
    series = panel("YEAR,MO,DY,T2M", rows)
    assert (series.names, next_time(series)) == (["T2M"], "2021-04-20")


def test_a_year_and_a_month_below_notes_are_the_time():
    data = read(f"--task forecast --data {INPUTS}/series/prose_title.txt")
    series = data.examples["train"].panel
    assert (series.names, next_time(series)) == (["tmax", "rain"], "2020-01-01")


@pytest.mark.parametrize("digits", [3, 11])
def test_rounded_fractions_of_a_year_do_not_drift(digits):
    series = panel("time,y", [f"{1949 + i / 12:.{digits}f},{i * i}" for i in range(600)])
    assert series.values.tolist() == [i * i for i in range(600)]
    assert float(next_time(series)) == pytest.approx(1999, abs=10**-digits + 1e-8)


def test_a_month_with_no_year_is_refused_with_a_flag_that_works():
    rows = [f"{5 + i // 30},{i % 30 + 1},{i * i}" for i in range(60)]
    with pytest.raises(BadInput, match=r"line 3: 5 occurs twice.* --dateFormat none"):
        dataset("Month,Day,Ozone", rows)
    assert panel("Month,Day,Ozone", rows, "--dateFormat none").names == ["Ozone"]


def test_codes_and_constants_of_a_series_are_not_forecast():
    rows = [
        f"{town},{2000 + i},{latitude},{4000 + i * i % 7},{i * i}"
        for town, latitude in [("Ayr", 55.5), ("Ely", 52.4)]
        for i in range(20)
    ]
    assert panel("town,year,latitude,Postal Code,people", rows).names == ["Ayr", "Ely"]


def test_spaces_separate_numbers_in_a_csv_file_unless_they_group_thousands():
    series = panel("", [f"{i * i}.5 -0.{i}1" for i in range(20)])
    assert series.values[[0, 19, 20]].tolist() == [0.5, 361.5, -0.01]
    series = panel("", [f"{i + 1} {100 + i * i}" for i in range(20)])
    assert series.values[:2].tolist() == [1100, 2101]


def test_rows_below_notes_that_name_no_columns_are_refused_with_an_example():
    rows = [f"ABC  2024-01-{i + 1:02}  {i * i}.5" for i in range(30)]
    with pytest.raises(BadInput, match=r"do not split into the same columns(.*\n){3}"):
        dataset("These are notes on the air at a hill\n" * 8, rows, name="a.dat")
    assert panel("site date co2", rows, name="a.dat").names == ["co2"]


def test_the_default_horizon_fits_a_table_that_is_shorter_than_its_season():
    rows = [f"2024-01-01 10:{i:02},{i * i}" for i in range(60)]
    assert dataset("time,temp", rows).preprocessor.horizon == 45 // 3


def test_short_series_that_lie_weeks_apart_close_no_day_of_the_week():
    starts = {"a": "2024-01-01", "b": "2024-03-06"}
    rows = [
        f"{name},{np.datetime64(start, 'm') + 60 * i},{i * i}"
        for name, start in starts.items()
        for i in range(24)
    ]
    assert next_time(panel("id,time,y", rows)) == "2024-01-02 00:00:00"


@pytest.mark.parametrize("spelling", ["CAFÉ", "Café.", "Cafe\u0301"])
def test_two_spellings_of_a_name_get_a_warning(spelling, capsys):
    rows = [f"{'Café' if i else spelling},{2000 + i},{i * i}" for i in range(30)]
    dataset("id,year,y", rows)
    assert "are read as two series" in capsys.readouterr().err


def test_the_training_data_settles_the_decimal_separator_of_a_file_that_is_written_alike():
    rows = [f"{2000 + i}\t{i * i},5" for i in range(30)]
    trained = dataset("year\ty", rows, name="a.tsv")
    dialect = Dialect.from_header(json.loads(json.dumps(trained.dialect.to_header())))

    def values(text, dialect):
        Path("b.txt").write_text(text)
        reading = Reading(dialect=Dialect().over(dialect))
        tables = PanelReader(trained.preprocessor.layout, reading, of_a_model=True)
        finder = FileFinder()
        finder.add(Path("b.txt"))
        tables.add(finder.documents)
        return tables.panel().values.tolist()

    assert values("year\ty\n2030\t1,250\n2031\t1,375\n", dialect) == [1.25, 1.375]
    assert values("year\ty\n2030\t1.250\n2031\t1.375\n", dialect) == [1250, 1375]
    assert values("year\ty\n2030\t1.25\n2031\t1.375\n", dialect) == [1.25, 1.375]
    assert values("year,y\n2030,1.250\n2031,1.375\n", dialect) == [1.25, 1.375]
    with pytest.raises(BadInput, match="--decimal"):
        values("year\ty\n2030\t1,250\n2031\t1,375\n", Dialect())
