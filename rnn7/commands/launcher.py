"""The installed `rnn7` command. `rnn7 train` runs the script that `python train.py` runs."""

import runpy
import sys

from rnn7.system import errors
from rnn7.system.version import VERSION

SCRIPTS = ("train", "eval", "device_query", "compare", "sweep")
USAGE = f"Usage: rnn7 {{{','.join(SCRIPTS)}}} [flags], or rnn7 --version\nEach has its own --help."


def main() -> None:
    command = sys.argv.pop(1) if len(sys.argv) > 1 else ""
    if command in SCRIPTS:
        try:
            runpy.run_module(f"rnn7.commands.{command}", run_name="__main__")
        except ModuleNotFoundError as error:  # This follows `pip install --no-deps`.
            errors.exit_with(error)
    elif command in ("--help", "-h"):
        print(USAGE)
    elif command == "--version":
        print(f"rnn7 {VERSION}")
    else:
        print(USAGE, file=sys.stderr)
        sys.exit(2)
