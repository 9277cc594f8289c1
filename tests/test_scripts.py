import csv
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from rnn7.commands import compare
from rnn7.commands import sweep as sweep_script
from rnn7.commands import train as train_script
from rnn7.devices import host
from rnn7.flags.parsing import Script
from rnn7.inference import model_file
from rnn7.sweeps import jobs
from rnn7.system.errors import BadInput
from tests.running import DIALOG, FIXTURES, ROOT, finish, metrics, settings, summary, wait_for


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
            "".join(json.dumps(record) + "\n" for record in records) + '{"epoch": 9, "va'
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


def test_a_sweep_saves_on_ctrl_c_resumes_and_outlives_a_bad_run():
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
        with pytest.raises(BadInput, match="rnn7 did not write it"):
            compare.main(["runs", "--plot", name])
        assert Path(name).read_text() == "mine"


def test_a_line_that_many_flag_files_share_is_parsed_once(monkeypatch, capsys):
    for seed in range(30):
        Path(f"runs/{seed}").mkdir(parents=True)
        Path(f"runs/{seed}/flags.txt").write_text(f"--hiddenSize=77\n--seed={seed + 700}\n")
    parsed = []
    parse = Script._parse

    def recording_parse(script, arguments):
        parsed.append(arguments)
        return parse(script, arguments)

    monkeypatch.setattr(Script, "_parse", recording_parse)
    compare.main(["runs", "--json"])
    assert sorted(row["seed"] for row in json.loads(capsys.readouterr().out)) == [*range(700, 730)]
    assert parsed.count(["--hiddenSize=77"]) == 1


def test_means_over_seeds_come_with_their_spread_and_a_close_race_is_noted(capsys):
    for size, losses in {8: (2.0, 4.0), 16: (2.5, 2.7)}.items():
        for seed, loss in enumerate(losses):
            (folder := Path(f"runs/{size}-{seed}")).mkdir(parents=True)
            (folder / "flags.txt").write_text(f"--hiddenSize={size} --seed={seed}")
            (folder / "summary.json").write_text(json.dumps({"best_valid_loss": loss}))
    compare.main(["--meanOver", "seed", "--json"])
    output, notes = capsys.readouterr()
    names = ("hiddenSize", "runs", "best_valid_loss", "spread")
    assert [[row[name] for name in names] for row in json.loads(output)] == [
        pytest.approx([16, 2, 2.6, 0.02**0.5]),
        pytest.approx([8, 2, 3.0, 2**0.5]),
    ]
    assert "less than two standard errors" in notes
    with pytest.raises(BadInput, match="no such flag"):
        compare.main(["--meanOver", "sede"])


def test_a_sweep_never_passes_off_another_sweeps_results_and_its_winner_opens(monkeypatch, capsys):
    def in_this_process(job, device):
        code = 0
        try:
            train_script.main(list(job.arguments))
        except BadInput as error:
            (job.folder.path / "train.log").write_text(str(error))
            code = 2
        return SimpleNamespace(poll=lambda: code, returncode=code)

    def sweep(flags):
        grid = ["out", "columns=1\\,2,2\\,1", "--", *DIALOG.split()[2:], "--data", "mine.tsv"]
        sweep_script.main(grid + flags.split())

    monkeypatch.setattr(jobs, "_start", in_this_process)
    shutil.copy(FIXTURES / "pairs.tsv", "mine.tsv")
    for _ in range(2):  # the second time, no run gets its time again
        sweep("--maxTime 0.001s --weightDecay 0.1")
    losses = {run.name: summary(run)["best_valid_loss"] for run in Path("out").glob("*/")}
    assert losses.keys() == {"columns=1,2", "columns=2,1"}
    assert summary("out/columns=1,2")["step"] == 1
    assert model_file.read(Path("out")).path.parent.name == min(losses, key=losses.get)
    winner = Path("out", min(losses, key=losses.get))
    assert settings("--flagfile out/best_flags.txt") == settings(f"--flagfile {winner}/flags.txt")
    compare.main(["out", "--plot", "time.svg", "--xAxis", "time"])
    assert "seconds" in Path("time.svg").read_text()

    for flags in ("--maxTime 0.001s", "--maxTime 1h --weightDecay 0.1"):
        with pytest.raises(BadInput, match=r"is from a sweep with --(weightDecay|maxTime) 0\."):
            sweep(flags)
    Path("mine.tsv").write_text(Path("mine.tsv").read_text().replace("hot", "cold"))
    capsys.readouterr()
    with pytest.raises(SystemExit, match="1"):
        sweep("--maxTime 0.001s --weightDecay 0.1")
    output, notes = capsys.readouterr()
    assert "other data" in notes and not output


@pytest.mark.parametrize(
    ("option", "expected"),
    [("--gpus=3,1", [((3,), None), ((1,), None)]), ("--jobs=2", [((), 4), ((), 4)])],
)
def test_each_run_of_a_sweep_gets_the_devices_of_its_slot(monkeypatch, option, expected):
    requests = []

    def launch(command, **_):
        requests.append(settings(shlex.join(command[2:])).device)
        return SimpleNamespace(poll=lambda: 0, returncode=0)

    monkeypatch.setattr(host, "cores", lambda: 8)
    monkeypatch.setattr(jobs.subprocess, "Popen", launch)
    monkeypatch.setattr(compare, "main", lambda folders: None)
    sweep_script.main(["out", option, "seed=1,2", "--", *DIALOG.split()])
    assert [(request.gpu, request.threads) for request in requests] == expected


@pytest.mark.parametrize(("lower_is_better", "winner"), [(False, 16), (True, 8)])
def test_runs_and_their_means_are_ranked_in_the_direction_of_their_metric(
    capsys, lower_is_better, winner
):
    for size, score in {8: 0.2, 16: 0.7}.items():
        (folder := Path(f"runs/{size}")).mkdir(parents=True)
        (folder / "flags.txt").write_text(f"--hiddenSize={size}")
        facts = {"status": "finished", "select_by": "f1", "lower_is_better": lower_is_better}
        (folder / "summary.json").write_text(
            json.dumps(facts | {"best_valid_loss": 1, "best_valid_f1": score})
        )
    for flags in ([], ["--meanOver", "seed"]):
        compare.main([*flags, "--json"])
        assert json.loads(capsys.readouterr().out)[0]["hiddenSize"] == winner
