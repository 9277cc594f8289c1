"""Trains a grid of runs, or searches for the best flags. `python sweep.py --help` says how."""

import sys

from rnn7.commands import compare
from rnn7.flags import sweep as sweep_flags
from rnn7.storage import ranking
from rnn7.sweeps import grid, jobs, search
from rnn7.sweeps.runs import write_best_flags
from rnn7.system import console, errors


def main(arguments: list[str]) -> None:
    sweep = sweep_flags.parse(arguments)
    if sweep.trials:
        with search.locked(sweep.folder):
            _run(sweep, search.Search(sweep, sweep.trials))
    else:
        _run(sweep, jobs.JobQueue(grid.plan(sweep)))


def _run(sweep: sweep_flags.Sweep, queue: jobs.JobQueue) -> None:
    try:
        jobs.run_all(queue, sweep.slots)
    except errors.Interrupted:
        write_best_flags(queue.folders_with_results(), sweep.folder)
        raise
    paths = {job.folder.path for job in queue.jobs}
    others = [folder for folder in ranking.folders_under(sweep.folder) if folder.path not in paths]
    if others:
        console.note(f"{len(others)} other runs in {sweep.folder} are not part of this sweep")

    folders = queue.folders_with_results()
    write_best_flags(folders, sweep.folder)
    if folders:
        compare.main([str(folder.path) for folder in folders])
    if queue.has_failed():
        sys.exit(1)


if __name__ == "__main__":
    errors.run(main, closed_pipe_code=141)
