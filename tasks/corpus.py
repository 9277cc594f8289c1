"""Reads a task's data, and tells the user what it found."""

import console
from data.corpus import Corpus
from data.dialog import read_dialogs
from data.text import read_text
from errors import BadInput
from tasks import model_file
from tasks.settings import TaskSettings


def read(settings: TaskSettings, dry_run: bool = False) -> Corpus:
    """In a dry run the report is the result, and has examples."""
    if settings.task == "lm" and settings.data.data in ("demo", "cornell"):
        raise BadInput(f"--data {settings.data.data}: holds dialogs; use --task dialog")
    if settings.task == "dialog" and settings.data.data in ("ptb", "tinyshakespeare"):
        raise BadInput(f"--data {settings.data.data}: is running text; use --task lm")
    known = (
        model_file.read(settings.init_from).description.vocabulary if settings.init_from else None
    )
    corpus = (read_dialogs if settings.task == "dialog" else read_text)(settings.data, known)
    report = [f"Data: {settings.data.data}", *corpus.notes]
    if dry_run:
        console.say("\n".join([*report, "", *corpus.examples]))
    else:
        console.note("\n".join(report))
    return corpus
