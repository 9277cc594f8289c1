"""Whole runs, in this process."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rnn7.commands import eval as eval_script
from rnn7.storage.run_folder import RunFolder
from rnn7.system.errors import BadInput, Diverged, Unavailable
from rnn7.training import loop
from rnn7.training.engine import Engine
from tests.running import DIALOG, FIXTURES, LM, arrays, assert_same_run, metrics, summary, train

BOTH = pytest.mark.parametrize("flags", [DIALOG, f"{LM} --softmaxSamples 9"], ids=["dialog", "lm"])


@BOTH
def test_resuming_and_saving_more_often_change_no_bit(flags):
    train(f"{flags} --runDir whole --maxEpoch 4")
    train(f"{flags} --runDir parts --maxEpoch 2 --checkpointEvery 1")
    train("--runDir parts --resume --maxEpoch 4 --maxSteps 13")
    assert metrics("parts")[-1]["step"] == 13 and summary("parts")["status"] == "finished"
    train("--runDir parts --resume --maxSteps 0")
    assert_same_run("whole", "parts")
    assert [record["epoch"] for record in metrics("parts")] == [1, 2, 3, 4]


@BOTH
def test_two_devices_give_one_devices_run_and_each_resumes_the_other(flags):
    train(f"{flags} --runDir one --maxEpoch 3")
    train(f"{flags} --runDir two --maxEpoch 3 --maxSteps 2 --cpuDevices 2")
    assert summary("two")["devices"] == ["cpu:0", "cpu:1"]
    train("--runDir two --resume --maxSteps 6")
    assert summary("two")["devices"] == ["cpu:0"]
    train("--runDir two --resume --maxSteps 0 --cpuDevices 2")
    assert_same_run("one", "two", within=2e-5)


def test_tables_on_the_host_get_the_same_updates_and_the_log_shows_them(capsys):
    train(f"{DIALOG} --runDir plain --maxEpoch 2")
    train(f"{DIALOG} --runDir host --maxEpoch 2 --placeOn embedding=cpu --logDevicePlacement")
    assert_same_run("plain", "host", within=1e-6)
    rows = [line.split() for line in capsys.readouterr().err.splitlines()]
    assert ["cpu:0", "in", "host", "memory"] in [
        row[3:] for row in rows if "parameters/embedding/encoder" in row
    ]
    for expected in ("encoder/lstm0 forward", "decoder/lstm0 gradient", "optimizer update"):
        assert [*expected.split(), "cpu:0"] in [row[:3] for row in rows]
    assert len(rows) < 80 < len(Path("host/placement.txt").read_text().splitlines())


def test_the_flag_file_repeats_the_run_and_a_folder_is_never_reused(capsys):
    train(f"{DIALOG} --maxEpoch 2 --seed 5")
    (first,) = Path("runs").iterdir()
    train(f"--flagfile {first}/flags.txt")
    assert_same_run(*Path("runs").iterdir())
    before = {path: path.read_bytes() for path in first.iterdir()}
    with pytest.raises(BadInput, match="holds a run already"):
        train(f"{DIALOG} --runDir {first}")
    train(f"--runDir {first} --resume")
    assert "is finished" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in first.iterdir()}


def test_resume_refuses_other_data_or_another_shape():
    shutil.copy(FIXTURES / "pairs.tsv", "mine.tsv")
    train("--data mine.tsv --hiddenSize 8 --runDir run --maxEpoch 1")
    with pytest.raises(BadInput, match=r"--hiddenSize 9: .* has 8"):
        train("--runDir run --resume --hiddenSize 9")
    Path("mine.tsv").write_text(Path("mine.tsv").read_text().replace("Very hot", "Very cold"))
    with pytest.raises(BadInput, match="other data"):
        train("--runDir run --resume --maxEpoch 2")
    Path("run/last.safetensors").unlink()
    with pytest.raises(BadInput, match="is gone"):
        train("--runDir run --resume")
    assert summary("run")["status"] == "finished"


def test_uniform_random_text_has_the_perplexity_of_its_alphabet():
    Path("noise.txt").write_text("".join(random.Random(0).choices("0123456789abcdef", k=40_000)))
    train(
        "--task lm --data noise.txt --validFraction 0.25 --hiddenSize 8 --runDir run --maxEpoch 1"
    )
    assert metrics("run")[0]["valid_ppl"] == pytest.approx(16, abs=0.2)


def test_a_text_of_300_distinct_characters_trains_and_samples(capsys):
    alphabet = [chr(0x4E00 + index) for index in range(300)]
    Path("wide.txt").write_text("".join(alphabet))
    train("--task lm --data wide.txt --validFraction 0 --hiddenSize 8 --batchSize 999 --maxEpoch 1")
    capsys.readouterr()
    eval_script.main(["--length", "2000"])
    assert len(set(capsys.readouterr().out) & set(alphabet)) > 256


def test_early_stopping_ends_a_run_and_keeps_the_best_model():
    train(f"{DIALOG} --runDir run --learningRate 0.1 --maxTries 2 --tensorboard")
    losses = [record["valid_loss"] for record in metrics("run")]
    assert np.argmin(losses) + 1 == summary("run")["best_epoch"] == len(losses) - 2
    assert not np.array_equal(
        *(arrays("run", name)["params/output/bias"] for name in ("best", "last"))
    )
    events = EventAccumulator("run/tensorboard").Reload().Scalars("valid_loss")
    assert [(event.step, event.value) for event in events] == [
        (epoch, pytest.approx(loss)) for epoch, loss in enumerate(losses, 1)
    ]


def spoil_losses(monkeypatch, steps, factor):
    update = Engine.update

    def spoiled(self, state, sent):
        state, report = update(self, state, sent)
        count = int(sent[0]["count"])
        numbers = int(state.step) - count + 1 + np.arange(count)
        factors = np.where(np.isin(numbers, steps), factor, 1)
        return state, report._replace(loss=np.asarray(report.loss)[:count] * factors)

    monkeypatch.setattr(Engine, "update", spoiled)


@pytest.mark.parametrize(
    ("steps", "factor"), [([6], np.nan), (range(6, 99), 50)], ids=["nan", "huge"]
)
def test_divergence_leaves_the_last_good_checkpoint(monkeypatch, steps, factor):
    spoil_losses(monkeypatch, steps, factor)
    with pytest.raises(Diverged):
        train(f"{DIALOG} --runDir run --maxEpoch 4")
    assert (summary("run")["status"], arrays("run")["step"]) == ("diverged", 4)


def test_a_passing_spike_does_not_end_a_run(monkeypatch):
    spoil_losses(monkeypatch, [6, 7], 1e4)
    train(f"{DIALOG} --runDir run --maxEpoch 4")
    assert summary("run")["status"] == "finished" and metrics("run")[1]["train_loss"] > 1000


def test_a_long_epoch_is_saved_by_the_clock(monkeypatch):
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    monkeypatch.setattr("rnn7.training.engine.MAX_STEPS_PER_DISPATCH", 2)
    spoil_losses(monkeypatch, [4], np.nan)
    with pytest.raises(Diverged):
        train(f"{DIALOG} --runDir run")
    assert arrays("run")["step"] == 3


def test_a_folder_in_use_or_out_of_reach_and_a_model_too_large_are_refused_at_once():
    with RunFolder(Path("run")).locked(resume=False), pytest.raises(BadInput, match="in use"):
        train(f"{DIALOG} --runDir run --resume")
    Path("file").touch()
    with pytest.raises(OSError, match="--runDir file/run"):
        train(f"{DIALOG} --runDir file/run")
    with pytest.raises(Unavailable, match=r"needs about [\d,.]+ GB.*--hiddenSize"):
        train(f"{DIALOG} --hiddenSize 1000000")
    assert not Path("runs").exists()
