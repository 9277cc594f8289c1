import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import rnn7
from rnn7.inference import model_file
from rnn7.models.heads import Pooled
from rnn7.system.errors import BadInput
from rnn7.tasks import metrics
from rnn7.tasks.pooled import Classify
from tests.running import FIXTURES, read, run, summary, train
from tests.tasks.loading import load

ROWS = [
    ("good film", "pos"),
    ("so good, really", "pos"),
    ("what a good day", "pos"),
    ("bad film", "neg"),
    ("bad and dull", "neg"),
    ("a bad day", "neg"),
]
BY_LABEL = {
    label: [text for text, own_label in ROWS if own_label == label] for label in ("pos", "neg")
}


def lines(form):
    return "".join(form.format(*row, number=number) + "\n" for number, row in enumerate(ROWS))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return Path(next(iter(files))).parts[0]


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "\ufeffid,Label,Text\r\n" + lines('{number},{1},"{0}"\r')},
        {"a.csv": "v1,v2\n" + lines('{1},"{0}"')},
        {"a.csv": "Values,\ntext,label\n" + lines('"{0}",{1}')},
        {"a.tsv": lines("{1}\t{0}")},
        {"a.txt": lines("{0}\t{1}")},
        {"a.txt": lines("__label__{1} {0}")},
        {"a.jsonl": lines('{{"text": "{0}", "label": 1, "label_text": "{1}"}}')},
        {"a.json": json.dumps(ROWS)},
        {"a.json": json.dumps(BY_LABEL)},
        {
            "a.json": json.dumps(
                {"intents": [{"tag": k, "patterns": v} for k, v in BY_LABEL.items()]}
            )
        },
        {
            "nlu.yml": 'version: "3.1"\nnlu:\n'
            + lines("- intent: {1}\n  examples: |\n    - {0}").replace("film", "[film](thing)")
        },
        {f"a/{label}/{number}.txt": text for number, (text, label) in enumerate(ROWS)},
        {f"a/{label}.txt": "\n".join(texts) for label, texts in BY_LABEL.items()},
        {f"dev/a/{label}.txt": "\n".join(texts) for label, texts in BY_LABEL.items()},
        {f"a/{label}/all.txt": "\n".join(texts) for label, texts in BY_LABEL.items()}
        | dict.fromkeys(["a/urls.txt", "a/notes.txt", "a/unsup/1.txt"], "no class"),
        {"a.json": json.dumps(dict(zip("Xy", zip(*ROWS, strict=True), strict=True)))},
        {"a.tsv": "text\tlabel\n" + lines("{0}\t{1}") + "a stray\ttab\tpos\n"},
    ],
)
def test_every_layout_gives_the_same_examples(files):
    read(f"--task classify --data {write(files)} --saveData saved")
    records = map(json.loads, Path("saved/train.jsonl").read_text().splitlines())
    assert sorted((record["text"], record["label"]) for record in records) == sorted(ROWS)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({f"a/{label}.txt": "a text" for label in ("comp.os", "comp.sys")}, "comp.os comp.sys"),
        (
            {f"a/{label}/{n}.txt": label for label in ("bus", "train") for n in "12"},
            "bus bus train train",
        ),
        (
            {"a.csv": "hi,greeting\nwhy so,question\noh hi,greeting\nbut who,question\n"},
            "greeting question greeting question",
        ),
    ],
)
def test_labels_may_look_like_suffixes_splits_and_headers(files, expected):
    read(f"--task classify --data {write(files)} --saveData saved")
    records = map(json.loads, Path("saved/train.jsonl").read_text().splitlines())
    assert [record["label"] for record in records] == expected.split()


def test_a_held_out_folder_may_have_one_class_and_small_classes_are_not_held_out():
    write(
        {f"a/{folder}/{n}.txt": folder for folder in ("train/x", "train/y", "test/y") for n in "12"}
    )
    assert read("--task classify --data a").examples["test"] == [("test/y", "y")] * 2
    sizes = {"a": 11, "b": 8, "c": 8}
    write(
        {
            "a.tsv": "".join(
                f"{label} {n}\t{label}\n" for label in sizes for n in range(sizes[label])
            )
        }
    )
    assert "valid" not in read("--task classify --data a.tsv --validFraction 0.05").splits


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "one line\nand another\n"}, "no label column found"),
        ({"a.csv": "text,topic,sentiment\n" + lines('"{0}",t,{1}')}, "--columns"),
        ({"a.csv": "text,label\na b,x\nc d,x\n"}, "every label is x"),
        ({"a.csv": "text,label\n" + "".join(f"a {n},b{n}\n" for n in range(30))}, "no classes"),
    ],
)
def test_what_is_no_set_of_classes_is_refused(files, message):
    with pytest.raises(BadInput, match=message):
        read(f"--task classify --data {write(files)}")


def test_the_split_is_stratified_keeps_repeats_together_and_reads_back():
    sizes = {"a": 50, "b": 10, "c": 1}
    rows = [f"{label} {n},{label}\n" for label, size in sizes.items() for n in range(size)]
    write({"a.csv": "text,label\n" + "".join(rows * 2)})
    corpus = read("--task classify --data a.csv --validFraction 0.2 --saveData saved")
    assert Counter(label for _, label in corpus.examples["valid"]) == {"a": 20, "b": 4}
    assert corpus.splits["valid"].overlap(corpus.train) == 0
    assert read("--task classify --data saved").fingerprint == corpus.fingerprint


