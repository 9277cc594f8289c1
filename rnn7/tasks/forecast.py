"""Forecasting: from the past of a series of numbers to its next steps, with an interval."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnn7.data.holdout import RawData, open_sources
from rnn7.data.reading import Reading
from rnn7.data.records import formats
from rnn7.data.series import reader
from rnn7.data.series.layout import Layout
from rnn7.data.series.panel import Panel
from rnn7.data.series.windows import MOST_SCORED, EncodedWindows, Windows
from rnn7.data.settings import DataSettings
from rnn7.flags.kinds import MAX_STEPS, Flag, Values, integer, names
from rnn7.models.settings import Architecture
from rnn7.system.console import listed, table
from rnn7.system.errors import BadInput
from rnn7.tasks import fingerprints
from rnn7.tasks import forecast_rules as rules
from rnn7.tasks.auto import Budget, Choices, Plan
from rnn7.tasks.base import Comparison, Task
from rnn7.tasks.dataset import PREVIEWED, Dataset, Description
from rnn7.tasks.forecast_calibration import NETWORK_ALONE, Blend
from rnn7.tasks.forecast_history import History
from rnn7.tasks.forecast_preprocessor import WindowPreprocessor
from rnn7.tasks.forecast_rules import FEWEST_VALUES
from rnn7.tasks.forecast_scores import Scores
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.preprocessor import Header

if TYPE_CHECKING:
    from rnn7.models.network import Network

HORIZON_WITHOUT_SEASON, VALIDATION_WINDOWS, PREVIEWED_VALUES = 12, 2048, 10
FEWEST_WINDOWS = 8  # One series among many is judged only if it has so many.
LEAST_TRAINING_SHARE = 0.01  # Of the windows, so many must have values, or an epoch may have none.
WORST_SERIES = 5
MARGIN = 0.03  # A lead over a naive forecast counts only from this share of its error on.


def split_rows(text: str) -> tuple[int, ...]:
    parts = text.split(",")
    if len(parts) != 3 or not all(part.strip().isdecimal() for part in parts) or not int(parts[0]):
        raise ValueError("must be the rows to train, validate and test on, such as 800,100,100")
    return tuple(map(int, parts))


STEPS = integer(1, MAX_STEPS)
COLUMN = names(1, 1, "must be a column's name, or its number from 1; a+b joins two")
COLUMNS = names(1, 1000, "must be columns' names, or their numbers from 1")
ID_COLUMN = Flag(
    "idColumn", None, COLUMN, "The names of a long table's series or recordings (default: found)"
)
FLAGS = (
    Flag("horizon", None, STEPS, "Steps to forecast (default: a season, else 12)", fixed=True),
    Flag("lookback", None, STEPS, "Steps that a forecast reads (default: by the data)", fixed=True),
    Flag("season", None, STEPS, "Steps in a season (default: by the data)", fixed=True),
    Flag("timeColumn", None, COLUMN, "The time (default: found)"),
    ID_COLUMN,
    Flag("knownColumns", None, COLUMNS, "Future covariates, such as holidays", fixed=True),
    Flag("pastColumns", None, COLUMNS, "Past covariates, known only so far", fixed=True),
    Flag(
        "splitRows", None, split_rows, "A,B,C: each series' first A rows train, B validate, C test"
    ),
)


class SplitEnds(NamedTuple):
    """For each series, the steps at which its splits end. They follow each other in time."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class SeriesData(RawData):
    """Its examples are `Windows`."""

    panel: Panel
    ends: SplitEnds
    unfitted: WindowPreprocessor  # It has the shape of a window, which the splits depend on.

    def training_values(self) -> list[np.ndarray]:
        return self.panel.until(self.ends.train)


