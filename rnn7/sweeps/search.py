"""The jobs of a search, which are chosen and pruned by the results of earlier ones.

The sweep's folder lists the trials' values in search.json, and their results are in their run
folders. The study is rebuilt from those, so a killed search leaves nothing to repair.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np

from rnn7.flags.sweep import Combination, Sweep
from rnn7.flags.train_options import SCRIPT
from rnn7.storage import ranking
from rnn7.storage.run_folder import RunFolder
from rnn7.sweeps.grid import plan_run
from rnn7.sweeps.jobs import Job, JobQueue
from rnn7.sweeps.runs import read_run
from rnn7.sweeps.study import LearningCurve, Study, Trial
from rnn7.system import console, locks, outputs
from rnn7.system.errors import BadInput, Diverged, Failure

FORMAT_VERSION = 1
MAX_FAILURES = 5  # A search gives up if so many trials fail before any has validated.
# For each flag that limits a run, this has the key of steps.jsonl that counts towards it.
BUDGETS = {"maxEpoch": "epoch", "maxSteps": "step", "maxTime": "seconds"}


class SavedTrial(NamedTuple):
    values: Combination
    space: dict[str, Any]  # the lists and ranges that the values were drawn from


class Search(JobQueue):
    def __init__(self, sweep: Sweep, trials: int) -> None:
        super().__init__()
        self._sweep, self._file = sweep, sweep.folder / "search.json"
        from_files, typed = SCRIPT.read(sweep.shared_flags)
        self._study = Study(sweep, SCRIPT.values(from_files | typed)["seed"])
        self._open_trials: dict[Job, Trial] = {}
        self._contenders: set[Job] = set()  # the trials that have finished, or still may
        self._checkpoint_times: dict[Job, int] = {}
        self._has_validated = False
        self._space: dict[str, Any] = {name: sorted(texts) for name, texts in sweep.lists.items()}
        self._space |= {name: numbers._asdict() for name, numbers in sweep.ranges.items()}
        self._saved = _read_trials(self._file)

        # Trials from other ranges help if they lie in these, but only those from these count.
        for trial in self._saved:
            if self._is_in_space(trial.values):
                self._add(trial)
        drawn = sum(trial.space == self._space for trial in self._saved)
        self._trials_to_draw = max(trials - drawn, 0)
        if self.jobs:
            console.note(f"Trials: {len(self.jobs)} from before, and {self._trials_to_draw} new")

    def next_job(self) -> Job | None:
        if len(self.failed) >= MAX_FAILURES and not self._has_validated:
            if len(self._open_trials) > len(self.waiting):
                return None  # A running trial may yet show that only some values fail.
            raise Failure(f"the first {len(self.failed)} trials failed, for the reasons above")
        while self._trials_to_draw and not self.waiting:
            self._draw()
        return super().next_job()

    def should_prune(self, job: Job) -> bool:
        # Every validation saves a checkpoint, so the logs need reading only after one.
        saved_at = job.folder.last.stat().st_mtime_ns if job.folder.last.exists() else 0
        if saved_at == self._checkpoint_times.get(job, 0):
            return False
        self._checkpoint_times[job] = saved_at
        has_lost = self._open_trials[job].report(self._curve(job))
        if has_lost and len(self._contenders) > 1:  # Those that beat it may all have diverged.
            self._contenders.remove(job)
        return job not in self._contenders

    def record_end(self, job: Job, exit_code: int) -> None:
        super().record_end(job, exit_code)
        if exit_code == BadInput.exit_code and job.folder.last.exists():
            raise BadInput(
                f"{job.folder.path}: cannot continue, so new trials would not be comparable with "
                "it; fix that, or give this search another folder"
            )
        self._end(job)

    def has_failed(self) -> bool:
        """Finding the values that diverge is part of a search, so those trials are no failure."""
        exit_codes = set(self.failed.values())
        return not self._contenders or bool(exit_codes - {Diverged.exit_code})

    def _draw(self) -> None:
        combination = self._study.draw()
        if combination is None:
            console.note(f"The search ends after {len(self.jobs)} trials: no new values are left")
            self._trials_to_draw = 0
            return
        trial = SavedTrial(combination, self._space)
        self._add(trial)
        self._trials_to_draw -= 1
        self._saved.append(trial)
        _write_trials(self._file, self._saved)

    def _add(self, trial: SavedTrial) -> None:
        """Adds a trial with any results that it has. Unless it was pruned, it waits for a slot.

        A finished trial waits too, because train.py checks its data and obeys a raised limit.
        """
        job = plan_run(self._sweep, trial.values)
        self.jobs.append(job)
        self._contenders.add(job)
        self._open_trials[job] = self._study.add(trial.values)
        has_lost = self._open_trials[job].report(self._curve(job))
        # A trial from other ranges may have lost only to rivals that lie outside of these.
        verdict_stands = has_lost or trial.space == self._space
        if verdict_stands and job.folder.read_summary().get("status") == "pruned":
            self._end(job)
        else:
            self.waiting.append(job)

    def _end(self, job: Job) -> None:
        is_finished = job.folder.read_summary().get("status") == "finished"
        if not is_finished:
            self._contenders.discard(job)
        self._study.end(self._open_trials.pop(job), self._curve(job), is_finished)

    def _curve(self, job: Job) -> LearningCurve:
        curve = learning_curve(job.folder)
        self._has_validated |= len(curve.best_scores) > 0
        return curve

    def _is_in_space(self, combination: Combination) -> bool:
        lists, ranges = self._sweep.lists, self._sweep.ranges
        return (
            combination.keys() == self._space.keys()
            and all(combination[name] in values for name, values in lists.items())
            and all(numbers.includes(combination[name]) for name, numbers in ranges.items())
        )


def learning_curve(folder: RunFolder) -> LearningCurve:
    """Reads a run's scores by --selectBy, against the share of its budget that each took.

    That share means the same in runs with different batch sizes, speeds or lengths.
    """
    run = read_run(folder)
    if not run.flags:  # The run has not begun, or is to start over.
        return LearningCurve(np.empty(0), np.empty(0))
    if run.history and run.best[0] is None:
        raise BadInput(
            "--trials: a search ranks its runs on validation data, and these have none; give "
            "--validData or --validFraction, and another folder"
        )
    metric = run.summary.get("select_by", "loss")
    sign = 1 if metric == "loss" else ranking.sign(run.summary)
    limits = {key: run.flags[flag] for flag, key in BUDGETS.items() if run.flags[flag]}
    budget_used, scores = [], []
    for record in folder.read_steps():
        if ranking.is_number(record.get(f"valid_{metric}")):
            budget_used.append(max(record[key] / limit for key, limit in limits.items()))
            scores.append(sign * record[f"valid_{metric}"])
    return LearningCurve(np.array(budget_used), np.minimum.accumulate(scores))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps a second search out of the folder, where it would overwrite the list of trials."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = locks.lock_at(folder / ".search.lock")
    try:
        locks.acquire(lock, timeout=0)
    except filelock.Timeout:
        raise BadInput(
            f"{folder}: another search is running there; use --jobs or --gpus to run several "
            "trials at a time"
        ) from None
    try:
        yield
    finally:
        lock.release()


def _read_trials(file: Path) -> list[SavedTrial]:
    if not file.exists():
        return []
    try:
        content = json.loads(file.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise BadInput(f"{file}: is of a newer format; upgrade rnn7")
        return [SavedTrial(**trial) for trial in content["trials"]]
    except (ValueError, TypeError, KeyError):
        raise BadInput(
            f"{file}: is not a search's list of trials; move it, or choose another folder"
        ) from None


def _write_trials(file: Path, trials: list[SavedTrial]) -> None:
    content = {"format_version": FORMAT_VERSION, "trials": [trial._asdict() for trial in trials]}
    with outputs.replacing(file) as temporary:
        temporary.write_text(json.dumps(content) + "\n")
