"""Held-out data must not leak into a model, and what validation fits must be saved with it.

Every task trains on a few generated examples. The shifted test split differs from the usual one
in its words, its labels and the scale of its numbers, so anything that is fitted on it changes.
Both have equally many rows, so that compiled code is reused.
"""

import json
import random
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
import pytest
import safetensors
import seqeval.metrics

import rnn7
from tests.running import arrays, read, summary, train

USUAL_WORDS = ["cat", "dog", "fox", "hen"]
SHIFTED_WORDS = ["Yak", "quay", "zebu", "cat"]
ROWS = {"train": range(40), "valid": range(40, 48), "test": range(48, 56)}
SMALL_RUN = "--recipe auto --hiddenSize 4 --batchSize 8 --maxEpoch 2 --learningRate 0.05"
# These parts of a classifier or regressor take long to compile, and are fitted to no data.
SMALL_ENCODER = "--adversarial 0 --nobidirectional --dropout 0"


def draw_words(row, shifted):
    return random.Random(row).choices(SHIFTED_WORDS if shifted else USUAL_WORDS, k=3)


def draw_series(row, shifted):
    """Returns five steps of two channels, whose level rises with the row."""
    series = np.random.default_rng(row).normal(row / 10, 1, (5, 2))
    if shifted:
        series = 30 - 10 * series
    return series.round(2)


def dialog_row(row, shifted):
    words = draw_words(row, shifted)
    return {"prompt": " ".join(words), "reply": " ".join(reversed(words))}


def text_row(row, shifted):
    return {"text": " ".join(draw_words(row, shifted))}


def labelled_text_row(row, shifted):
    words = draw_words(row, shifted=False)
    label = "pet" if words[0] in ("cat", "dog") else "other"
    if shifted:
        label = ["other", "pet", "new"][row % 3]
    return text_row(row, shifted) | {"label": label}


def multi_label_row(row, shifted):
    return text_row(row, shifted) | {"labels": sorted(set(draw_words(row, shifted)[:2]))}


def scored_text_row(row, shifted):
    return text_row(row, shifted) | {"score": float(draw_series(row, shifted).mean())}


def labelled_series_row(row, shifted):
    series = draw_series(row, shifted)
    label = "up" if series[-1, 0] > series[0, 0] else "down"
    return {"series": series.tolist(), "label": label}


def tagged_row(row, shifted):
    """Few training sentences have an entity and every later one has, so the network misses many."""
    words = draw_words(row, shifted)
    tags = ["O", "O", "O"]
    if shifted:
        tags[row % 3] = "B-PET" if row % 2 else "B-NEW"
    elif row % 5 < 2 or row not in ROWS["train"]:
        tags[0] = "B-PET"
    return {"tokens": words, "tags": tags}


def daily_row(row, shifted):
    price, noise = draw_series(row, shifted)[0].tolist()
    day = date(2024, 1, 1) + timedelta(days=row)
    return {"date": day.isoformat(), "y": 20 + row % 7 + noise, "price": price}


class Case(NamedTuple):
    flags: str
    make_row: Callable[[int, bool], dict]
    models: tuple[str, ...] = ("best",)


CASES = {
    "dialog": Case("--task dialog", dialog_row),
    "lm": Case("--task lm --seqLength 8", text_row),
    "lines": Case("--task lines", text_row),
    "classify": Case(f"--task classify {SMALL_ENCODER}", labelled_text_row),
    "multi-label": Case(f"--task classify {SMALL_ENCODER}", multi_label_row),
    "regress": Case(f"--task regress {SMALL_ENCODER}", scored_text_row),
    "series": Case(f"--task classify {SMALL_ENCODER}", labelled_series_row),
    "tag": Case("--task tag --embeddingSize 4", tagged_row),
    "forecast": Case(
        "--task forecast --horizon 3 --knownColumns price --batchSize 256",
        daily_row,
        ("best", "final"),
    ),
    "signal": Case("--task signal --columns price,y", daily_row, ("best", "final")),
}


