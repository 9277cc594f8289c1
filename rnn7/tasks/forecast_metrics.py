"""How close forecasts come, as the M4 competition and the papers on long horizons count it."""

import numpy as np

from rnn7.tasks.metrics import Metrics


def of_forecasts(
    found: np.ndarray, true: np.ndarray, series: np.ndarray, scales: np.ndarray
) -> Metrics:
    """Of [N, horizon], with NaN at gaps. `scales` [series, 2] are the deviations and naive errors.

    sMAPE and MASE are means over the series, and the others over the values.
    """
    errors, sizes = abs(found - true), abs(found) + abs(true)
    deviations, naive_errors = np.where(scales > 0, scales, np.nan)[series].T[..., None]
    shares = 200 * errors / np.where(sizes == 0, 1, sizes)
    return {
        "mae": _mean(errors),
        "rmse": _mean(errors**2) ** 0.5,
        "smape": _mean(by_series(shares, series)),
        "mase": _mean(by_series(errors / naive_errors, series)),
        "scaled_mse": _mean((errors / deviations) ** 2),
    }


def coverage(lower: np.ndarray, upper: np.ndarray, true: np.ndarray) -> float:
    return _mean(np.where(np.isnan(true + lower), np.nan, (lower <= true) & (true <= upper)))


def by_series(values: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The mean of each, and NaN for one that has no value."""
    counts = np.bincount(series, (~np.isnan(values)).sum(axis=1))
    return np.bincount(series, np.nansum(values, axis=1)) / np.where(counts > 0, counts, np.nan)


def _mean(values: np.ndarray) -> float:
    """0 if there is nothing to measure, as where every series is constant."""
    seen = values[~np.isnan(values)]
    return float(seen.mean()) if len(seen) else 0.0
