"""What backtests decide about a forecast: how it blends the network with simple methods, and how
wide its intervals are. A backtest is a set of forecasts from earlier origins, with the truth.

The network has seen the training data, so only the validation backtest can judge it. That one is
often short, so every estimate here is shrunk towards what the long training backtest says.
"""

import itertools
import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

# A blend's likelihood is its mean error to the power of -EVIDENCE * sqrt(horizons in the backtest).
EVIDENCE = 10
# The final model learns the validation data too, so even many series do not settle its weight.
MAX_NETWORK_HORIZONS = 64
SIMPLE_PRIOR_STRENGTH, NETWORK_PRIOR_STRENGTH = 6, 12
RANDOM_WALK = (
    0.96  # Series are taken for random walks if no blend's error is under naive's by this.
)
SIMPLE_STEPS, NETWORK_STEPS = 8, 10  # The weights that are tried are multiples of one over these.

TABULATED_LEVELS = (50, 80, 90, 95, 99)
TRAINING_HORIZONS = 8  # For the intervals, the training backtest counts as so many horizons.
OUTLIER_QUANTILE = 0.95
SHORT_BACKTEST_MARGIN = 0.15  # Intervals are widened by up to this, the less validation there is.
DIGITS = 4


class Backtest(NamedTuple):
    """Its arrays are in the scale in which the network learns, and NaN where nothing is scored."""

    candidates: np.ndarray  # [N, horizon, 4]: the forecasts, in the order of `Blend`.
    truth: np.ndarray  # [N, horizon]
    spreads: np.ndarray  # [N, horizon]: how large each error was expected to be, up to a factor.
    units: np.ndarray  # [N, 1]: the naive error of the series, which makes series comparable.
    num_horizons: float  # So many forecasts would cover its rows with no overlap.

    def mean_errors(self, blends: np.ndarray) -> np.ndarray:
        """Returns the mean absolute error of each of the blends [K, 4]."""
        errors = (self.candidates - self.truth[..., None]) / self.units[..., None]
        errors = errors[~np.isnan(self.truth)]
        return np.array([abs(errors @ weights).mean() for weights in blends]) + np.finfo(float).tiny


class Blend(NamedTuple):
    """The weights of a forecast's candidates, which add up to 1."""

    network: float = 0
    smoothing: float = 0
    naive: float = 0
    seasonal_naive: float = 0

    @classmethod
    def fit(cls, train: Backtest, valid: Backtest) -> Self:
        """Blends the simple methods by both backtests, and then that blend with the network.

        The network is expected to deserve half the weight, but none on a random walk, where all
        that it can learn is a drift that will not last.
        """
        counts = itertools.product(range(SIMPLE_STEPS + 1), repeat=3)
        blends = np.array([(0, *row) for row in counts if sum(row) == SIMPLE_STEPS]) / SIMPLE_STEPS
        both = train.mean_errors(blends), valid.mean_errors(blends)
        errors = np.mean([errors / errors.mean() for errors in both], axis=0)
        naive_error = errors[(blends == NAIVE_ALONE).all(axis=1)].item()
        is_random_walk = errors.min() > RANDOM_WALK * naive_error
        distances = ((blends - (NAIVE_ALONE if is_random_walk else SMOOTHING_ALONE)) ** 2).sum(1)
        horizons = train.num_horizons + valid.num_horizons
        simple = _posterior(errors, horizons, SIMPLE_PRIOR_STRENGTH * distances) @ blends

        shares = np.linspace(0, 1, NETWORK_STEPS + 1)
        blends = np.outer(shares, NETWORK_ALONE) + np.outer(1 - shares, simple)
        distances = (shares - (0 if is_random_walk else 0.5)) ** 2
        horizons = min(valid.num_horizons, MAX_NETWORK_HORIZONS)
        chances = _posterior(
            valid.mean_errors(blends), horizons, NETWORK_PRIOR_STRENGTH * distances
        )
        return cls(*(chances @ blends).tolist())

    def __str__(self) -> str:
        return ", ".join(
            f"{weight:.0%} {name.replace('_', ' ')}"
            for name, weight in self._asdict().items()
            if round(100 * weight)
        )


NETWORK_ALONE, SMOOTHING_ALONE, NAIVE_ALONE = Blend(network=1), Blend(smoothing=1), Blend(naive=1)


class Intervals(NamedTuple):
    """An interval reaches as far as its window's spread, times one factor from each of these."""

    by_step: Sequence[float]  # These never fall, so intervals widen with the horizon.
    by_level: Sequence[float]  # There is one for each of `TABULATED_LEVELS`.

    @classmethod
    def fit(cls, blend: Blend, train: Backtest, valid: Backtest) -> Self:
        train_errors, valid_errors = (
            abs(backtest.candidates @ blend - backtest.truth) / backtest.spreads
            for backtest in (train, valid)
        )
        trust = valid.num_horizons / (valid.num_horizons + TRAINING_HORIZONS)
        train_means = _means_by_step(train_errors, np.zeros(train_errors.shape[1]))
        means = (1 - trust) * train_means + trust * _means_by_step(valid_errors, train_means)
        by_step = np.maximum.accumulate(means) + np.finfo(np.float32).tiny

        train_quantiles, valid_quantiles = (
            np.nanpercentile(errors / by_step, TABULATED_LEVELS)
            for errors in (train_errors, valid_errors)
        )
        by_level = (1 - trust) * train_quantiles + trust * valid_quantiles
        by_level *= 1 + SHORT_BACKTEST_MARGIN / math.sqrt(1 + valid.num_horizons)
        # A short backtest has not seen the rarest errors, so the tail is at least a normal one.
        tail = normal_reach(TABULATED_LEVELS[-1]) / normal_reach(TABULATED_LEVELS[-2])
        by_level[-1] = max(by_level[-1], tail * by_level[-2])
        return cls(_rounded(by_step), _rounded(by_level))

    def factors(self, level: float) -> np.ndarray:
        """Returns one for each step. Between and beyond the tabulated levels, errors are normal."""
        reach, reaches = normal_reach(level), [normal_reach(known) for known in TABULATED_LEVELS]
        nearest = np.clip(reach, reaches[0], reaches[-1])
        factor = np.interp(nearest, reaches, self.by_level) * reach / nearest
        return factor * np.array(self.by_step)


def normal_reach(level: float) -> float:
    """Returns the standard deviations around its mean that hold `level` percent of a normal."""
    return NormalDist().inv_cdf(0.5 + level / 200)


def _posterior(errors: np.ndarray, num_horizons: float, penalties: np.ndarray) -> np.ndarray:
    """Gives each blend a probability. Their mean is steadier than the one with the least error."""
    scores = -EVIDENCE * math.sqrt(num_horizons) * np.log(errors) - penalties
    chances = np.exp(scores - scores.max())
    return chances / chances.sum()


def _means_by_step(errors: np.ndarray, defaults: np.ndarray) -> np.ndarray:
    """Caps the outliers of each step, and takes the default for a step with no errors."""
    means = defaults.copy()
    for step, column in enumerate(errors.T):
        present = column[~np.isnan(column)]
        if len(present):
            means[step] = np.minimum(present, np.quantile(present, OUTLIER_QUANTILE)).mean()
    return means


def _rounded(numbers: np.ndarray) -> list[float]:
    return [float(f"{number:.{DIGITS}g}") for number in numbers]
