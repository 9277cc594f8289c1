"""The sources of train.py's flags, in order of priority, and how they combine."""

import os
from collections.abc import Mapping
from enum import IntEnum, auto
from typing import NamedTuple

from rnn7.data.sources import DOWNLOADS, IN_MEMORY
from rnn7.flags import device
from rnn7.flags.kinds import Given, path
from rnn7.flags.train_options import SCRIPT, TORCH7_SATURATE_EPOCH
from rnn7.tasks.base import Task
from rnn7.tasks.registry import TASKS

DATA_FLAGS = ("data", "validData", "testData")
DECAY_ENDS = ("saturateEpoch", "saturateStep", "saturateTime")  # three ways to end the decay


class Source(IntEnum):
    """Where a flag's value comes from. Each source overrides those listed before it."""

    DEFAULT = auto()
    TASK_DEFAULT = auto()
    AUTO_RECIPE = auto()
    INIT_MODEL = auto()  # the model that --initFrom names
    RESUMED_RUN = auto()
    NAMED_RECIPE = auto()
    FLAG_FILE = auto()
    COMMAND_LINE = auto()


Sources = Mapping[Source, Given]  # `resolve` adds the two kinds of default


class Resolved(NamedTuple):
    """The winning value of each flag, and its source. Constant defaults are left out."""

    flags: Given
    source_of: dict[str, Source]

    def above(self, source: Source) -> Given:
        """Returns the flags that were set by a source of higher priority than this one."""
        return {name: text for name, text in self.flags.items() if self.source_of[name] > source}


def resolve(sources: Sources) -> Resolved:
    """Goes from the highest priority down, because the defaults depend on the other flags."""
    flags: Given = {}
    source_of: dict[str, Source] = {}
    for source in reversed(Source):
        if source is Source.DEFAULT:
            offered = _dependent_defaults(flags)
        elif source is Source.TASK_DEFAULT:
            offered = _task_defaults(flags)
        elif source is Source.AUTO_RECIPE:  # It has fitted its choices to the other flags already.
            offered = sources.get(source, {})
        else:
            offered = without_displaced(sources.get(source, {}), flags)
        for name, text in offered.items():
            if name not in flags:
                flags[name] = text
                source_of[name] = source
    return Resolved(flags, source_of)


def without_displaced(lower: Given, higher: Given) -> Given:
    """Drops a lower source's device and end of decay, if a higher source chooses another kind."""
    displaced = device.displaced_by(higher)
    adds_decay_end = any(name in higher and name not in lower for name in DECAY_ENDS)
    if adds_decay_end or "saturateEpoch" in higher:
        displaced += (*DECAY_ENDS, "saturateAims")
    return {name: text for name, text in lower.items() if name not in displaced}


def completed(given: Given) -> Given:
    """Adds the defaults that depend on other flags, and makes the paths absolute."""
    flags = resolve({Source.COMMAND_LINE: given}).flags
    for name in (*DATA_FLAGS, "initFrom", "vectors"):
        if name in flags and _is_path(name, str(flags[name])):
            flags[name] = os.path.abspath(path(str(flags[name])))
    return flags


def task_of(given: Given) -> Task:
    flag = SCRIPT.flags["task"]
    return TASKS[flag.value(given.get("task", flag.default))]


def _is_path(name: str, text: str) -> bool:
    """Tells a path from the name of a built-in corpus, of data in memory or of a hub model."""
    if name == "initFrom":
        return True
    if name == "vectors":
        return os.path.exists(path(text))
    if text in DOWNLOADS:
        return os.path.exists(text)
    return text not in ("demo", *IN_MEMORY.values())


def _task_defaults(flags: Given) -> Given:
    defaults = task_of(flags).defaults()
    if "initFrom" in flags:  # The model brings its tokenizer, which may be one with no name.
        defaults.pop("tokenizer", None)
    return defaults


def _dependent_defaults(flags: Given) -> Given:
    defaults: Given = {
        "embeddingSize": str(flags.get("hiddenSize", SCRIPT.flags["hiddenSize"].default)),
        "validFraction": "0" if flags.get("data") == "demo" else "0.05",
    }
    if "saturateTime" not in flags:
        defaults["saturateEpoch"] = str(TORCH7_SATURATE_EPOCH)
    return defaults
