"""--predict gives a user's rows back, whole, with the model's outputs beside them."""

import csv
import io
import json
import shlex
from pathlib import Path

import openpyxl
import pytest

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.data.files import LONGEST_TEXT
from rnn7.inference import confusion, tables
from rnn7.system.errors import BadInput
from tests.data.reading import lines, table, write
from tests.running import FIXTURES, run

LABELS, CHAT = FIXTURES / "format2" / "classify", FIXTURES / "format1" / "dialog"
TEXTS = ["Where is the cat?", "Good night,\nall.", "=1+1", "", "Thank you"]


@pytest.fixture(scope="module")
def expected():
    model = rnn7.load(LABELS)
    shares = model.predict_proba(TEXTS)
    best = zip(shares.argmax(axis=1), shares.max(axis=1), TEXTS, strict=True)
    return [
        (model.labels[index], pytest.approx(share, abs=1e-5)) if text else None
        for index, share, text in best
    ]


def predicted(capsys, flags, model=LABELS):
    eval_script.main(shlex.split(f"--model {model} --predict {flags}"))
    return capsys.readouterr().out


def test_a_table_keeps_its_rows_and_columns_and_runs_no_formula(capsys, expected, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_SIZE", 2)
    rows = [(-n, text, "@me") for n, text in enumerate(TEXTS)]
    write("a.csv", table([("n", "text", "predicted"), *rows, (9, "a", "b", "c")], ";"))
    header, *written, last = csv.reader(io.StringIO(predicted(capsys, "a.csv")))
    assert header == ["n", "text", "predicted", "predicted_2", "probability"]
    assert [row[:3] for row in written] == [
        [str(n), text.replace("=", "'="), "'@me"] for n, text, _ in rows
    ]
    assert [(row[3], float(row[4])) if row[3] else None for row in written] == expected
    assert last == ["9", "a", "b", "", "", "c"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_rows_of_empty_cells_keep_their_places(capsys, name):
    rows = [("", ""), ("n", "text"), ("", ""), ("1", TEXTS[1]), ("", ""), ("", ""), ("2", "Hi")]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("a.xlsx")
    write("a.csv", table(rows) + "\n\n")
    written = list(csv.reader(io.StringIO(predicted(capsys, name))))
    assert [(*row[:2], bool(row[2])) for row in written] == [(*row, any(row)) for row in rows[1:]]


def test_a_blank_line_is_a_row_of_a_table_with_one_column(capsys):
    rows = csv.reader(io.StringIO(predicted(capsys, write("a.csv", "text\nHi\n\nBye\n"))))
    assert [row[0] for row in rows] == ["text", "Hi", "", "Bye"]


def test_json_keeps_its_types_and_its_outer_keys(capsys, expected):
    records = [
        {"id": n, "at": [0.5, None], "post": {"words": text}} for n, text in enumerate(TEXTS)
    ]
    output = predicted(capsys, f"{write('a.jsonl', lines(records))} --columns post.words")
    written = list(map(json.loads, output.splitlines()))
    added = [(record.pop("predicted"), record.pop("probability")) for record in written]
    assert written == records and added == [best or (None, None) for best in expected]


def test_a_dialog_model_answers_each_line_of_a_plain_file(capsys):
    write("a.txt", "Where is the cat?\n\nGood night.\n")
    assert predicted(capsys, "a.txt --beam 5", CHAT).splitlines() == [
        "prompt,predicted",
        "Where is the cat?,On the roof.",
        ",",
        "Good night.,Sleep well.",
    ]
    with pytest.raises(BadInput, match="name only the input"):
        predicted(capsys, "a.txt --columns 1,2", CHAT)


def test_a_piped_table_has_a_row_for_each_of_its_own(expected):
    done = run(f"eval.py --model {LABELS} --predict -", table([("id", "text"), *enumerate(TEXTS)]))
    labels = [row["predicted"] for row in csv.DictReader(io.StringIO(done.stdout))]
    assert labels == [best[0] if best else "" for best in expected]


def test_an_endless_piped_line_is_cut_and_a_piped_table_gets_a_note(capsys, monkeypatch):
    text = "id,text\n" + "a" * 9 * LONGEST_TEXT + "\nhello\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    eval_script.main(["--model", str(LABELS)])
    output, notes = capsys.readouterr()
    assert len(output.splitlines()) == 3 and "was cut" in notes and "--predict -" in notes


def test_the_confusion_matrix_has_the_true_labels_down_its_side(monkeypatch):
    drawn = []
    monkeypatch.setattr("rnn7.system.figures.save", lambda figure, _: drawn.append(figure.axes[0]))
    confusion.plot(outputs="aabbb", references="aaaab", file=Path("a.png"))
    assert drawn[0].images[0].get_array().tolist() == [[0.5, 0.5], [0, 1]]
    assert [text.get_text() for text in drawn[0].texts] == ["2", "2", "1"]


def test_a_file_with_a_split_column_is_tested_and_plotted_on_its_test_rows():
    model = rnn7.load(LABELS)
    rows = [(text, model.labels[0], split) for text in TEXTS[:2] for split in ("train", "test")]
    write("a.csv", table([("text", "label", "split"), *rows]))
    assert model.test("a.csv", plot="a.png")["examples"] == 2
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(rnn7.BadInput, match="no classes to confuse"):
        rnn7.load(CHAT).test(FIXTURES / "pairs.tsv", plot="b.png")
