"""--recipe auto, and what a named recipe does with other data."""

import hashlib
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rnn7.data.sources import DOWNLOADS
from rnn7.devices import speed
from rnn7.flags import auto
from rnn7.flags import sweep as sweep_flags
from rnn7.flags import train as train_flags
from rnn7.flags.sources import DECAY_ENDS
from rnn7.storage.run_folder import RunFolder
from rnn7.sweeps import grid
from rnn7.system.errors import BadInput
from rnn7.tasks.generating import GeneratingTask
from rnn7.tasks.registry import TASKS
from rnn7.training.reading import read_dataset
from rnn7.training.schedule import make_schedule
from tests.running import FIXTURES, read, settings

PAIRS = f"--data {FIXTURES}/pairs.tsv"
TEXT = f"--task lm --data {FIXTURES}/story.txt"


@pytest.fixture(autouse=True)
def with_the_real_default(real_default_recipe, monkeypatch):
    monkeypatch.setattr(GeneratingTask, "default_recipe", real_default_recipe)


def with_auto(line):
    parsed = settings(line)
    return train_flags.apply_auto_recipe(parsed, read_dataset(parsed.task))


def begin(folder, line):
    """Writes the files that mark a run as begun."""
    run = RunFolder(Path(folder))
    run.path.mkdir(parents=True)
    run.flags.write_text(with_auto(line).flag_file)
    run.last.touch()


def test_its_choices_are_printed_and_a_runs_flags_repeat_them(capsys):
    parsed = with_auto(PAIRS)
    assert f"--hiddenSize={parsed.task.architecture.hidden_size} " in capsys.readouterr().err
    Path("flags.txt").write_text(parsed.flag_file)
    again = with_auto("--flagfile flags.txt")
    assert (again.task.architecture, again.training) == (parsed.task.architecture, parsed.training)
    assert parsed.task.architecture.attention and "recipe" not in parsed.flag_file


def test_the_decay_ends_with_the_run():
    def rate(line):
        return with_auto(f"{PAIRS} --validFraction 0 --batchSize 1 {line}").training.rate

    assert rate("--maxEpoch 7").saturate_epoch == 7
    assert rate("--maxSteps 5").saturate_step == 5
    timed = rate("--maxTime 90s --maxEpoch 3")
    assert (timed.saturate_time, timed.saturate_epoch, timed.min_lr) == (90, 3, 1e-5)
    assert rate("--maxSteps 5000 --maxEpoch 3").saturate_epoch == 3


@pytest.mark.parametrize(
    ("line", "min_lr", "end"),
    [("--saturateEpoch 2", 1e-5, 2), ("--minLR 0.002", 0.002, 3), ("--minLR 0", 0, 3)],
)
def test_a_typed_end_of_the_decay_gives_the_manuals_formula_with_no_warm_up(line, min_lr, end):
    rate = with_auto(f"{TEXT} --maxEpoch 3 {line}").training.rate
    epochs_done = np.array([0, 0.5, 1, 1, 1.5, 2, 2, 2.5, 3])
    formula = rate.learning_rate - epochs_done * (rate.learning_rate - min_lr) / end
    rates = make_schedule(rate, 3)(np.arange(9))
    np.testing.assert_allclose(rates, np.maximum(formula, min_lr), 1e-5, 1e-9)
    assert with_auto(f"{TEXT} {line} --warmupSteps 4").training.rate.warmup_steps == 4


def test_a_minimum_above_the_chosen_learning_rate_is_refused():
    with pytest.raises(BadInput, match=r"--minLR 0\.5: is above the learning rate 0\.01"):
        with_auto(f"{TEXT} --minLR 0.5")


def test_fifty_epochs_are_all_run_and_get_more_dropout():
    Path("long.txt").write_text((FIXTURES / "story.txt").read_text() * 300)
    line = "--task lm --data long.txt"
    usual, long = with_auto(line), with_auto(f"{line} --maxEpoch 50")
    assert (long.training.max_epoch, long.training.rate.saturate_epoch) == (50, 50)
    assert not long.training.max_tries and usual.training.rate.warmup_steps > 0
    assert long.task.regularization.dropout > usual.task.regularization.dropout
    assert long.task.regularization.drop_connect > usual.task.regularization.drop_connect == 0


DATA_BY_TASK = {
    "dialog": "pairs.tsv",
    "lm": "story.txt",
    "lines": "story.txt",
    "classify": "labelled.csv",
    "regress": "format3/regress/data.csv",
    "tag": "format3/tag/data.csv",
    "forecast": "format3/forecast/data.csv",
    "signal": "inputs/labels/sensor_rows.csv --columns volts+amps,charge",
}
BUDGET_FLAGS = {"maxEpoch", "maxSteps", "maxTime"}
# Each flag is tried with the first of these values that it accepts, and that changes it.
OTHER_VALUES = "6 0.002 gru rmsprop none 1m".split()
# These exceptions are in --help.
ALSO_CHANGED = {"saturateEpoch": {"warmupSteps"}, "minLR": {"warmupSteps"}}


