"""What a forecaster takes from its training data. docs/forecasting.md explains these rules."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rnn7.data.series.frequency import COUNT, DAY, SECONDS, WEEK, YEAR
from rnn7.data.series.panel import Panel
from rnn7.data.series.windows import Windows, values_from
from rnn7.tasks.auto import Budget, Choices, Plan, flops, layer_weights
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.forecast_preprocessor import (
    WindowPreprocessor,
    asinh_scale_of,
    seasonal_mean,
    transformed,
)

SHORTEST_SEGMENT, LONGEST_SEGMENT, USUAL_SEGMENTS = 4, 32, 30
MANY_SERIES, FEW_VALUES, MANY_VALUES = 20, 2000, 20_000
# A rule looks at no more than so many series, windows and steps, and at no fewer values.
JUDGED_SERIES, JUDGED_WINDOWS, JUDGED_STEPS, FEWEST_VALUES = 50, 1024, 5000, 8
NOISY = 0.3  # A series is noisy if its seasonal naive error is so many standard deviations.
SEASONAL = 0.3  # A lag is a season only if the series' changes have this autocorrelation there.
CYCLES_NEEDED = {DAY: 4, WEEK: 4, YEAR: 2}  # The data must span so many, for each to be an input.


def season(panel: Panel, series: Sequence[np.ndarray]) -> int:
    """Returns the frequency's usual season, or else the shortest lag at which changes repeat."""
    if panel.frequency.season:
        return panel.frequency.season
    autocorrelations = []
    for values in _some_of(series):
        changes = np.nan_to_num(np.diff(values[-JUDGED_STEPS:]))
        if len(changes) > FEWEST_VALUES and changes.std():
            power = abs(np.fft.rfft(changes - changes.mean(), 2 * len(changes))) ** 2
            covariances = np.fft.irfft(power)[: len(changes) // 3]
            autocorrelations.append(covariances / covariances[0])
    if not autocorrelations:
        return 1
    num_lags = int(np.median([len(row) for row in autocorrelations]))
    mean = np.mean([row[:num_lags] for row in autocorrelations if len(row) >= num_lags], axis=0)
    peaks = [
        lag
        for lag in range(2, num_lags - 1)
        if mean[lag] > max(mean[lag - 1], SEASONAL) and mean[lag] >= mean[lag + 1]
    ]
    return next((lag for lag in peaks if mean[lag] >= 0.8 * mean[peaks].max()), 1)


def segment(season: int, lookback: int = 0) -> int:
    """Returns a season, or a divisor or multiple of one. A long lookback gets longer segments."""
    if season < SHORTEST_SEGMENT:
        size = season * math.ceil(SHORTEST_SEGMENT / season)
    else:
        sizes = range(SHORTEST_SEGMENT, LONGEST_SEGMENT + 1)
        size = max((size for size in sizes if season % size == 0), default=LONGEST_SEGMENT)
    return size * max(lookback // (2 * USUAL_SEGMENTS * size), 1)


def lookback(season: int, horizon: int, length: int, num_series: int) -> int:
    """Returns a long lookback, but one that leaves many windows in a series of this `length`."""
    size = segment(season)
    wanted = max(USUAL_SEGMENTS * size, 3 * season, horizon)
    longest = length * 5 // 9 if num_series >= MANY_SERIES else length // 3
    return max(min(wanted, longest) // size * size, min(2 * season, length // size * size), size)


def cycles(panel: Panel, length: int) -> tuple[float, ...]:
    """Returns the calendar's periods that a series of this `length` goes through often enough."""
    if panel.frequency.unit == COUNT:
        return ()
    span = float(np.ptp(panel.frequency.times(np.array([0, length]))))
    step = span / length
    return tuple(
        period
        for period, needed in CYCLES_NEEDED.items()
        if span >= needed * period and period > 1.5 * step
    )


def scales(values: np.ndarray, season: int) -> tuple[float, float]:
    """Returns the standard deviation and the seasonal naive error, or 0 where there is none."""
    lag = season if len(values) > season else 1
    present, changes = _present(values), _present(abs(values[lag:] - values[:-lag]))
    std = float(present.std()) if len(present) and np.ptp(present) else 0.0
    return std, float(changes.mean()) if len(changes) else 0.0


def first_training_origins(ends: np.ndarray, preprocessor: WindowPreprocessor) -> np.ndarray:
    return np.minimum(max(preprocessor.season, preprocessor.segment), ends // 3 + 1)


def first_test_origins(ends: np.ndarray, lookback: np.ndarray | int, horizon: int) -> np.ndarray:
    """A test of a new series begins after a lookback or, in a shorter one, at its last window."""
    return np.minimum(lookback, np.maximum(ends - horizon, (ends + 1) // 2))


def scales_before(panel: Panel, ends: np.ndarray, season: int) -> np.ndarray:
    """Returns [series, 2]: the `scales` of each series' first steps."""
    return np.array([scales(values, season) for values in panel.until(ends)])


def is_multiplicative(series: Sequence[np.ndarray], season: int) -> bool:
    """Says whether the series are positive, and change more over a season where they are high."""
    shares = []  # Of each series' change, the share that falls in its upper half.
    for values in _some_of(series):
        levels = values[season:] + values[:-season]
        changes = abs(values[season:] - values[:-season])
        is_present = ~np.isnan(levels)
        if is_present.sum() >= FEWEST_VALUES:
            by_level = changes[is_present][levels[is_present].argsort()]
            low, high = (half.mean() for half in np.array_split(by_level, 2))
            shares.append(float(high / (low + high)) if high else 0.5)
    all_values = np.concatenate(series)
    is_positive = np.mean(all_values <= 0) < 0.05 and not (all_values < 0).any()
    return bool(is_positive and shares and np.mean(shares) > 0.56)


def loss_units(series: Sequence[np.ndarray], preprocessor: WindowPreprocessor) -> np.ndarray:
    """Returns each series' naive error, or infinity for a constant one, which teaches nothing."""
    if preprocessor.is_multiplicative:
        series = [transformed(values, asinh_scale_of(values[None])[0]) for values in series]
    stds, naive_errors = np.transpose([scales(values, preprocessor.season) for values in series])
    units = np.maximum(naive_errors, 0.01 * stds)
    return np.where(units > 0, units, np.inf)


def covariate_scales(covariates: np.ndarray) -> tuple[float, ...]:
    """Returns least scales, so that a covariate that hardly moves in a window is not blown up."""
    return tuple(
        0.0 if np.isin(values, (0, 1)).all() else float(0.1 * values.std() or 1)
        for values in map(_present, covariates.T)
    )


def with_baseline(
    preprocessor: WindowPreprocessor, train: Windows, units: np.ndarray
) -> WindowPreprocessor:
    """Chooses the baseline forecast that does best on training windows, and adds a linear map.

    Both would copy the noise of noisy series. So the layers do without them, where there is much
    data and the horizon is short.
    """
    horizon, lookback, season = preprocessor.horizon, preprocessor.lookback, preprocessor.season
    if 2 * horizon <= lookback and _is_noisy(train) and _num_values(train) >= MANY_VALUES:
        return replace(preprocessor, baseline=(1, preprocessor.segment), linear_steps=1)
    origins = train.drawn(np.random.RandomState(0), JUDGED_WINDOWS)
    scaling = preprocessor.scaling(train.panel, origins)
    truth = transformed(values_from(train.panel, origins, horizon), scaling.asinh_scale)
    periods = [1, season]
    if preprocessor.frequency.unit == SECONDS and preprocessor.frequency.step < DAY:
        periods.append(7 * season)
    counts = [2**power for power in range(8)]
    candidates = [
        (period, count) for period in periods for count in counts if period * count <= lookback
    ]

    def error(baseline: tuple[int, int]) -> float:
        errors = abs(seasonal_mean(scaling.past, *baseline, horizon) - truth)
        return np.nansum(errors / units[origins.series, None])

    return replace(preprocessor, baseline=min(candidates, key=error), linear_steps=lookback)


def plan(dataset: Dataset[WindowPreprocessor], budget: Budget) -> Plan:
    """Noisy series get dropout and a low learning rate, and clean ones neither."""
    preprocessor, train = dataset.preprocessor, dataset.examples["train"]
    num_values, is_noisy = _num_values(train), _is_noisy(train)
    is_large = num_values >= MANY_VALUES
    batch_size = 128 if is_large else 32 if num_values < FEW_VALUES else 64
    hidden_size = 128 if is_large else 64
    updates = len(dataset.train.for_training(batch_size, 1))
    passes = 3
    if is_noisy:
        passes = 2 if preprocessor.linear_steps == 1 else 1
    epochs = min(max(math.ceil(num_values / (updates * batch_size)) * passes, 4), 50)
    flags: Choices = {
        "cell": "gru",
        "hiddenSize": hidden_size,
        "dropout": 0.3 if is_noisy else 0,
        "batchSize": batch_size,
        "learningRate": 0.001 if is_noisy else 0.004,
        "maxEpoch": epochs if is_large else 10,
    }
    linear_weights = preprocessor.linear_steps * preprocessor.horizon // preprocessor.num_segments
    weights = 2 * layer_weights("gru", hidden_size, hidden_size) + linear_weights
    return Plan(flags, flops(weights, updates * batch_size * preprocessor.num_segments, updates))


def _some_of(series: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    return series[:: len(series) // JUDGED_SERIES + 1]


def _present(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def _num_values(train: Windows) -> int:
    return int((train.limits - train.firsts).sum())


def _is_noisy(train: Windows) -> bool:
    ratios = [naive_error / std for std, naive_error in train.scales if std]
    return bool(np.median(ratios or [0]) > NOISY)
