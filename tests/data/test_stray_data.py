"""Files, keys and tags that lie among the data, and must not be learnt as part of it."""

import gzip
import json
import pickle
import re
from pathlib import Path

import pytest

from rnn7.commands import eval as eval_script
from rnn7.system.errors import BadInput
from tests.running import FIXTURES, read

WORDS = "soup bread tea rice fish cake milk salt corn beef plum lime".split()


def write_table(path, label):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("text,label\n" + "".join(f"{label} {w},{w[0] < 'm'}\n" for w in WORDS))


def notes(line):
    return "\n".join(read(line).description.notes)


@pytest.mark.parametrize("name", ["foo_test.csv", "fooTest.csv", "my_holdout.csv"])
def test_a_table_named_as_held_out_is_held_out(name):
    write_table("food/data.csv", "fine")
    write_table(f"food/{name}", "cold")
    splits = read("--task classify --data food --validFraction 0").examples
    assert [len(splits["train"]), len(splits["test"])] == [12, 12]
    assert all("cold" in text for text, _ in splits["test"])


@pytest.mark.parametrize("name", ["foo_eval.csv", "foo_tst.csv"])
def test_a_file_named_as_held_out_is_not_trained_on_in_silence(name):
    write_table("food/data.csv", "fine")
    write_table(f"food/{name}", "cold")
    assert f"food/{name}, though named as held-out data" in notes("--task classify --data food")
    held_out = read(f"--task classify --data food --testData food/{name} --validFraction 0")
    assert len(held_out.train) == 12
    assert "held-out data" not in "".join(held_out.description.notes)


def test_scripts_and_pickles_beside_the_files_of_classes_are_no_classes():
    folder = Path("food")
    folder.mkdir()
    for label in ("good", "bad"):
        (folder / f"{label}.txt").write_text("".join(f"a {label} {word}\n" for word in WORDS))
    (folder / "load.py").write_text("import os\nprint(os.listdir())\n")
    (folder / "model.dat").write_bytes(pickle.dumps(list(range(9))))
    (folder / "counts.3").write_bytes(gzip.compress(b"counts"))
    report = notes("--task classify --data food --validFraction 0")
    assert "Classes: bad (12), good (12)\n" in report
    assert all(name in report for name in ("load.py", "model.dat", "counts.3"))


def test_a_sentences_label_among_its_tags_does_not_turn_prefixes_into_types():
    lines = "".join(f"order hot {word} EOS\tO B-dish I-dish order_food\n" for word in WORDS)
    Path("orders.iob").write_text(lines)
    with pytest.raises(BadInput, match="line 1: the tag order_food lacks the B- or I-"):
        read("--task tag --data orders.iob")
    Path("orders.iob").write_text(lines.replace("order_food", "O"))
    assert "IOB2. Spans: dish (12)" in notes("--task tag --data orders.iob --validFraction 0")


def test_a_list_inside_a_list_of_texts_is_not_the_whole_conversation():
    rows = [[f"Any {word}?", "Who asks?", ["Yes", "No"]] for word in WORDS]
    Path("rows.json").write_text(json.dumps(rows))
    with pytest.raises(BadInput, match="record 1: mixes texts with lists") as refusal:
        read("--task dialog --data rows.json")
    Path("rows.jsonl").write_text(str(refusal.value).partition("\n")[2])
    assert len(read("--task dialog --data rows.jsonl --validFraction 0").train) == 3


def test_the_advised_columns_are_not_keys_that_occur_once():
    entries = [{"form": w, "sense": f"a kind of {w}", "heat": len(w) / 8} for w in WORDS * 3]
    Path("food.json").write_text(json.dumps({"text": "A list", "version": 1.5, "words": entries}))
    with pytest.raises(BadInput) as refusal:
        read("--task regress --data food.json")
    (flag,) = re.findall(r"--columns \S+$", str(refusal.value))
    assert len(read(f"--task regress --data food.json {flag} --validFraction 0").train) == 36


def test_a_column_of_mostly_different_names_is_not_advised_as_the_label():
    rows = [f"I like {a} with {b},Mr {a}{b[0] < 'm'}{b[0]}\n" for a in WORDS[:3] for b in WORDS]
    Path("quotes.csv").write_text("text,attribution\n" + "".join(rows))
    with pytest.raises(BadInput, match="found no text with a label"):
        read("--task classify --data quotes.csv")


def test_a_dictionary_that_starts_with_the_word_a_has_no_header():
    Path("spelling.txt").write_text("".join(f"{w}\t{' '.join(w)}\n" for w in ["a", *WORDS]))
    assert len(read("--task dialog --data spelling.txt --validFraction 0").train) == 13


def test_predicting_on_a_folder_prints_one_header(capsys):
    write_table("food/a.csv", "fine")
    write_table("food/b.csv", "cold")
    eval_script.main(["--model", str(FIXTURES / "format3/classify"), "--predict", "food"])
    lines = capsys.readouterr().out.splitlines()
    assert [line.startswith("text,") for line in lines] == [True] + [False] * 24