def with_another_value(flag, current):
    if flag.parse is None:
        return not current
    for text in OTHER_VALUES:
        with suppress(ValueError):
            if flag.value(text) != current:
                return flag.value(text)
    return None


@pytest.mark.parametrize("task", TASKS)
def test_a_typed_flag_changes_no_other_choice(task):
    dataset = read_dataset(settings(f"--task {task} --data {FIXTURES / DATA_BY_TASK[task]}").task)
    script = train_flags.SCRIPT
    for budget in ({}, {"maxTime": 0.01}, {"maxSteps": 4}):
        usual, _ = auto.after_reading(TASKS[task], dataset, budget, 1e9)
        values = script.values(usual)
        for name in script.flags.keys() - BUDGET_FLAGS - {"initFrom"}:
            if (value := with_another_value(script.flags[name], values[name])) is None:
                continue
            chosen, _ = auto.after_reading(TASKS[task], dataset, budget | {name: value}, 1e9)
            changed = {changed_name for changed_name, _ in usual.items() ^ chosen.items()}
            if name in (*DECAY_ENDS, "lrDecay"):
                changed -= set(DECAY_ENDS)
            assert changed - {name} <= ALSO_CHANGED.get(name, set()), name


@pytest.mark.parametrize("budget", ["", "--maxTime 1m"])
@pytest.mark.parametrize("name", ["seqLength", "batchSize", "hiddenSize", "learningRate", "seed"])
def test_the_runs_of_a_shell_loop_save_the_same_flags_but_for_the_one_it_varies(name, budget):
    first, second = (with_auto(f"{TEXT} {budget} --{name} {size}").flags_to_save for size in (2, 8))
    assert first.items() ^ second.items() == {(name, "2"), (name, "8")}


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
    Path("flags.txt").write_text(with_auto(f"{PAIRS} {line}").flag_file)
    script = train_flags.SCRIPT
    assert script.read_file(Path("flags.txt")).items() >= {
        (name, text) for name, text in script.read(shlex.split(line))[1].items() if text
    }


@pytest.mark.parametrize(
    ("task", "valid_examples", "metric"),
    [("classify", 999, "loss"), ("classify", 1000, "accuracy"), ("regress", 1000, "loss")],
)
def test_accuracy_selects_the_model_only_with_classes_and_enough_validation_data(
    task, valid_examples, metric
):
    for name, count in (("train", 40), ("valid", valid_examples)):
        labels = ("pos", "neg") if task == "classify" else (0.25, 1.5)
        rows = [f"a {name} text number {n},{labels[n % 2]}\n" for n in range(count)]
        Path(f"{name}.csv").write_text("text,label\n" + "".join(rows))
    line = f"--task {task} --data train.csv --validData valid.csv --columns text,label"
    assert with_auto(line).training.select_by == metric


def test_fine_tuning_gets_a_lower_learning_rate():
    shape = "--hiddenSize 16 --embeddingSize 16 --tokenizer word"
    from_scratch = with_auto(f"{PAIRS} {shape}").training.rate.learning_rate
    fine_tuning = with_auto(f"{PAIRS} --initFrom {FIXTURES}/format1/dialog").training.rate
    assert fine_tuning.learning_rate == pytest.approx(0.3 * from_scratch, 0.01)


@pytest.mark.parametrize(
    "line",
    [
        f"--data {FIXTURES}/pairs.tsv --initFrom {FIXTURES}/format2/muon-lstm-cased",
        f"--data {FIXTURES}/pairs.tsv --initFrom {FIXTURES}/torch7/model.t7",
        f"--data {FIXTURES}/labelled.csv --initFrom {FIXTURES}/format2/classify",
    ],
    ids=["dialog", "torch7", "classify"],
)
def test_fine_tuning_keeps_the_models_shape_and_vocabulary(line):
    tuned, plain = with_auto(line).task, settings(f"{line} --recipe none").task
    assert tuned.architecture == plain.architecture
    assert tuned.data.tokenizer == plain.data.tokenizer
    assert tuned.data.max_vocab_size == plain.data.max_vocab_size


def test_sgd_gets_a_learning_rate_of_its_own_and_no_weight_decay():
    sgd = with_auto(f"{PAIRS} --optimizer sgd").training
    assert (sgd.rate.learning_rate, sgd.optimization.weight_decay) == (0.3, 0)


