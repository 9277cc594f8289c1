"""sweep.py --trials. Most tests replace train.py with learning curves that are known in advance."""

import json
import math
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rnn7
from rnn7.commands import compare
from rnn7.commands import sweep as sweep_script
from rnn7.flags import sweep as sweep_flags
from rnn7.flags.sweep import Range
from rnn7.storage.run_folder import RunFolder
from rnn7.sweeps import grid, jobs, search
from rnn7.sweeps.plot import curves
from rnn7.sweeps.runs import find_runs
from rnn7.sweeps.study import LearningCurve, Study
from rnn7.system.errors import BadInput, Failure, Interrupted
from tests.running import DIALOG, FIXTURES, ROOT, metrics, settings, summary

optuna = pytest.importorskip("optuna")

EPOCHS = 9
RATES = "learningRate=1e-4..1e-1:log"


def distance(rate):
    """The stand-in trains best at a learning rate of 0.01."""
    return abs(math.log10(rate) + 2)


class StandIn:
    """Acts as a train.py process that trains for an epoch each time it is polled."""

    def __init__(self, job, trainer):
        self.folder, self.trainer = job.folder, trainer
        self.settings = settings(shlex.join(job.arguments))
        self.rate = self.settings.training.rate.learning_rate
        self.epoch = len(self.folder.read_steps())
        self.folder.path.mkdir(parents=True, exist_ok=True)
        (self.folder.path / "train.log").write_text("the reason")
        self.returncode = trainer.exit_code(self.rate) or None
        if self.returncode is None:
            self.folder.flags.write_text(self.settings.flag_file)

    def poll(self):
        if self.returncode is None and self.epoch == self.settings.training.max_epoch:
            self.end("finished", 0)
        elif self.returncode is None and self.trainer.diverges(self.rate, self.epoch):
            self.end("diverged", 4)
        elif self.returncode is None:
            self.epoch += 1
            self.folder.append_step({"step": self.epoch, "epoch": self.epoch} | self.scores())
            self.folder.best.touch()
            self.folder.last.touch()
            os.utime(self.folder.last, (self.epoch, self.epoch))
            self.end("running", None)
            self.trainer.epochs += 1
            if self.trainer.epochs == self.trainer.interrupt_after:
                signal.raise_signal(signal.SIGTERM)
        return self.returncode

    def scores(self):
        """The loss and BLEU disagree, so it shows which one a search follows."""
        loss = distance(self.rate) + 1 / max(self.epoch, 1)
        return {"valid_loss": loss, "valid_bleu": distance(self.rate) + self.epoch}

    def end(self, status, exit_code):
        facts = {"format_version": 2, "status": status, "step": self.epoch}
        facts["select_by"] = self.settings.training.select_by
        facts |= {f"best_{name}": score for name, score in self.scores().items()}
        self.folder.summary.write_text(json.dumps(facts))
        self.returncode = exit_code

    def terminate(self):
        if self.returncode is None:
            self.end("interrupted", 128 + signal.SIGTERM)

    def wait(self):
        pass


@pytest.fixture
def trainer(monkeypatch):
    trainer = SimpleNamespace(epochs=0, interrupt_after=None)
    trainer.exit_code = lambda rate: 0
    trainer.diverges = lambda rate, epoch: False
    monkeypatch.setattr(jobs, "_start", lambda job, device: StandIn(job, trainer))
    monkeypatch.setattr(jobs, "POLL_SECONDS", 0)
    return trainer


def sweep(line, flags=""):
    sweep_script.main(f"{line} -- --recipe none --maxEpoch {EPOCHS} {flags}".split())


def trials(folder="out"):
    """Returns the learning rate, the status and the epochs of each trial, in order."""
    results = []
    for trial in json.loads(Path(folder, "search.json").read_text())["trials"]:
        name = ",".join(f"{flag}={value}" for flag, value in trial["values"].items())
        facts = RunFolder(Path(folder, name)).read_summary()
        rate = float(trial["values"]["learningRate"])
        results.append((rate, facts.get("status"), facts.get("step")))
    return results


def best_rate():
    return settings("--flagfile out/best_flags.txt").training.rate.learning_rate


