"""A model that forecasts series."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.series import reader
from rnn7.data.series.dates import NO_DATES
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
from rnn7.tasks.forecast_scores import Scores
from rnn7.tasks.metrics import Evaluation, Metrics

if TYPE_CHECKING:
    from jax.stages import Compiled

    from rnn7.models.network import Network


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
        scores = Scores(examples)
        for origins in examples.scored().chunks(SCORING_BATCH):
            lower, median, upper = np.moveaxis(self._quantiles(examples.panel, origins), 2, 0)
            scores.add(origins, median)
            scores.add_interval("coverage", origins, lower, upper)
        return scores.evaluation()

    def calibrate(self, examples: Windows) -> tuple[ForecastingModel, Evaluation]:
        quantiles = self._forecasts(examples.panel, examples.scored()).quantiles
        preprocessor = self.preprocessor.calibrated(quantiles, examples)
        model = replace(self, config=replace(self.config, preprocessor=preprocessor))
        return model, model.evaluate(examples)

    def calibration(self) -> list[str]:
        widening = self.preprocessor.widening
        return [] if widening == 1 else [f"intervals widened by {widening:g}"]

    def test(self, data: Data, settings: EvalSettings) -> Metrics:
        """Scores the windows that follow the rows which trained or validated the model."""
        preprocessor, reading = self.preprocessor, self.reading(settings)
        panel, report = self.read(self.documents(data, reading), reading)
        console.note(report)
        windows = self._test_windows(panel, reading)
        evaluation = self.evaluate(windows)
        for warning in evaluation.scores.warnings():
            console.note(f"Note: {warning}")
        if settings.plot:
            series = np.flatnonzero(windows.limits > windows.firsts)
            steps = np.maximum(windows.limits - preprocessor.horizon, windows.firsts)
            origins = Origins(series, steps[series], windows.limits[series])
            self._forecasts(panel, origins).plot(settings.plot)
        result = {"examples": len(windows), "rows": windows.num_values()} | evaluation.metrics
        for name, baseline in preprocessor.naive_baselines(windows).items():
            result[name.replace(" ", "_")] = baseline.metrics
        return result

    def warm_up(self) -> None:
        _predict(self.network, self.params, self._empty_batch())

    def compiled(self, settings: EvalSettings) -> Compiled:
        return _predict.compiled(self.network, self.params, self._empty_batch())

    def _test_windows(self, panel: Panel, reading: Reading) -> Windows:
        """A series of the training data keeps its scale. A new one takes that of its first rows."""
        preprocessor, history, ends = self.preprocessor, self.preprocessor.history, panel.ends()
        has_times = bool(preprocessor.layout.time) and reading.dialect.date_format != NO_DATES
        entries, learnt = history.find(panel, has_times)
        is_known = entries >= 0
        lookbacks = np.full(len(ends), preprocessor.lookback)
        lookbacks[is_known] = np.minimum(history.lengths[entries[is_known]], preprocessor.lookback)
        firsts = forecast_rules.first_origins(ends, lookbacks, preprocessor.horizon)
        firsts = np.maximum(firsts, learnt)
        scales = forecast_rules.scales_before(panel, firsts, preprocessor.season)
        scales[is_known] = history.scales[entries[is_known]]
        windows = Windows(panel, firsts, ends, preprocessor.horizon, scales)

        if not len(windows) and learnt.any():
            raise BadInput(
                "--test: the model has learnt from all of these rows; add later ones. Its scores "
                "on the validation rows are in its run's summary.json"
            )
        if not len(windows) or not windows.share_with_values(preprocessor.lookback):
            raise BadInput("--test: no value follows another; give a past and what followed it")
        num_learnt = np.minimum(learnt, ends).sum()
        num_past = np.minimum(firsts, ends).sum() - num_learnt
        notes = [f"Scored: {windows.num_values():,} rows, by {len(windows):,} forecasts"]
        if num_learnt:
            notes.append(f"Not scored: {num_learnt:,} rows that the model has learnt from")
        if num_past:
            notes.append(f"Not scored: {num_past:,} rows that are the past of a first forecast")
        if not history.names:
            notes.append(
                "Note: a model of an earlier release does not know which rows it has learnt from, "
                "so any of those are scored too"
            )
        elif new := [panel.names[index] for index in np.flatnonzero(~is_known)]:
            notes.append(f"New to the model, and scaled by their first rows: {listed(new)}")
        console.note("\n".join(notes))
        return windows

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
        quantiles = [self._quantiles(panel, chunk) for chunk in origins.chunks(SCORING_BATCH)]
        return Forecasts(panel, origins, np.concatenate(quantiles))

    def _quantiles(self, panel: Panel, origins: Origins) -> np.ndarray:
        """Returns [B, horizon, 3] in the data's units, for at most a batch of origins."""
        batch, scaling = self._batch(panel, origins)
        outputs = np.asarray(_predict(self.network, self.params, batch))
        return self.preprocessor.decode(outputs, scaling)[: len(origins.series)]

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
