"""Every task, by name. The first is the default."""

from tasks import dialog, lm
from tasks.task import Task

TASKS: dict[str, Task] = {task.name: task for task in (dialog.Dialog(), lm.LanguageModel())}
