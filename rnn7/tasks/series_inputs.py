"""Series of numbers as the inputs of a classifier or a regressor."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from rnn7.data.batch import Batch, Field
from rnn7.data.files import quoted
from rnn7.data.holdout import RawData
from rnn7.data.sequences import Sequences, power_of_two
from rnn7.data.series.series import Series
from rnn7.data.settings import DataSettings
from rnn7.data.supervised import EncodedSeries
from rnn7.system.errors import BadInput
from rnn7.tasks.dataset import Description, sizes_of
from rnn7.tasks.inputs import MAX_Z_SCORE, SELF_TEST_STEPS, Inputs
from rnn7.tasks.preprocessor import Header

if TYPE_CHECKING:
    from rnn7.models.c_header import CHeader
    from rnn7.models.inputs import Input

MAX_SEGMENTS = 64  # If the median series has more steps, several steps are read at once.


@dataclass(frozen=True)
class SeriesInputs(Inputs):
    """Series of numbers. Each channel is standardised by the training data as a whole.

    A series is not scaled by itself, because its level may be what tells its class.
    """

    means: Sequence[float]
    standard_deviations: Sequence[float]
    segment: int  # So many steps are read at once.
    channel_names: Sequence[str] = ()  # Only a long table names its channels.
    missing_values: Sequence[float] = ()  # Those of --naValues, which an array may hold too.
    is_reversed: bool = True  # Whether the network reads a series from its end to its start.

    noun = "series"
    fields: ClassVar[Mapping[str, Field]] = {
        "series": Field(np.float32, axis=-2, padding=0),  # [S, B, F], reversed as a text is.
        "steps": Field(bool, padding=False),  # [S, B]: the mask.
    }

    @classmethod
    def fit(
        cls,
        series: Sequence[Series],
        settings: DataSettings,
        pretrained: Self | None,
        report: list[str],
        per_step: bool,
    ) -> tuple[Self, EncodedSeries]:
        """If the targets are `per_step`, each step needs an output, so none are read together."""
        if pretrained:
            return pretrained, pretrained.encode(series)
        values = np.ma.masked_invalid(np.concatenate([sample.values for sample in series]))
        median_length = np.median([len(sample) for sample in series])
        inputs = cls(
            values.mean(axis=0).filled(0).tolist(),
            [deviation or 1.0 for deviation in values.std(axis=0).filled(0).tolist()],
            1 if per_step else math.ceil(median_length / MAX_SEGMENTS),
            series[0].names,
            [number for number in settings.dialect.missing_numbers() if math.isfinite(number)],
            is_reversed=per_step,  # The targets of each step are in that order.
        )
        return inputs, inputs.encode(series)

    @classmethod
    def from_header(cls, header: Header) -> Self:
        scaling = header["means"], header["deviations"]
        optional = header.get("channels", ()), header.get("missing_values", ())
        return cls(*scaling, header["segment"], *optional, header.get("is_reversed", True))

    def to_header(self) -> Header:
        scaling = {"means": list(self.means), "deviations": list(self.standard_deviations)}
        return scaling | {
            "segment": self.segment,
            "channels": list(self.channel_names),
            "missing_values": list(self.missing_values),
            "is_reversed": self.is_reversed,
        }

    @property
    def num_features(self) -> int:
        """A step has each channel's value, and whether that is missing."""
        return 2 * self.segment * len(self.means)

    def network_input(self, embedding_size: int, is_summed: bool) -> Input:
        from rnn7.models import inputs

        projection = inputs.SeriesProjection if self.is_reversed else inputs.ForwardSeriesProjection
        return projection(embedding_size, self.num_features)

    def graph_inputs(self, batch: Batch) -> Batch:
        series = np.where(batch["steps"][..., None], batch["series"], np.nan)
        return {"series": series[::-1].swapaxes(0, 1)}

    def to_c(self, header: CHeader) -> Batch:
        """`c/series.h` does what `encode` does."""
        header.use_input_file("series.h", self.num_features)
        header.define("inputs", len(self.means), "channels")
        if self.channel_names:
            header.names("input_names", self.channel_names, "The channels are in this order.")
        header.define("segment", self.segment, "steps are read at once", is_public=False)
        header.define("max_z_score", MAX_Z_SCORE, is_public=False)
        header.constant("means", self.means)
        header.constant("deviations", self.standard_deviations)
        for index, scaling in enumerate(zip(self.means, self.standard_deviations, strict=True)):
            header.check_precision(f"input {index}", *scaling)
        header.missing_values += self.missing_values
        header.define_is_missing()
        header.state_counter("int", "filled", "the steps that are in the features")
        header.state_counter("unsigned long", "empty_steps", "those since the last value")
        header.copies_state = True

        shape = max(SELF_TEST_STEPS, self.segment + 1), len(self.means)
        values = np.random.default_rng(0).normal(self.means, self.standard_deviations, shape)
        series = Series.of_steps(header.test_inputs(values).tolist())
        encoded = self.encode([series])
        return encoded.batch(np.zeros(1, int), len(encoded.features))

    def parse(self, value: Any) -> Series:
        """Takes a series as text, or as numbers [steps] or [steps, channels]."""
        if isinstance(value, Series):
            series = value
        elif isinstance(value, str):
            series = Series.parse(value) if value else Series([[0]] * len(self.means))
        elif isinstance(value, Collection) and len(value) and not isinstance(value, Mapping):
            steps = value if isinstance(value, list) else np.asarray(value).tolist()
            series = Series.of_steps([np.asarray(step, object).tolist() for step in steps])
        else:
            raise BadInput(f"{quoted(value)} is not a series; give a list of numbers, or of steps")
        return series.with_channels(len(self.means), self.channel_names)

    def standardised(self, series: Series) -> np.ndarray:
        values = self.parse(series).values
        values = np.where(np.isin(values, self.missing_values), np.nan, values)
        z_scores = (values - self.means) / self.standard_deviations
        return z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE)

    def encode(self, inputs: Sequence[Series]) -> EncodedSeries:
        features = []
        for series in inputs:
            padding = (0, -len(series) % self.segment), (0, 0)
            values = np.pad(self.standardised(series), padding, constant_values=np.nan)
            steps = np.hstack([np.nan_to_num(values), np.isnan(values)], dtype=np.float32)
            features.append(steps.reshape(-1, self.num_features))
        lengths = np.array([len(steps) for steps in features])
        sequences = Sequences.end_to_end(np.arange(lengths.sum(), dtype=np.int32), lengths)
        return EncodedSeries(sequences, np.concatenate(features))

    def batch(self, encoded: EncodedSeries, members: np.ndarray) -> Batch:
        return encoded.batch(members, power_of_two(int(encoded.sequences.lengths[members].max())))

    def length(self, value: Series) -> int:
        return len(value)

    def show(self, value: Series) -> str:
        return f"{value!s:.60}"

    def describe(self, data: RawData, encoded: dict[str, Any], pretrained: Any) -> Description:
        lengths = [len(series) for series, _ in data.examples["train"]]
        num_missing = sum(np.isnan(series.values).sum() for series, _ in data.examples["train"])
        steps = " to ".join(f"{length:,}" for length in sorted({min(lengths), max(lengths)}))
        channels = "1 channel" if len(self.means) == 1 else f"{len(self.means):,} channels"
        shape = f"{channels} of {steps} steps"
        lines = [
            f"Series: {shape}, with {num_missing:,} missing values",
            f"Examples: {sizes_of(data.examples)}",
        ]
        return Description(lines, [], {})