def test_the_model_grows_with_the_data_and_the_time_and_only_a_time_limit_asks_the_machine(
    monkeypatch,
):
    def units(line):
        return with_auto(f"--task lm {line}").task.architecture.hidden_size

    Path("long.txt").write_text((FIXTURES / "story.txt").read_text() * 300)
    monkeypatch.setattr(speed.host, "cores", lambda: 1)
    unhurried, hurried = units("--data long.txt"), units("--data long.txt --maxTime 10s")
    assert units(TEXT) < unhurried > hurried
    monkeypatch.setattr(speed.host, "cores", lambda: 16)
    assert units("--data long.txt") == unhurried
    assert units("--data long.txt --maxTime 10s") > hurried


def test_a_resume_keeps_its_choices_but_the_decay_follows_a_new_limit():
    begin("run", f"{PAIRS} --maxEpoch 3")
    begin("typed", f"{PAIRS} --maxEpoch 3 --saturateEpoch 3")
    assert with_auto("--runDir run --resume").flag_file == Path("run/flags.txt").read_text()
    longer = with_auto("--runDir run --resume --maxEpoch 9").flag_file
    assert longer == Path("run/flags.txt").read_text().replace("Epoch=3", "Epoch=9")
    assert with_auto("--runDir typed --resume --maxEpoch 9").training.rate.saturate_epoch == 3


def test_runs_files_and_sweeps_that_began_without_it_keep_their_settings():
    begin("out/seed=1", f"{TEXT} --seed 1 --recipe torch7")
    assert with_auto(TEXT).training.optimization.cutoff_norm == 1
    jobs = grid.plan(sweep_flags.parse(["out", "seed=1,2", "--", *TEXT.split()]))
    lines = [f"{TEXT} --recipe none", f"{TEXT} --recipe torch7", "--flagfile out/seed=1/flags.txt"]
    for line in lines + [shlex.join(job.arguments) for job in jobs]:
        shape = with_auto(line).task.architecture
        assert (shape.hidden_size, shape.embedding_size) == (300, 300)


def test_a_sweep_continues_with_what_auto_chose_and_with_nothing_else():
    def plan(line):
        return grid.plan(sweep_flags.parse(["out", "seed=1", "--", *line.split()]))

    line = f"{PAIRS} --maxTime 1m"
    begin("out/seed=1", f"{line} --dropout 0.2")
    (job,) = plan(f"{line} --dropout 0.2")
    assert (
        with_auto(shlex.join(job.arguments)).flag_file == Path("out/seed=1/flags.txt").read_text()
    )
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


def labelled(num_rows):
    rows = [f"text number {row},{('pos', 'neg')[row % 2]}\n" for row in range(num_rows)]
    Path("texts.csv").write_text("text,label\n" + "".join(rows))
    return "--task classify --data texts.csv"


def valid_examples(line):
    return read(line).facts()["valid_examples"]


@pytest.mark.parametrize(("num_rows", "held_out"), [(16, 0), (80, 12), (300, 30), (800, 40)])
def test_a_small_data_set_holds_out_more_and_its_flags_repeat_the_split(num_rows, held_out):
    line = labelled(num_rows)
    begin("run", line)
    assert valid_examples(line) == valid_examples("--flagfile run/flags.txt") == held_out


def test_a_typed_fraction_and_the_split_of_a_stored_run_are_not_raised():
    line = labelled(200)
    assert valid_examples(f"{line} --validFraction 0.05") == 10
    assert valid_examples(f"{line} --recipe none") == 10
    begin("run", line)
    flags = Path("run/flags.txt")
    flags.write_text(flags.read_text().replace("--validFraction=0.15\n", ""))
    resumed = settings("--runDir run --resume --maxEpoch 99").task
    assert read_dataset(replace(resumed, init_from=None)).facts()["valid_examples"] == 10


@pytest.mark.parametrize(("num_rows", "batch_size"), [(3, 1), (16, 4), (200, 16)])
def test_tiny_data_gets_several_updates_an_epoch(num_rows, batch_size):
    assert with_auto(labelled(num_rows)).task.data.batch_size == batch_size


def test_a_resume_refuses_another_max_length_which_its_checkpoint_would_overrule():
    begin("run", labelled(16))
    with pytest.raises(BadInput, match="--maxLength 2: the run that --resume continues has 400"):
        settings("--runDir run --resume --maxLength 2")


@pytest.mark.parametrize(("steps", "epsilon"), [(10, 0.1), (56, 0.025)])
def test_long_series_get_less_adversarial_training(steps, epsilon):
    values = ",".join(map(str, range(steps)))
    Path("series.ts").write_text(f"@classLabel true a b\n@data\n{values}:a\n{values}:b\n")
    chosen = with_auto("--task classify --data series.ts").task.regularization
    assert chosen.adversarial == epsilon
