"""Exponential smoothing, fitted afresh to the past of each window, so that it stores nothing.

The forecast is the mean of the Theta method and a damped trend, on seasonally adjusted values. No
optimizer runs: each method tries a grid of parameters on all windows at once, and averages their
forecasts by their likelihood. A missing value is NaN, and is skipped.
"""

import itertools
from typing import NamedTuple

import numpy as np

SMOOTHED_STEPS, SEASONS = 160, 8  # The level and the season are estimated from at most so many.
SEASON_DECAY = 0.7  # Each season counts so much less than the one after it.
SEASON_SHRINKAGE = 1.3  # A pattern is dropped if its variance is under so many times its noise.
MIN_PRESENT_SHARE = 0.9  # A moving average needs this share of its values.
TINY = 1e-300


class Parameters(NamedTuple):
    alpha: float  # The level takes this share of each error,
    beta: float  # and the trend takes this share of what the level takes.
    phi: float  # The trend is damped by this factor at each step.
    initial_trend: float  # This is a share of the slope of a line through all values.


# The Theta method is simple exponential smoothing with a drift of half the slope.
THETA = [Parameters(alpha, 0, 1, 0.5) for alpha in (0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1)]
DAMPED_TREND = [
    Parameters(alpha, beta, phi, 1)
    for alpha, beta, phi in itertools.product(
        (0.1, 0.3, 0.6, 1), (0.01, 0.1, 0.3, 0.7), (0.8, 0.97)
    )
]


def steps_to_read(season: int) -> int:
    """Returns the length of the past that `forecast` takes, which is a whole number of seasons."""
    return season * max(SEASONS, -(-SMOOTHED_STEPS // season))


def forecast(past: np.ndarray, season: int, horizon: int) -> np.ndarray:
    """Forecasts [B, horizon] from the past [B, steps_to_read(season)]."""
    pattern = seasonal_pattern(past, season)
    adjusted = (past - np.tile(pattern, past.shape[1] // season))[:, -SMOOTHED_STEPS:]
    theta, damped = (smooth(adjusted, grid, horizon) for grid in (THETA, DAMPED_TREND))
    return (theta + damped) / 2 + pattern[:, np.arange(horizon) % season]


def seasonal_pattern(past: np.ndarray, season: int) -> np.ndarray:
    """Returns [B, season] by classical decomposition, shrunk as far as noise could explain it."""
    if season == 1:
        return np.zeros((len(past), 1))
    detrended = (past - _moving_average(past, season)).reshape(len(past), -1, season)
    is_present = ~np.isnan(detrended)
    ages = np.arange(detrended.shape[1])[::-1, None]
    weights = is_present * SEASON_DECAY**ages
    pattern = weighted_mean(detrended, weights)[:, 0]
    pattern -= pattern.mean(axis=1, keepdims=True)

    residuals = detrended - weighted_mean(detrended)
    degrees_of_freedom = (is_present.sum(axis=1) - 1).clip(0).sum(axis=1)
    variance = np.nansum(residuals**2, axis=(1, 2)) / degrees_of_freedom.clip(1)
    shares = weights / (weights.sum(axis=1, keepdims=True) + TINY)
    noise = SEASON_SHRINKAGE * variance * (shares**2).sum(axis=1).mean(axis=1)
    signal = (pattern**2).mean(axis=1)
    kept = np.maximum(signal - noise, 0) / (signal + TINY)
    return pattern * np.where(2 * degrees_of_freedom >= season, kept, 0)[:, None]


def smooth(values: np.ndarray, grid: list[Parameters], horizon: int) -> np.ndarray:
    """Runs Holt's damped trend method on [B, T], with each of the G parameters of the grid."""
    alpha, beta, phi, initial_trend = np.array(grid).T[..., None]
    is_present = ~np.isnan(values)
    firsts = is_present.argmax(axis=1)
    filled = np.nan_to_num(values)
    level = np.tile(filled[np.arange(len(values)), firsts], (len(grid), 1))  # [G, B]
    trend = initial_trend * _slope(values)
    squared_errors = np.zeros_like(level)
    for step in range(firsts.min() + 1, values.shape[1]):
        has_begun = step > firsts
        trend = np.where(has_begun, phi * trend, trend)
        level += has_begun * trend
        error = is_present[:, step] * (filled[:, step] - level)
        squared_errors += error**2
        level += alpha * error
        trend += alpha * beta * error

    log_likelihoods = -0.5 * is_present.sum(axis=1) * np.log(squared_errors + TINY)
    weights = np.exp(log_likelihoods - log_likelihoods.max(axis=0))
    weights /= weights.sum(axis=0)
    trend_multiples = np.cumsum(phi ** np.arange(1, horizon + 1), axis=1)  # [G, horizon]
    return (weights * level).sum(axis=0)[:, None] + (weights * trend).T @ trend_multiples


def weighted_mean(values: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
    """Reduces the second axis to one entry. It skips missing values, and gives 0 if all are."""
    weights = np.where(np.isnan(values), 0, weights)
    total = (np.nan_to_num(values) * weights).sum(axis=1, keepdims=True)
    return total / (weights.sum(axis=1, keepdims=True) + TINY)


def _moving_average(values: np.ndarray, size: int) -> np.ndarray:
    """It is centred, and so NaN within half its size of each end."""

    def moving_sum(terms: np.ndarray) -> np.ndarray:
        totals = np.pad(terms.cumsum(axis=1), ((0, 0), (1, 0)))
        return totals[:, size:] - totals[:, :-size]

    counts = moving_sum(~np.isnan(values))
    means = moving_sum(np.nan_to_num(values)) / counts.clip(1)
    means[counts < MIN_PRESENT_SHARE * size] = np.nan
    if size % 2 == 0:
        means = (means[:, 1:] + means[:, :-1]) / 2
    return np.pad(means, ((0, 0), (size // 2, size // 2)), constant_values=np.nan)


def _slope(values: np.ndarray) -> np.ndarray:
    """Returns the slope of each row's least squares line."""
    steps = np.where(np.isnan(values), np.nan, np.arange(values.shape[1]))
    steps -= weighted_mean(steps)
    covariance = weighted_mean(steps * (values - weighted_mean(values)))
    return (covariance / (weighted_mean(steps**2) + TINY))[:, 0]
