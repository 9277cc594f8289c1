"""A model's reading flags are defaults, which must not misread a file that is written otherwise."""

import numpy as np
import pandas
import pytest

from rnn7.commands import eval as eval_script
from rnn7.data.dialect import Dialect
from rnn7.data.reading import Reading
from rnn7.data.records.named import records_of
from rnn7.data.series.layout import Layout
from rnn7.data.series.reader import PanelReader
from rnn7.data.sources import locate
from rnn7.system.errors import BadInput
from rnn7.tasks.series_inputs import SeriesInputs
from tests.data.reading import table, write
from tests.running import FIXTURES, read


def remembering(**fields):
    return Reading(dialect=Dialect().over(Dialect(**fields)))


def values_of(cells, reading, frequency="D"):
    days = pandas.date_range("2024-01-01", periods=len(cells), freq=frequency).strftime("%F")
    reader = PanelReader(Layout((), (), (), (), (), {}), reading)
    reader.add(locate(write("a.csv", table([("date", "y"), *zip(days, cells, strict=True)]))))
    return reader.panel(None).values.tolist()


def test_a_remembered_decimal_comma_yields_to_the_file_or_is_a_question():
    assert values_of(["1.27", "1.637", "2.5"], remembering(decimal=",")) == [1.27, 1.637, 2.5]
    assert values_of(["1,271", "1,637"], remembering(decimal=",")) == [1.271, 1.637]
    with pytest.raises(BadInput, match="may separate thousands or decimals"):
        values_of(["1.271", "1.637"], remembering(decimal=","))
    assert values_of(["1.271", "1.637"], Reading(dialect=Dialect(decimal=","))) == [1271, 1637]


def test_a_remembered_frequency_does_not_fill_a_weekly_table_with_zeros():
    flags = {"frequency": "D", "aggregate": "sum"}
    with pytest.raises(BadInput, match=r"a row for every 7 .* add --frequency D"):
        values_of([700] * 4, remembering(**flags), "W")
    assert len(values_of([700] * 4, Reading(dialect=Dialect(**flags)), "W")) == 22


def test_a_remembered_lack_of_a_header_is_a_question_beside_one():
    (document,) = locate(write("a.csv", table([("text", "label"), ("a good film", "pos")])))
    with pytest.raises(BadInput, match="add --headerRow 1"):
        next(records_of(document, "table", remembering(header_row=0)))


def test_the_missing_values_of_training_are_missing_in_an_array_too():
    rows = [[*(f"t{n}" for n in range(6)), "label"]]
    rows += [[n + 0.5, n % 3 or -200, 1.5, 2, 3, 4, "ab"[n % 2]] for n in range(8)]
    data = read(f"--task classify --data {write('a.csv', table(rows))} --naValues=-200")
    inputs = SeriesInputs.from_header(data.preprocessor.to_header())
    z_scores = inputs.standardised(inputs.parse([1, -200, 3]))
    assert np.isnan(z_scores).ravel().tolist() == [False, True, False]


@pytest.mark.parametrize("flag", ["--headerRow", "--naValues", "--groupColumn"])
def test_eval_refuses_a_flag_that_applies_to_nothing(flag, capsys):
    model, lines = FIXTURES / "format3" / "classify", write("a.txt", "a good film\na dull day\n")
    with pytest.raises(BadInput, match=f"{flag}: has no effect"):
        eval_script.main(["--model", str(model), "--predict", lines, flag, "1"])
    assert not capsys.readouterr().out


def test_eval_obeys_the_flags_for_a_table(capsys):
    model = FIXTURES / "format3" / "classify"
    path = write("a.csv", "Title,x\ntext,id\na good film,1\nunknown,2\n")
    flags = ["--headerRow", "2", "--naValues", "unknown"]
    eval_script.main(["--model", str(model), "--predict", path, *flags])
    _, film, unknown = (line.split(",") for line in capsys.readouterr().out.splitlines())
    assert film[2] and not unknown[2]
