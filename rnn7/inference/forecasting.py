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
from rnn7.data.series.windows import SCORING_BATCH, Origins, Windows, gather, values_from
from rnn7.inference.forecasts import DEFAULT_LEVELS, Forecasts, for_each_level
from rnn7.inference.model import Data, Model
from rnn7.inference.settings import EvalSettings
from rnn7.models.backend import Array, jitted
from rnn7.models.state import Params
from rnn7.system import console
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks import forecast_rules
from rnn7.tasks.forecast_calibration import NETWORK_ALONE, Backtest, Blend, Intervals
from rnn7.tasks.forecast_preprocessor import transformed
from rnn7.tasks.forecast_scores import Scores
from rnn7.tasks.metrics import Evaluation, Metrics

if TYPE_CHECKING:
    from jax.stages import Compiled

    from rnn7.models.network import Network

# A backtest for calibration has so many windows, or fewer if they would hold more values than this.
CALIBRATION_WINDOWS, FEWEST_CALIBRATION_WINDOWS, CALIBRATION_VALUES = 2048, 64, 2**18
BACKTEST_ROWS = 200_000  # A run writes at most so many, which a spreadsheet still opens.


class ForecastingModel(Model):
    def check(self, settings: EvalSettings) -> None:
        super().check(replace(settings, level=None, series=None))

    def read(self, documents: Sequence[Document], reading: Reading) -> tuple[Panel, str]:
        """Reads a table as the model's training data was read, and returns a report too."""
        tables = reader.PanelReader(self.preprocessor.layout, reading, of_a_model=True)
        tables.add(documents)
        reading.refuse_unused_flags(documents[0].path)
        panel = tables.panel(self.preprocessor.frequency)
        return panel, "\n".join([*reading.notes(), *reader.describe(panel, tables.layout)])

    def forecast(
        self,
        panel: Panel,
        levels: Sequence[float] | None = None,
        series: Sequence[str] | None = None,
    ) -> tuple[Forecasts, list[str]]:
        """Forecasts the steps after each series' last value. Returns any warnings too.

        The `levels` are percentages, and `series` names those to forecast, if not all.
        """
        panel = _chosen(panel, series)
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
        indices = np.flatnonzero(ends)
        origins = Origins(indices, ends[indices], ends[indices])
        self._check_future_covariates(panel, origins)
        return self._forecasts(panel, origins, levels), warnings

    def evaluate(self, examples: Windows, levels: Sequence[float] | None = None) -> Evaluation:
        scores = Scores(examples)
        for origins in examples.scored().chunks(SCORING_BATCH):
            forecasts = self._forecasts(examples.panel, origins, levels)
            scores.add(origins, forecasts.points)
            metrics = for_each_level("coverage", forecasts.levels)
            for metric, (lower, upper) in zip(metrics, forecasts.bounds(), strict=True):
                scores.add_interval(metric, origins, lower, upper)
        return scores.evaluation()

    def validate(self, examples: Windows) -> Evaluation:
        """Epochs are ranked by the network alone, since the rest of a blend does not learn."""
        return self.evaluate(examples)

    def calibrate(self, examples: Windows) -> tuple[ForecastingModel, Evaluation]:
        """Fits the blend and the intervals to backtests on these windows and on earlier ones."""
        preprocessor, ends = self.preprocessor, examples.firsts
        units = forecast_rules.loss_units(examples.panel.until(ends), preprocessor)
        firsts = forecast_rules.first_training_origins(ends, preprocessor)
        train = self._backtest(replace(examples, firsts=firsts, limits=ends), units)
        # Every step is an origin here, so that even a split of one horizon has several.
        valid = self._backtest(replace(examples, horizon=1), units)
        if not np.isnan(train.truth).all() and not np.isnan(valid.truth).all():
            blend = Blend.fit(train, valid)
            intervals = Intervals.fit(blend, train, valid)
            preprocessor = replace(preprocessor, blend=blend, intervals=intervals)
        model = replace(self, config=replace(self.config, preprocessor=preprocessor))
        return model, model.evaluate(examples)

    def calibration(self) -> list[str]:
        blend = self.preprocessor.blend
        return [] if blend == NETWORK_ALONE else [f"a blend of {blend}"]

    def backtest_table(self, examples: Windows) -> str:
        most = max(BACKTEST_ROWS // examples.horizon, 1)
        if len(examples) > most:
            console.note(f"The backtest's table has {most:,} of {len(examples):,} forecasts")
        origins = replace(examples, max_scored=min(len(examples), most)).scored()
        return self._forecasts(examples.panel, origins).backtest_table()

    def test(self, data: Data, settings: EvalSettings) -> Metrics:
        """Scores the windows that follow the rows which trained or validated the model."""
        preprocessor, reading = self.preprocessor, self.reading(settings)
        panel, report = self.read(self.documents(data, reading), reading)
        console.note(report)
        panel = _chosen(panel, settings.series)
        windows = self._test_windows(panel, reading)
        evaluation = self.evaluate(windows, settings.level)
        for warning in evaluation.scores.warnings():
            console.note(f"Note: {warning}")
        if settings.plot:
            series = np.flatnonzero(windows.limits > windows.firsts)
            steps = np.maximum(windows.limits - preprocessor.horizon, windows.firsts)
            origins = Origins(series, steps[series], windows.limits[series])
            self._forecasts(panel, origins, settings.level).plot(settings.plot)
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
        firsts = forecast_rules.first_test_origins(ends, lookbacks, preprocessor.horizon)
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

    def _forecasts(
        self, panel: Panel, origins: Origins, levels: Sequence[float] | None = None
    ) -> Forecasts:
        levels = sorted(levels or DEFAULT_LEVELS)
        quantiles = [
            self.preprocessor.decode(self._outputs(panel, chunk), panel, chunk, levels)
            for chunk in origins.chunks(SCORING_BATCH)
        ]
        return Forecasts(panel, origins, np.concatenate(quantiles), levels)

    def _backtest(self, windows: Windows, units: np.ndarray) -> Backtest:
        """A window with a constant past is left out, for it has no scale to measure errors in."""
        preprocessor, panel, horizon = self.preprocessor, windows.panel, self.preprocessor.horizon
        count = np.clip(
            CALIBRATION_VALUES // horizon, FEWEST_CALIBRATION_WINDOWS, CALIBRATION_WINDOWS
        )
        parts = []
        for origins in replace(windows, max_scored=int(count)).scored().chunks(SCORING_BATCH):
            outputs, scaling = self._outputs(panel, origins), preprocessor.scaling(panel, origins)
            candidates = preprocessor.candidates(outputs, panel, origins, scaling)
            spreads = preprocessor.spreads(outputs, scaling)
            truth = transformed(values_from(panel, origins, horizon), scaling.asinh_scale)
            varies = np.fmax.reduce(scaling.past, axis=1) > np.fmin.reduce(scaling.past, axis=1)
            truth[~varies[:, None] | (spreads == 0)] = np.nan
            parts.append((candidates, truth, spreads, units[origins.series, None]))
        candidates, truth, spreads, units = map(np.concatenate, zip(*parts, strict=True))
        return Backtest(candidates, truth, spreads, units, windows.num_values() / horizon)

    def _outputs(self, panel: Panel, origins: Origins) -> np.ndarray:
        """Runs the network on at most a batch of origins."""
        outputs = _predict(self.network, self.params, self._batch(panel, origins))
        return np.asarray(outputs)[: len(origins.series)]

    def _batch(self, panel: Panel, origins: Origins) -> Batch:
        origins = origins.padded(SCORING_BATCH)
        scaling = self.preprocessor.scaling(panel, origins)
        return self.preprocessor.encode_inputs(panel, origins, scaling)

    def _empty_batch(self) -> Batch:
        zero = np.zeros(1, int)
        covariates = np.zeros((1, len(self.preprocessor.covariate_scales)), np.float32)
        panel = Panel([""], self.preprocessor.frequency, zero, zero + 1, np.zeros(1), covariates)
        return self._batch(panel, Origins(zero, zero, zero))


def _chosen(panel: Panel, names: Sequence[str] | None) -> Panel:
    """Applies --series."""
    if names is None:
        return panel
    index_of = {name: index for index, name in enumerate(panel.names)}
    if unknown := [name for name in names if name not in index_of]:
        raise BadInput(
            f"--series: the table has no {listed(unknown)}; it has {listed(panel.names)}"
        )
    return panel.select([index_of[name] for name in dict.fromkeys(names)])


@jitted()
def _predict(network: Network[Any], params: Params, batch: Batch) -> Array:
    return network.predict(params, batch)
