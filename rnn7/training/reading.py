"""Reads a task's data, and tells the user what it found."""

import os

from rnn7.data.corpus import Dataset
from rnn7.inference import model_file
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.tasks.registry import TASKS
from rnn7.tasks.settings import TaskSettings


def read_dataset(settings: TaskSettings, dry_run: bool = False) -> Dataset:
    """In a dry run the report is the result, and has examples."""
    task, name = TASKS[settings.task], settings.data.data
    for other in TASKS.values():
        if name in other.corpora and name not in task.corpora:
            raise BadInput(f"--data {name}: holds {other.data_kind}; use --task {other.name}")
    known = model_file.read(settings.init_from).config.codec if settings.init_from else None
    task.check_reading(settings.data.reading())
    corpus = task.dataset(settings.data, known)
    report = [f"Data: {name}", *corpus.notes]
    if name in task.corpora and os.path.exists(name):
        report[0] += f", the built-in corpus; for the {name} in this folder, give --data ./{name}"
    if dry_run:
        console.say("\n".join([*report, "", *corpus.examples]))
    else:
        console.note("\n".join(report))
    return corpus
