"""What a run folder says stays true, through resumes and failed saves."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors

from rnn7.commands import compare
from rnn7.storage.run_folder import RunFolder
from rnn7.system import outputs
from rnn7.system.callbacks import Callback
from rnn7.system.errors import BadInput
from rnn7.training.engine import Engine
from tests.running import DIALOG, FIXTURES, arrays, assert_same_run, metrics, summary, train
from tests.training.test_leaks import train_case


def same_weights(first, second):
    return all(np.array_equal(first[name], second[name]) for name in first)


def test_with_no_validation_a_run_cut_short_keeps_its_newest_weights_until_it_goes_on():
    Path("pairs.tsv").write_text("a\tb\n" * 7 + "c\td e f g\n")  # most updates have a low loss
    flags = "--data pairs.tsv --validFraction 0 --maxTries 2 --batchSize 1 --hiddenSize 8"
    flags += " --learningRate 0.03 --maxEpoch 4"
    train(f"{flags} --runDir whole")
    train(f"{flags} --runDir resumed --maxSteps 23")
    assert summary("resumed")["best_step"] == 23
    for name, weights in arrays("resumed", "best").items():
        assert np.array_equal(weights, arrays("resumed")[name])
    train("--runDir resumed --resume --maxSteps 0")
    assert_same_run("whole", "resumed")
    assert summary("resumed")["best_step"] == summary("whole")["best_step"]


def test_a_partial_epoch_that_validates_best_is_the_best_only_until_the_run_goes_on(monkeypatch):
    losses = {4: 3.0, 6: 1.0, 7: 4.0, 8: 5.0, 12: 6.0}  # by update; an epoch has 4
    monkeypatch.setattr(Engine, "evaluate", lambda *_: losses[saved[-1]])
    saved = []
    fetch = Engine.fetch

    def fetch_and_record(engine, state, *rest):
        saved.append(int(state.step))
        return fetch(engine, state, *rest)

    monkeypatch.setattr(Engine, "fetch", fetch_and_record)
    train(f"{DIALOG} --runDir whole --maxTries 2")
    train(f"{DIALOG} --runDir resumed --maxTries 2 --maxSteps 6")
    assert [summary("resumed")[name] for name in ("best_epoch", "best_valid_loss")] == [2, 1.0]
    assert same_weights(arrays("resumed", "best"), arrays("resumed"))
    for steps in (7, 0):
        train(f"--runDir resumed --resume --maxSteps {steps}")
        assert [summary("resumed")[name] for name in ("best_epoch", "best_valid_loss")] == [1, 3.0]
        assert same_weights(arrays("resumed", "best"), arrays("whole", "best"))
    assert_same_run("whole", "resumed")


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    """Returns a folder with the runs `1` and `2`, which are named for their number of epochs."""
    folder = tmp_path_factory.mktemp("uninterrupted")
    for epochs in (1, 2):
        train(f"{DIALOG} --runDir {folder}/{epochs} --maxEpoch {epochs}")
    return folder


@pytest.mark.parametrize("stays_full", [False, True])
@pytest.mark.parametrize("name", ["last.safetensors", "best.safetensors", "summary.json"])
def test_the_summary_names_the_best_files_epoch_whichever_save_fails(
    monkeypatch, uninterrupted, name, stays_full
):
    failed = []
    sync = outputs.sync

    def sync_or_fail(path):
        in_epoch_2 = Path("run/summary.json").exists() and summary("run")["best_epoch"] == 1
        if path.is_file() and (
            (failed and stays_full) or (path.name == name and in_epoch_2 and not failed)
        ):
            failed.append(path)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(path)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=name):
        patch.setattr(outputs, "sync", sync_or_fail)
        train(f"{DIALOG} --runDir run --maxEpoch 2")
    named = summary("run")["best_epoch"]
    assert same_weights(arrays("run", "best"), arrays(uninterrupted / str(named), "best"))
    train("--runDir run --resume")
    assert_same_run("run", uninterrupted / "2")
    assert summary("run")["best_epoch"] == 2


@pytest.mark.parametrize("resume", ["", "--resume"])
@pytest.mark.parametrize(
    "name",
    ["flags.txt", "summary.json", "metrics.jsonl", "placement.txt", "best.safetensors", ".lock"],
)
def test_a_file_of_the_users_own_is_never_overwritten(name, resume):
    Path("mine").mkdir()
    Path("mine", name).write_text("--hiddenSize 9")
    with pytest.raises(BadInput, match=f"holds a {name} that is not from a run"):
        train(f"{DIALOG} --runDir mine {resume}")
    assert {path.name: path.read_text() for path in Path("mine").iterdir()} == {
        name: "--hiddenSize 9"
    }


def test_a_folder_with_other_files_is_usable_and_so_is_one_killed_after_its_flags():
    Path("run").mkdir()
    shutil.copy(FIXTURES / "format1" / "dialog" / "flags.txt", "run")
    for name in (".lock", "notes.txt"):
        Path("run", name).touch()
    train(f"{DIALOG} --runDir run --maxEpoch 1")
    assert summary("run")["status"] == "finished"


def test_flags_changed_at_a_resume_are_on_record(capsys):
    train(f"{DIALOG} --runDir run --maxEpoch 1")
    train("--runDir run --resume --maxEpoch 2 --learningRate 1e-3 --checkpointEvery 3")
    assert summary("run")["flag_changes"] == [] and "#" not in Path("run/flags.txt").read_text()
    train("--runDir run --resume --maxEpoch 3 --learningRate 0.01")
    flags = Path("run/flags.txt")
    flags.write_text(flags.read_text().replace("--dropout=0.2", "--dropout=0"))
    train("--runDir run --resume --maxEpoch 4")
    assert flags.read_text().splitlines()[:2] == [
        "# --learningRate was 0.001 until update 8, and then 0.01",
        "# --dropout was 0.2 until update 12, and then 0.0",
    ]
    assert [change["step"] for change in summary("run")["flag_changes"]] == [8, 12]
    capsys.readouterr()
    compare.main(["run"])
    assert "resumed with other flags" in capsys.readouterr().err


def test_an_epoch_writes_no_more_for_the_epochs_before_it(monkeypatch):
    rewrites = []
    write = RunFolder.write_metrics
    monkeypatch.setattr(
        RunFolder, "write_metrics", lambda *args: rewrites.append(1) or write(*args)
    )
    train(f"{DIALOG} --runDir run --maxEpoch 12")
    with safetensors.safe_open("run/last.safetensors", "numpy") as file:
        history = json.loads(file.metadata()["header"])["progress"]["history"]
    assert [record["epoch"] for record in history] == [12] and len(rewrites) == 2
    assert [record["epoch"] for record in metrics("run")] == [*range(1, 13)]


def test_every_model_and_checkpoint_is_written_as_format_version_4(uninterrupted):
    for name in ("best", "last"):
        with safetensors.safe_open(uninterrupted / "1" / f"{name}.safetensors", "numpy") as file:
            assert file.metadata()["format_version"] == "4"


@pytest.mark.parametrize("task", ["dialog", "classify", "forecast"])
@pytest.mark.parametrize("when", ["before a resume", "during the run"])
def test_a_run_whose_best_file_is_gone_finishes_and_says_that_nothing_was_tested(
    monkeypatch, capsys, task, when
):
    loss = iter(range(1, 99))  # Each epoch is worse, so `best` is not written again.
    monkeypatch.setattr(Engine, "evaluate", lambda *_: float(next(loss)))
    monkeypatch.setattr(Engine, "validation_metrics", lambda *_: {})
    train_case(task, "run --selectBy loss")
    assert summary("run")["best_epoch"] == 1
    if when == "before a resume":
        Path("run/best.safetensors").unlink()
    else:
        monkeypatch.setattr(
            Callback, "on_epoch_end", lambda *_: Path("run/best.safetensors").unlink()
        )
    train("--runDir run --resume --maxEpoch 3")
    assert "best.safetensors is gone or damaged, so no model was tested" in capsys.readouterr().err
    assert (summary("run")["status"], summary("run")["best_epoch"]) == ("finished", None)
    assert "test_loss" not in summary("run") and len(metrics("run")) == 3


def test_a_resume_repairs_a_damaged_best_model_and_leaves_a_users_final_file_alone():
    train(f"{DIALOG} --maxEpoch 1 --runDir run")
    folder, expected = RunFolder(Path("run")), arrays("run", "best")
    folder.best.write_bytes(b"cut short")
    train("--runDir run --resume")
    assert same_weights(arrays("run", "best"), expected)
    shutil.copy(folder.best, folder.final)
    train("--runDir run --resume --maxEpoch 2")
    assert folder.final.exists() and folder.models() == [folder.best, folder.last]
