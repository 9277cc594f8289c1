"""A model that forecasts series."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.series import reader
from rnn7.data.series.panel import Panel
from rnn7.data.series.windows import SCORING_BATCH, Origins, Windows, gather
from rnn7.inference.forecasts import Forecasts
from rnn7.inference.model import Data, Model
from rnn7.inference.settings import EvalSettings
from rnn7.models.backend import Array, jitted
from rnn7.models.state import Params
from rnn7.system import console
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks import forecast_rules
from rnn7.tasks.forecast_preprocessor import Scaling
from rnn7.tasks.metrics import Evaluation, Metrics

if TYPE_CHECKING:
    from jax.stages import Compiled

    from rnn7.models.network import Network

RawOutputs = Iterable[tuple[np.ndarray, Scaling]]  # For each batch of windows.


class ForecastingModel(Model):
    def read(self, documents: Sequence[Document], reading: Reading) -> tuple[Panel, str]:
        """Reads a table as the model's training data was read, and returns a report too."""
        tables = reader.PanelReader(self.preprocessor.layout, reading, of_a_model=True)
        tables.add(documents)
        reading.refuse_unused_flags(documents[0].path)
        panel = tables.panel(self.preprocessor.frequency)
        return panel, "\n".join([*reading.notes(), *reader.describe(panel, tables.layout)])

    def forecast(self, panel: Panel) -> tuple[Forecasts, list[str]]:
        """Forecasts the steps after each series' last value. Returns any warnings too."""
        preprocessor, ends = self.preprocessor, panel.ends()
        if not ends.any():
            raise BadInput("no series has a value to forecast from; give its past too")
        enough = min(max(preprocessor.season, forecast_rules.FEWEST_VALUES), preprocessor.lookback)
        empty = [name for name, end in zip(panel.names, ends, strict=True) if end == 0]
        short = [name for name, end in zip(panel.names, ends, strict=True) if 0 < end < enough]
        warnings = []
        if empty:
            warnings.append(f"too short for a forecast, which needs one value: {listed(empty)}")
        if short:
            warnings.append(
                f"under {enough} values, so the interval is too narrow: {listed(short)}"
            )
        series = np.flatnonzero(ends)
        origins = Origins(series, ends[series], ends[series])
        self._check_future_covariates(panel, origins)
        return self._forecasts(panel, origins), warnings

    def evaluate(self, examples: Windows) -> Evaluation:
        quantiles = self._forecasts(examples.panel, examples.scored()).quantiles
        return self.preprocessor.evaluate(quantiles, examples)

    def calibrate(self, examples: Windows) -> tuple[ForecastingModel, Evaluation]:
        raw, count = list(self._run(examples.panel, examples.scored())), len(examples)
        preprocessor = self.preprocessor.calibrated(self._decode(raw, count), examples)
        model = replace(self, config=replace(self.config, preprocessor=preprocessor))
        return model, preprocessor.evaluate(model._decode(raw, count), examples)

    def calibration(self) -> list[str]:
        widening = self.preprocessor.widening
        return [] if widening == 1 else [f"intervals widened by {widening:g}"]

    def test(self, data: Data, settings: EvalSettings) -> Metrics:
        """Scores every window that has a whole lookback, or else the last one of each series."""
        preprocessor, reading = self.preprocessor, self.reading(settings)
        panel, report = self.read(self.documents(data, reading), reading)
        console.note(report)
        ends = panel.ends()
        last_origins = np.maximum(ends - preprocessor.horizon, (ends + 1) // 2)
        if settings.plot:
            origins = Origins(np.arange(len(ends)), last_origins, ends)
            self._forecasts(panel, origins).plot(settings.plot)
        scales = [
            forecast_rules.scales(values, preprocessor.season) for values in panel.all_series()
        ]
        firsts = np.minimum(preprocessor.lookback, last_origins)
        windows = Windows(panel, firsts, ends, preprocessor.horizon, np.array(scales))
        if not len(windows):
            raise BadInput("--test: no series has two values; give its past and what followed")
        result = {"examples": len(windows)} | self.evaluate(windows).metrics
        for name, baseline in preprocessor.naive_baselines(windows).items():
            result[name.replace(" ", "_")] = baseline.metrics
        return result

    def warm_up(self) -> None:
        _predict(self.network, self.params, self._empty_batch())

    def compiled(self, settings: EvalSettings) -> Compiled:
        return _predict.compiled(self.network, self.params, self._empty_batch())

    def _check_future_covariates(self, panel: Panel, origins: Origins) -> None:
        horizon, lengths = self.preprocessor.horizon, panel.lengths[origins.series]
        covariates = gather(panel.covariates, panel, origins, range(horizon), lengths)
        is_missing = np.isnan(covariates[..., : self.preprocessor.num_future_covariates]).any(
            axis=2
        )
        if is_missing.any():
            row, step = np.argwhere(is_missing)[0]
            series = origins.series[row]
            (time,) = panel.frequency.labels(panel.firsts[[series]] + origins.steps[row] + step)
            raise BadInput(
                f"{panel.names[series]} has no {listed(self.preprocessor.layout.known)} for "
                f"{time}; after each series' last value, add {horizon} rows with those covariates "
                "and an empty value"
            )

    def _forecasts(self, panel: Panel, origins: Origins) -> Forecasts:
        return Forecasts(
            panel, origins, self._decode(self._run(panel, origins), len(origins.series))
        )

    def _run(self, panel: Panel, origins: Origins) -> Iterator[tuple[np.ndarray, Scaling]]:
        for chunk in origins.chunks(SCORING_BATCH):
            batch, scaling = self._batch(panel, chunk)
            yield np.asarray(_predict(self.network, self.params, batch)), scaling

    def _decode(self, raw: RawOutputs, count: int) -> np.ndarray:
        """Returns the quantiles [count, horizon, 3], in the data's units."""
        quantiles = [self.preprocessor.decode(outputs, scaling) for outputs, scaling in raw]
        return np.concatenate(quantiles)[:count]

    def _batch(self, panel: Panel, origins: Origins) -> tuple[Batch, Scaling]:
        origins = origins.padded(SCORING_BATCH)
        scaling = self.preprocessor.scaling(panel, origins)
        return self.preprocessor.encode_inputs(panel, origins, scaling), scaling

    def _empty_batch(self) -> Batch:
        zero = np.zeros(1, int)
        covariates = np.zeros((1, len(self.preprocessor.covariate_scales)), np.float32)
        panel = Panel([""], self.preprocessor.frequency, zero, zero + 1, np.zeros(1), covariates)
        return self._batch(panel, Origins(zero, zero, zero))[0]


@jitted()
def _predict(network: Network[Any], params: Params, batch: Batch) -> Array:
    return network.predict(params, batch)
