"""A whole table as typed columns, and what the readers make of them."""

import json

import numpy as np
import pytest

from rnn7.data.dialect import Dialect
from rnn7.data.files import quoted
from rnn7.data.reading import Reading
from rnn7.data.records.typed import typed_tables
from rnn7.data.sources import locate
from rnn7.system.errors import BadInput
from rnn7.tasks.registry import TASKS
from tests.data.reading import lines, table, write
from tests.data.test_tables import examples, series
from tests.running import read

NAMES = ("row", "machine", "day", "volts", "state", "note", "spare")
ROWS = [
    (n, "ba"[n % 2], f"2024-01-{n + 1:02}", n * n / 2, ["on", "off", "NA"][n % 3], f"n{n}", "")
    for n in range(12)
]


def typed(name, text):
    (document,) = locate(write(name, text))
    return next(typed_tables(document, Reading()))


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small table as a large one is: stored in many blocks, and judged by a few."""
    monkeypatch.setattr("rnn7.data.records.rows.BLOCK_ROWS", 5)
    monkeypatch.setattr("rnn7.data.records.rows.SAMPLE_BYTES", 500)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", table([NAMES, *ROWS])),
        ("a.jsonl", lines(dict(zip(NAMES, row, strict=True)) for row in ROWS)),
    ],
)
def test_columns_have_types_and_values_in_any_format(name, text):
    data = typed(name, text)
    types = [column.type for column in data.columns]
    assert types == ["id", "label", "time", "number", "label", "text", "empty"]
    machine, volts, state = data.find(["Machine", "4", "state"], "--columns")
    assert data.numbers([volts])[:, 0].tolist() == [n * n / 2 for n in range(12)]
    assert data.texts(state).tolist() == ["on", "off", ""] * 4
    groups = {key: rows.tolist() for key, rows in data.groups([machine]).items()}
    assert list(groups.items()) == [(("b",), [0, 2, 4, 6, 8, 10]), (("a",), [1, 3, 5, 7, 9, 11])]
    with pytest.raises(BadInput, match=r"--idColumn unit: not in .*\n  row: '0'"):
        data.find(["unit"], "--idColumn")


def test_the_rows_that_a_sample_skips_are_still_parsed_and_checked(small_blocks):
    rows = [[n % 7, "", n % 5] for n in range(200)]
    rows[6] = ["2,5", 4, "oops"]
    data = typed("a.csv", table([("a", "b", "c"), *rows], ";"))
    assert "oops" not in data.columns[2].values
    assert [column.type for column in data.columns] == ["number"] * 3
    assert data.numbers(data.columns[:2])[6].tolist() == [2.5, 4]
    with pytest.raises(BadInput, match="line 8: 'oops' is not a number"):
        data.numbers(data.columns[2:])


def test_a_label_that_begins_late_in_a_sorted_file_is_seen(small_blocks):
    rows = [(f"text number {n} is here", "ab"[n // 150]) for n in range(200)]
    assert examples(f"--task classify --data {write('a.csv', table(rows))}") == rows


def test_an_empty_step_column_is_a_missing_value():
    steps = np.random.RandomState(0).normal(size=(6, 10)).round(2)
    steps[:, 3] = np.nan
    cells = [["" if np.isnan(value) else value for value in row] for row in steps]
    header = [*(f"t{n}" for n in range(10)), "label"]
    path = write("a.csv", table([header, *([*row, "ab"[n % 2]] for n, row in enumerate(cells))]))
    samples = read(f"--task classify --data {path} --validFraction 0").examples["train"]
    np.testing.assert_equal([sample.values[:, 0] for sample, _ in samples], steps)
    np.testing.assert_equal(
        list(series(write("b.csv", table([header[:-1], *cells]))).values()), steps
    )


def test_a_time_of_day_in_digits_is_not_forecast():
    rows = [(346, 840 + 10 * n + 40 * ((n + 4) // 6), 36 + n % 7 / 10) for n in range(30)]
    path = write("a.csv", table([("day", "time", "temp"), *rows]))
    assert list(series(path, date_format="none")) == ["temp"]


def test_a_model_of_texts_remembers_the_decimal_separator():
    def prices(name, *cells):
        rows = [(f"an item of kind {n}", cell) for n, cell in enumerate(cells)]
        return write(name, table([("text", "price"), *rows], "\t"))

    data = read(f"--task regress --data {prices('a.tsv', '1,5', '2,25', '7')}")
    saved = Dialect.from_header(json.loads(json.dumps(data.dialect.to_header())))
    documents = locate(prices("b.tsv", "1.250", "2.500"))
    reading = Reading(dialect=Dialect().over(saved))
    later = TASKS["regress"].read_examples(data.preprocessor, documents, reading)
    assert [float(price) for _, price in later] == [1250, 2500]


def test_a_dry_run_describes_the_keys_of_json():
    rows = ({"text": f"a text of {n} words", "meta": {"score": n / 2 or None}} for n in range(9))
    data = read(f"--task regress --data {write('a.jsonl', lines(rows))}")
    score = " ".join(data.description.column_table[3].split())
    assert score == "meta.score number, decimal point number 1 nan, 0.5, 1"


def test_a_file_called_train_is_a_class_among_others_if_it_has_no_labels():
    for name in ("bus", "car", "train"):
        write(f"plain/{name}.txt", f"I took the {name} today\nThe {name} was late\n")
        write(f"labelled/{name}.txt", "text\tlabel\n" + f"My {name}\tgood\nNo {name}\tbad\n" * 5)
    labels = [label for _, label in examples("--task classify --data plain")]
    assert labels == ["bus", "bus", "car", "car", "train", "train"]
    assert len(examples("--task classify --data labelled")) == 10


def test_a_long_value_keeps_its_quotes_in_a_message():
    assert [quoted(text, 3) for text in ("abc", "abcd")] == ["'abc'", "'abc...'"]
