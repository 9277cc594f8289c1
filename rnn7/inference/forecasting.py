"""A model that forecasts series."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.series import reader
from rnn7.data.series.panel import Panel
from rnn7.data.series.windows import SCORING_BATCH, Origins, Windows, gather, padded
from rnn7.inference.model import Model
from rnn7.inference.settings import EvalSettings
from rnn7.models.backend import Array, jitted
from rnn7.models.state import Params
from rnn7.system import console
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks import forecast_metrics, forecast_rules
from rnn7.tasks.config import ModelConfig
from rnn7.tasks.forecast import FEWEST_VALUES
from rnn7.tasks.forecast_codec import WindowCodec, repeated
from rnn7.tasks.metrics import Metrics

if TYPE_CHECKING:
    from jax.stages import Compiled

    from rnn7.models.forecaster import Forecaster

COLUMNS = ("series", "time", "forecast", "lower", "upper")


class Forecasts(NamedTuple):
    panel: Panel
    origins: Origins
    quantiles: np.ndarray  # [N, horizon, 3]

    def rows(self) -> Iterator[tuple[str, str, float, float, float]]:
        for series, step, found in zip(*self.origins[:2], self.quantiles, strict=True):
            times = self.panel.clock.labels(
                self.panel.firsts[series] + step + np.arange(len(found))
            )
            for time, (lower, middle, upper) in zip(times, found.tolist(), strict=True):
                yield self.panel.names[series], time, middle, lower, upper


class ForecastingModel(Model):
    config: ModelConfig[WindowCodec]
    network: Forecaster

    def quantiles(self, panel: Panel, origins: Origins) -> np.ndarray:
        """[N, horizon, 3], in the data's units."""
        codec, found = self.config.codec, []
        for start in range(0, len(origins.series), SCORING_BATCH):
            some = padded(origins.pick(slice(start, start + SCORING_BATCH)), SCORING_BATCH)
            scaled = codec.scaled(panel, some)
            outputs = _predict(self.network, self.params, codec.encode_inputs(panel, some, scaled))
            found.append(codec.decode(np.asarray(outputs), scaled))
        return np.concatenate(found)[: len(origins.series)]

    def read(self, documents: Sequence[Document], reading: Reading) -> Panel:
        tables = reader.Tables(self.config.codec.layout, reading, of_a_model=True)
        tables.add(documents)
        panel = tables.panel(self.config.codec.clock)
        console.note("\n".join([*reading.notes(), *reader.describe(panel, tables.layout)]))
        return panel

    def forecast(self, panel: Panel) -> Forecasts:
        """The steps after each series' last value."""
        codec, ends = self.config.codec, panel.ends()
        if empty := [name for name, end in zip(panel.names, ends, strict=True) if not end]:
            if len(empty) == len(ends):
                raise BadInput("no series has a value to forecast from; give its past too")
            console.note(f"Note: too short for a forecast, which needs one value: {listed(empty)}")
        least = min(max(codec.season, FEWEST_VALUES), codec.lookback)
        if brief := [name for name, end in zip(panel.names, ends, strict=True) if 0 < end < least]:
            console.note(
                f"Note: under {least} values, so the interval is too narrow: {listed(brief)}"
            )
        origins = Origins(np.flatnonzero(ends), ends[ends > 0], ends[ends > 0])
        ahead = gather(panel.inputs, panel, origins, range(codec.horizon), panel.lengths[ends > 0])
        is_lacking = np.isnan(ahead[..., : codec.known]).any(axis=2)
        if is_lacking.any():
            row, step = np.argwhere(is_lacking)[0]
            series = origins.series[row]
            (time,) = panel.clock.labels(panel.firsts[[series]] + ends[series] + step)
            raise BadInput(
                f"{panel.names[series]} has no {listed(codec.layout.known)} for {time}; after each "
                f"series' last value, add {codec.horizon} rows with those inputs and an empty value"
            )
        return Forecasts(panel, origins, self.quantiles(panel, origins))

    def measure(self, examples: Any, settings: EvalSettings) -> Metrics:
        """`examples` are windows."""
        origins = examples.scored()
        return self.assess(examples, origins, self.quantiles(examples.panel, origins))

    def assess(self, windows: Windows, origins: Origins, found: np.ndarray) -> Metrics:
        """Of quantiles [N, horizon, 3], or of plain forecasts."""
        true = self.config.codec.targets(windows.panel, origins)
        middle = found[..., 1] if found.ndim == 3 else found
        metrics = forecast_metrics.of_forecasts(middle, true, origins.series, windows.scales)
        if found.ndim == 3:
            metrics["coverage"] = forecast_metrics.coverage(found[..., 0], found[..., 2], true)
        return metrics

    def naive(self, panel: Panel, origins: Origins) -> dict[str, np.ndarray]:
        """The last value, and the last season, again."""
        codec, found = self.config.codec, dict[str, list[np.ndarray]]()
        for start in range(0, len(origins.series), SCORING_BATCH):
            some = origins.pick(slice(start, start + SCORING_BATCH))
            past = gather(
                panel.values, panel, some, range(-max(codec.lookback, codec.season), 0), some.steps
            )
            for name, period in (("naive", 1), ("seasonal naive", codec.season)):
                forecast = repeated(past, period, 1, codec.horizon)
                forecast[np.isnan(past).all(axis=1)] = np.nan
                found.setdefault(name, []).append(forecast)
        return {name: np.concatenate(each) for name, each in found.items()}

    def backtest(self, panel: Panel) -> Forecasts:
        """The last horizon of each series, from what came before it."""
        ends = panel.ends()
        steps = np.maximum(ends - self.config.codec.horizon, (ends + 1) // 2)
        origins = Origins(np.arange(len(ends)), steps, ends)
        return Forecasts(panel, origins, self.quantiles(panel, origins))

    def evaluate(self, path: Path | Document, reading: Reading, settings: EvalSettings) -> Metrics:
        return self.test(self.read(self.documents(path, reading), reading), settings)

    def test(self, panel: Panel, settings: EvalSettings) -> Metrics:
        """Every window that has a whole lookback, or else the last of each series."""
        codec, ends = self.config.codec, panel.ends()
        firsts = np.minimum(codec.lookback, np.maximum(ends - codec.horizon, (ends + 1) // 2))
        scales = np.array([forecast_rules.scales(each, codec.season) for each in panel.each()])
        windows = Windows(panel, firsts, ends, codec.horizon, lambda *_: {}, scales)
        if not len(windows):
            raise BadInput("--test: no series has two values; give its past and what followed")
        origins = windows.scored()
        naive = {
            name.replace(" ", "_"): self.assess(windows, origins, it)
            for name, it in self.naive(panel, origins).items()
        }
        return {"examples": len(windows)} | self.measure(windows, settings) | naive

    def check(self, settings: EvalSettings) -> None:
        if flags := settings.decoding_flags:
            raise BadInput(f"--{flags[0]}: --task forecast decodes nothing; leave it out")

    def sample(self, prompt: str) -> str:
        return ""

    def compiled(self, settings: EvalSettings) -> Compiled:
        codec, zeros = self.config.codec, np.zeros(SCORING_BATCH, int)
        inputs = np.zeros((1, len(codec.input_scales)), np.float32)
        panel, origins = (
            Panel([""], codec.clock, zeros[:1], zeros[:1] + 1, np.zeros(1), inputs),
            Origins(zeros, zeros, zeros),
        )
        batch = codec.encode_inputs(panel, origins, codec.scaled(panel, origins))
        return _predict.compiled(self.network, self.params, batch)

    def _takes_no_text(self, *_: Any, **__: Any) -> NoReturn:
        raise BadInput("a forecaster reads tables, and no texts; use --predict or --test")

    answers = score = loss = embed = notes = _takes_no_text


@jitted()
def _predict(network: Forecaster, params: Params, batch: Batch) -> Array:
    return network.predict(params, batch)
