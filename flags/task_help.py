"""The --help of one task, which is derived from what the task declares."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rnn7.data import tokenizers
from rnn7.flags.kinds import Flag
from rnn7.flags.parsing import Script
from rnn7.flags.train_options import GROUPS, RECIPES, SCRIPT, USE_OF_DEFAULTS, takes
from rnn7.tasks.base import Task
from rnn7.tasks.registry import TASKS

MAIN_FLAGS = "data columns validData testData dryRun maxEpoch maxTime gpu runDir resume".split()


def help_for(arguments: Sequence[str]) -> str:
    """Returns the help of the task that a command line names, or else that of every flag."""
    named = re.findall(r"(?<!\S)--?task[ =]+(\w+)", " ".join(arguments))
    if named and named[-1].lower() in TASKS:
        return _script_of(TASKS[named[-1].lower()]).help()
    return SCRIPT.help()


def _script_of(task: Task) -> Script:
    texts = {**_help_texts(task), **task.flag_help}
    flags = {
        flag.name: replace(flag, help=texts.get(flag.name, flag.help))
        for group in (*GROUPS.values(), task.own_flags)
        for flag in group
        if takes(task, flag) and flag.name != "task"
    }

    def take(names: Sequence[str]) -> list[Flag]:
        """Removes these flags from those that are left, so that each is shown once."""
        return [flags.pop(name) for name in names if name in flags]

    groups = {
        "Main flags": take(MAIN_FLAGS),
        f"For --task {task.name}": take([flag.name for flag in task.own_flags]),
    }
    for title in sorted(GROUPS, key=lambda title: title == "Device"):  # Few need those flags.
        groups[title] = take([flag.name for flag in GROUPS[title]])
    filled = {title: group for title, group in groups.items() if group}
    return Script(SCRIPT.name, _usage(task), filled)


def _usage(task: Task) -> str:
    command = f"python train.py --task {task.name}"
    columns = ",".join(field.upper() for field in task.fields)
    examples = task.example_flags or (
        f"--data {task.corpora[0] if task.corpora else 'FILE'}",
        f"--data table.csv --columns {columns} --maxTime 10m",
    )
    lines = [
        f"Usage: {command} [flags]",
        f"Trains a recurrent network for this task: {task.summary}.",
        "",
        "Examples:",
        *(f"  {command} {flags}" for flags in examples),
        "",
        USE_OF_DEFAULTS,
    ]
    return "\n".join(lines)


def _help_texts(task: Task) -> dict[str, str]:
    """Rewrites the help of the flags whose values or defaults differ from task to task."""
    corpora = f", or a built-in corpus: {', '.join(task.corpora)}" if task.corpora else ""
    default_task = SCRIPT.flags["task"].default
    recipes = [
        name
        for name, file in RECIPES.items()
        if SCRIPT.read_file(file).get("task", default_task) == task.name
    ]
    return {
        "data": f"A file, folder or archive{corpora}",
        "columns": f"A table's columns of the {' and the '.join(task.fields)}: by name, by number "
        "from 1, or by a dotted path into JSON (default: chosen from the header)",
        "format": f"The file format: {', '.join(['auto', *task.formats])}",
        "tokenizer": f"{', '.join(tokenizers.NAMES)} (default: {task.tokenizer})",
        "maxLength": f"Truncate texts to N tokens (default: {task.max_length})",
        "selectBy": "The validation metric that picks the best model: "
        f"{', '.join(['loss', *task.metrics])} (default: {task.select_by})",
        "recipe": "auto chooses the model and the schedule, and torch7 or none nothing"
        + (f". Or a named set of flags: {', '.join(recipes)}" if recipes else "")
        + f" (default: {task.default_recipe})",
    }