class Forecast(Task):
    name, summary, kind = "forecast", "the next steps of series of numbers", "forecast"
    own_flags, default_recipe = FLAGS, "auto"
    flags = ("dateFormat", "timeZone", "frequency", "aggregate")
    data_kind, unit = "series", "values"
    fields, formats = ("series",), formats.FORMATS
    metrics = lower_is_better = ("mae", "rmse", "smape", "mase", "scaled_mse")

    def auto_reading(self, given: Values) -> Choices:
        return {} if given.get("splitRows") else {"validFraction": 0.15}

    def auto(self, dataset: Dataset[Any], budget: Budget) -> Plan:
        return rules.plan(dataset, budget)

    def check_reading(self, reading: Reading) -> None:
        super().check_reading(replace(reading, columns=None))  # --columns may name many series.

    def read(self, settings: DataSettings, pretrained: WindowPreprocessor | None) -> SeriesData:
        panel, layout, file_ends, reading, notes = _read_panel(settings, pretrained)
        if pretrained:
            season, horizon = pretrained.season, pretrained.horizon
        else:
            # The horizon decides the splits, so the season is judged by values that surely train.
            early = panel.until(file_ends.train - file_ends.train // 3)
            season = settings.options["season"] or rules.season(panel, early)
            horizon = settings.options["horizon"] or _default_horizon(file_ends, season, settings)
        ends = _split(file_ends, horizon, settings)
        notes += _check_lengths(panel, ends.train, settings.data)
        if pretrained:
            unfitted = replace(pretrained, layout=layout, frequency=panel.frequency)
        else:
            lookback = _lookback(ends.train, horizon, season, settings)
            segment = rules.segment(season, lookback)
            unfitted = WindowPreprocessor(
                layout, panel.frequency, horizon, lookback, season, segment
            )
        refits = not settings.options["splitRows"] and not settings.valid_data
        splits = _windows(panel, ends, unfitted, refits)
        _check_values(splits, unfitted.lookback, settings.data)
        history = History.of(panel, ends.valid, splits["train"].scales)
        # Validation ranks the network alone, and chooses the blend at the end. Without it the
        # blend is even, unless there are covariates, which only the network reads.
        is_even = "valid" not in splits and not panel.covariates.size
        unfitted = replace(
            unfitted,
            blend=Blend(network=0.5, smoothing=0.5) if is_even else NETWORK_ALONE,
            intervals=None,
            widening=1.0,
            history=history.after(unfitted.history),
        )
        return SeriesData(splits, reading, notes, panel, ends, unfitted)

    def fit(
        self, data: SeriesData, settings: DataSettings, pretrained: WindowPreprocessor | None
    ) -> tuple[WindowPreprocessor, EncodedWindows]:
        train, series = data.examples["train"], data.training_values()
        is_positive = not any((values < 0).any() for values in series)
        preprocessor = replace(data.unfitted, is_positive=is_positive)
        if not pretrained:
            panel = train.panel
            preprocessor = replace(
                preprocessor,
                is_multiplicative=rules.is_multiplicative(series, preprocessor.season),
                cycles=rules.cycles(panel, _median_length(data.ends.train)),
                covariate_scales=rules.covariate_scales(
                    panel.covariates[_rows_before(panel, data.ends.train)]
                ),
            )
            units = rules.loss_units(series, preprocessor)
            preprocessor = rules.with_baseline(preprocessor, train, units)
        return preprocessor, self.encode(preprocessor, data, "train", settings)

    def encode(
        self, preprocessor: WindowPreprocessor, data: SeriesData, split: str, settings: DataSettings
    ) -> EncodedWindows:
        windows = data.examples[split]
        units = rules.loss_units(data.training_values(), preprocessor)
        return EncodedWindows(windows, partial(preprocessor.encode, units, windows.panel))

    def describe(
        self, preprocessor: WindowPreprocessor, data: SeriesData, splits: Any, pretrained: Any
    ) -> Description:
        season, lookback, horizon = preprocessor.season, preprocessor.lookback, preprocessor.horizon
        counts = np.diff([0, *(ends.sum() for ends in data.ends)])
        sizes = [f"{n:,} {name}" for name, n in zip(SplitEnds._fields, counts, strict=True) if n]
        notes = [
            f"Season: {season} steps. A forecast reads {lookback:,}, and gives {horizon:,}",
            f"Steps: {', '.join(sizes)}",
        ]
        series_names = data.panel.names
        preview = [
            f"{name}: {' '.join(f'{value:.6g}' for value in values[:PREVIEWED_VALUES])} ..."
            for name, values in zip(series_names[:PREVIEWED], data.training_values(), strict=False)
        ]
        facts = {
            "horizon": horizon,
            "lookback": lookback,
            "season": season,
            "series": len(series_names),
        }
        warnings = []
        if not splits.keys() & {"valid", "test"}:
            warnings.append("nothing was held out, so its interval and its worth are unchecked")
        return Description(notes, preview, facts, warnings=warnings)

    def fingerprint(self, preprocessor: WindowPreprocessor, data: SeriesData, splits: Any) -> str:
        panel, ends = data.panel, data.ends
        arrays = panel.values, panel.covariates, panel.firsts, ends.valid, ends.test
        # The blend, and how times are spelled, have no effect on training.
        frequency = replace(preprocessor.frequency, zone="", date_format="", on_workdays=False)
        hashed = replace(preprocessor, frequency=frequency, blend=NETWORK_ALONE)
        return fingerprints.digest(json.dumps([hashed.to_header(), ends.train.tolist()]), arrays)

    def load_preprocessor(self, header: Header) -> WindowPreprocessor:
        return WindowPreprocessor.from_header(header)

    def network(self, architecture: Architecture, preprocessor: WindowPreprocessor) -> Network[Any]:
        from rnn7.models.heads import Quantiles
        from rnn7.models.inputs import SegmentProjection
        from rnn7.models.network import Network
        from rnn7.models.stack import Stack

        hidden_size = architecture.hidden_size
        return Network(
            SegmentProjection(hidden_size, preprocessor.num_features, preprocessor.num_segments),
            Stack.of(architecture),
            Quantiles(
                hidden_size,
                preprocessor.num_outputs,
                preprocessor.horizon,
                preprocessor.linear_steps,
                preprocessor.num_future_covariates,
            ),
        )

    def baselines(self, dataset: Dataset[WindowPreprocessor], split: str) -> dict[str, Evaluation]:
        return dataset.preprocessor.naive_baselines(dataset.examples[split])

    def compare(
        self, dataset: Dataset[Any], split: str, ours: Evaluation, baselines: dict[str, Evaluation]
    ) -> Comparison:
        """Tabulates all metrics, and judges the model both as a whole and on each series."""
        windows = dataset.examples[split]
        rows = [[f"{len(windows):,} {split} forecasts", *ours.metrics]]
        for name, evaluation in {"model": ours, **baselines}.items():
            scores = [evaluation.metrics.get(metric) for metric in ours.metrics]
            rows.append([name, *("" if score is None else f"{score:.4g}" for score in scores)])

        naive_errors = np.min([baseline.scores.mae_by_series for baseline in baselines.values()], 0)
        is_behind = ours.scores.mae_by_series > (1 - MARGIN) * naive_errors
        counts = np.bincount(windows.scored().series, minlength=len(is_behind))
        behind = ours.scores.names(np.flatnonzero(is_behind & (counts >= FEWEST_WINDOWS)))
        metric = "mae" if ours.metrics["mase"] is None else "mase"
        best = min(baselines, key=lambda name: baselines[name].metrics[metric])
        error, best_error = ours.metrics[metric], baselines[best].metrics[metric]
        warnings = ours.scores.warnings()
        if error >= (1 - MARGIN) * best_error or is_behind.all():
            warnings.append(
                f"the model is no better than the {best} forecast, with a {metric.upper()} of "
                f"{error:.3g} against {best_error:.3g}. The past may say little of this series' "
                "future"
            )
        elif behind:
            warnings.append(f"the model is no better than a naive forecast on {listed(behind)}")
        facts = {name.replace(" ", "_"): baseline.metrics for name, baseline in baselines.items()}
        tables = [table(rows), *_worst_series(ours.scores, best, baselines[best].scores)]
        return Comparison(best, "\n".join(tables), warnings, facts)


def _worst_series(ours: Scores, baseline_name: str, baseline: Scores) -> list[str]:
    """Tabulates the series with the highest MASE, if there are several to choose from."""
    mase = ours.mase_by_series
    scored = np.flatnonzero(~np.isnan(mase))
    if len(scored) < 2:
        return []
    worst = scored[np.argsort(-mase[scored])[:WORST_SERIES]]
    rows = [[f"worst of {len(scored):,} series", "mase", "mae", f"mase of {baseline_name}"]]
    errors = np.transpose([mase, ours.mae_by_series, baseline.mase_by_series])[worst]
    for name, numbers in zip(ours.names(worst), errors, strict=True):
        rows.append([name, *(f"{number:.4g}" for number in numbers)])
    return [table(rows)]


def _read_panel(
    settings: DataSettings, pretrained: WindowPreprocessor | None
) -> tuple[Panel, Layout, SplitEnds, Reading, list[str]]:
    """Joins the files of all splits into one panel, and says where in it each split's files end."""
    sources, reading = open_sources(settings)
    flags = "timeColumn", "idColumn", "knownColumns", "pastColumns"
    time, ids, future, past = (settings.options[flag] or () for flag in flags)
    tables = reader.PanelReader(
        Layout((), time, ids, future, past, pretrained.layout.levels if pretrained else {}), reading
    )
    tables.add(sources.train)
    panel = tables.panel(pretrained.frequency if pretrained else None)
    last_positions = [_last_positions(panel)]
    for documents in (sources.valid, sources.test):
        if documents:
            tables.add(documents)
            panel = tables.panel(training_frequency=panel.frequency)
            if _last_positions(panel) == last_positions[-1]:
                raise BadInput(
                    f"{documents[0].path}: ends with the data before it; give later rows"
                )
        last_positions.append(_last_positions(panel))

    def steps_until(positions: dict[str, int]) -> np.ndarray:
        firsts = zip(panel.names, panel.firsts, strict=True)
        return np.array([max(positions.get(name, first) - first, 0) for name, first in firsts])

    notes = [*reading.notes(), *sources.notes(reading), *reader.describe(panel, tables.layout)]
    return panel, tables.layout, SplitEnds(*map(steps_until, last_positions)), reading, notes


def _last_positions(panel: Panel) -> dict[str, int]:
    return dict(zip(panel.names, (panel.firsts + panel.ends()).tolist(), strict=True))


def _split(files: SplitEnds, horizon: int, settings: DataSettings) -> SplitEnds:
    """Applies --splitRows, or else holds out the end of each series if no file validates."""
    if rows := settings.options["splitRows"]:
        has_fraction = settings.valid_fraction_given and settings.valid_fraction
        if (files.test > files.train).any() or has_fraction:
            raise BadInput(
                "--splitRows: makes all three splits; leave out other files, and --validFraction"
            )
        if sum(rows) > files.train.max():
            raise BadInput(
                f"--splitRows: are {sum(rows):,}, and no series has over {files.train.max():,}"
            )
        return SplitEnds(*(np.minimum(end, files.train) for end in np.cumsum(rows)))
    if (files.valid > files.train).any() or not settings.valid_fraction:
        return files
    share = np.rint(settings.valid_fraction * files.train).astype(int)
    held_out = np.maximum(share, np.minimum(horizon, files.train // 4))
    held_out[files.train - held_out < FEWEST_VALUES] = 0
    return files._replace(train=files.train - held_out)


def _default_horizon(files: SplitEnds, season: int, settings: DataSettings) -> int:
    """Returns a season or, if no series has more steps to learn from, a third of the longest."""
    horizon = season if season > 1 else HORIZON_WITHOUT_SEASON
    longest = int(_split(files, horizon, settings).train.max())
    return horizon if horizon < longest else max(longest // 3, 1)


def _check_lengths(panel: Panel, train_ends: np.ndarray, path: str) -> list[str]:
    """Refuses data in which every series is too short, and returns a note if only some are."""
    counts = np.array([np.count_nonzero(~np.isnan(values)) for values in panel.until(train_ends)])
    if counts.max() < FEWEST_VALUES:
        raise BadInput(
            f"{path}: its longest series, {panel.names[counts.argmax()]}, has {counts.max()} "
            f"values to learn from; give at least {FEWEST_VALUES}, and better a few seasons"
        )
    short = [name for name, count in zip(panel.names, counts, strict=True) if count < 2]
    if short:
        return [f"Note: too short to learn from: {listed(short)}. A series needs 2 values"]
    return []


def _lookback(train_ends: np.ndarray, horizon: int, season: int, settings: DataSettings) -> int:
    longest = train_ends.max()
    if horizon >= longest:
        raise BadInput(
            f"--horizon {horizon}: the longest series has only {longest:,} steps to learn from; "
            f"give more than {horizon:,}, or a horizon such as {longest // 3}"
        )
    num_series = int(np.count_nonzero(train_ends))  # Those that only a test has do not count.
    usual = rules.lookback(season, horizon, _median_length(train_ends), num_series)
    return settings.options["lookback"] or usual


def _windows(
    panel: Panel, ends: SplitEnds, shape: WindowPreprocessor, refits: bool
) -> dict[str, Windows]:
    """If it `refits`, the final model also learns from the validation data, which is the newest.

    A split's errors are scaled by the rows that trained the model which it scores.
    """
    is_new = ends.valid == 0  # Only the test has such a series, so its first rows give its scale.
    new_firsts = rules.first_test_origins(ends.test, shape.lookback, shape.horizon)
    test_firsts = np.where(is_new, new_firsts, ends.valid)
    learnt_ends = ends.valid if refits else ends.train
    scales = rules.scales_before(panel, np.where(is_new, new_firsts, learnt_ends), shape.season)
    valid_scales = rules.scales_before(panel, ends.train, shape.season)
    firsts = rules.first_training_origins(ends.train, shape)
    # A window may run past the end of its split, where it must not read the test rows' covariates.
    is_test_row = _rows_before(panel, ends.test) & ~_rows_before(panel, ends.valid)
    covariates = panel.covariates.copy()
    covariates[is_test_row] = np.nan
    masked = replace(panel, covariates=covariates)
    train = Windows(masked, firsts, ends.train, shape.horizon, scales, max_scored=2**62)
    valid = Windows(masked, ends.train, ends.valid, shape.horizon, valid_scales, VALIDATION_WINDOWS)
    test = Windows(panel, test_firsts, ends.test, shape.horizon, scales)
    splits = {"train": train} | {name: w for name, w in {"valid": valid, "test": test}.items() if w}
    if refits and valid:
        newest = np.maximum(ends.train - shape.horizon + 1, firsts)
        splits["refit"] = replace(train, limits=ends.valid, newest=newest)
    return splits


def _check_values(splits: dict[str, Windows], lookback: int, path: str) -> None:
    """Refuses a split that is all but empty, as where a mistyped year has stretched a series."""
    for name, windows in splits.items():
        share = replace(windows, max_scored=min(len(windows), MOST_SCORED)).share_with_values(
            lookback
        )
        if share > (0 if name in ("valid", "test") else LEAST_TRAINING_SHARE):
            continue
        panel, series = windows.panel, np.argmax(windows.limits - windows.firsts)
        steps = np.array([0, panel.lengths[series] - 1])
        first, last = panel.frequency.labels(panel.firsts[series] + steps)
        raise BadInput(
            f"{path}: its {name} split has too few values that follow one another. "
            f"{panel.names[series]} runs from {first} to {last}; correct any mistyped time, or "
            "leave out the rows beyond the missing values"
        )


def _rows_before(panel: Panel, ends: np.ndarray) -> np.ndarray:
    """Says for each of a panel's rows whether it comes before its series' entry in `ends`."""
    steps = np.concatenate([np.arange(length) for length in panel.lengths])
    return steps < ends.repeat(panel.lengths)


def _median_length(train_ends: np.ndarray) -> int:
    return int(np.median(train_ends[train_ends > 1]))
