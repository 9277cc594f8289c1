"""Trains every combination of some flags. `python sweep.py --help` says how."""

import sys

from rnn7.commands import compare
from rnn7.flags import sweep as sweep_flags
from rnn7.storage import ranking
from rnn7.sweeps import grid, jobs
from rnn7.system import console, errors


def main(arguments: list[str]) -> None:
    sweep = sweep_flags.parse(arguments)
    planned = grid.plan(sweep)
    failed = jobs.run_all(planned, sweep.slots)
    paths = {job.folder.path for job in planned}
    others = [folder for folder in ranking.folders_under(sweep.folder) if folder.path not in paths]
    if others:
        console.note(f"{len(others)} other runs in {sweep.folder} are not part of this sweep")

    # A run that could not start, as on changed data, may hold an earlier sweep's results.
    could_not_start = (errors.BadInput.exit_code, errors.Unavailable.exit_code)
    shown = [str(job.folder.path) for job in planned if failed.get(job) not in could_not_start]
    if shown:
        compare.main(shown)
    if failed:
        sys.exit(1)


if __name__ == "__main__":
    errors.run(main, closed_pipe_code=141)
