"""Between a panel's windows and a forecaster's arrays. Each window is scaled by its own past."""

from dataclasses import asdict, dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rnn7.data.batch import Batch, Field, Fields
from rnn7.data.series.frequency import Frequency
from rnn7.data.series.layout import Layout
from rnn7.data.series.panel import Panel
from rnn7.data.series.windows import Origins, gather
from rnn7.flags.kinds import Given
from rnn7.tasks.config import Codec, Header

COVERAGE = 0.8
KNEE = 0.1  # of a window's mean
LARGEST_WARP = 12
LARGEST_INPUT = 10  # in deviations


class Scaled(NamedTuple):
    """Once they are `warped`, a window's values are its `level` and so many of its `scale`."""

    past: np.ndarray  # [B, lookback]
    level: np.ndarray  # [B, 1]
    scale: np.ndarray  # [B, 1]
    anchor: np.ndarray  # [B, horizon]
    knee: np.ndarray | None  # [B, 1]


def knee_of(values: np.ndarray) -> np.ndarray:
    return KNEE * _moments(abs(values))[0] + 1e-20


def warped(values: np.ndarray, knee: np.ndarray | None) -> np.ndarray:
    """Above the knee it is a logarithm, so that what grows by a factor grows by a step."""
    return values if knee is None else np.arcsinh(values / knee)


