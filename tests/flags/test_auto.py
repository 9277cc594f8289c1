"""--recipe auto, and what a named recipe does with other data."""

import hashlib
import shlex
from pathlib import Path

import pytest

from rnn7.data.sources import DOWNLOADS
from rnn7.devices import speed
from rnn7.flags import sweep as sweep_flags
from rnn7.flags import train as train_flags
from rnn7.storage.run_folder import RunFolder
from rnn7.sweeps import grid
from rnn7.system.errors import BadInput
from rnn7.tasks.lm import LanguageModel
from rnn7.training.reading import read_dataset
from tests.running import FIXTURES, settings

PAIRS = f"--recipe auto --data {FIXTURES}/pairs.tsv"
TEXT = f"--task lm --data {FIXTURES}/story.txt"


def fitted(line):
    found = settings(line)
    return train_flags.apply_auto_recipe(found, read_dataset(found.task))


def begin(folder, line):
    """The files by which a run is known to have begun."""
    run = RunFolder(Path(folder))
    run.path.mkdir(parents=True)
    run.flags.write_text(fitted(line).flag_file)
    run.last.touch()


def test_its_choices_are_printed_and_a_runs_flags_repeat_them(capsys):
    found = fitted(PAIRS)
    assert f"--hiddenSize={found.task.architecture.hidden_size} " in capsys.readouterr().err
    Path("flags.txt").write_text(found.flag_file)
    again = fitted("--flagfile flags.txt")
    assert (again.task.architecture, again.training) == (found.task.architecture, found.training)
    assert found.task.architecture.attention and "recipe" not in found.flag_file


def test_the_decay_ends_with_the_run():
    def rate(line):
        return fitted(f"{PAIRS} --validFraction 0 --batchSize 1 {line}").training.rate

    steps = len(read_dataset(settings(f"{PAIRS} --validFraction 0").task).train)
    assert rate("--maxEpoch 7").saturate_epoch == 7
    assert rate("--maxSteps 5").saturate_step == 5
    timed = rate("--maxTime 90s --maxEpoch 3")
    assert (timed.saturate_time, timed.saturate_step, timed.min_lr) == (90, 3 * steps, 0)
    assert fitted(f"{PAIRS} --saturateEpoch 4").training.max_epoch == 4
    assert fitted(f"{PAIRS} --saturateTime 2m").training.max_time == 120


@pytest.mark.parametrize(
    "line",
    [
        "--hiddenSize 33",
        "--lrDecay none",
        "--lrDecay epoch --maxTime 9s",
        "--lrDecay schedule --schedule 2:0.0001",
        "--optimizer rmsprop --learningRate 1e-6",
        "--placeOn embedding=cpu",
        "--noattention --tokenizer char --cell gru --numLayers 2",
        f"--initFrom {FIXTURES}/format1/dialog",
        f"--initFrom {FIXTURES}/torch7/model.t7",
    ],
)
def test_flags_that_work_with_no_recipe_are_obeyed(line):
    Path("flags.txt").write_text(fitted(f"{PAIRS} {line}").flag_file)
    script = train_flags.SCRIPT
    assert script.read_file(Path("flags.txt")).items() >= {
        (name, text) for name, text in script.read(shlex.split(line))[1].items() if text
    }


def test_a_high_rate_does_not_multiply_the_decay_of_the_weights():
    adam, sgd = (fitted(f"{PAIRS} {it}").training for it in ("", "--optimizer sgd"))
    decays = [it.rate.learning_rate * it.optimization.weight_decay for it in (adam, sgd)]
    assert sgd.rate.learning_rate > 0.1 and decays[1] == pytest.approx(decays[0], 0.01)


def test_the_model_grows_with_the_data_and_the_time_and_only_a_budget_heeds_the_machine(
    monkeypatch,
):
    def units(line):
        return fitted(f"--recipe auto --task lm {line}").task.architecture.hidden_size

    Path("long.txt").write_text((FIXTURES / "story.txt").read_text() * 300)
    monkeypatch.setattr(speed.host, "cores", lambda: 1)
    unhurried, hurried = units("--data long.txt"), units("--data long.txt --maxTime 10s")
    assert units(TEXT) < unhurried > hurried
    monkeypatch.setattr(speed.host, "cores", lambda: 16)
    assert units("--data long.txt") == unhurried
    assert units("--data long.txt --maxTime 10s") > hurried


def test_a_resume_keeps_its_choices_but_the_decay_follows_a_new_limit():
    begin("run", f"{PAIRS} --maxEpoch 3")
    begin("own", f"{PAIRS} --maxEpoch 3 --saturateEpoch 3")
    assert fitted("--runDir run --resume").flag_file == Path("run/flags.txt").read_text()
    longer = fitted("--runDir run --resume --maxEpoch 9").flag_file
    assert longer == Path("run/flags.txt").read_text().replace("Epoch=3", "Epoch=9")
    assert fitted("--runDir own --resume --maxEpoch 9").training.rate.saturate_epoch == 3


def test_where_it_becomes_the_default_runs_files_and_sweeps_keep_their_settings(monkeypatch):
    begin("out/seed=1", f"{TEXT} --seed 1")
    monkeypatch.setattr(LanguageModel, "default_recipe", "auto")
    assert fitted(TEXT).training.optimization.cutoff_norm == 1
    jobs = grid.plan(sweep_flags.parse(["out", "seed=1,2", "--", *TEXT.split()]))
    lines = [f"{TEXT} --recipe none", "--flagfile out/seed=1/flags.txt"]
    for line in lines + [shlex.join(job.arguments) for job in jobs]:
        shape = fitted(line).task.architecture
        assert (shape.hidden_size, shape.embedding_size) == (300, 300)


def test_a_sweep_goes_on_with_what_auto_chose_and_with_nothing_else():
    def plan(line):
        return grid.plan(sweep_flags.parse(["out", "seed=1", "--", *line.split()]))

    line = f"{PAIRS} --maxTime 1m"
    begin("out/seed=1", f"{line} --dropout 0.2")
    (job,) = plan(f"{line} --dropout 0.2")
    assert fitted(shlex.join(job.arguments)).flag_file == Path("out/seed=1/flags.txt").read_text()
    for other in (line, f"{line} --dropout 0.2 --hiddenSize 6"):
        with pytest.raises(BadInput, match="is from a sweep with"):
            plan(other)


def test_a_recipes_data_flags_are_for_its_corpus_and_for_copies_of_it(monkeypatch):
    def columns(data):
        return settings(f"--recipe banking77 {data}").task.data.columns

    Path("copy").mkdir()
    for name, text in (("mine.csv", "mine"), ("copy/train.csv", "theirs")):
        Path(name).write_text(text)
    published = {"https://host/train.csv": hashlib.sha256(b"theirs").hexdigest()}
    monkeypatch.setitem(DOWNLOADS, "banking77", published)
    assert columns("") == columns("--data copy") == ("text", "category")
    assert columns("--data mine.csv") is None
    mine = settings("--recipe banking77 --data mine.csv").task
    assert (mine.data.valid_fraction, mine.architecture.hidden_size) == (0.05, 384)
    assert settings("--recipe multi30k --data mine.csv").task.data.languages is None