@pytest.mark.parametrize(("flags", "sign"), [("", 1), ("--selectBy bleu", -1)])
def test_a_trial_goes_on_only_in_the_best_third_by_its_metric(trainer, capsys, flags, sign):
    sweep(f"out --trials 10 {RATES}", flags)
    scores_at = {1: [], 3: []}
    for rate, status, epochs in trials():
        expected = ("finished", EPOCHS)
        for rung, scores in scores_at.items():
            scores.append(sign * distance(rate))
            if sorted(scores).index(scores[-1]) >= max(len(scores) // 3, 1):
                expected = ("pruned", rung)
                break
        assert (status, epochs) == expected
    assert sign * distance(best_rate()) == min(scores_at[1])
    assert len(scores_at[1]) == 10 and " pruned " in capsys.readouterr().out


def test_an_interrupted_or_extended_search_is_the_uninterrupted_one(trainer):
    sweep(f"whole --trials 7 {RATES} cell=lstm,gru")
    epochs, trainer.epochs, trainer.interrupt_after = trainer.epochs, 0, 4
    with pytest.raises(Interrupted):
        sweep(f"out --trials 3 {RATES} cell=lstm,gru")
    assert trials() == [(best_rate(), "interrupted", 4)]
    sweep(f"out --trials 3 {RATES} cell=lstm,gru")
    sweep(f"out --trials 7 cell=lstm,gru {RATES}")
    assert trials() == trials("whole") and trainer.epochs == epochs
    with pytest.raises(BadInput, match="is from a sweep with --dropout 0, and not"):
        sweep(f"out --trials 8 {RATES} cell=lstm,gru", "--dropout 0.1")


def test_a_changed_range_gets_new_trials_and_keeps_the_old_ones_that_lie_in_it(trainer, capsys):
    sweep(f"out --trials 4 --jobs 2 {RATES}")
    kept = [rate for rate, _, _ in trials() if rate <= 0.001]
    capsys.readouterr()
    sweep("out --trials 2 learningRate=1e-4..0.001")
    new = [rate for rate, _, _ in trials()[4:]]
    shown = re.findall(r"^out/learningRate=(\S+)", capsys.readouterr().out, re.M)
    assert 0 < len(kept) < 4 and len(new) == 2
    assert sorted(map(float, shown)) == sorted(kept + new) and best_rate() == max(kept + new)


def test_a_search_that_runs_out_of_values_tries_each_once(trainer, capsys):
    sweep("out --trials 9 numLayers=1..2 hiddenSize=7..10:log")
    assert {path.name for path in Path("out").glob("*/")} == {
        f"numLayers={layers},hiddenSize={size}" for layers in (1, 2) for size in (8, 10)
    }
    assert "ends after 4 trials" in capsys.readouterr().err


def test_divergence_is_no_failure_and_leaves_a_trial_to_finish(trainer):
    sweep(f"plain --trials 4 {RATES}")
    rates = [rate for rate, _, _ in trials("plain")]
    trainer.diverges = lambda rate, epoch: rate in rates[:-1] and epoch == 5
    sweep(f"out --trials 4 {RATES}")
    assert trials("plain")[-1][1] == "pruned"
    assert [status for _, status, _ in trials()] == [*["diverged"] * 3, "finished"]


def test_a_failed_trial_is_tried_again_and_a_search_of_only_failures_gives_up(trainer):
    trainer.exit_code = lambda rate: 2
    with pytest.raises(Failure, match="the first 5 trials failed"):
        sweep(f"out --trials 50 {RATES}")
    first, *_ = rates = [rate for rate, _, _ in trials()]
    trainer.exit_code = lambda rate: 3 if rate == first else 0
    with pytest.raises(SystemExit, match="1"):
        sweep(f"out --trials 5 {RATES}")
    assert [rate for rate, status, _ in trials() if status] == rates[1:]


def test_no_trial_is_added_to_those_that_cannot_continue(trainer):
    sweep(f"out --trials 1 {RATES}")
    trainer.exit_code = lambda rate: 2  # This is what train.py does if the data has changed.
    with pytest.raises(BadInput, match="would not be comparable"):
        sweep(f"out --trials 3 {RATES}")
    assert len(trials()) == 1


def test_a_search_leaves_another_search_and_a_users_file_alone(trainer):
    with search.locked(Path("out")), pytest.raises(BadInput, match="another search is running"):
        sweep(f"out --trials 1 {RATES}")
    Path("out/search.json").write_text('{"mine": 1}')
    with pytest.raises(BadInput, match="is not a search's list"):
        sweep(f"out --trials 1 {RATES}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hiddenSize=64..512", "add --trials N"),
        ("--trials 0 seed=1,2", "must be a number from 1"),
        ("--trials 2 hiddenSize=512..64", "must be below the second"),
        ("--trials 2 hiddenSize=6.5..64", "must be a whole number"),
        ("--trials 2 hidenSize=6..64", "did you mean --hiddenSize"),
        ("--trials 2 dropout=0..1", "below 1"),
        ("--trials 2 dropout=0..0.5:log", "must start above 0"),
        ("--trials 2 dropout=0...5", "write a range as"),
        ("--trials 2 dropout=0..0.5:ln", "write a range as"),
        ("--trials 2 maxTime=1m..5m", "takes no plain number"),
        ("--trials 2 attention=0..1", "takes no plain number"),
        ("--trials 2 selectBy=loss,bleu", "by one metric"),
    ],
)
def test_a_bad_range_is_refused(line, message):
    with pytest.raises(BadInput, match=message):
        sweep_flags.parse(["out", *line.split()])


