"""Every task, by name. The first is the default."""

from rnn7.tasks.base import Task
from rnn7.tasks.dialog import Dialog
from rnn7.tasks.forecast import Forecast
from rnn7.tasks.lm import LanguageModel, Lines
from rnn7.tasks.pooled import Classify, Regress
from rnn7.tasks.signal import Signal
from rnn7.tasks.tag import Tag

TASK_TYPES = (Dialog, LanguageModel, Lines, Classify, Regress, Tag, Forecast, Signal)
TASKS: dict[str, Task] = {task_type.name: task_type() for task_type in TASK_TYPES}
