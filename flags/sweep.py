"""The arguments of sweep.py."""

import csv
import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rnn7.devices import host
from rnn7.flags.train_options import SCRIPT
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.system.version import VERSION

USAGE = """\
Usage: python sweep.py FOLDER [--gpus 0,1 | --jobs N] [--trials N] NAME=VALUES... [-- flags]
Trains every combination of some flags, or searches for the best, and compares the runs.

  NAME=A,B              The values of one of train.py's flags. Within a value, write a comma as \\,
                        as in 'columns=q\\,a,a\\,q'
  NAME=LOW..HIGH        A range of numbers, with both ends. LOW..HIGH:log has a logarithmic scale.
                        Only with --trials
  --trials              Search with N runs in all: Optuna chooses their values, and stops the worst
                        early
  --gpus                Keep one run on each of these GPUs
  --jobs                Run N at a time, dividing the CPU's cores among them
  --                    Every run gets the flags that follow

Ctrl-C saves every run. The same command again skips the finished runs and resumes the others.
The best run's flags are written to FOLDER/best_flags.txt."""

LOOKS_LIKE_A_RANGE = re.compile(r"[-+]?\.?\d[^/]*\.\.[^/]*")  # A path such as ../a is no range.
SIGNIFICANT_DIGITS = 3

Combination = dict[str, str]  # the value of each flag that a sweep varies, for one run


class Range(NamedTuple):
    low: float
    high: float
    log: bool
    step: int | None  # The values are multiples of this, or any number if it is None.

    def includes(self, text: str) -> bool:
        try:
            return self.low <= float(text) <= self.high
        except ValueError:
            return False

    def as_text(self, value: float) -> str:
        """Rounds a value, so that it reads well in a folder's name, and keeps it in the range."""
        if self.step:
            rounded: float = round(value / self.step) * self.step
        else:
            width = self.high - self.low
            magnitude = math.floor(math.log10(min(abs(value), width) or width))
            rounded = round(value, SIGNIFICANT_DIGITS - 1 - magnitude)
        return str(min(max(rounded, self.low), self.high))


class Sweep(NamedTuple):
    folder: Path
    slots: list[list[str]]  # the device flags of each of the runs that train at the same time
    lists: dict[str, list[str]]  # the values to try, by flag
    ranges: dict[str, Range]
    trials: int | None  # the number of runs in a search, or None for a grid
    shared_flags: list[str]  # the arguments after --, which every run gets


def parse(arguments: Sequence[str]) -> Sweep:
    separator = arguments.index("--") if "--" in arguments else len(arguments)
    words = list(arguments[:separator])
    shared_flags = list(arguments[separator + 1 :])
    if {"-h", "--help", "--version"}.intersection(words):
        console.say(f"rnn7 {VERSION}" if "--version" in words else USAGE)
        sys.exit(0)
    if not words or not words[0] or words[0].startswith("-") or "=" in words[0]:
        raise BadInput(f"name the sweep's folder first\n{USAGE}")

    folder = Path(words.pop(0))
    slots: list[list[str]] = [[]]  # one run at a time, on the default device
    lists: dict[str, list[str]] = {}
    ranges: dict[str, Range] = {}
    trials = None
    while words:
        word = words.pop(0)
        name, equals_sign, text = word.partition("=")
        if name in ("--gpus", "--jobs", "--trials") and words and not equals_sign:
            text = words.pop(0)
        if name in ("--gpus", "--jobs"):
            slots = _slots(name, text)
        elif name == "--trials":
            trials = _count(name, text)
        elif not (re.fullmatch(r"[a-z]\w*", name) and text):
            raise BadInput(f"{word}: is not NAME=A,B; put the flags for every run after --")
        elif name in lists or name in ranges:
            raise BadInput(f"{word}: {name} is given twice; list all its values in one place")
        elif LOOKS_LIKE_A_RANGE.fullmatch(text):
            ranges[name] = _range(name, text)
        else:
            values = next(csv.reader([text], escapechar="\\"))
            lists[name] = list(dict.fromkeys(value for value in values if value))
    sweep = Sweep(folder, slots, lists, ranges, trials, shared_flags)
    _validate(sweep)
    return sweep


def _validate(sweep: Sweep) -> None:
    if not (sweep.lists or sweep.ranges) or not all(sweep.lists.values()):
        raise BadInput(f"give a flag's values, such as hiddenSize=64,128\n{USAGE}")
    shares_run_dir = any(re.match(r"--?runDir\b", word) for word in sweep.shared_flags)
    if shares_run_dir or "runDir" in sweep.lists:
        raise BadInput(f"--runDir: each run gets its own folder in {sweep.folder}; leave it out")
    if sweep.ranges and not sweep.trials:
        raise BadInput(
            f"{next(iter(sweep.ranges))}: a range needs the number of runs to try; add --trials N "
            "before any --, or list the values"
        )
    for name in ("task", "selectBy"):
        if sweep.trials and name in sweep.lists:
            raise BadInput(f"{name}: a search ranks its runs by one metric; put --{name} after --")


def _range(name: str, text: str) -> Range:
    """Parses LOW..HIGH or LOW..HIGH:log. The flag decides whether the values are whole numbers."""
    ends, _, scale = text.partition(":")
    low_text, _, high_text = ends.partition("..")
    if scale not in ("", "log") or high_text.startswith("."):
        raise BadInput(f"{name}={text}: write a range as LOW..HIGH or LOW..HIGH:log")
    low, high = _range_end(name, low_text), _range_end(name, high_text)
    if low >= high:
        raise BadInput(f"{name}={text}: the first end must be below the second")
    if scale and low <= 0:
        raise BadInput(f"{name}={text}: a logarithmic range must start above 0")
    if name == "hiddenSize":  # A bidirectional layer gives half of it to each direction.
        return Range(low + low % 2, high - high % 2, log=bool(scale), step=2)
    return Range(low, high, log=bool(scale), step=1 if isinstance(low, int) else None)


def _range_end(name: str, text: str) -> float:
    SCRIPT.read([f"--{name}={text}"])  # This refuses an unknown flag, or a value that it forbids.
    value = SCRIPT.flags[name].value(text)
    has_unit = text[-1:].isalpha()
    if has_unit or not isinstance(value, int | float):
        raise BadInput(f"{name}: takes no plain number, so it has no range; list its values")
    return value


def _count(name: str, text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,3}", text):
        raise BadInput(f"{name} {text}: must be a number from 1 to 9999")
    return int(text)


def _slots(name: str, text: str) -> list[list[str]]:
    """Turns --gpus or --jobs into the device flags of each concurrent run."""
    if name == "--jobs":
        jobs = _count(name, text)
        threads = max(host.cores() // jobs, 1)
        return [["--gpu", "-1", "--threads", str(threads)] for _ in range(jobs)]
    if not re.fullmatch(r"\d+(,\d+)*", text):
        raise BadInput(f"{name} {text}: must be GPU numbers, such as 0,1")
    return [["--gpu", number] for number in text.split(",")]