def test_the_flag_says_whether_a_range_is_whole_and_a_path_is_no_range():
    parsed = sweep_flags.parse(
        "out --trials=2 cutoffNorm=1..5 batchSize=8..64:log data=../a".split()
    )
    assert parsed.lists == {"data": ["../a"]}
    assert parsed.ranges["cutoffNorm"].as_text(2.3456) == "2.35"
    assert parsed.ranges["batchSize"] == Range(8, 64, log=True, step=1)
    assert Range(1e-5, 1, True, None).as_text(0.000123456) == "0.000123"
    assert Range(0.999, 0.9999, False, None).as_text(0.9994321) == "0.999432"
    assert Range(0.12345, 0.9, False, None).as_text(0.12346) == "0.12345"


def write_run(name, flags, records):
    folder = RunFolder(Path(name))
    folder.path.mkdir(parents=True)
    folder.flags.write_text(flags)
    for record in records:
        folder.append_step(record)
    return folder


@pytest.mark.parametrize(
    ("limit", "expected"),
    [("", [0.05, 0.1]), ("--maxSteps 50", [0.2, 0.4]), ("--maxTime 10s", [0.3, 0.5])],
)
def test_a_runs_progress_is_measured_against_its_nearest_limit(limit, expected):
    records = [
        {"step": 10, "epoch": 0.5, "seconds": 3, "valid_loss": 2.0},
        {"step": 15, "epoch": 0.75, "seconds": 4},
        {"step": 20, "epoch": 1, "seconds": 5, "valid_loss": 2.5},
    ]
    curve = search.learning_curve(write_run("run", f"--maxEpoch 10 {limit}", records))
    assert (list(curve.budget_used), list(curve.best_scores)) == (expected, [2.0, 2.0])


def test_runs_with_no_validation_data_are_refused():
    folder = write_run("run", "--maxEpoch 10", [])
    folder.append_metrics({"epoch": 1, "train_loss": 2.0, "valid_loss": None})
    with pytest.raises(BadInput, match="ranks its runs on validation data"):
        search.learning_curve(folder)


@pytest.mark.parametrize(("offset", "is_pruned"), [(0.01, True), (-0.01, False)])
def test_validating_later_than_a_rival_is_no_advantage(offset, is_pruned):
    study = Study(sweep_flags.parse("out --trials 2 batchSize=1..9".split()), seed=1)
    often, seldom = np.array([0.1, 0.12]), np.array([0.05, 0.3])
    study.add({"batchSize": "1"}).report(LearningCurve(often, 1 - often))
    trial = study.add({"batchSize": "9"})
    assert trial.report(LearningCurve(seldom, 1 - seldom + offset)) == is_pruned


def test_a_real_run_is_pruned_with_its_checkpoint(capsys):
    class PruneAtOnce(jobs.JobQueue):
        def should_prune(self, job):
            return job.folder.metrics.exists() and bool(job.folder.read_metrics())

    line = f"out seed=1 -- {DIALOG} --recipe none --maxEpoch 100000"
    queue = PruneAtOnce(grid.plan(sweep_flags.parse(line.split())))
    jobs.run_all(queue, [[]])
    folder = queue.jobs[0].folder
    assert not queue.has_failed() and folder.last.exists()
    assert search.learning_curve(folder).best_scores[-1] == summary(folder.path)["best_valid_loss"]
    compare.main(["out", "--json"])
    assert json.loads(capsys.readouterr().out)[0]["status"] == "pruned"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux signals a parent's death")
