"""Turns windows on series into a forecaster's arrays, and back. Each is scaled by its own past."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from rnn7.data.batch import Batch, Field, Fields
from rnn7.data.series.frequency import Frequency
from rnn7.data.series.layout import Layout
from rnn7.data.series.panel import Panel
from rnn7.data.series.windows import (
    SCORING_BATCH,
    Origins,
    Windows,
    gather,
    values_before,
    values_from,
)
from rnn7.flags.kinds import Given
from rnn7.system import console
from rnn7.tasks import forecast_smoothing as smoothing
from rnn7.tasks.forecast_calibration import NETWORK_ALONE, Blend, Intervals, normal_reach
from rnn7.tasks.forecast_history import History
from rnn7.tasks.forecast_scores import Scores
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.preprocessor import Header, Preprocessor

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph

NETWORK_LEVEL = 80  # The network's outer quantiles hold so many percent of the values.
VOLATILITY_HALF_LIFE = 24  # This is in steps, unless two seasons are longer.
MIN_VOLATILITY = 0.02  # This is a share of the window's standard deviation.
ASINH_SHARE = 0.1  # The asinh transform turns logarithmic at this share of a window's mean.
MAX_ASINH, MAX_COVARIATE_Z, MAX_TARGET, MAX_WEIGHT = 12, 10, 1e6, 100

FIELDS = {
    "segments": Field(np.float32, axis=-2, padding=0),  # [T, B, F]: the past, then the horizon.
    "past": Field(np.float32, axis=-2, padding=0),  # [B, linear_steps]
    "ahead": Field(np.float32, axis=-3, padding=0),  # [B, horizon, 1 + future covariates]
    "targets": Field(np.float32, axis=-2, padding=0),  # [B, horizon], less the baseline forecast.
    "weights": Field(np.float32, axis=-2, padding=0),  # [B, 1]
    "mask": Field(bool, axis=-2, padding=False, counted=True),  # [B, horizon]
}
HEADER_KEYS = {  # The fields that a model file has under another name.
    "frequency": "clock",
    "baseline": "anchor",
    "linear_steps": "linear",
    "covariate_scales": "input_scales",
}


class Scaling(NamedTuple):
    """How a batch of windows is scaled. Its values are those after any asinh transform."""

    past: np.ndarray  # [B, lookback]
    level: np.ndarray  # [B, 1]
    scale: np.ndarray  # [B, 1]
    baseline: np.ndarray  # [B, horizon]
    asinh_scale: np.ndarray | None  # [B, 1]


@dataclass(frozen=True)
class WindowPreprocessor(Preprocessor):
    layout: Layout
    frequency: Frequency
    horizon: int
    lookback: int
    season: int
    segment: int  # The network reads or writes so many steps at once.
    # The network corrects a baseline forecast: `seasonal_mean` with this period and count.
    baseline: tuple[int, int] = (1, 1)
    linear_steps: int = 1  # A linear map reads so many of the newest steps, beside the layers.
    cycles: tuple[float, ...] = ()  # The calendar's periods in seconds, whose phases are inputs.
    covariate_scales: tuple[float, ...] = ()  # The least scale of each, or 0 if it is binary.
    is_positive: bool = False  # Whether no training value was below zero.
    is_multiplicative: bool = False  # If the errors grow with the values, those get an asinh.
    blend: Blend = NETWORK_ALONE
    intervals: Intervals | None = None  # With none, they are the network's own, times `widening`.
    widening: float = 1.0  # Only a model from before format 4 has another.
    history: History = field(default_factory=History, compare=False)

    @property
    def batch_fields(self) -> Fields:
        return FIELDS

    @property
    def num_future_covariates(self) -> int:
        return self.layout.width(self.layout.known)

    @property
    def steps(self) -> range:
        """The steps of a window, counted from its origin, and rounded out to whole segments."""
        before, after = -(-self.lookback // self.segment), -(-self.horizon // self.segment)
        return range(-before * self.segment, after * self.segment)

    @property
    def num_segments(self) -> int:
        return len(self.steps) // self.segment

    @property
    def num_features(self) -> int:
        """A step has its value, whether that is missing, and the covariates."""
        return self.segment * (2 + len(self.covariate_scales)) + 2 * len(self.cycles)

    @property
    def num_outputs(self) -> int:
        return 3 * self.segment

    def to_header(self) -> Header:
        values = asdict(replace(self, history=History()))
        values["frequency"] = self.frequency.to_header()
        del values["history"]
        if self.blend == NETWORK_ALONE and not self.intervals:  # So stored runs keep their digest.
            del values["blend"], values["intervals"]
        return {HEADER_KEYS.get(name, name): value for name, value in values.items()}

    def arrays(self) -> dict[str, np.ndarray]:
        return self.history.arrays()

    @classmethod
    def from_header(cls, header: Header) -> Self:
        intervals = header.get("intervals")
        header = header | {
            "blend": Blend(*header.get("blend", NETWORK_ALONE)),
            "intervals": intervals and Intervals(*intervals),
            "history": History.from_header(header),
        }
        values = {
            entry.name: header[HEADER_KEYS.get(entry.name, entry.name)] for entry in fields(cls)
        }
        frequency = Frequency.from_header(values["frequency"])
        values.update(layout=Layout(**values["layout"]), frequency=frequency)
        return cls(**values)

    def flags(self) -> Given:
        flags: Given = {
            name: str(getattr(self, name)) for name in ("horizon", "lookback", "season")
        }
        if self.layout.known:
            flags["knownColumns"] = ",".join(self.layout.known)
        if self.layout.past:
            flags["pastColumns"] = ",".join(self.layout.past)
        return flags

    def graph_inputs(self, batch: Batch) -> Batch:
        return batch | {"segments": batch["segments"].swapaxes(0, 1)}

    def to_onnx(self, graph: "Graph") -> None:
        if graph.is_single and self.blend != NETWORK_ALONE:
            console.note(
                f"Note: one ONNX file holds only the network, and this model is {self.blend}. "
                "For the model's own forecasts and intervals, give --export a FOLDER/"
            )

    def scaling(self, panel: Panel, origins: Origins) -> Scaling:
        past = values_before(panel, origins, self.lookback)
        asinh_scale = asinh_scale_of(past) if self.is_multiplicative else None
        past = transformed(past, asinh_scale)
        level = seasonal_mean(past, 1, self.segment, 1)
        scale = np.maximum(_mean_and_std(past)[1], 1e-6 * abs(level) + 1e-20)
        baseline = seasonal_mean(past, *self.baseline, self.horizon)
        return Scaling(past, level, scale, baseline, asinh_scale)

    def encode_inputs(self, panel: Panel, origins: Origins, scaling: Scaling) -> Batch:
        """From the origin on, only the future covariates are read."""
        past, level, scale, baseline, _ = scaling
        origin = -self.steps.start
        lookback = slice(origin - self.lookback, origin)
        horizon = slice(origin, origin + self.horizon)
        grid = np.zeros((len(past), len(self.steps), 2 + len(self.covariate_scales)), np.float32)
        grid[:, lookback, 0] = np.nan_to_num((past - level) / scale)
        grid[:, lookback, 1] = np.isnan(past)
        grid[:, horizon, 0] = (baseline - level) / scale
        if self.covariate_scales:
            grid[:, lookback.start : horizon.stop, 2:] = self._covariates(panel, origins)

        positions = panel.firsts[origins.series] + origins.steps
        starts = positions[:, None] + self.steps[:: self.segment]
        phases = 2 * np.pi * (panel.frequency.times(starts)[..., None] / np.array(self.cycles) % 1)
        segments = grid.reshape(len(grid), self.num_segments, -1)
        segments = np.concatenate([segments, np.sin(phases), np.cos(phases)], 2, dtype=np.float32)

        ahead = grid[:, horizon, [0, *range(2, 2 + self.num_future_covariates)]]
        for index in range(self.num_future_covariates):
            # The baseline forecast already holds the covariate's usual effect.
            usual = np.where(np.isnan(past), np.nan, grid[:, lookback, 2 + index])
            ahead[..., 1 + index] -= seasonal_mean(usual, *self.baseline, self.horizon)
        newest = grid[:, origin - self.linear_steps : origin, 0]
        return {"segments": segments.swapaxes(0, 1), "past": newest, "ahead": ahead}

    def encode(self, loss_units: np.ndarray, panel: Panel, origins: Origins) -> Batch:
        """Makes a training batch. Each series' loss is divided by its entry in `loss_units`."""
        scaling = self.scaling(panel, origins)
        truth = transformed(values_from(panel, origins, self.horizon), scaling.asinh_scale)
        mask = ~np.isnan(truth) & ~np.isnan(scaling.past).all(axis=1, keepdims=True)
        targets = np.where(mask, (truth - scaling.baseline) / scaling.scale, 0)
        weights = scaling.scale / loss_units[origins.series, None]
        return self.encode_inputs(panel, origins, scaling) | {
            "targets": targets.clip(-MAX_TARGET, MAX_TARGET).astype(np.float32),
            "weights": weights.clip(0, MAX_WEIGHT).astype(np.float32),
            "mask": mask,
        }

    def decode(
        self, outputs: np.ndarray, panel: Panel, origins: Origins, levels: Sequence[float]
    ) -> np.ndarray:
        """Turns the network's outputs into [B, horizon, quantiles], in the data's units.

        The quantiles rise: a lower bound for each of the rising `levels`, the forecast, and the
        upper bounds.
        """
        scaling = self.scaling(panel, origins)
        if self.blend == NETWORK_ALONE:
            forecast = outputs[..., 1] * scaling.scale + scaling.baseline
        else:
            forecast = self.candidates(outputs, panel, origins, scaling) @ self.blend
        if self.intervals:
            factors = np.transpose([self.intervals.factors(level) for level in levels])
            below = above = self.spreads(outputs, scaling)[..., None] * factors
        else:
            reaches = np.array([normal_reach(level) for level in levels])
            factors = self.widening * reaches / normal_reach(NETWORK_LEVEL)
            gaps = np.diff(outputs) * scaling.scale[..., None]
            below, above = gaps[..., :1] * factors, gaps[..., 1:] * factors
        centre = forecast[..., None]
        quantiles = np.concatenate([centre - below[..., ::-1], centre, centre + above], axis=2)
        quantiles = untransformed(quantiles, scaling.asinh_scale)
        quantiles = np.maximum(quantiles, self._floors(scaling))
        quantiles[np.isnan(scaling.past).all(axis=1)] = np.nan
        return quantiles

    def candidates(
        self, outputs: np.ndarray, panel: Panel, origins: Origins, scaling: Scaling
    ) -> np.ndarray:
        """Returns [B, horizon, 4]: the forecasts that a `Blend` weighs, after any asinh."""
        past = values_before(panel, origins, smoothing.steps_to_read(self.season))
        smoothed = transformed(self._smoothed(past), scaling.asinh_scale)
        past = transformed(past, scaling.asinh_scale)
        forecasts = [
            outputs[..., 1] * scaling.scale + scaling.baseline,
            smoothed,
            seasonal_mean(past, 1, 1, self.horizon),
            seasonal_mean(past, self.season, 1, self.horizon),
        ]
        candidates = np.maximum(np.stack(forecasts, axis=2), self._floors(scaling))
        # After a long run of missing values, only the network's lookback may still reach a value.
        is_blind = np.isnan(past[:, -smoothing.SMOOTHED_STEPS :]).all(axis=1)
        candidates[is_blind] = candidates[is_blind, :, :1]
        return candidates

    def spreads(self, outputs: np.ndarray, scaling: Scaling) -> np.ndarray:
        """Returns [B, horizon]: the geometric mean of two guesses at the size of each error.

        The network's interval knows which steps are hard, and the volatility of the newest values
        follows a series that has changed since training.
        """
        half_widths = (outputs[..., 2] - outputs[..., 0]) / 2 * scaling.scale
        changes = abs(np.diff(scaling.past))
        ages = np.arange(changes.shape[1])[::-1]
        half_life = max(VOLATILITY_HALF_LIFE, 2 * self.season)
        volatility = smoothing.weighted_mean(changes, 0.5 ** (ages / half_life))
        return np.sqrt(half_widths * (volatility + MIN_VOLATILITY * scaling.scale))

    def naive_baselines(self, windows: Windows) -> dict[str, Evaluation]:
        """Evaluates the forecasts that repeat the last value, and the last season."""
        periods = {"naive": 1, "seasonal naive": self.season}
        scores = {name: Scores(windows) for name in periods}
        for origins in windows.scored().chunks(SCORING_BATCH):
            past = values_before(windows.panel, origins, max(self.lookback, self.season))
            for name, period in periods.items():
                forecasts = seasonal_mean(past, period, 1, self.horizon)
                forecasts[np.isnan(past[:, -self.lookback :]).all(axis=1)] = np.nan
                scores[name].add(origins, forecasts)
        return {name: scores[name].evaluation() for name in periods}

    def _smoothed(self, past: np.ndarray) -> np.ndarray:
        """Smooths a positive series on a logarithmic scale, so its season and trend are factors."""
        is_logarithmic = self.is_multiplicative | ~(past <= 0).any(axis=1, keepdims=True)
        asinh_scale = asinh_scale_of(past)
        values = np.where(is_logarithmic, transformed(past, asinh_scale), past)
        forecast = smoothing.forecast(values, self.season, self.horizon)
        return np.where(is_logarithmic, untransformed(forecast, asinh_scale), forecast)

    def _floors(self, scaling: Scaling) -> np.ndarray:
        """Returns [B, 1, 1]. A series that has never been below zero is not forecast to be."""
        stays_positive = self.is_positive & ~(scaling.past < 0).any(axis=1)
        return np.where(stays_positive, 0, -np.inf)[:, None, None]

    def _covariates(self, panel: Panel, origins: Origins) -> np.ndarray:
        steps = range(-self.lookback, self.horizon)
        covariates = gather(panel.covariates, panel, origins, steps, panel.lengths[origins.series])
        covariates[:, self.lookback :, self.num_future_covariates :] = np.nan
        mean, std = _mean_and_std(covariates[:, : self.lookback])
        min_scales = np.array(self.covariate_scales)
        scale = np.where(min_scales > 0, np.maximum(std, min_scales), 1)
        return np.nan_to_num((covariates - mean) / scale).clip(-MAX_COVARIATE_Z, MAX_COVARIATE_Z)


