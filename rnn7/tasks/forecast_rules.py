"""What a forecaster takes from its training data. docs/forecasting.md says these rules in words."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rnn7.data.series.frequency import COUNT, DAY, SECONDS, WEEK, YEAR
from rnn7.data.series.panel import Panel
from rnn7.data.series.windows import Windows
from rnn7.tasks.auto import Budget, Plan, cost
from rnn7.tasks.forecast_codec import WindowCodec, knee_of, repeated, warped

SHORTEST_SEGMENT, LONGEST_SEGMENT, SEGMENTS = 4, 32, 30
MANY_SERIES, MANY_VALUES = 20, 20_000
SERIES_TO_JUDGE, WINDOWS_TO_JUDGE = 50, 1024
NOISY = 0.3  # the seasonal naive forecast's error, in deviations
SEASONAL = 0.3  # the autocorrelation of a series' changes, a season apart


def season(panel: Panel, series: Sequence[np.ndarray]) -> int:
    """The clock's, or else the shortest lag at which changes clearly repeat."""
    if panel.clock.season:
        return panel.clock.season
    found = []
    for values in series[:: len(series) // SERIES_TO_JUDGE + 1]:
        changes = np.nan_to_num(np.diff(values[-5000:]))
        if len(changes) > 8 and changes.std():
            power = abs(np.fft.rfft(changes - changes.mean(), 2 * len(changes))) ** 2
            correlations = np.fft.irfft(power)[: len(changes) // 3]
            found.append(correlations / correlations[0])
    if not found:
        return 1
    lags = int(np.median(list(map(len, found))))
    mean = np.mean([each[:lags] for each in found if len(each) >= lags], axis=0)
    peaks = [
        it
        for it in range(2, lags - 1)
        if mean[it - 1] < mean[it] >= mean[it + 1] and mean[it] > SEASONAL
    ]
    return next((each for each in peaks if mean[each] >= 0.8 * mean[peaks].max()), 1)


def segment(season: int, lookback: int = 0) -> int:
    """A season, or a part or multiple of one. A long lookback takes longer ones."""
    parts = [each for each in range(SHORTEST_SEGMENT, LONGEST_SEGMENT + 1) if not season % each]
    if season < SHORTEST_SEGMENT:
        size = season * math.ceil(SHORTEST_SEGMENT / season)
    else:
        size = max(parts, default=LONGEST_SEGMENT)
    return size * max(lookback // (2 * SEGMENTS * size), 1)


def lookback(season: int, horizon: int, length: int, series: int) -> int:
    """Much, but so little of a usual series' `length` that there are many windows."""
    size = segment(season)
    wanted = max(SEGMENTS * size, 3 * season, horizon)
    most = length * 5 // 9 if series >= MANY_SERIES else length // 3
    return max(min(wanted, most) // size * size, min(2 * season, length // size * size), size)


def cycles(panel: Panel, length: int) -> tuple[float, ...]:
    """Those of the calendar that a usual series has been through often enough."""
    if panel.clock.unit == COUNT:
        return ()
    span = float(np.ptp(panel.clock.times(np.array([0, length]))))
    needed = {DAY: 4, WEEK: 4, YEAR: 2}
    return tuple(
        it for it, times in needed.items() if span >= times * it and it > 1.5 * span / length
    )


def scales(series: np.ndarray, season: int) -> tuple[float, float]:
    """Its deviation, and the mean change over a season; 0 where it has none."""
    lag = season if len(series) > season else 1
    seen, changes = series[~np.isnan(series)], abs(series[lag:] - series[:-lag])
    changes = changes[~np.isnan(changes)]
    return float(seen.std()) if len(seen) else 0.0, float(changes.mean()) if len(changes) else 0.0


def is_multiplicative(series: Sequence[np.ndarray], season: int) -> bool:
    """Whether they are positive, and change more over a season where they are high."""
    ratios = []
    for values in series[:: len(series) // SERIES_TO_JUDGE + 1]:
        levels, changes = (
            values[season:] + values[:-season],
            abs(values[season:] - values[:-season]),
        )
        if len(levels := levels[is_seen := ~np.isnan(levels)]) >= 8:
            low, high = map(np.mean, np.array_split(changes[is_seen][levels.argsort()], 2))
            ratios.append(float(high / (low + high)) if high else 0.5)
    is_positive = np.mean(np.concatenate(series) <= 0) < 0.05 and not any(
        (it < 0).any() for it in series
    )
    return bool(is_positive and ratios and np.mean(ratios) > 0.56)


def errors(series: Sequence[np.ndarray], codec: WindowCodec) -> np.ndarray:
    """The unit of each one's loss: a naive forecast's error. A constant one teaches nothing."""
    if codec.is_multiplicative:
        series = [warped(each, knee_of(each[None])[0]) for each in series]
    deviations, changes = np.transpose([scales(each, codec.season) for each in series])
    found = np.maximum(changes, 0.01 * deviations)
    return np.where(found > 0, found, np.inf)


def input_scales(inputs: np.ndarray) -> tuple[float, ...]:
    """So that an input that hardly moves within a window is not blown up."""
    seen = (column[~np.isnan(column)] for column in inputs.T)
    return tuple(0.0 if np.isin(it, (0, 1)).all() else float(0.1 * it.std() or 1) for it in seen)


def anchored(codec: WindowCodec, windows: Windows, errors: np.ndarray) -> WindowCodec:
    """With the simple forecast that does best on training windows, and a linear map of them.

    Both would copy the noise of noisy series, so the layers go without where they have values
    enough, and the horizon is short.
    """
    is_short = 2 * codec.horizon <= codec.lookback
    if is_short and _is_noisy(windows) and _values(windows) >= MANY_VALUES:
        return replace(codec, anchor=(1, codec.segment), linear=1)
    origins = windows.drawn(np.random.RandomState(0), WINDOWS_TO_JUDGE)
    past, *_, knee = codec.scaled(windows.panel, origins)
    true = warped(codec.targets(windows.panel, origins), knee)
    is_hourly = codec.clock.unit == SECONDS and codec.clock.step < DAY
    periods = dict.fromkeys([1, codec.season, 7 * codec.season if is_hourly else 1])
    options = [(it, 2**n) for it in periods for n in range(8) if it * 2**n <= codec.lookback]

    def error(anchor: tuple[int, int]) -> float:
        return np.nansum(
            abs(repeated(past, *anchor, codec.horizon) - true) / errors[origins.series, None]
        )

    return replace(codec, anchor=min(options, key=error), linear=codec.lookback)


def plan(codec: WindowCodec, train: Windows, budget: Budget) -> Plan:
    """Noisy series want dropout and a gentle rate, and clean ones neither."""
    values, is_noisy = _values(train), _is_noisy(train)
    size = budget.get("batchSize", 32 if values < 2000 else 64 if values < MANY_VALUES else 128)
    units = budget.get("hiddenSize", 64 if values < MANY_VALUES else 128)
    steps = len(train.for_training(size, 1))
    passes = 3 if not is_noisy else 2 if codec.linear == 1 else 1
    epochs = min(max(math.ceil(values / (steps * size)) * passes, 4), 50)
    epochs = epochs if values >= MANY_VALUES else 10
    flags: dict[str, str | float | bool] = {
        "cell": "gru",
        "hiddenSize": units,
        "dropout": 0.3 if is_noisy else 0,
        "batchSize": size,
        "learningRate": 0.001 if is_noisy else 0.004,
        "maxEpoch": epochs,
    }
    segments = len(codec.steps) // codec.segment
    weights = 2 * budget.layer_weights(units, units) + codec.linear * codec.horizon // segments
    return Plan(flags, cost(weights, steps * size * segments, steps))


def _values(train: Windows) -> int:
    return int((train.limits - train.firsts).sum())


def _is_noisy(train: Windows) -> bool:
    ratios = [error / deviation for deviation, error in train.scales if deviation]
    return bool(np.median(ratios or [0]) > NOISY)
