"""The installed `rnn7` command. It runs a script just as `python train.py` would."""

import runpy
import sys
from pathlib import Path

from system import errors
from system.version import VERSION

SCRIPTS = ("train", "eval", "device_query", "compare", "sweep")
USAGE = f"Usage: rnn7 {{{','.join(SCRIPTS)}}} [flags], or rnn7 --version\nEach has its own --help."


def main() -> None:
    command = sys.argv.pop(1) if len(sys.argv) > 1 else ""
    if command not in SCRIPTS:
        answer = {"--help": USAGE, "-h": USAGE, "--version": f"rnn7 {VERSION}"}.get(command)
        print(answer or USAGE, file=sys.stdout if answer else sys.stderr)
        sys.exit(0 if answer else 2)
    here = Path(__file__).parent.parent
    sys.path.insert(0, str(here))  # so that `data` and `models` are ours, in any folder
    try:
        runpy.run_path(str(here / f"{command}.py"), run_name="__main__")
    except ModuleNotFoundError as error:  # as after `pip install --no-deps`
        errors.exit_with(error)
