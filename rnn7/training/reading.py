"""Builds a task's dataset, and tells the user what was read."""

import os
from typing import Any

from rnn7.inference import model_file
from rnn7.models.layer import BUILT_IN_CELLS, find_layer, load_plugin
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.registry import TASKS
from rnn7.tasks.settings import TaskSettings


def read_dataset(settings: TaskSettings, dry_run: bool = False) -> Dataset[Any]:
    """In a dry run the report is the result, and includes some examples."""
    if dry_run or not settings.plugin:  # Otherwise the plugin, which imports JAX, has to wait.
        load_layer(settings)
    task, name = TASKS[settings.task], settings.data.data
    for other in TASKS.values():
        if name in other.corpora and name not in task.corpora:
            raise BadInput(f"--data {name}: holds {other.data_kind}; use --task {other.name}")
    pretrained = (
        model_file.read(settings.init_from).config.preprocessor if settings.init_from else None
    )
    dataset = task.dataset(settings.data, pretrained)
    report = [f"Data: {name}", *dataset.description.notes]
    if name in task.corpora and os.path.exists(name):
        report[0] += f", the built-in corpus; for the {name} in this folder, give --data ./{name}"
    if dry_run:
        description = dataset.description
        console.say("\n".join([*report, "", *description.column_table, *description.preview]))
    else:
        console.note("\n".join(report))
    return dataset


def load_layer(settings: TaskSettings) -> None:
    """Runs any --plugin, and refuses a --cell that does not exist."""
    if settings.plugin:
        load_plugin(settings.plugin)
    if settings.architecture.cell not in BUILT_IN_CELLS:
        find_layer(settings.architecture.cell)