def test_the_metrics_are_as_worked_out_on_paper():
    scores = metrics.of_labels(predicted="aabbbc", targets="aaabdd")
    assert scores["accuracy"] == 3 / 6 and scores["macro_f1"] == pytest.approx((0.8 + 0.5) / 4)
    assert scores["confused"][0] == {"label": "a", "taken_for": "b", "count": 1}
    assert scores["per_class"]["a"] == {"precision": 1, "recall": 2 / 3, "f1": 0.8, "support": 3}
    assert scores["per_class"]["c"] == {"precision": 0, "recall": 0, "f1": 0, "support": 0}
    sets = metrics.of_label_sets([["a", "b"], ["a"], []], [["a"], ["a", "c"], []])
    assert (sets["accuracy"], sets["macro_f1"], sets["micro_f1"]) == (1 / 3, 1 / 3, 2 / 3)
    masks = np.array([[[1, 1, 0, 0], [1, 0, 0, 0]], [[1, 0, 0, 0], [1, 0, 1, 0]]], bool)
    assert metrics.f1_scores(*masks) == (1 / 3, 2 / 3)
    error = metrics.calibration_error([0.52, 0.58, 1, 0.9], [True, True, True, False])
    assert error == pytest.approx((2 * 0.45 + 2 * 0.45) / 4)
    numbers = metrics.of_numbers([1, 2, 2, 9], [1, 2, 5, 5])
    assert numbers == pytest.approx({"rmse": 2.5, "mae": 1.75, "spearman": 3.75 / 4.5})


def test_the_probabilities_are_the_output_layers_softmax_of_the_embeddings():
    model, texts = load(FIXTURES / "format2" / "classify"), ["Hi", "a cat", ""]
    layer = model.params["output"]
    odds = np.exp(model.embed(texts) @ layer["weight"] + layer["bias"][None])
    np.testing.assert_allclose(model.probabilities(texts), odds / odds.sum(1)[:, None], 1e-5)
    assert model.probabilities([]).shape == (0, len(model.targets.labels))
    assert model.embed([]).shape == (0, len(layer["weight"]))


def test_a_classifier_trains_labels_tests_and_exports():
    write({"a.tsv": lines("{0}\t{1}"), "new.csv": "text,label\ngood,pos\nbad,neg\ngood,odd\n"})
    shape = "--recipe none --bidirectional --hiddenSize 8 --learningRate 0.05 --maxEpoch 12"
    train(f"--task classify --data a.tsv --validData new.csv {shape} --runDir run")
    assert summary("run")["best_valid_accuracy"] == 2 / 3
    model = rnn7.load("run")
    assert model.generate(["good", "bad"] * 10) == ["pos", "neg"] * 10
    right, wrong, absent = model.score([("good", label) for label in ("pos", "neg", "odd")])
    assert math.exp(right.logprob) + math.exp(wrong.logprob) == pytest.approx(1)
    assert absent.logprob == -math.inf
    tested, other = model.test("new.csv"), model.score([("bad", "neg")])[0]
    assert (tested["examples"], tested["accuracy"]) == (3, 2 / 3)
    assert tested["loss"] == pytest.approx(-(right.logprob + other.logprob) / 2)
    with pytest.raises(rnn7.BadInput, match="decodes nothing"):
        model.generate("good", beam=2)

    first, blank = map(
        json.loads, run("eval.py --model run --json", "good\n\n").stdout.splitlines()
    )
    assert first == {"label": "pos", "probability": pytest.approx(math.exp(right.logprob), 1e-4)}
    assert blank["label"] == ""

    model.export("run.onnx")
    session = onnxruntime.InferenceSession("run.onnx")
    tokens, labels = (
        json.loads(session.get_modelmeta().custom_metadata_map[key]) for key in ("tokens", "labels")
    )
    exported = session.run(
        None, {"prompt": [tokens.index(word) for word in ("a", "good", "film")]}
    )[0]
    expected = [
        score.logprob for score in model.score([("a good film", label) for label in labels])
    ]
    np.testing.assert_allclose(exported, [expected], atol=1e-5)


def test_a_model_that_learns_a_new_label_keeps_each_old_one_with_its_weights():
    write(
        {"a.tsv": lines("{0}\t{1}"), "b.tsv": lines("{0}\t{1}") + "so so\taverage\nfair\taverage\n"}
    )
    flags = "--task classify --recipe none --validFraction 0 --hiddenSize 8"
    train(f"{flags} --data a.tsv --learningRate 0.05 --maxEpoch 20 --runDir first")
    train(f"{flags} --data b.tsv --initFrom first --learningRate 1e-5 --maxEpoch 1 --runDir then")
    assert model_file.read(Path("then")).config.preprocessor.targets.labels == [
        "neg",
        "pos",
        "average",
    ]
    assert rnn7.load("then").predict([text for text, _ in ROWS]) == [label for _, label in ROWS]


def test_a_model_reads_as_much_of_a_text_as_it_was_trained_to():
    write({"a.tsv": lines("{0}\t{1}")})
    flags = "--task classify --recipe none --data a.tsv --hiddenSize 8"
    train(f"{flags} --maxLength 2 --maxEpoch 1 --runDir run")
    texts = "good film bad bad", "good film", "good"
    long, cut, short = rnn7.load("run").score([(text, "pos") for text in texts])
    assert long == cut != short


def test_a_network_that_changes_its_pooling_is_not_exported_as_its_parent(monkeypatch):
    class MeanPooling(Pooled):
        def embed(self, encoded):
            return encoded.outputs.mean(axis=0)

    head = Classify.head
    monkeypatch.setattr(Classify, "head", lambda *arguments: MeanPooling(**vars(head(*arguments))))
    with pytest.raises(BadInput, match="MeanPooling changes its network"):
        rnn7.load(FIXTURES / "format2" / "classify").export("model.onnx")
