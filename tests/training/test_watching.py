"""A run can be watched and budgeted, and ends by telling the truth about its model."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rnn7.system.errors import BadInput, Interrupted
from rnn7.training import checkpoint
from rnn7.training.engine import Engine
from rnn7.training.progress import Progress, is_logged
from rnn7.training.schedule import make_schedule, short_run_note
from tests.running import (
    DIALOG,
    FIXTURES,
    LM,
    arrays,
    assert_same_run,
    metrics,
    read,
    settings,
    summary,
    train,
)


def steps(folder):
    lines = map(json.loads, Path(folder, "steps.jsonl").read_text().splitlines())
    return [{name: line[name] for name in line if "second" not in name} for line in lines]


def test_watching_changes_no_weight_and_a_resume_leaves_no_gap_or_repeat(monkeypatch):
    watched = f"{DIALOG} --maxEpoch 6 --validEvery 7 --keep 2"  # an epoch has 4 updates
    train(f"{DIALOG} --runDir plain --maxEpoch 6")
    train(f"{watched} --runDir whole")
    assert all(
        np.array_equal(array, arrays("whole")[name]) for name, array in arrays("plain").items()
    )
    lines = steps("whole")
    assert [line["step"] for line in lines] == [4, 7, 8, 10, 12, 14, 16, 20, 21, 24]
    assert [line["step"] for line in lines if "valid_loss" not in line] == [10]
    assert lines[0]["train_loss"] == metrics("whole")[0]["train_loss"]

    train(f"{watched} --runDir parts --tensorboard --maxSteps 9")
    save = checkpoint.save

    def die_at_16(path, state, *rest):
        assert summary("parts")["step"] == state.step
        if state.step == 16:
            raise Interrupted(9, "")
        save(path, state, *rest)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(checkpoint, "save", die_at_16)
        train("--runDir parts --resume --maxSteps 0")
    train("--runDir parts --resume")
    assert_same_run("whole", "parts")
    assert steps("parts") == lines and summary("parts")["stopped_by"] == "maxEpoch"
    assert sorted(path.stem for path in Path("parts").glob("step-*")) == ["step-21", "step-24"]
    events = EventAccumulator("parts/tensorboard/steps").Reload().Scalars("steps/train_loss")
    assert [event.step for event in events] == [line["step"] for line in lines]


def test_best_comes_from_any_validation_and_by_the_chosen_metric(monkeypatch):
    scores = iter([10.0, 20.0, 50.0, 30.0, 40.0, 20.0])  # at updates 3, 4, 6, 8, 9 and 12
    monkeypatch.setattr(Engine, "validation_metrics", lambda *_: {"valid_chrf": next(scores)})
    train(f"{DIALOG} --runDir run --validEvery 3 --selectBy chrf --maxTries 1 --keep 9")
    names = ("best_step", "best_epoch", "best_valid_chrf", "step", "stopped_by")
    assert [summary("run")[name] for name in names] == [6, 2, 50, 12, "maxTries"]
    for name, weights in arrays("run", "best").items():
        assert np.array_equal(weights, arrays("run", "step-6")[name])


def test_keep_preserves_a_file_of_the_users_and_watching_needs_validation_data():
    Path("run").mkdir()
    Path("run/step-4.safetensors").write_text("mine")
    with pytest.raises(BadInput, match="is not from this run"):
        train(f"{DIALOG} --runDir run --keep 1")
    for flag in ("--validEvery 2", "--selectBy bleu"):
        with pytest.raises(BadInput, match="needs validation data"):
            train(f"{DIALOG} --validFraction 0 {flag}")
    with pytest.raises(BadInput, match="--task lm has loss"):
        settings(f"{LM} --selectBy bleu")


def test_the_curve_stays_small_and_never_pauses_for_more_than_a_hundredth_of_the_run():
    due = np.array([step for step in range(10, 5_000_000, 10) if is_logged(step)])
    assert len(due) < 1500 and (np.diff(due) <= np.maximum(10, due[1:] / 100)).all()


def test_a_run_out_of_time_finishes_and_its_resume_is_the_uninterrupted_run(capsys):
    train(f"{DIALOG} --runDir run --maxTime 0.001s")
    assert [summary("run")[name] for name in ("status", "stopped_by", "step")] == [
        "finished",
        "maxTime",
        1,
    ]
    assert "--maxTime ends this run at about update 1," in capsys.readouterr().err
    train("--runDir run --resume --maxTime 1h30m --maxEpoch 2")
    train(f"{DIALOG} --runDir whole --maxEpoch 2")
    assert_same_run("run", "whole")
    assert settings("--maxTime 1h30m").training.max_time == 5400
    with pytest.raises(BadInput, match="with its unit"):
        settings("--maxTime 90")


def test_the_learning_rate_reaches_its_minimum_at_saturate_step_and_a_short_run_is_told():
    rate = settings("--recipe cornell --learningRate 0.5 --warmupSteps 0 --saturateStep 5")
    schedule = make_schedule(rate.training.rate, 100)
    assert [float(schedule(step)) for step in range(6)] == [0.5, 0.375, 0.25, 0.125, 0, 0]
    Path("flags").write_text("--saturateStep 5")
    assert settings("--flagfile flags --saturateEpoch 2").training.rate.saturate_step is None
    with pytest.raises(BadInput, match="--saturateEpoch: has an effect only"):
        settings("--saturateStep 5 --saturateEpoch 2")
    default = settings("").training.rate
    assert "1% of its decay; --saturateStep 2000 fits" in short_run_note(
        default, 9999, 2000, "maxSteps"
    )
    assert "--saturateEpoch 3 fits" in short_run_note(default, 10, 30, "maxEpoch")
    assert not short_run_note(default, 10, 150, "maxSteps")


PAIRS = f"--data {FIXTURES}/pairs.tsv --hiddenSize 8 --batchSize 5"
WARNED = {
    "--learningRate 0.1 --maxEpoch 20 --validFraction 0.2": ["an early model"],
    "--validFraction 0 --maxEpoch 1": ["replies are the same"],
    "--validFraction 0 --maxEpoch 1 --maxLength 2 --maxVocabSize 9": ["are unknown", "were cut"],
    f"--validData {FIXTURES}/pairs.tsv --learningRate 0.03 --maxEpoch 9": ["100% of", "falling"],
    "--validFraction 0 --hiddenSize 32 --learningRate 0.03 --maxEpoch 30": [],
}


@pytest.mark.parametrize("flags", WARNED)
def test_a_run_ends_with_the_warnings_that_apply(flags, capsys):
    train(f"{PAIRS} {flags} --runDir run")
    notes, warnings = capsys.readouterr().err, summary("run")["warnings"]
    assert all(f"Note: {warning}" in notes for warning in warnings)
    assert all(any(part in warning for warning in warnings) for part in WARNED[flags]), warnings
    assert WARNED[flags] or not warnings


def test_a_model_that_is_worse_than_token_frequencies_is_told_only_to_lower_its_rate():
    train(f"{PAIRS} --validFraction 0 --learningRate 3 --maxEpoch 4 --runDir run")
    (warning,) = summary("run")["warnings"]
    assert "diverged" in warning and warning.endswith("lower --learningRate")
    dataset = read(f"{PAIRS} --validFraction 0")
    replies, vocab_size = dataset.train.replies, dataset.preprocessor.num_outputs
    tokens = [token for pair in range(len(dataset.train)) for token in (*replies.at(pair), "end")]
    add_one_unigram = [(tokens.count(token) + 1) / (len(tokens) + vocab_size) for token in tokens]
    assert f"worse than the {-np.log(add_one_unigram).mean():.3g} of" in warning


def test_dropped_rows_and_a_text_that_repeats_are_warned_of():
    Path("gaps.tsv").write_text("prompt\treply\n" + "a\tb\nc\t\n" * 4)
    train("--data gaps.tsv --validFraction 0 --hiddenSize 8 --maxEpoch 1 --runDir gaps")
    assert "4 records were dropped" in summary("gaps")["warnings"][0]
    Path("twice.txt").write_text((FIXTURES / "story.txt").read_text() * 2)
    train("--task lm --data twice.txt --validFraction 0.2 --hiddenSize 8 --maxSteps 1 --runDir lm")
    assert "100% of the validation" in summary("lm")["warnings"][0]


def test_a_signal_that_comes_with_the_deadline_saves_at_once_with_no_validation(monkeypatch):
    add = Progress.add
    monkeypatch.setattr(
        Progress, "add", lambda *args: (add(*args), signal.raise_signal(signal.SIGTERM))
    )
    with pytest.raises(Interrupted, match="saved after update 1"):
        train(f"{DIALOG} --runDir run --maxTime 0.001s")
    assert summary("run")["status"] == "interrupted" and not metrics("run")
