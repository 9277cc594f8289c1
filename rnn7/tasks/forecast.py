"""A forecaster: from the past of a series of numbers to its next steps, with an interval."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records import formats
from rnn7.data.series import reader
from rnn7.data.series.layout import Layout
from rnn7.data.series.panel import Panel
from rnn7.data.series.windows import Windows
from rnn7.data.settings import DataSettings
from rnn7.data.sources import find_sources
from rnn7.flags.kinds import MAX_STEPS, Flag, integer, names
from rnn7.models.settings import Architecture
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks import forecast_rules as rules
from rnn7.tasks.auto import Budget, Choices, Plan
from rnn7.tasks.base import Task
from rnn7.tasks.config import Header, ModelConfig, Texts
from rnn7.tasks.forecast_codec import WindowCodec
from rnn7.tasks.settings import TaskSettings

if TYPE_CHECKING:
    from rnn7.models.forecaster import Forecaster
    from rnn7.models.weights import Params

NO_SEASON_HORIZON, VALIDATION_WINDOWS = 12, 2048
FEWEST_VALUES = 8  # of one series, to learn anything
COLUMN = names(1, 1, "must be a column's name, or its number from 1; a+b joins two")
COLUMNS = names(1, 1000, "must be columns' names, or their numbers from 1")


def split_rows(text: str) -> tuple[int, ...]:
    parts = text.split(",")
    if len(parts) != 3 or not all(each.strip().isdecimal() for each in parts) or not int(parts[0]):
        raise ValueError("must be the rows to train, validate and test on, such as 800,100,100")
    return tuple(map(int, parts))


STEPS = integer(1, MAX_STEPS)
FLAGS = (
    Flag("horizon", None, STEPS, "Steps to forecast (default: a season, else 12)", fixed=True),
    Flag("lookback", None, STEPS, "Steps that a forecast reads (default: by the data)", fixed=True),
    Flag("season", None, STEPS, "Steps in a season (default: by the data)", fixed=True),
    Flag("timeColumn", None, COLUMN, "The time (default: found)"),
    Flag("idColumn", None, COLUMN, "The series' names, in a long table (default: found)"),
    Flag(
        "knownColumns", None, COLUMNS, "Inputs that are known ahead, such as holidays", fixed=True
    ),
    Flag("pastColumns", None, COLUMNS, "Inputs that are known only so far", fixed=True),
    Flag(
        "splitRows", None, split_rows, "A,B,C: each series' first A rows train, B validate, C test"
    ),
)


@dataclass(frozen=True)
class SeriesData:
    codec: WindowCodec
    train: Windows
    valid: Windows | None
    test: Windows | None
    every: Windows | None  # training and validation together, if the model is to learn both
    fingerprint: str
    notes: list[str]
    examples: list[str]
    target_counts, prompt = None, ""

    @property
    def held_out(self) -> dict[str, Any]:
        return {name: it for name in ("valid", "test") if (it := getattr(self, name))}

    def facts(self) -> dict[str, Any]:
        sizes = {
            f"{it}_examples": len(getattr(self, it) or ()) for it in ("train", "valid", "test")
        }
        window = {name: getattr(self.codec, name) for name in ("horizon", "lookback", "season")}
        return sizes | window | {"series": len(self.train.panel.names)}


class Forecast(Task):
    name, summary = "forecast", "the next steps of series of numbers"
    own_flags, default_recipe = FLAGS, "auto"
    data_kind, fields, formats, unit = "series", ("series",), formats.FORMATS, "values"
    metrics = lower_is_better = ("mae", "rmse", "smape", "mase", "scaled_mse")

    def auto_reading(self, budget: Budget) -> Choices:
        return {} if budget.get("splitRows", None) else {"validFraction": 0.15}

    def auto(self, dataset: SeriesData, budget: Budget) -> Plan:
        return rules.plan(dataset.codec, dataset.train, budget)

    def check_reading(self, reading: Reading) -> None:
        super().check_reading(replace(reading, columns=None))  # which may name any number

    def dataset(self, settings: DataSettings, known: WindowCodec | None) -> SeriesData:
        if settings.save_data:
            raise BadInput("--saveData: a forecaster draws its windows as it trains; see --dryRun")
        panel, layout, parts, notes = _read(settings, known)
        options, series = settings.options, panel.each()
        # The season, and so the horizon, is judged by values that are sure to be for training.
        early = [it[: end - end // 3] for it, end in zip(series, parts[0], strict=True)]
        season = known.season if known else options["season"] or rules.season(panel, early)
        horizon = (
            known.horizon
            if known
            else options["horizon"] or (season if season > 1 else NO_SEASON_HORIZON)
        )
        trained, validated, tested = _cut(parts, horizon, settings)
        series = [each[:end] for each, end in zip(series, trained, strict=True)]
        counts = np.array([np.count_nonzero(~np.isnan(each)) for each in series])
        notes += _too_short(panel, counts, settings.data)
        codec = known or _codec(panel, layout, trained, horizon, season, options["lookback"])
        is_all = not options["splitRows"] and not settings.valid_data
        learnt = np.where(trained > 1, validated if is_all else trained, tested)  # else it is new
        scales = np.array(
            [rules.scales(it[:end], season) for it, end in zip(panel.each(), learnt, strict=True)]
        )
        codec = replace(codec, layout=layout, clock=panel.clock, widening=1.0)
        codec = replace(codec, is_positive=not any((each < 0).any() for each in series))
        errors = rules.errors(series, codec)
        firsts = np.minimum(max(season, codec.segment), trained // 3 + 1)
        train = Windows(panel, firsts, trained, horizon, partial(codec.encode, errors), scales)
        codec = codec if known else rules.anchored(codec, train, errors)
        train = replace(train, encode=partial(codec.encode, errors), most=2**62)
        valid = replace(train, firsts=trained, limits=validated, most=VALIDATION_WINDOWS)
        seen = np.where(validated > 0, validated, np.minimum(codec.lookback, tested // 2))
        test = replace(train, firsts=seen, limits=tested, most=Windows.most)
        newest = np.maximum(trained - horizon + 1, firsts)
        every = replace(train, limits=validated, newest=newest) if is_all and valid else None
        digest = hashlib.sha256(json.dumps([codec.to_header(), trained.tolist()]).encode())
        for array in (panel.values, panel.inputs, panel.firsts, validated, tested):
            digest.update(np.ascontiguousarray(array).tobytes())
        sizes = {"train": trained, "valid": validated - trained, "test": tested - validated}
        notes += [
            f"Season: {season} steps. A forecast reads {codec.lookback:,}, and gives {horizon:,}",
            "Steps: " + ", ".join(f"{it.sum():,} {name}" for name, it in sizes.items() if it.any()),
        ]
        shown = zip(panel.names[:6], series, strict=False)
        examples = [
            f"{name}: {' '.join(f'{it:.6g}' for it in each[:10])} ..." for name, each in shown
        ]
        return SeriesData(
            codec, train, valid or None, test or None, every, digest.hexdigest(), notes, examples
        )

    def codec(self, settings: TaskSettings, dataset: SeriesData) -> WindowCodec:
        return dataset.codec

    def saved_codec(self, header: Header) -> WindowCodec:
        return WindowCodec.from_header(header)

    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Forecaster:
        from rnn7.models.forecaster import Forecaster

        return Forecaster(architecture, precision, kernel)

    def shapes(self, config: ModelConfig[WindowCodec]) -> Params:
        codec = config.codec
        segments, window = (
            len(codec.steps) // codec.segment,
            (codec.linear, codec.horizon, codec.known),
        )
        return self.network(config.architecture).shapes(*codec.sizes, segments, window)

    def examples(
        self, config: ModelConfig[Any], documents: list[Document], reading: Reading
    ) -> Iterator[Texts]:
        raise BadInput("--score: a forecaster gives no probabilities; use --test")

    def caption(self, prompt: str, output: str) -> str:
        return output


def _read(
    settings: DataSettings, known: WindowCodec | None
) -> tuple[Panel, Layout, list[np.ndarray], list[str]]:
    """With each series' steps up to the end of each split's files, and the report."""
    sources, reading, options = find_sources(settings), settings.reading(), settings.options
    reading.report.unused_files |= sources.skipped_files
    flags = ("timeColumn", "idColumn", "knownColumns", "pastColumns")
    asked = Layout((), *(options[each] or () for each in flags))  # type: ignore[arg-type]
    tables = reader.Tables(replace(asked, levels=known.layout.levels) if known else asked, reading)
    ends: list[dict[str, int]] = []
    for documents in (sources.train, sources.valid, sources.test):
        if documents:
            tables.add(documents)
            panel = tables.panel(known.clock if known else None)
            last = dict(zip(panel.names, (panel.firsts + panel.ends()).tolist(), strict=True))
            if ends and last == ends[-1]:
                raise BadInput(
                    f"{documents[0].path}: ends with the data before it; give later rows"
                )
        ends.append(last)
    parts = [
        np.array(
            [
                max(it.get(name, first) - first, 0)
                for name, first in zip(panel.names, panel.firsts, strict=True)
            ]
        )
        for it in ends
    ]
    notes = [*reading.notes(), *sources.notes(), *reader.describe(panel, tables.layout)]
    return panel, tables.layout, parts, notes


def _cut(parts: list[np.ndarray], horizon: int, settings: DataSettings) -> Sequence[np.ndarray]:
    """Where each series' training, validation and test steps end."""
    trained, validated, tested = parts
    if rows := settings.options["splitRows"]:
        if (tested > trained).any() or (settings.valid_fraction_given and settings.valid_fraction):
            raise BadInput(
                "--splitRows: makes all three splits; leave out other files, and --validFraction"
            )
        if sum(rows) > trained.max():
            raise BadInput(
                f"--splitRows: are {sum(rows):,}, and no series has over {trained.max():,}"
            )
        return [np.minimum(each, trained) for each in np.cumsum(rows)]
    if (validated > trained).any() or not settings.valid_fraction:
        return parts
    held = np.maximum(
        np.rint(settings.valid_fraction * trained).astype(int), np.minimum(horizon, trained // 4)
    )
    return trained - np.where(trained - held >= FEWEST_VALUES, held, 0), validated, tested


def _too_short(panel: Panel, counts: np.ndarray, path: str) -> list[str]:
    if counts.max() < FEWEST_VALUES:
        name = panel.names[counts.argmax()]
        raise BadInput(
            f"{path}: its longest series, {name}, has {counts.max()} values to learn from; give at "
            f"least {FEWEST_VALUES}, and better a few seasons"
        )
    short = [name for name, count in zip(panel.names, counts, strict=True) if count < 2]
    return [f"Note: too short to learn from: {listed(short)}. A series needs 2 values"] * bool(
        short
    )


def _codec(
    panel: Panel,
    layout: Layout,
    trained: np.ndarray,
    horizon: int,
    season: int,
    lookback: int | None,
) -> WindowCodec:
    if horizon >= trained.max():
        raise BadInput(
            f"--horizon {horizon}: the longest series has only {trained.max():,} steps to learn "
            f"from; give more than {horizon:,}, or a horizon such as {trained.max() // 3}"
        )
    length = int(np.median(trained[trained > 1]))
    lookback = lookback or rules.lookback(season, horizon, length, len(trained))
    series = [each[:end] for each, end in zip(panel.each(), trained, strict=True)]
    is_training = np.concatenate(
        [np.arange(size) < end for size, end in zip(panel.lengths, trained, strict=True)]
    )
    return WindowCodec(
        layout,
        panel.clock,
        horizon,
        lookback,
        season,
        rules.segment(season, lookback),
        is_multiplicative=rules.is_multiplicative(series, season),
        cycles=rules.cycles(panel, length),
        input_scales=rules.input_scales(panel.inputs[is_training]),
    )
