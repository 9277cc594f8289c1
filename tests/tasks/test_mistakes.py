"""After a test, a table by class and --mistakes show what went wrong."""

import csv
import math
from pathlib import Path

import numpy as np
import pytest

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.data.values import LabelSet, ParsedNumber, Tags
from rnn7.inference import mistakes
from rnn7.tasks import metrics
from rnn7.tasks.registry import TASKS
from rnn7.tasks.tag_set import TagSet
from rnn7.tasks.targets import Classes, LabelSets, Numbers
from tests.running import FIXTURES


def written(task, targets, examples, outputs):
    for _ in range(2):  # The second replaces the first.
        mistakes.write(Path("m.csv"), TASKS[task], targets, examples, outputs)
    return Path("m.csv").read_text().splitlines()


def test_a_classifiers_most_confident_mistake_comes_first():
    examples = [("one", "a"), ("two", "a"), ("=3", "unseen")]
    assert written(
        "classify", Classes("ab"), examples, np.log([[0.4, 0.6], [0.99, 0.01], [0.9, 0.1]])
    ) == ["test_example,text,label,predicted,probability", "3,'=3,unseen,a,0.9", "1,one,a,b,0.6"]


def test_with_several_labels_an_omitted_one_is_a_mistake_too():
    examples = [("one", LabelSet("a")), ("two", LabelSet("ab")), ("three", LabelSet("ab"))]
    outputs = np.log([[0.9, 0.6], [0.9, 0.2], [0.7, 0.8]])
    rows = written("classify", LabelSets("ab"), examples, outputs)
    assert rows[1:] == ["2,two,a|b,a,0.8", "1,one,a,a|b,0.6"]


def test_a_regressors_largest_error_comes_first():
    examples = [(text, ParsedNumber(text)) for text in ("1", "-2", "3")]
    rows = written("regress", Numbers(0, 1), examples, np.array([[1.5], [1], [3]]))
    assert rows == ["test_example,text,number,predicted,error", "2,-2,-2,1.0,3.0", "1,1,1,1.5,0.5"]


def test_a_taggers_mistake_names_its_wrong_words():
    tag_set = TagSet("IOB2", ["LOC"], "", ())
    output = np.full((2, tag_set.size), -9.0)
    output[0, tag_set.tags.index("O")] = math.log(0.99)
    output[1, tag_set.tags.index("S-LOC")] = math.log(0.7)
    examples = [("in Oslo", Tags(["O", "B-LOC"])), ("in time", Tags("OO"))]
    rows = written("tag", tag_set, examples, [output, output])
    assert rows[1:] == ['2,in time,O O,O B-LOC,"time: B-LOC, not O",0.7']


def test_the_table_has_the_worst_class_first():
    table = mistakes.class_table(metrics.of_labels(predicted="aaab", targets="aabb"))
    assert [line.split() for line in table.splitlines()] == [
        ["class", "precision", "recall", "f1", "support"],
        ["b", "1.000", "0.500", "0.667", "2"],
        ["a", "0.667", "1.000", "0.800", "2"],
        [],
        ["true", "predicted", "count"],
        ["b", "a", "1"],
    ]


def test_the_file_has_as_many_mistakes_as_the_accuracy_says(capsys):
    model, data = FIXTURES / "exports1" / "labels", Path("a.csv")
    labels = rnn7.load(model).labels
    data.write_text("text,label\n" + "".join(f"Good night,{label}\n" for label in labels))
    result = rnn7.load(model).test(data, mistakes="m.csv", quiet=True)
    with open("m.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == round((1 - result["accuracy"]) * result["examples"]) > 0
    eval_script.main(["--model", str(model), "--test", str(data)])
    output, notes = capsys.readouterr()
    assert len(output.splitlines()) == 1 and "precision  recall" in notes
    with pytest.raises(rnn7.BadInput, match="--mistakes: --task dialog"):
        rnn7.load(FIXTURES / "exports1" / "chat").test(FIXTURES / "pairs.tsv", mistakes="n.csv")
