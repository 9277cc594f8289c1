"""Files are sorted into splits by their names, and held-out files are never trained on."""

import pytest

from rnn7.data.sources import locate
from rnn7.data.splits import by_split
from rnn7.system.errors import BadInput
from tests.data.reading import lines, table, write
from tests.running import CORPORA, FIXTURES, needs_corpora, read

INPUTS = FIXTURES / "inputs" / "splits"


def sizes(line):
    return {name: len(examples) for name, examples in read(line).examples.items()}


def test_conll_2003_names():
    counts = sizes(f"--task tag --data {INPUTS}/testa_testb")
    assert counts == {"train": 200, "valid": 50, "test": 50}


def test_a_held_out_file_is_the_test():
    counts = sizes(f"--task classify --data {INPUTS}/held_out --validFraction 0")
    assert counts == {"train": 200, "test": 50}


@needs_corpora
def test_trec():
    splits = by_split(locate(f"{CORPORA}/trec"))
    assert [file.name.name for file in splits["train"]] == ["train_5500.label"]
    assert [file.name.name for file in splits["test"]] == ["trec_10.label"]


@pytest.mark.parametrize(
    "expected",
    [
        {"train": "train.csv", "valid": "eval.csv"},
        {"train": "train.csv", "valid": "dev.csv", "test": "eval.csv"},
        {"train": "train.csv", "valid": "dev.csv", "test": "test.csv", "unused": "eval.csv"},
        {"train": "train.tsv", "valid": "devel.tsv", "test": "holdOut.tsv"},
        {"train": "SemEval_train.csv", "test": "SemEval_test.csv"},
        {"train": "data.csv", "test": "held-out.csv"},
        {"train": "news_train.csv", "unused": "a.csv b.csv c.csv d.csv"},
        {"train": "ner_train.txt", "unused": "gold.txt"},
        {"train": "train.txt", "unused": "a.txt b.txt c.txt"},
        {"train": "train/a.txt train/b.txt", "unused": "unseen/a.txt"},
        {"train": "train.xml", "unused": "gold.xml"},
        {"train": "Gun_TRAIN.ts", "unused": "other.ts"},
        {"train": "train.csv", "unused": "gold.csv prepare.py"},
        {"train": "emma.txt the_train.txt ulysses.txt walden.txt"},
        {"train": "neg/1.txt neg/2.txt pos/3.txt pos/train.txt"},
        {"train": "development/a.txt evaluation/a.txt sales/a.txt"},
        {"train": "eval.py model.py train.py"},
        {"train": "model.ts train.ts"},
        {"train": "model.py notes.txt train.py"},
        {"train": "eval/run.py model.py training/loop.py"},
    ],
)
def test_names(expected):
    for name in " ".join(expected.values()).split():
        write(f"corpus/{name}", "text\n")
    actual = {
        split: " ".join(file.path.removeprefix("corpus/") for file in files)
        for split, files in by_split(locate("corpus")).items()
        if files
    }
    assert actual == expected


def test_an_unknown_file_is_named_with_advice_that_works():
    write("corpus/train.txt", "ann\nbob\n")
    write("corpus/gold.txt", "cy\n")
    line = "--task lines --data corpus --validFraction 0"
    dataset = read(line)
    assert list(dataset.splits) == ["train"] and len(dataset.splits["train"]) == 2
    (note,) = [note for note in dataset.description.notes if "gold.txt" in note]
    assert note.startswith("Not used") and "--testData" in note
    assert len(read(f"{line} --testData corpus/gold.txt").splits["test"]) == 1


def test_a_class_may_be_called_train():
    for label in ("bus", "car", "train"):
        for number in range(3):
            write(f"corpus/{label}/{number}.txt", f"the {label} leaves at {number}\n")
    examples = read("--task classify --data corpus").examples
    assert sorted(label for _, label in examples["train"]) == sorted(["bus", "car", "train"] * 3)


def test_a_refusal_names_the_files_that_were_not_used():
    write("corpus/train.txt", "when does it leave\nis there a sleeper\n")
    write("corpus/hotel.txt", "a room for two\nis breakfast included\n")
    with pytest.raises(BadInput, match=r"Not used .*hotel\.txt"):
        read("--task classify --data corpus")


def with_split_column(name, key, cells):
    rows = [{"text": f"row {n}", "label": "ab"[n % 2], key: cell} for n, cell in enumerate(cells)]
    is_json = name.endswith("jsonl")
    write(name, lines(rows) if is_json else table([rows[0], *map(dict.values, rows)]))
    return f"--task classify --data {name} --validFraction 0"


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize(
    ("key", "cells"),
    [
        ("split", ["entraînement"] * 9 + ["test"]),
        ("Set", [""] * 300 + ["dev"]),
        ("split", ["train"] * 9 + ["prueba"]),
    ],
)
def test_a_column_that_names_the_split_of_only_some_rows_is_refused(name, key, cells):
    with pytest.raises(BadInput, match=f"in the column '{key}' names no split"):
        read(with_split_column(name, key, cells))


@pytest.mark.parametrize(("key", "cells"), [("set", ["train", "bus"]), ("split", ["train", ""])])
def test_a_column_that_holds_nothing_out_is_not_refused(key, cells):
    assert sizes(with_split_column("a.csv", key, cells * 5)) == {"train": 10}


def test_a_file_that_is_not_used_is_not_listed_as_held_out():
    for split in ("train", "valid"):
        write(f"corpus/{split}/seq.in", f"play {split} now\nstop the music\n")
        write(f"corpus/{split}/seq.out", "O B-song O\nO O O\n")
        write(f"corpus/{split}/label", "Play\nStop\n")
    notes = read("--task tag --data corpus").description.notes
    (note,) = [note for note in notes if note.startswith("Validation")]
    assert "valid/seq.in" in note and "valid/label" not in note