def write_json_lines(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def train_case(name, run_dir, shifted_test=False):
    case = CASES[name]
    for split, rows in ROWS.items():
        shifted = shifted_test and split == "test"
        write_json_lines(f"{split}.jsonl", [case.make_row(row, shifted) for row in rows])
    data = "--data train.jsonl --validData valid.jsonl"
    if "final" in case.models:  # A model is refitted only if there is no --validData.
        past = [*ROWS["train"], *ROWS["valid"]]
        write_json_lines("past.jsonl", [case.make_row(row, False) for row in past])
        data = "--data past.jsonl"
    train(f"{SMALL_RUN} {case.flags} {data} --testData test.jsonl --runDir {run_dir}")


def header(run_dir, model="best"):
    with safetensors.safe_open(Path(run_dir, f"{model}.safetensors"), "numpy") as file:
        return json.loads(file.metadata()["header"])


def array_bytes(run_dir, model):
    return {name: (array.shape, array.tobytes()) for name, array in arrays(run_dir, model).items()}


@pytest.mark.parametrize("name", CASES)
def test_the_saved_models_are_the_same_whatever_the_test_split_holds(name):
    train_case(name, "usual")
    train_case(name, "shifted", shifted_test=True)
    assert summary("usual")["test_loss"] != summary("shifted")["test_loss"]
    for model in CASES[name].models:
        assert header("usual", model) == header("shifted", model), model
        assert array_bytes("usual", model) == array_bytes("shifted", model), model


def test_channels_are_standardised_by_the_training_rows_alone():
    train_case("series", "run")
    steps = np.concatenate([draw_series(row, shifted=False) for row in ROWS["train"]])
    assert header("run")["means"] == pytest.approx(steps.mean(axis=0))
    assert header("run")["deviations"] == pytest.approx(steps.std(axis=0))


def test_a_loaded_tagger_keeps_the_penalty_that_gave_its_validation_f1():
    train_case("tag", "run")
    assert header("run")["outside_penalty"] > 0
    valid = [tagged_row(row, shifted=False) for row in ROWS["valid"]]
    predicted = rnn7.load("run").predict([sentence["tokens"] for sentence in valid])
    f1 = seqeval.metrics.f1_score([sentence["tags"] for sentence in valid], predicted)
    assert f1 == pytest.approx(summary("run")["best_valid_f1"])


@pytest.mark.parametrize("path", ["table.csv", "table.jsonl"])
def test_rows_with_no_value_in_the_split_column_are_in_no_split(path):
    splits = ["train"] * 12 + ["valid"] * 4 + ["test"] * 3 + [""] * 2
    records = [
        {"text": f"the fox ran {row} miles", "label": ["near", "far"][row % 2], "split": split}
        for row, split in enumerate(splits)
    ]
    pandas.DataFrame(records).to_csv("table.csv", index=False)
    write_json_lines("table.jsonl", records)
    counts = rnn7.train(task="classify", data=path, dryRun=True, quiet=True).summary
    for split in ("train", "valid", "test"):
        assert counts[f"{split}_examples"] == splits.count(split), split
    assert counts["skipped"] == {"in no split": 2}


def test_a_test_row_with_two_labels_does_not_make_the_model_multi_label():
    write_json_lines("train.jsonl", [labelled_text_row(row, False) for row in ROWS["train"]])
    write_json_lines("test.jsonl", [{"text": "cat fox", "label": ["pet", "other"]}])
    flags = "--task classify --data train.jsonl --testData test.jsonl"
    with pytest.raises(rnn7.BadInput, match="train it with --multiLabel"):
        read(flags)
    assert "threshold" in read(f"{flags} --multiLabel").preprocessor.to_header()


def test_no_window_before_the_test_split_reads_its_covariates():
    write_json_lines("days.jsonl", [daily_row(row, False) for row in range(56)])
    flags = "--task forecast --horizon 5 --knownColumns price --splitRows 46,2,8"
    windows = read(f"{flags} --data days.jsonl").examples
    for split, num_known in {"train": 48, "valid": 48, "test": 56}.items():
        assert np.isfinite(windows[split].panel.covariates).sum() == num_known, split