def test_a_run_is_told_to_stop_when_its_sweep_is_killed():
    Path("train.py").write_text(
        "import os, signal, time\n"
        "signal.signal(signal.SIGTERM, lambda *_: os._exit(open('stopped', 'w') and 0))\n"
        "os.kill(os.getppid(), signal.SIGKILL)\n"
        "time.sleep(10)\n"
    )
    program = (
        "from rnn7.sweeps import jobs; jobs.TRAIN = 'train.py';"
        "job = jobs.Job(jobs.RunFolder(jobs.Path('run')), ());"
        "jobs.run_all(jobs.JobQueue([job]), [[]])"
    )
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": str(ROOT)})
    deadline = time.monotonic() + 10
    while not Path("stopped").exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_mean_is_drawn_with_a_band_as_far_as_all_of_its_runs_go():
    pytest.importorskip("matplotlib")
    losses = {
        "--cell gru --seed 1": {1: 4.0, 3: 2.0},
        "--cell gru --seed 2": {1: 6.0, 2: 3.0, 3: 3.0, 4: 1.0},
        "--cell gru --seed 3": {},
        "--cell rnn --seed 1": {1: 7.0},
    }
    for index, (flags, by_epoch) in enumerate(losses.items()):
        records = [{"step": n, "epoch": n, "valid_loss": loss} for n, loss in by_epoch.items()]
        write_run(f"runs/{index}", flags, records)
    figure = curves(find_runs([Path("runs")]), mean_over="seed")
    gru, rnn = figure.axes[1].lines
    assert gru.get_xydata().tolist() == [[1, 5], [2, 3], [3, 2.5]]
    assert rnn.get_xydata().tolist() == [[1, 7]]
    (band,) = figure.axes[1].collections
    corners = band.get_paths()[0].vertices
    assert sorted({y for x, y in corners if x == 1}) == pytest.approx([5 - 2**0.5, 5 + 2**0.5])
    compare.main(["--meanOver", "seed", "--plot", "means.svg"])
    assert "cell=gru (n=3)" in Path("means.svg").read_text()


@pytest.fixture
def manual_example(monkeypatch):
    """Runs an example of docs/python.md on a small model, which is compiled only once."""
    small = {"data": FIXTURES / "pairs.tsv", "validFraction": 0.2, "hiddenSize": 8, "batchSize": 5}
    small |= {"dropout": 0.2, "learningRate": 0.001, "maxEpoch": 2, "recipe": "none"}
    train = rnn7.train
    monkeypatch.setattr(rnn7, "train", lambda **flags: train(**flags | small))

    def run(package):
        page = (ROOT / "docs" / "python.md").read_text()
        example = re.search(f"```python\n(import {package}\n.*?)```", page, re.S)[1]
        variables = {}
        exec(example.replace("n_trials=20", "n_trials=2"), variables)
        return variables

    return run


def test_the_manuals_callback_logs_each_epoch_to_mlflow(manual_example, monkeypatch):
    logged, artifacts = {}, []
    mlflow = SimpleNamespace(start_run=nullcontext, log_params=dict, log_artifact=artifacts.append)
    mlflow.log_metrics = lambda values, step: logged.update({step: values})
    monkeypatch.setitem(sys.modules, "mlflow", mlflow)
    run = manual_example("mlflow")["run"]
    assert {step: values["valid_loss"] for step, values in logged.items()} == {
        record["epoch"]: record["valid_loss"] for record in metrics(run.path)
    }
    assert len(logged) == 2 and artifacts[0].exists()


def test_the_manuals_callback_reports_to_a_study_that_prunes_it(manual_example, monkeypatch):
    monkeypatch.setattr(optuna.Trial, "should_prune", lambda trial: trial.number == 1)
    finished, pruned = manual_example("optuna")["study"].trials
    assert len(finished.intermediate_values) == 2
    assert finished.value == min(finished.intermediate_values.values())
    assert (pruned.state.name, list(pruned.intermediate_values)) == ("PRUNED", [1])
