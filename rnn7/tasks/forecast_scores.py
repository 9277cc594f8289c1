"""Scores forecasts one batch at a time, so that memory does not grow with their number."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rnn7.data.series.windows import Origins, Windows, values_from
from rnn7.system.console import listed
from rnn7.tasks.metrics import Evaluation, Metrics


class Scores:
    """The sums of the errors in each series of some windows. A missing value is not scored."""

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        num_series = len(windows.panel.names)
        self._sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(num_series))
        self._covered: dict[str, int] = defaultdict(int)
        # A scale of zero cannot divide an error, so such a series has no scaled metric.
        self._stds, self._naive_errors = np.where(windows.scales > 0, windows.scales, np.nan).T

    def add(self, origins: Origins, forecasts: np.ndarray) -> None:
        """Adds the forecasts [B, horizon] that were made at these origins."""
        truth = self._truth(origins)
        errors, sizes = abs(forecasts - truth), abs(forecasts) + abs(truth)
        terms = {
            "count": ~np.isnan(errors),
            "absolute": errors,
            "squared": errors**2,
            "percentage": 200 * errors / np.where(sizes == 0, 1, sizes),
        }
        for name, term in terms.items():
            np.add.at(self._sums[name], origins.series, np.nansum(term, axis=1))

    def add_interval(
        self, metric: str, origins: Origins, lower: np.ndarray, upper: np.ndarray
    ) -> None:
        """Counts the values that lie within the bounds, for the `metric` of that name."""
        truth = self._truth(origins)
        self._covered[metric] += int(np.sum((lower <= truth) & (truth <= upper)))

    @property
    def num_values(self) -> int:
        return int(self._sums["count"].sum())

    @property
    def mae_by_series(self) -> np.ndarray:
        """It is NaN for a series in which nothing was scored."""
        return self._mean_by_series("absolute")

    @property
    def mase_by_series(self) -> np.ndarray:
        return self.mae_by_series / self._naive_errors

    def metrics(self) -> Metrics:
        """As in the M4 competition, sMAPE and MASE are means over the series.

        The others are means over the values. A scaled metric is None if no series has its scale.
        """
        sums, count = self._sums, self.num_values
        metrics = {
            "mae": float(sums["absolute"].sum() / count),
            "rmse": float(np.sqrt(sums["squared"].sum() / count)),
            "smape": _mean(self._mean_by_series("percentage")),
            "mase": _mean(self.mase_by_series),
            "scaled_mse": _mean(self._mean_by_series("squared") / self._stds**2, sums["count"]),
        }
        return metrics | {name: covered / count for name, covered in self._covered.items()}

    def evaluation(self) -> Evaluation:
        metrics = self.metrics()
        loss = metrics["mae"] if metrics["mase"] is None else metrics["mase"]
        return Evaluation(metrics, loss, self)

    def warnings(self) -> list[str]:
        """Names the series that were scored, but that a scaled metric leaves out."""
        is_scored, has_no_std = self._sums["count"] > 0, np.isnan(self._stds)
        only_repeats = np.isnan(self._naive_errors) & ~has_no_std
        reasons = {
            "mase and scaled_mse leave out the series whose past is constant": has_no_std,
            "mase leaves out the series whose past repeats every season exactly": only_repeats,
        }
        return [
            f"{reason}: {listed(self.names(np.flatnonzero(is_left_out & is_scored)))}"
            for reason, is_left_out in reasons.items()
            if (is_left_out & is_scored).any()
        ]

    def names(self, series: np.ndarray) -> Sequence[str]:
        return [self._windows.panel.names[index] for index in series]

    def _truth(self, origins: Origins) -> np.ndarray:
        return values_from(self._windows.panel, origins, self._windows.horizon)

    def _mean_by_series(self, name: str) -> np.ndarray:
        counts = self._sums["count"]
        return self._sums[name] / np.where(counts > 0, counts, np.nan)


def _mean(values: np.ndarray, weights: np.ndarray | None = None) -> float | None:
    """Skips NaN, and returns None if nothing else is left."""
    is_present = ~np.isnan(values)
    if not is_present.any():
        return None
    return float(
        np.average(values[is_present], weights=None if weights is None else weights[is_present])
    )
