"""Every task, by name. The first is the default."""

from tasks.base import Task
from tasks.classify import Classify
from tasks.dialog import Dialog
from tasks.forecast import Forecast
from tasks.lines import Lines
from tasks.lm import LanguageModel
from tasks.regress import Regress
from tasks.tag import Tag

TASKS: dict[str, Task] = {
    task.name: task
    for task in (Dialog(), LanguageModel(), Lines(), Classify(), Regress(), Tag(), Forecast())
}
