"""Reads a task's data, and tells the user what it found."""

import os

import console
from data.corpus import Corpus
from errors import BadInput
from tasks import model_file
from tasks.registry import TASKS
from tasks.settings import TaskSettings


def read(settings: TaskSettings, dry_run: bool = False) -> Corpus:
    """In a dry run the report is the result, and has examples."""
    task, name = TASKS[settings.task], settings.data.data
    for other in TASKS.values():
        if name in other.corpora and name not in task.corpora:
            raise BadInput(f"--data {name}: holds {other.data_kind}; use --task {other.name}")
    known = model_file.read(settings.init_from).config.vocabulary if settings.init_from else None
    corpus = task.read(settings.data, known)
    report = [f"Data: {name}", *corpus.notes]
    if name in task.corpora and os.path.exists(name):
        report[0] += f", the built-in corpus; for the {name} in this folder, give --data ./{name}"
    if dry_run:
        console.say("\n".join([*report, "", *corpus.examples]))
    else:
        console.note("\n".join(report))
    return corpus
