"""The installed `rnn7` command. It runs a script just as `python train.py` would."""

import runpy
import sys
from pathlib import Path

SCRIPTS = ("train", "eval", "device_query", "compare")
USAGE = f"Usage: rnn7 {{{','.join(SCRIPTS)}}} [flags]\nEach has its own --help."


def main() -> None:
    command = sys.argv.pop(1) if len(sys.argv) > 1 else ""
    if command not in SCRIPTS:
        asked = command in ("--help", "-h")
        print(USAGE, file=sys.stdout if asked else sys.stderr)
        sys.exit(0 if asked else 2)
    here = Path(__file__).parent
    sys.path.insert(0, str(here))  # so that `data` and `models` are ours, in any folder
    runpy.run_path(str(here / f"{command}.py"), run_name="__main__")
