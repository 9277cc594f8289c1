"""The smoothing forecast, and what backtests make of the blend and the intervals."""

import numpy as np
import pytest

from rnn7.tasks import forecast_smoothing as smoothing
from rnn7.tasks.forecast_calibration import Backtest, Blend, Intervals


def reference_smooth(values, grid, horizon):
    """Holt's damped trend method in its textbook form, for one series."""
    steps = np.flatnonzero(~np.isnan(values))
    slope = np.polyfit(steps, values[steps], 1)[0]
    forecasts, likelihoods = [], []
    for alpha, beta, phi, initial_trend in grid:
        level, trend, squared_errors = values[steps[0]], initial_trend * slope, 0
        for value in values[steps[0] + 1 :]:
            expected = level + phi * trend
            value = expected if np.isnan(value) else value
            squared_errors += (value - expected) ** 2
            new_level = alpha * value + (1 - alpha) * expected
            level, trend = new_level, beta * (new_level - level) + (1 - beta) * phi * trend
        multiples = [sum(phi**k for k in range(1, ahead + 2)) for ahead in range(horizon)]
        forecasts.append(level + trend * np.array(multiples))
        likelihoods.append(squared_errors ** (-len(steps) / 2))
    return np.average(forecasts, axis=0, weights=likelihoods)


@pytest.mark.parametrize("grid", [smoothing.THETA, smoothing.DAMPED_TREND])
def test_smoothing_a_batch_is_the_textbook_method_on_each_series(grid):
    values = np.random.RandomState(0).normal(0.3, 1, (3, 30)).cumsum(axis=1)
    values[1, :11] = values[2, [5, 6, 29]] = np.nan
    expected = [reference_smooth(row, grid, 4) for row in values]
    np.testing.assert_allclose(smoothing.smooth(values, grid, 4), expected)


@pytest.mark.parametrize("pattern", [[5, -1, -4], [5, -1, -3, -1]])
def test_a_season_is_continued_in_step_and_noise_is_not_taken_for_one(pattern):
    season = len(pattern)
    length = smoothing.steps_to_read(season)
    values = 100.0 + np.resize(pattern, length + 5)
    past = values[None, :length].copy()
    past[0, : length - 21] = np.nan
    np.testing.assert_allclose(smoothing.forecast(past, season, 5)[0], values[length:])
    noise = np.random.RandomState(0).normal(size=(200, length))
    assert np.median(abs(smoothing.seasonal_pattern(noise, season))) == 0


def test_one_value_is_its_own_forecast():
    past = np.full((1, smoothing.steps_to_read(12)), np.nan)
    past[0, -1] = 7
    assert smoothing.forecast(past, 12, 2).tolist() == [[pytest.approx(7)] * 2]


def backtest(error_sizes, num_horizons, seed=0, count=500):
    """Each candidate's error is a noise that all share, plus one of its own size."""
    random = np.random.RandomState(seed)
    truth = random.normal(size=(count, 4)) * np.sqrt([1, 2, 3, 4])
    candidates = random.normal(size=(count, 4, 4)) * error_sizes
    return Backtest(candidates, truth, np.ones_like(truth), np.ones((count, 1)), num_horizons)


def test_the_blend_follows_the_validation_backtest_as_far_as_it_is_long():
    def network_weight(network_error, num_horizons):
        # The network has memorised the training data, which must count for nothing.
        train = backtest([0, 3, 9, 9], 50)
        blend = Blend.fit(train, backtest([network_error, 3, 9, 9], num_horizons, seed=1))
        assert sum(blend) == pytest.approx(1) and min(blend) >= 0
        return blend.network

    assert network_weight(0, 50) > 0.85 > network_weight(0, 1) > 0.5
    assert network_weight(30, 50) < 0.05


def test_on_a_random_walk_the_network_gets_little_unless_it_is_clearly_better():
    train = backtest([0, 0.3, 0, 1], 50)
    assert Blend.fit(train, backtest([0.1, 0.3, 0, 1], 10, seed=1)).network < 0.2
    valid = backtest([0, 0.3, 0, 1], 10, seed=1)
    valid.candidates[..., 0] = valid.truth / 2
    assert Blend.fit(train, valid).network > 0.7


def test_intervals_are_those_of_the_errors_at_each_step_and_any_level():
    train, valid = (backtest(0, 1000, seed, count=5000) for seed in (0, 1))
    intervals = Intervals.fit(Blend(network=1), train, valid)
    for level, deviations in {20: 0.2533, 80: 1.2816, 85: 1.4395, 99.9: 3.2905}.items():
        expected = deviations * np.sqrt([1, 2, 3, 4])
        np.testing.assert_allclose(intervals.factors(level), expected, rtol=0.05)
