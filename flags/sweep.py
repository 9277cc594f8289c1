"""The arguments of sweep.py."""

import csv
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rnn7.devices import host
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.system.version import VERSION

USAGE = """\
Usage: python sweep.py FOLDER [--gpus 0,1 | --jobs N] NAME=A,B... [-- flags for every run]
Trains every combination of some flags, several at a time, and compares the runs.

  NAME=A,B              The values of one of train.py's flags. Within a value, write a comma as \\,
                        as in 'columns=q\\,a,a\\,q'
  --gpus                Keep one run on each of these GPUs
  --jobs                Run N at a time, dividing the CPU's cores among them

Ctrl-C saves every run. The same command again skips the finished runs and resumes the others."""


class Sweep(NamedTuple):
    folder: Path
    slots: list[list[str]]  # the device flags of each of the runs that train at the same time
    axes: dict[str, list[str]]  # the values to try, by flag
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
    axes: dict[str, list[str]] = {}
    while words:
        word = words.pop(0)
        name, equals_sign, text = word.partition("=")
        if name in ("--gpus", "--jobs"):
            if words and not equals_sign:
                text = words.pop(0)
            slots = _slots(name, text)
        elif not (re.fullmatch(r"[a-z]\w*", name) and text):
            raise BadInput(f"{word}: is not NAME=A,B; put the flags for every run after --")
        elif name in axes:
            raise BadInput(f"{word}: {name} is given twice; list all its values in one place")
        else:
            values = next(csv.reader([text], escapechar="\\"))
            axes[name] = list(dict.fromkeys(value for value in values if value))
    if not (axes and all(axes.values())):
        raise BadInput(f"give a flag's values, such as hiddenSize=64,128\n{USAGE}")
    if "runDir" in axes or any(re.match(r"--?runDir\b", word) for word in shared_flags):
        raise BadInput(f"--runDir: each run gets a folder of its own in {folder}; leave it out")
    return Sweep(folder, slots, axes, shared_flags)


def _slots(name: str, text: str) -> list[list[str]]:
    """Turns --gpus or --jobs into the device flags of each concurrent run."""
    if name == "--gpus" and re.fullmatch(r"\d+(,\d+)*", text):
        return [["--gpu", number] for number in text.split(",")]
    if name == "--jobs" and re.fullmatch(r"[1-9]\d{0,3}", text):
        threads = max(host.cores() // int(text), 1)
        return [["--gpu", "-1", "--threads", str(threads)] for _ in range(int(text))]
    example = "GPU numbers, such as 0,1" if name == "--gpus" else "a number from 1"
    raise BadInput(f"{name} {text}: must be {example}")
