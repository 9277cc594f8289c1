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
  --jobs                Run N at a time, and share out the CPU's cores

Ctrl-C saves every run. The same command again skips the finished and resumes the others."""


class Sweep(NamedTuple):
    folder: Path
    slots: list[list[str]]  # the device flags of each run that may be under way at once
    axes: dict[str, list[str]]
    fixed: list[str]


def parse(arguments: Sequence[str]) -> Sweep:
    split = [*arguments, "--"].index("--")
    own, fixed = list(arguments[:split]), list(arguments[split + 1 :])
    if {"-h", "--help", "--version"}.intersection(own):
        console.say(f"rnn7 {VERSION}" if "--version" in own else USAGE)
        sys.exit(0)
    if not own or not own[0] or own[0].startswith("-") or "=" in own[0]:
        raise BadInput(f"name the sweep's folder first\n{USAGE}")
    folder, slots, axes = Path(own.pop(0)), [list[str]()], {}
    while own:
        name, equals, text = (word := own.pop(0)).partition("=")
        if name in ("--gpus", "--jobs"):
            slots = _slots(name, text if equals or not own else own.pop(0))
        elif not (re.fullmatch(r"[a-z]\w*", name) and text):
            raise BadInput(f"{word}: is not NAME=A,B; put the flags for every run after --")
        elif name in axes:
            raise BadInput(f"{word}: {name} is given twice; list all its values in one place")
        else:
            axes[name] = list(
                dict.fromkeys(filter(None, next(csv.reader([text], escapechar="\\"))))
            )
    if not (axes and all(axes.values())):
        raise BadInput(f"give a flag's values, such as hiddenSize=64,128\n{USAGE}")
    if "runDir" in axes or any(re.match(r"--?runDir\b", each) for each in fixed):
        raise BadInput(f"--runDir: each run gets a folder of its own in {folder}; leave it out")
    return Sweep(folder, slots, axes, fixed)


def _slots(name: str, text: str) -> list[list[str]]:
    if name == "--gpus" and re.fullmatch(r"\d+(,\d+)*", text):
        return [["--gpu", each] for each in text.split(",")]
    if name == "--jobs" and re.fullmatch(r"[1-9]\d{0,3}", text):
        return [["--gpu", "-1", "--threads", str(max(host.cores() // int(text), 1))]] * int(text)
    example = "GPUs' numbers, such as 0,1" if name == "--gpus" else "a number from 1"
    raise BadInput(f"{name} {text}: must be {example}")