@dataclass(frozen=True)
class WindowCodec(Codec):
    layout: Layout
    clock: Frequency
    horizon: int
    lookback: int
    season: int
    segment: int  # steps that the network reads or writes at once
    # The network corrects a simple forecast: the mean of so many values, a period apart.
    anchor: tuple[int, int] = (1, 1)
    linear: int = 1  # the newest steps, which a linear map reads beside the layers
    cycles: tuple[float, ...] = ()  # in seconds; their phases are its calendar
    input_scales: tuple[float, ...] = ()  # the least of each; 0 for one of 0 and 1
    is_positive: bool = False  # no training value was below zero
    is_multiplicative: bool = False  # its errors grow with its values, so it warps them
    widening: float = 1.0  # of the network's interval

    batch_fields: ClassVar[Fields] = {
        "segments": Field(np.float32, axis=-2, padding=0),  # [T, B, F]: the past, then the horizon
        "past": Field(np.float32, axis=-2, padding=0),  # [B, linear]
        "ahead": Field(np.float32, axis=-3, padding=0),  # [B, horizon, 1 + known inputs]
        "targets": Field(np.float32, axis=-2, padding=0),  # [B, horizon], less the anchor
        "weights": Field(np.float32, axis=-2, padding=0),  # [B, 1]
        "mask": Field(bool, axis=-2, padding=False, counted=True),  # [B, horizon]
    }

    @property
    def known(self) -> int:
        return self.layout.width(self.layout.known)

    @property
    def steps(self) -> range:
        """From the origin, in whole segments."""
        return range(
            self.lookback // -self.segment * self.segment,
            -(self.horizon // -self.segment) * self.segment,
        )

    @property
    def sizes(self) -> tuple[int, int]:
        return self.segment * (2 + len(self.input_scales)) + 2 * len(self.cycles), 3 * self.segment

    def to_header(self) -> Header:
        return asdict(self)

    @classmethod
    def from_header(cls, header: Header) -> Self:
        own = {name: header[name] for name in cls.__dataclass_fields__ if name in header}
        clock = Frequency(**header["clock"] | {"open": tuple(header["clock"]["open"])})
        own.update(layout=Layout(**header["layout"]), clock=clock)
        return cls(**own)

    def flags(self) -> Given:
        inputs = {"knownColumns": self.layout.known, "pastColumns": self.layout.past}
        return {name: ",".join(each) for name, each in inputs.items() if each}

    def scaled(self, panel: Panel, origins: Origins) -> Scaled:
        past = gather(panel.values, panel, origins, range(-self.lookback, 0), origins.steps)
        past = warped(past, knee := knee_of(past) if self.is_multiplicative else None)
        level = repeated(past, 1, self.segment, 1)
        _, deviation = _moments(past)
        scale = np.maximum(deviation, 1e-6 * abs(level) + 1e-20)
        return Scaled(past, level, scale, repeated(past, *self.anchor, self.horizon), knee)

    def encode_inputs(self, panel: Panel, origins: Origins, scaled: Scaled) -> Batch:
        """Nothing from the origin on is read, but the inputs that are known ahead."""
        steps, (past, level, scale, anchor, _) = self.steps, scaled
        start, origin = -steps.start - self.lookback, -steps.start
        grid = np.zeros((len(past), len(steps), 2 + len(self.input_scales)), np.float32)
        grid[:, start:origin, 0] = np.nan_to_num((past - level) / scale)
        grid[:, start:origin, 1] = np.isnan(past)
        grid[:, origin : origin + self.horizon, 0] = (anchor - level) / scale
        if self.input_scales:
            grid[:, start : origin + self.horizon, 2:] = self._inputs(panel, origins)
        segments = grid.reshape(len(grid), -1, self.segment * grid.shape[2])
        starts = (panel.firsts[origins.series] + origins.steps)[:, None] + steps[:: self.segment]
        phases = 2 * np.pi * (panel.clock.times(starts)[..., None] / np.array(self.cycles) % 1)
        segments = np.concatenate(
            [segments, np.sin(phases), np.cos(phases)], axis=2, dtype=np.float32
        )
        ahead = grid[:, origin : origin + self.horizon, [0, *range(2, 2 + self.known)]]
        for place in range(self.known):  # the anchor has their usual effect in it already
            usual = np.where(np.isnan(past), np.nan, grid[:, start:origin, 2 + place])
            ahead[..., 1 + place] -= repeated(usual, *self.anchor, self.horizon)
        return {
            "segments": segments.swapaxes(0, 1),
            "past": grid[:, origin - self.linear : origin, 0],
            "ahead": ahead,
        }

    def graph_inputs(self, batch: Batch) -> Batch:
        return batch | {"segments": batch["segments"].swapaxes(0, 1)}

    def encode(self, errors: np.ndarray, panel: Panel, origins: Origins) -> Batch:
        """The loss of each series is in units of its `errors`, those of a naive forecast."""
        scaled = self.scaled(panel, origins)
        true = warped(self.targets(panel, origins), scaled.knee)
        mask = ~np.isnan(true) & ~np.isnan(scaled.past).all(axis=1, keepdims=True)
        targets = np.where(mask, (true - scaled.anchor) / scaled.scale, 0).clip(-1e6, 1e6)
        return self.encode_inputs(panel, origins, scaled) | {
            "targets": targets.astype(np.float32),
            "weights": (scaled.scale / errors[origins.series, None])
            .clip(0, 100)
            .astype(np.float32),
            "mask": mask,
        }

    def targets(self, panel: Panel, origins: Origins) -> np.ndarray:
        return gather(panel.values, panel, origins, range(self.horizon), origins.limits)

    def decode(self, outputs: np.ndarray, scaled: Scaled) -> np.ndarray:
        """[B, horizon, 3] in the data's units: lower, forecast, upper. NaN where it saw nothing."""
        middle = outputs[..., 1:2]
        found = (middle + self.widening * (outputs - middle)) * scaled.scale[
            ..., None
        ] + scaled.anchor[..., None]
        if scaled.knee is not None:
            found = np.sinh(found.clip(-LARGEST_WARP, LARGEST_WARP)) * scaled.knee[..., None]
        is_positive = self.is_positive & ~(scaled.past < 0).any(axis=1)
        found = np.maximum(found, np.where(is_positive, 0, -np.inf)[:, None, None])
        found[np.isnan(scaled.past).all(axis=1)] = np.nan
        return found

    def calibrated(self, found: np.ndarray, true: np.ndarray, steps: int) -> Self:
        """With an interval that holds as much as it promises, and more if the `steps` are few."""
        lower, middle, upper = np.moveaxis(found, 2, 0)
        reach = np.where(true > middle, upper - middle, middle - lower)
        is_scored = ~np.isnan(true + middle) & (reach > 0)
        if not is_scored.any():
            return self
        share = COVERAGE + (1 - COVERAGE) / (1 + steps / self.horizon)
        needed = np.quantile(abs(true - middle)[is_scored] / reach[is_scored], share)
        return replace(self, widening=round(float(np.clip(self.widening * needed, 0.5, 10)), 3))

    def _inputs(self, panel: Panel, origins: Origins) -> np.ndarray:
        steps = range(-self.lookback, self.horizon)
        inputs = gather(panel.inputs, panel, origins, steps, panel.lengths[origins.series])
        inputs[:, self.lookback :, self.known :] = np.nan
        mean, deviation = _moments(inputs[:, : self.lookback])
        least = np.array(self.input_scales)
        scale = np.where(least > 0, np.maximum(deviation, least), 1)
        return np.nan_to_num((inputs - mean) / scale).clip(-LARGEST_INPUT, LARGEST_INPUT)


def repeated(past: np.ndarray, period: int, count: int, horizon: int) -> np.ndarray:
    """[B, horizon]: for each step, the mean of the last `count` values at its place in the period.

    With a count of 1 this is the naive forecast, or the seasonal naive one.
    """
    padded = np.pad(past, ((0, 0), (-past.shape[1] % period, 0)), constant_values=np.nan)
    newest_first = padded.reshape(len(past), -1, period)[:, ::-1]
    is_used = (is_seen := ~np.isnan(newest_first)) & (
        is_seen.cumsum(axis=1, dtype=np.int32) <= count
    )
    counts = is_used.sum(axis=1)
    means = np.where(is_used, newest_first, 0).sum(axis=1) / counts.clip(1)
    if period > 1 and not counts.all():
        means = np.where(counts > 0, means, repeated(past, 1, 1, 1))
    return means[:, np.arange(horizon) % period]


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation along the second axis, of what is no gap."""
    is_seen = ~np.isnan(values)
    counts = is_seen.sum(axis=1, keepdims=True).clip(1)
    mean = np.where(is_seen, values, 0).sum(axis=1, keepdims=True) / counts
    squares = np.where(is_seen, values - mean, 0) ** 2
    return mean, np.sqrt(squares.sum(axis=1, keepdims=True) / counts)
