"""Reads a task's data, and tells the user what it found."""

import os

import console
from data.corpus import Corpus
from data.readers.reading import Reading
from data.settings import FIRST_RELEASE
from errors import BadInput
from tasks import model_file
from tasks.registry import TASKS
from tasks.settings import TaskSettings
from tasks.task import Task


def read(settings: TaskSettings, dry_run: bool = False) -> Corpus:
    """In a dry run the report is the result, and has examples."""
    task, name = TASKS[settings.task], settings.data.data
    for other in TASKS.values():
        if name in other.corpora and name not in task.corpora:
            raise BadInput(f"--data {name}: holds {other.data_kind}; use --task {other.name}")
    known = model_file.read(settings.init_from).config.vocabulary if settings.init_from else None
    if settings.data.format == FIRST_RELEASE:
        from released.formats import corpus as first_release

        corpus = first_release.read(settings.data, known, task.has_encoder)
    else:
        check_reading(task, settings.data.reading())
        corpus = task.read(settings.data, known)
    report = [f"Data: {name}", *corpus.notes]
    if name in task.corpora and os.path.exists(name):
        report[0] += f", the built-in corpus; for the {name} in this folder, give --data ./{name}"
    if dry_run:
        console.say("\n".join([*report, "", *corpus.examples]))
    else:
        console.note("\n".join(report))
    return corpus


def check_reading(task: Task, reading: Reading) -> None:
    """Refuses the flags that cannot apply to this task's files."""
    if reading.format not in ("auto", *task.formats):
        formats = ", ".join(task.formats)
        raise BadInput(f"--format {reading.format}: --task {task.name} takes one of {formats}")
    if reading.columns and len(reading.columns) != len(task.fields):
        wanted = " and the ".join(task.fields)
        raise BadInput(f"--columns {','.join(reading.columns)}: must name the {wanted}")
    for name, value in (("languages", reading.languages), ("replyAs", reading.reply_as)):
        if value and name not in task.flags:
            raise BadInput(f"--{name}: has no effect with --task {task.name}; leave it out")
    if reading.languages and reading.format not in ("auto", "parallel"):
        raise BadInput(f"--languages: is for parallel text, not --format {reading.format}")
