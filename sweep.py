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
    ours = {job.folder.path for job in planned}
    if others := [each for each in ranking.folders_under(sweep.folder) if each.path not in ours]:
        console.note(f"{len(others)} other runs in {sweep.folder} are not of this sweep")
    # A run that could not start, as on changed data, may hold an earlier sweep's results.
    shown = [str(job.folder.path) for job in planned if failed.get(job) not in (2, 3)]
    if shown:
        compare.main(shown)
    if failed:
        sys.exit(1)


if __name__ == "__main__":
    errors.run(main, closed_pipe_code=141)
