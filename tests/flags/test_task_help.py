"""`--task X --help`."""

import re

import pytest

from rnn7.flags.train_options import SCRIPT
from rnn7.system.errors import BadInput
from rnn7.tasks.registry import TASKS
from tests.running import settings


def printed_help(line, capsys):
    with pytest.raises(SystemExit, match="0"):
        settings(line)
    return capsys.readouterr().out


def is_refused_for_its_task(name, task):
    try:
        SCRIPT.refuse_unused({name: "1"}, SCRIPT.values({"task": task}))
    except BadInput as error:
        return "only with --task" in str(error)
    return False


@pytest.mark.parametrize("task", TASKS)
def test_it_lists_once_each_flag_that_the_task_takes_and_two_examples(task, capsys):
    text = printed_help(f"--task {task} --help", capsys)
    listed = re.findall(r"^  --(\w+)", text, re.MULTILINE)
    taken = [name for name in SCRIPT.flags if not is_refused_for_its_task(name, task)]
    assert listed[0] == "data" and sorted([*listed, "task"]) == sorted(taken)
    examples = re.findall(r"^  python train.py (.*)", text, re.MULTILINE)
    assert [settings(example).task.task for example in examples] == [task, task]


def test_it_names_only_the_tasks_own_values(capsys):
    text = " ".join(printed_help("-h --task=LM --data", capsys).split())
    assert all(word in text for word in ("--seqLength", "ptb-best", "bpe (default: char)"))
    assert not any(word in text for word in ("--horizon", "multi30k", "bleu", "conllu"))


@pytest.mark.parametrize("line", ["--help", "--task nothing --help"])
def test_with_no_known_task_every_flag_is_listed(line, capsys):
    assert printed_help(line, capsys).strip() == SCRIPT.help()
