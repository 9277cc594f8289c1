"""An Optuna study in memory, whose sampler chooses a search's values and whose pruner ends runs."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from rnn7.flags.sweep import Combination, Range, Sweep
from rnn7.system import errors

# Successive halving: a trial goes on past a rung only if it is in the best third of those there.
REDUCTION_FACTOR = 3
RUNGS = (1, 3)  # These are ninths of a trial's budget.
WHOLE_BUDGET = 9
RANDOM_TRIALS = 5  # The sampler needs so many results before it can learn from them.
MAX_DRAWS = 300  # After so many repeats, every combination is taken to have been tried.


class LearningCurve(NamedTuple):
    """A trial's validations so far."""

    budget_used: np.ndarray  # from 0 at the start to 1 at the limit that ends the run
    best_scores: np.ndarray  # the best score up to then, with a sign that makes lower better


class Trial:
    """Optuna's view of one run."""

    def __init__(self, trial: Any) -> None:
        self.optuna_trial = trial
        self._rungs_ahead = list(RUNGS)

    def report(self, curve: LearningCurve) -> bool:
        """Reports the rungs that the run has newly passed, and returns whether to prune it.

        Runs validate at different points, so the score at a rung is interpolated.
        """
        budget_used = curve.budget_used.max(initial=0)
        has_lost = False
        while self._rungs_ahead and self._rungs_ahead[0] / WHOLE_BUDGET <= budget_used:
            rung = self._rungs_ahead.pop(0)
            score = np.interp(rung / WHOLE_BUDGET, curve.budget_used, curve.best_scores)
            self.optuna_trial.report(float(score), rung)
            has_lost |= self.optuna_trial.should_prune()
        return has_lost and budget_used < 1


class Study:
    def __init__(self, sweep: Sweep, seed: int) -> None:
        self._optuna = optuna = errors.import_extra("optuna", "search", "--trials")
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        pruner = optuna.pruners.SuccessiveHalvingPruner(
            min_resource=RUNGS[0], reduction_factor=REDUCTION_FACTOR
        )
        self._study = optuna.create_study(direction="minimize", pruner=pruner)
        self._ranges, self._seed = sweep.ranges, seed
        self._tried: list[Combination] = []
        self._distributions = {
            name: self._distribution(numbers) for name, numbers in sweep.ranges.items()
        }
        for name, values in sweep.lists.items():
            self._distributions[name] = optuna.distributions.CategoricalDistribution(values)

    def draw(self) -> Combination | None:
        """Returns values that no trial has had, or None if there seem to be none."""
        # A seed for each trial makes a resumed search draw what an uninterrupted one would.
        seed = zlib.crc32(f"{self._seed} {len(self._tried)}".encode())
        samplers = self._optuna.samplers
        self._study.sampler = samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        random_sampler = samplers.RandomSampler(seed)
        for _ in range(MAX_DRAWS):
            proposal = self._study.ask(self._distributions)
            # The values get rounded, so `add` makes the real trial, and the study ignores this one.
            self._study.tell(proposal, state=self._optuna.trial.TrialState.FAIL)
            combination = {
                name: self._ranges[name].as_text(value) if name in self._ranges else value
                for name, value in proposal.params.items()
            }
            if combination not in self._tried:
                return combination
            self._study.sampler = random_sampler  # The other one would repeat its favourite.
        return None

    def add(self, combination: Combination) -> Trial:
        self._tried.append(combination)
        self._study.enqueue_trial(
            {
                name: float(text) if name in self._ranges else text
                for name, text in combination.items()
            }
        )
        return Trial(self._study.ask(self._distributions))

    def end(self, trial: Trial, curve: LearningCurve, is_finished: bool) -> None:
        """Records a trial's result. The sampler ranks an unfinished one by how far it came."""
        trial.report(curve)
        if is_finished and len(curve.best_scores):
            self._study.tell(trial.optuna_trial, float(curve.best_scores[-1]))
        else:
            self._study.tell(trial.optuna_trial, state=self._optuna.trial.TrialState.PRUNED)

    def _distribution(self, numbers: Range) -> Any:
        distributions = self._optuna.distributions
        kind = distributions.IntDistribution if numbers.step else distributions.FloatDistribution
        return kind(numbers.low, numbers.high, log=numbers.log)
