"""Signals: a number, several numbers or a label for every row of a recording, from those so far."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from rnn7.data.batch import Batches, Fields
from rnn7.data.grouping import training_groups
from rnn7.data.holdout import RawData, open_splits
from rnn7.data.reading import Reading
from rnn7.data.records import formats
from rnn7.data.series import dates, segments
from rnn7.data.series.recording_layout import RecordingLayout
from rnn7.data.series.recording_reader import RecordingReader
from rnn7.data.series.recordings import Recordings, hold_out, is_missing
from rnn7.data.series.segments import EncodedRecordings
from rnn7.data.settings import DataSettings
from rnn7.data.sources import Sources
from rnn7.data.transforms import with_input_noise
from rnn7.flags.kinds import NOT_NEGATIVE, Flag, Given, Values, one_of
from rnn7.models.settings import Architecture
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks import fingerprints, signal_baseline, signal_rules
from rnn7.tasks.auto import Budget, Choices, Plan
from rnn7.tasks.base import Task
from rnn7.tasks.dataset import Dataset, Description
from rnn7.tasks.forecast import ID_COLUMN
from rnn7.tasks.lm import SEQ_LENGTH
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.preprocessor import Header, SupervisedPreprocessor
from rnn7.tasks.signal_inputs import SignalInputs
from rnn7.tasks.signal_targets import (
    RowLabels,
    RowTargets,
    fit_targets,
    likely_kind,
    targets_from_header,
)

if TYPE_CHECKING:
    from rnn7.models.network import Network

MAX_REFITTED_ROWS = 500_000  # With more, the model has little to gain from the validation data.
FLAGS = (
    ID_COLUMN,
    SEQ_LENGTH,
    Flag(
        "targetType",
        None,
        one_of("number", "label"),
        "number or label (default: label for text, and for a few whole numbers)",
        fixed=True,
    ),
    Flag(
        "inputNoise",
        0,
        NOT_NEGATIVE,
        "Gaussian noise on the inputs in training, as a share of their standard deviation",
    ),
)


@dataclass(frozen=True)
class SignalPreprocessor(SupervisedPreprocessor):
    layout: RecordingLayout
    inputs: SignalInputs
    targets: RowTargets

    @property
    def batch_fields(self) -> Fields:
        return segments.FIELDS

    @property
    def chance_loss(self) -> float:
        return np.log(self.targets.size) if isinstance(self.targets, RowLabels) else np.inf

    @property
    def main_metric(self) -> str:
        return self.targets.metrics[0]

    def to_header(self) -> Header:
        header = {"layout": asdict(self.layout), "inputs": self.inputs.to_header()}
        return header | self.targets.to_header()

    def with_layout(self, layout: RecordingLayout) -> SignalPreprocessor:
        """Keeps the scalers for data whose columns may have other names."""
        targets = replace(self.targets, names=tuple(layout.targets))
        return SignalPreprocessor(layout, self.inputs.renamed(layout.inputs), targets)

    def new_values(self, recordings: Recordings) -> list[str]:
        """Returns a warning for each column that is unlike what the model was fitted to."""
        warnings = []
        for column in self.inputs.columns:
            cells = recordings.inputs[column.name]
            if is_missing(cells).all() and not column.is_constant:
                warnings.append(f"the input {column.name!r} has no value in any row")
            elif note := column.note(cells):
                warnings.append(note)
        if labels := self.targets.unknown_labels(recordings.targets):
            warnings.append(f"the model cannot predict {listed(labels)}, which training lacked")
        return warnings

    def flags(self) -> Given:
        return {"targetType": self.targets.kind}


@dataclass(frozen=True)
class SignalData(RawData):
    """Its examples are `Recordings`."""

    layout: RecordingLayout
    target_kind: str  # This is --targetType, or its default for this data.


class Signal(Task):
    name, summary, kind = "signal", "an output for every row of a recording", "signal"
    page = "signal"
    own_flags, default_recipe = FLAGS, "auto"
    flags = ("dateFormat",)
    flag_help: ClassVar[Mapping[str, str]] = {
        "columns": "a+b,c predicts the column c from a and b, and a,c+d predicts two. A target "
        "alone is predicted from all other columns. Give names, or numbers from 1",
        "validFraction": "The fraction of the recordings that is held out for validation or, with "
        "only one or two, of their last rows (default: 0.15, or 0.05 with --recipe none)",
        "dateFormat": "The format of the times, in strptime's codes, or none to take the rows in "
        "the file's order (default: found)",
    }
    example_flags = (
        "--data cycles/ --columns volts+amps+temp,charge",
        "--data engines.csv --idColumn engine --columns life",
    )
    data_kind, unit = "recordings", "rows"
    fields, formats = ("inputs", "targets"), formats.FORMATS
    metrics = ("rmse", "mae", "r2", "accuracy", "macro_f1")
    lower_is_better = ("rmse", "mae")
    carries_state, refit_share = True, 1.0

    def auto_reading(self, given: Values) -> Choices:
        return {"validFraction": 0.15, "seqLength": signal_rules.WINDOW_LENGTH}

    def auto(self, dataset: Dataset[Any], budget: Budget) -> Plan:
        splits: dict[str, Any] = dataset.splits
        size = dataset.preprocessor.num_outputs
        return signal_rules.plan(splits["train"], splits.get("valid"), size)

    def check_reading(self, reading: Reading) -> None:
        """--columns may leave out the inputs in training, and the targets later."""
        has_one_entry = len(reading.columns or ()) == 1
        super().check_reading(replace(reading, columns=None) if has_one_entry else reading)

    def read(self, settings: DataSettings, pretrained: SignalPreprocessor | None) -> SignalData:
        sources, reading = open_splits(settings)
        if reading.dialect.group_column:
            training_groups(sources, reading)  # It refuses files of two splits that share a group.
        if pretrained and reading.columns and len(reading.columns) == 1:  # It names the targets.
            reading.columns = ("+".join(pretrained.layout.inputs), *reading.columns)
        id_names = settings.options["idColumn"] or ()
        reader = RecordingReader(reading, pretrained.layout if pretrained else None, id_names)
        if pretrained:
            reader.adapt_layout(sources.train)
        everything = reader.read(sources.train)
        assert reader.layout
        pretrained = pretrained.with_layout(reader.layout) if pretrained else None
        kind = _checked_target_kind(everything, settings, pretrained)

        splits, notes = {"train": everything}, []
        if not sources.valid and settings.valid_fraction:
            by_group, are_labels = bool(reading.dialect.group_column), kind == RowLabels.kind
            train, valid, note = hold_out(everything, settings.valid_fraction, by_group, are_labels)
            notes.append(note)
            if len(valid):
                splits = {"train": train, "valid": valid}
            if len(valid) and len(everything) < MAX_REFITTED_ROWS:
                splits["refit"] = everything
        splits |= _read_held_out_files(sources, reader, settings)
        is_format_used = "date_format" in reading.report.used_flags
        if reading.dialect.date_format not in (None, dates.NO_DATES) and not is_format_used:
            raise BadInput(f"--dateFormat: {settings.data} has no column of dates; leave it out")
        notes = [*reading.notes(), *notes, *sources.notes(reading)]
        return SignalData(splits, reading, notes, reader.layout, kind)

    def fit(
        self, data: SignalData, settings: DataSettings, pretrained: SignalPreprocessor | None
    ) -> tuple[SignalPreprocessor, EncodedRecordings]:
        train = data.examples["train"]
        if pretrained:
            preprocessor = pretrained.with_layout(data.layout)
        else:
            targets = fit_targets(train.targets, data.target_kind)
            preprocessor = SignalPreprocessor(data.layout, SignalInputs.fit(train), targets)
        if all(column.is_constant for column in preprocessor.inputs.columns):
            raise BadInput(f"{settings.data}: no input ever changes in training; check --columns")
        return preprocessor, self.encode(preprocessor, data, "train", settings)

    def encode(
        self, preprocessor: SignalPreprocessor, data: SignalData, split: str, settings: DataSettings
    ) -> EncodedRecordings:
        recordings = data.examples[split]
        features = preprocessor.inputs.encode(recordings)
        targets, values = preprocessor.targets.encode(recordings.targets)
        if (targets < 0).all():
            raise BadInput(f"the model knows none of the {split} data's labels; spell them alike")
        return EncodedRecordings(recordings.lengths, features, targets, values, settings.seq_length)

    def describe(
        self, preprocessor: SignalPreprocessor, data: SignalData, splits: Any, pretrained: Any
    ) -> Description:
        train, targets = data.examples["train"], preprocessor.targets
        sizes = [
            f"{len(split.lengths):,} {name} ({len(split):,} rows with a target)"
            for name, split in data.examples.items()
            if name != "refit"
        ]
        id_names = dict.fromkeys(
            filter(None, [data.reading.dialect.group_column, *data.layout.ids])
        )
        by_id = f", by {'+'.join(id_names)}" if id_names else ""
        notes = [
            f"Inputs: {listed(train.inputs, len(train.inputs))}",
            *targets.describe(train.targets),
            f"Recordings{by_id}: {', '.join(sizes)}",
        ]
        if constant := [
            column.name for column in preprocessor.inputs.columns if column.is_constant
        ]:
            notes.append(f"Constant in training, so of no effect: {listed(constant)}")
        missing = {name: is_missing(column).sum() for name, column in train.inputs.items()}
        if counts := [f"{name} ({count:,})" for name, count in missing.items() if count]:
            notes.append(f"Missing values, which repeat the last reading: {listed(counts)}")
        for name, split in data.examples.items():
            if name in ("valid", "test") or (name == "train" and pretrained):
                notes += [f"Note: in {name}, {note}" for note in preprocessor.new_values(split)]
        leaks = signal_baseline.leaks(train, isinstance(targets, RowLabels))
        notes += [f"Note: {leak}" for leak in leaks]
        return Description(notes, [], {"recordings": len(train.lengths)}, warnings=leaks)

    def fingerprint(
        self, preprocessor: SignalPreprocessor, data: SignalData, splits: dict[str, Any]
    ) -> str:
        arrays = []
        for split in splits.values():
            arrays += [split.lengths, split.features, split.targets]
            if split.values is not None:
                arrays.append(split.values)
        scaling = [preprocessor.inputs.to_header(), preprocessor.targets.to_header()]
        return fingerprints.digest(json.dumps(scaling), arrays)

    def augment(self, batches: Batches, settings: DataSettings) -> Batches:
        noise = settings.options["inputNoise"]
        return with_input_noise(batches, noise) if noise else batches

    def load_preprocessor(self, header: Header) -> SignalPreprocessor:
        return SignalPreprocessor(
            RecordingLayout(**header["layout"]),
            SignalInputs.from_header(header["inputs"]),
            targets_from_header(header),
        )

    def network(self, architecture: Architecture, preprocessor: SignalPreprocessor) -> Network[Any]:
        from rnn7.models.heads import PerStep
        from rnn7.models.inputs import SeriesFeatures
        from rnn7.models.stack import Stack
        from rnn7.models.streaming import Streaming

        num_features, targets = preprocessor.inputs.num_features, preprocessor.targets
        head = PerStep(
            architecture.hidden_size,
            targets.size,
            targets.objective,
            is_reversed=False,
            skip_size=num_features,
        )
        return Streaming(SeriesFeatures(num_features), Stack.of(architecture), head)

    def metrics_for(self, preprocessor: SignalPreprocessor) -> tuple[str, ...]:
        return preprocessor.targets.metrics

    def baselines(self, dataset: Dataset[Any], split: str) -> dict[str, Evaluation]:
        targets = dataset.preprocessor.targets
        splits: dict[str, Any] = dataset.splits
        # If the network is tested after learning from the validation data, so is the baseline.
        train = splits["refit"] if split == "test" and "refit" in splits else splits["train"]
        rows = np.arange(len(splits[split].features))
        outputs = signal_baseline.linear_model(train, targets.size)(splits[split], rows)
        method = "logistic" if isinstance(targets, RowLabels) else "ridge"
        evaluation = targets.evaluate(outputs, dataset.examples[split].targets)
        return {f"{method} regression on lagged inputs": evaluation}


def _checked_target_kind(
    recordings: Recordings, settings: DataSettings, pretrained: SignalPreprocessor | None
) -> str:
    """Judges the targets before any are held out, and refuses those that cannot be learnt."""
    if not pretrained:
        kind = settings.options["targetType"] or likely_kind(recordings.targets)
        return fit_targets(recordings.targets, kind).kind
    if not len(recordings):
        raise BadInput(f"{settings.data}: no row has a target; check --columns")
    if labels := pretrained.targets.unknown_labels(recordings.targets):
        raise BadInput(
            f"--initFrom: its model cannot learn the new labels {listed(labels)}; spell them as "
            f"its own, {listed(pretrained.targets.labels)}, or leave the flag out"
        )
    return pretrained.targets.kind


def _read_held_out_files(
    sources: Sources, reader: RecordingReader, settings: DataSettings
) -> dict[str, Recordings]:
    """A test file that was found by its name may have no targets, as a competition's has none."""
    splits = {}
    for name, documents in {"valid": sources.valid, "test": sources.test}.items():
        if not documents:
            continue
        needs_targets = name == "valid" or bool(settings.test_data)
        recordings = reader.read(documents, needs_targets)
        if len(recordings):
            splits[name] = recordings
        elif needs_targets:
            raise BadInput(
                f"{documents[0].path}: no row has a target; fill some in, or leave it out"
            )
        else:
            reader.reading.report.unused_files |= {file.path: "no targets" for file in documents}
    return splits