def asinh_scale_of(values: np.ndarray) -> np.ndarray:
    return ASINH_SHARE * _mean_and_std(abs(values))[0] + 1e-20


def transformed(values: np.ndarray, asinh_scale: np.ndarray | None) -> np.ndarray:
    """Above its scale the asinh is a logarithm, so that growth by a factor becomes a fixed step."""
    return values if asinh_scale is None else np.arcsinh(values / asinh_scale)


def untransformed(values: np.ndarray, asinh_scale: np.ndarray | None) -> np.ndarray:
    """Undoes `transformed`, for values [B, ...] with any number of axes."""
    if asinh_scale is None:
        return values
    factors = asinh_scale.reshape(-1, *[1] * (values.ndim - 1))
    return np.sinh(values.clip(-MAX_ASINH, MAX_ASINH)) * factors


def seasonal_mean(past: np.ndarray, period: int, count: int, horizon: int) -> np.ndarray:
    """Forecasts each step as the mean of the last `count` values at its place in the period.

    With a count of 1 this is the naive forecast, or the seasonal naive one. Returns [B, horizon].
    """
    padded = np.pad(past, ((0, 0), (-past.shape[1] % period, 0)), constant_values=np.nan)
    newest_first = padded.reshape(len(past), -1, period)[:, ::-1]
    is_present = ~np.isnan(newest_first)
    is_used = is_present & (is_present.cumsum(axis=1, dtype=np.int32) <= count)
    counts = is_used.sum(axis=1)
    means = np.where(is_used, newest_first, 0).sum(axis=1) / counts.clip(1)
    if period > 1 and not counts.all():
        means = np.where(counts > 0, means, seasonal_mean(past, 1, 1, 1))
    return means[:, np.arange(horizon) % period]


def _mean_and_std(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reduces the second axis. It skips missing values, and gives 0 where all are missing."""
    is_present = ~np.isnan(values)
    counts = is_present.sum(axis=1, keepdims=True).clip(1)
    mean = np.where(is_present, values, 0).sum(axis=1, keepdims=True) / counts
    squares = np.where(is_present, values - mean, 0) ** 2
    return mean, np.sqrt(squares.sum(axis=1, keepdims=True) / counts)
