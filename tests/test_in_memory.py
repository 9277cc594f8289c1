"""Data that a program holds, and rnn7 as one of scikit-learn's estimators."""

import os
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
import pyarrow
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import rnn7
from rnn7.sklearn import RNNClassifier, RNNRegressor
from tests.running import FIXTURES, assert_same_run

THINGS = "soup tea bread cake wine fish".split()
ROWS = [
    (f"{thing} {word}", label) for thing in THINGS for word, label in (("fine", 10), ("cold", 2))
]
TEXTS, LABELS = map(list, zip(*ROWS, strict=True))
FRAME = pandas.DataFrame(
    {"said": TEXTS, "label": LABELS, "at": pandas.Timestamp(0), "x": pandas.NA}
)
SMALL = {
    "hiddenSize": 8,
    "embeddingSize": 8,
    "batchSize": 6,
    "learningRate": 0.05,
    "recipe": "none",
    "validFraction": 0,
}


def written(name, rows):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return name


def saved(data, **flags):
    rnn7.train(data=data, dryRun=True, saveData="saved", quiet=True, validFraction=0, **flags)
    with open("saved/train.jsonl") as file:
        return file.read()


@pytest.mark.parametrize(
    "data",
    [
        ROWS,
        iter(ROWS),
        FRAME,
        FRAME.to_dict("records"),
        {"text": np.array(TEXTS), "label": np.array(LABELS, float)},
        pyarrow.table({"text": TEXTS, "label": LABELS}),
        pandas.DataFrame([*ROWS, (None, 2), ("unsure", np.nan)]),
    ],
)
def test_each_collection_reads_as_its_file_does(data):
    assert saved(data, task="classify") == saved(written("a.csv", ROWS), task="classify")


def test_texts_are_a_list_and_pairs_a_dialog():
    assert saved(FRAME.said, task="lines") == saved(written("a.txt", zip(TEXTS)), task="lines")
    pairs = list(zip(TEXTS, reversed(TEXTS), strict=True))
    assert saved(pairs) == saved(written("a.csv", [("prompt", "reply"), *pairs]))


@pytest.mark.parametrize(
    "keywords",
    [
        *({"data": data} for data in (5, b"a.csv", [], [1, 2], [("a", object())], set(TEXTS))),
        {"data": {"text": TEXTS, "label": [1]}},
        {"data": {"text": "one", "label": "a"}},
        {"data": (TEXTS, LABELS)},
        {"data": [__file__]},
        {"data": FRAME.groupby("label")},
        {"data": ROWS, "encoding": "cp1252"},
        {"data": ROWS, "callback": "print"},
        {"data": ROWS, "quiet": "yes"},
    ],
)
def test_a_wrong_type_is_bad_input(keywords):
    with pytest.raises(rnn7.BadInput):
        rnn7.train(task="classify", dryRun=True, **keywords)


def test_a_run_on_a_frame_is_quiet_calls_back_resumes_and_pickles(capfd, monkeypatch):
    flags, seen = SMALL | {"task": "classify", "data": FRAME, "saturateEpoch": 12}, []
    whole = rnn7.train(**flags, maxEpoch=12, quiet=True, callback=seen.append)
    assert seen == whole.metrics and capfd.readouterr() == ("", "")
    assert len(whole.plot().axes[0].lines[0].get_xdata())

    def stop(record):
        if record["epoch"] == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rnn7.train(**flags, maxEpoch=12, runDir="half", quiet=True, callback=stop)
    with pytest.raises(rnn7.BadInput, match="had its data from Python"):
        rnn7.train(runDir="half", resume=True)
    with pytest.raises(rnn7.BadInput, match="other data"):
        rnn7.train(runDir="half", resume=True, data=ROWS[1:])
    notebook = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "IPython", notebook)
        rnn7.train(runDir="half", resume=True, data=ROWS)
    assert_same_run("half", whole.path)
    output = capfd.readouterr().out
    assert output.count("\n") == 1 and "24/24" in output

    model = pickle.loads(pickle.dumps(rnn7.load(whole)))
    assert model.labels == ["10", "2"] and model.predict(FRAME) == list(map(str, LABELS))
    assert model.predict_proba(FRAME.said).argmax(axis=1).tolist() == [0, 1] * len(THINGS)
    assert model.test(ROWS)["accuracy"] == 1 and len(model.embed(TEXTS)) == len(TEXTS)
    with pytest.raises(rnn7.BadInput, match="None is not a text"):
        model.predict(["fine", None])
    with pytest.raises(rnn7.BadInput, match="no classes"):
        rnn7.load(FIXTURES / "format1" / "lm").predict_proba(TEXTS)


def test_the_classifier_is_searched_in_a_pipeline_and_leaves_no_folder():
    steps = FunctionTransformer(np.char.lower), RNNClassifier(**SMALL, maxEpoch=12)
    grid = {"rnnclassifier__learningRate": [1e-5, 0.05]}
    search = GridSearchCV(make_pipeline(*steps), grid, scoring="neg_log_loss", cv=2)
    best = pickle.loads(pickle.dumps(search.fit(np.char.upper(TEXTS), LABELS).best_estimator_))
    assert list(search.best_params_.values()) == [0.05] and not os.listdir()
    assert best.predict(TEXTS).tolist() == LABELS and best.classes_.tolist() == [2, 10]
    assert best.predict_proba(TEXTS[:2]).round().tolist() == [[0, 1], [1, 0]]
    assert abs(best.predict_proba(TEXTS).sum(axis=1) - 1).max() < 1e-12  # or `log_loss` warns


def test_the_regressor_gives_numbers_in_their_own_units():
    assert (
        RNNRegressor(**SMALL, maxEpoch=20).fit(FRAME[["said"]], LABELS).score(TEXTS, LABELS) > 0.8
    )
