import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import compare
from errors import BadInput
from flags.parsing import Script
from tests.running import DIALOG, ROOT, finish, metrics, summary, wait_for


@pytest.fixture
def runs():
    def write(name, flags, status, losses, **facts):
        Path(name).mkdir(parents=True)
        Path(name, "flags.txt").write_text(f"--batchSize=10\n{flags}\n")
        Path(name, "summary.json").write_text(
            json.dumps({"status": status, "vocab_size": 9} | facts)
        )
        records = (
            {"epoch": n, "train_loss": 3, "valid_loss": loss, "seconds": 2}
            for n, loss in enumerate(losses, 1)
        )
        Path(name, "metrics.jsonl").write_text(
            "".join(json.dumps(each) + "\n" for each in records) + '{"epoch": 9, "va'
        )

    write("runs/small", "--hiddenSize=8", "finished", [4.0, 3.5, 3.7])
    write("runs/deep/large", "--hiddenSize=16", "running", [3.2])
    write("=failed", "--hiddenSize=8", "failed", [], vocab_size=5)
    Path("runs/half").mkdir()
    Path("runs/half/summary.json").write_text('{"sta')


def test_the_best_comes_first_with_only_the_flags_that_differ(runs, capsys):
    compare.main(["runs", "--json", "--plot", "curves.svg"])
    output, notes = capsys.readouterr()
    best, second, half = json.loads(output)
    assert (best["run"], best["status"], best["hiddenSize"]) == ("runs/deep/large", "running", 16)
    assert (second["best_valid_loss"], second["best_epoch"], second["seconds"]) == (3.5, 2, 6)
    assert (half["status"], half["best_valid_loss"]) == ("unknown", None)
    assert "batchSize" not in best and not notes and "deep/large" in Path("curves.svg").read_text()


def test_a_default_that_follows_another_flag_is_compared_by_its_value(runs, capsys):
    Path("runs/deep/large/flags.txt").write_text("--hiddenSize=8 --embeddingSize=4")
    compare.main(["runs/deep", "runs/small", "--json"])
    assert [row["embeddingSize"] for row in json.loads(capsys.readouterr().out)] == [4, 8]


def test_other_vocabularies_are_warned_of_and_text_stays_text(runs, capsys):
    compare.main(["runs/small", "=failed", "--csv"])
    output, notes = capsys.readouterr()
    assert [row["run"] for row in csv.DictReader(output.splitlines())] == ["runs/small", "'=failed"]
    assert "different vocabularies" in notes


def test_a_sweep_saves_on_ctrl_c_goes_on_and_outlives_a_bad_run():
    def sweep(epochs):
        command = [
            ROOT / "scripts" / "sweep.sh",
            "out",
            "--jobs",
            "2",
            "seed=1,x",
            "--",
            *DIALOG.split(),
            "--maxEpoch",
            str(epochs),
        ]
        return subprocess.Popen(
            command,
            env=os.environ | {"PYTHON": sys.executable},
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    process = sweep(100_000)
    wait_for("out/seed=1/last.safetensors", process)
    process.send_signal(signal.SIGINT)
    assert (finish(process, None).returncode, summary("out/seed=1")["status"]) == (
        130,
        "interrupted",
    )
    epochs = len(metrics("out/seed=1")) + 2
    result = finish(sweep(epochs), None)
    assert result.returncode == 1 and "--seed x: must be a whole number" in result.stderr
    assert len(metrics("out/seed=1")) == epochs and "finished" in result.stdout.splitlines()[1]


def test_a_plot_replaces_only_a_plot(runs):
    for name in ("a.png", "a.svg", "a.pdf"):
        compare.main(["runs", "--plot", name])
        compare.main(["runs", "--plot", name])
        Path(name).write_text("mine")
        with pytest.raises(BadInput, match="is not a plot"):
            compare.main(["runs", "--plot", name])
        assert Path(name).read_text() == "mine"


def test_a_line_that_many_flag_files_share_is_parsed_once(monkeypatch, capsys):
    for seed in range(30):
        Path(f"runs/{seed}").mkdir(parents=True)
        Path(f"runs/{seed}/flags.txt").write_text(f"--hiddenSize=77\n--seed={seed + 700}\n")
    parsed, parse = [], Script._parse
    monkeypatch.setattr(Script, "_parse", lambda *it: parsed.append(it[1]) or parse(*it))
    compare.main(["runs", "--json"])
    assert sorted(row["seed"] for row in json.loads(capsys.readouterr().out)) == [*range(700, 730)]
    assert parsed.count(["--hiddenSize=77"]) == 1
