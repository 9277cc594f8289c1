"""Reading a run's flags.txt: the runs of release 1, and runs with a layer from --plugin."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from rnn7.commands import compare
from rnn7.flags import sweep as sweep_flags
from rnn7.sweeps import grid
from rnn7.system.errors import BadInput
from tests.running import FIXTURES, metrics, settings, summary, train

# Release 1 wrote no --format. A later release added this line when it resumed such a run.
FORMAT_LINES = pytest.mark.parametrize("format_line", ["", "--format=version1\n"])
FLAGS_OF_DIALOG_RUN = (
    "--data pairs.tsv --validFraction 0 --hiddenSize 16 --attention --batchSize 23 "
    "--learningRate 0.08 --saturateEpoch 60"
)


def copy_release_1_run(name, folder, format_line):
    shutil.copytree(FIXTURES / "format1" / name, folder)
    with Path(folder, "flags.txt").open("a") as file:
        file.write(format_line)


def plan(line):
    return [shlex.join(job.arguments) for job in grid.plan(sweep_flags.parse(line.split()))]


def begin(folder, flag_file):
    Path(folder).mkdir(parents=True)
    Path(folder, "flags.txt").write_text(flag_file)
    Path(folder, "last.safetensors").touch()


@FORMAT_LINES
def test_a_release_1_run_is_compared_and_resumes_in_its_sweep_again_and_again(format_line, capsys):
    copy_release_1_run("dialog", "out/seed=1", format_line)
    shutil.copy(FIXTURES / "pairs.tsv", ".")
    compare.main(["out", str(FIXTURES / "format2" / "muon-lstm-cased"), "--json"])
    rows = {row["run"]: row for row in json.loads(capsys.readouterr().out)}
    assert rows["out/seed=1"]["tokenizer"] == "word" and "format" not in rows["out/seed=1"]

    (command,) = plan(f"out seed=1 -- {FLAGS_OF_DIALOG_RUN} --maxEpoch 61")
    train(command)
    assert len(metrics("out/seed=1")) == 61
    assert "--format=auto\n" in Path("out/seed=1/flags.txt").read_text()
    (command,) = plan(f"out seed=1 -- {FLAGS_OF_DIALOG_RUN} --maxEpoch 62")
    assert settings(command).task.data.tokenizer == "word"


def test_a_later_run_with_the_word_tokenizer_does_not_pass_for_one_with_the_default():
    begin("out/seed=1", settings("--tokenizer word").flag_file)
    with pytest.raises(BadInput, match="is from a sweep with --tokenizer word, and not cased"):
        plan("out seed=1")


@pytest.mark.parametrize(
    ("format_line", "flags"),
    [
        ("", "--data whatsapp.txt --maxEpoch 1"),
        ("", "--flagfile run/flags.txt"),
        ("--format=version1\n", "--flagfile run/flags.txt"),
    ],
)
def test_a_release_1_run_whose_data_reads_differently_gets_advice_that_works(format_line, flags):
    copy_release_1_run("whatsapp", "run", format_line)
    shutil.copy(FIXTURES / "inputs" / "whatsapp.txt", ".")
    before = {file: file.read_bytes() for file in Path("run").iterdir()}
    with pytest.raises(BadInput, match="other data") as refusal:
        train("--runDir run --resume --maxEpoch 2")
    assert all(file.read_bytes() == content for file, content in before.items())

    advice = re.search(r"--initFrom \S+", str(refusal.value))[0]
    train(f"{advice} {flags} --runDir new")
    assert summary("new")["status"] == "finished"
    assert {"--hiddenSize=3", "--format=auto"} <= set(Path("new/flags.txt").read_text().split())


def test_a_plugin_is_never_saved_and_never_taken_from_a_run():
    flag_file = settings("--cell MinGRU --plugin mine.py").flag_file
    assert "--cell=MinGRU\n" in flag_file and "plugin" not in flag_file
    Path("more.flags").write_text("--plugin theirs.py")
    for index, line in enumerate(["--plugin=theirs.py", "--flagfile=more.flags"]):
        begin(f"run{index}", flag_file + line)
        assert settings(f"--runDir run{index} --resume").task.plugin is None
        resumed = settings(f"--runDir run{index} --resume --plugin mine.py")
        assert (resumed.task.plugin, resumed.flag_file) == (Path("mine.py"), flag_file)
        assert resumed.training.learning_flags == resumed.training.saved_learning_flags


def test_typing_the_plugin_again_keeps_a_runs_recorded_decay():
    flag_file = settings("--cell MinGRU --plugin mine.py --saturateTime 1m").flag_file
    Path("flags.txt").write_text(flag_file + "--saturateAims=0:9")
    rate = settings("--flagfile flags.txt --plugin mine.py").training.rate
    assert rate.saturate_aims == ((0, 9),)


def test_a_sweep_over_a_plugins_layer_runs_again_and_is_compared_without_the_plugin(capsys):
    line = "out cell=lstm,MinGRU -- --plugin mine.py"
    for parsed in list(map(settings, plan(line))):
        begin(parsed.training.run_dir, parsed.flag_file + "--plugin=theirs.py")
    tasks = [settings(command).task for command in plan(line)]
    assert [task.architecture.cell for task in tasks] == ["lstm", "MinGRU"]
    assert {task.plugin for task in tasks} == {Path("mine.py")}
    compare.main(["out", "--json"])
    assert {row["cell"] for row in json.loads(capsys.readouterr().out)} == {"lstm", "MinGRU"}
