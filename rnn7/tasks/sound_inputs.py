"""Clips of sound as the input of a predicting task."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rnn7.data import spectrograms
from rnn7.data.batch import Batch
from rnn7.data.clips import Clip
from rnn7.data.files import file_document
from rnn7.data.holdout import RawData
from rnn7.data.mel import MelFrontEnd, hertz_to_mel
from rnn7.data.sequences import power_of_two
from rnn7.data.settings import DataSettings
from rnn7.data.spectrograms import EncodedClips
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.tasks.dataset import Description, sizes_of
from rnn7.tasks.inputs import SELF_TEST_STEPS, Inputs
from rnn7.tasks.preprocessor import Header
from rnn7.tasks.series_inputs import SeriesInputs

if TYPE_CHECKING:
    from rnn7.models.c_header import CHeader
    from rnn7.models.inputs import Input
    from rnn7.models.onnx_graph import Graph

# So many of the clips may have a lower rate than the model. They lack its highest bands, by which
# it could tell their source in place of their class.
UPSAMPLED_SHARE = 0.05
WINDOW_SECONDS, MIN_WINDOW = 0.03, 256
MELS_PER_BAND, MIN_BANDS, MAX_BANDS = 90, 24, 48
MAX_STEPS = 128  # If the median clip has more frames, several make one step.
FLOOR_RATIO = 1e-8  # The floor is 80 dB below the peak of the median clip.
MIN_DEVIATION = 1.0  # Otherwise a feature that is steady in the data would magnify any change.
SCALING_CLIPS = 500  # The floor and the scaling are measured on so many.
MIN_BATCH_STEPS = 64  # When predicting, shorter clips share one compiled shape.
SELF_TEST_SAMPLES = 509  # A C header's self-test repeats them. With a prime, its frames differ.


@dataclass(frozen=True)
class SoundInputs(Inputs):
    """Clips, as log-mel features in reading order."""

    front_end: MelFrontEnd

    noun, fields = "sound", SeriesInputs.fields

    @classmethod
    def fit(
        cls,
        clips: Sequence[Clip],
        settings: DataSettings,
        pretrained: Self | None,
        report: list[str],
        per_step: bool,
    ) -> tuple[Self, EncodedClips]:
        inputs = pretrained or cls(_scaled(_front_end_for(clips), clips))
        return inputs, inputs.encode(clips)

    @classmethod
    def from_header(cls, header: Header) -> Self:
        return cls(MelFrontEnd.from_header(header))

    def to_header(self) -> Header:
        return self.front_end.to_header()

    def parse(self, value: Any) -> Clip:
        """Takes a file's bytes, a `Path`, or a pair of samples and their rate.

        A `str` is never opened as a path, because it may come from a server's client.
        """
        match value:
            case Clip():
                return value
            case bytes() | bytearray() | memoryview():
                return Clip.of_bytes(bytes(value))
            case os.PathLike():
                return Clip.of(file_document(Path(value)))
            case (np.ndarray() as samples, Integral() as sample_rate):
                return Clip.of_samples(samples, int(sample_rate))
            case str() if not value.strip():
                return Clip.of_samples(np.zeros(1), self.front_end.sample_rate)
        raise BadInput(
            f"{value!r:.40} is not a clip, and this model reads sound; use --predict or, in "
            "Python, give a path, a file's bytes or (samples, sample rate)"
        )

    def encode(self, inputs: Sequence[Clip]) -> EncodedClips:
        return spectrograms.encode(inputs, self.front_end)

    def batch(self, encoded: EncodedClips, members: np.ndarray) -> Batch:
        longest = int(encoded.sequences.lengths[members].max())
        return encoded.batch(members, power_of_two(max(longest, MIN_BATCH_STEPS)))

    def network_input(self, embedding_size: int, is_summed: bool) -> Input:
        from rnn7.models import inputs

        return inputs.SeriesFeatures(self.front_end.num_features)

    def length(self, value: Clip) -> int:
        return math.ceil(value.seconds * self.front_end.sample_rate / self.front_end.step_hop)

    def note(self, value: Any) -> str:
        if not isinstance(value, Clip):
            return ""
        if value.flaw:
            return f"{value} is {value.flaw}"
        if value.sample_rate < self.front_end.sample_rate:
            return (
                f"{value} is at {value.sample_rate:,} Hz, and so lacks the highest frequencies "
                f"that the model learnt from at {self.front_end.sample_rate:,} Hz"
            )
        return ""

    def show(self, value: Clip) -> str:
        return f"{value} ({value.seconds:.2f} s)"

    def describe(self, data: RawData, encoded: dict[str, Any], pretrained: Any) -> Description:
        front_end, seconds = self.front_end, [clip.seconds for clip, _ in data.examples["train"]]
        rates = Counter(clip.sample_rate for split in data.examples.values() for clip, _ in split)
        durations = " to ".join(dict.fromkeys([f"{min(seconds):.2f}", f"{max(seconds):.2f}"]))
        lines = [
            f"Sound: clips of {durations} s, {sum(seconds) / 60:,.1f} min in training, at "
            + listed(f"{rate:,} Hz ({count:,})" for rate, count in rates.most_common()),
            f"Features: {front_end.bands} mel bands at {front_end.sample_rate:,} Hz, with a step "
            f"every {1000 * front_end.step_hop / front_end.sample_rate:.0f} ms",
            f"Examples: {sizes_of(data.examples)}",
        ]
        return Description(lines, [], {})

    def graph_inputs(self, batch: Batch) -> Batch:
        series = np.where(batch["steps"][..., None], batch["series"], np.nan)
        return {"series": series.swapaxes(0, 1)}

    def to_onnx(self, graph: Graph) -> None:
        """A single file takes samples. A folder takes features, in batches that NumPy makes."""
        if graph.is_single:
            samples = graph.input("samples", np.float32, ["B", "N"])
            features = self._features_to_onnx(graph, self._power_to_onnx(graph, samples))
            graph.output("series", features, ["B", "S", self.front_end.num_features], is_main=False)

    def to_c(self, header: CHeader) -> Batch:
        """`c/sound.h` does what `MelFrontEnd` does, one frame at a time."""
        front_end, half = self.front_end, self.front_end.window // 2
        header.use_input_file("sound.h", front_end.num_features)
        header.define("sample_rate", front_end.sample_rate, "Hz")
        for name in ("window", "hop", "frames_per_step", "bands"):
            header.define(name, getattr(front_end, name), is_public=False)
        header.define("power_floor", front_end.floor, is_public=False)
        header.constant("cosines", np.cos(np.linspace(0, np.pi, half + 1)))
        bins = np.fft.rfftfreq(front_end.window, 1 / front_end.sample_rate)[:half]
        shares, bands = np.modf(np.interp(bins, front_end.edges, range(front_end.bands + 2)))
        header.constant("lower_bands", bands.astype(np.uint8))
        header.constant("upper_shares", shares)
        header.constant("means", front_end.means)
        header.constant("deviations", front_end.deviations)

        header.state_array("samples", front_end.window, "the frame that is being filled")
        header.state_counter("int", "filled", "its samples so far")
        header.state_array("power", front_end.bands + 2, "the mel power of this step's frames")
        header.state_counter("int", "frames", "their number")
        header.state_array("spectrum", front_end.bands, "the last step's log-mel spectrum")
        header.copies_state = True
        header.front_end_stack_bytes = front_end.window * np.float32().itemsize
        # A butterfly of the FFT has 4, and the window and the mel filters about 12 for each bin.
        frame_multiplications = half * (2 * int(math.log2(half)) + 12)
        header.multiplications += front_end.frames_per_step * frame_multiplications
        return self._self_test_to_c(header)

    def _self_test_to_c(self, header: CHeader) -> Batch:
        """Its input is a loop of noise, about as loud as the training clips."""
        front_end = self.front_end
        length = front_end.step_window + SELF_TEST_STEPS * front_end.step_hop
        repeats = math.ceil(length / SELF_TEST_SAMPLES)
        header.define("test_repeats", repeats, is_public=False)
        noise = np.random.default_rng(0).standard_normal(SELF_TEST_SAMPLES)
        usual_power = math.exp(front_end.means[-1])  # The last feature is the level.
        noise *= math.sqrt(usual_power / front_end.power(noise).mean())
        power = front_end.power(np.tile(header.test_inputs(noise), repeats))
        return {
            "series": front_end.features(power)[:, None],
            "steps": np.ones((len(power), 1), bool),
        }

    def _power_to_onnx(self, graph: Graph, samples: str) -> str:
        """Does what `MelFrontEnd.power` does, from [1, N] to [1, T, bands]."""
        front_end = self.front_end
        missing = graph.add("Sub", [front_end.step_window], graph.add("Shape", samples, start=1))
        pads = graph.add("Concat", [0, 0, 0], graph.add("Max", missing, [0]), axis=0)
        signal = graph.add("Unsqueeze", graph.add("Pad", samples, pads), [2])
        spectrum = graph.add("STFT", signal, front_end.hop, front_end.hann)
        power = graph.add("ReduceSumSquare", spectrum, axes=[3], keepdims=0)
        frames = graph.add("Unsqueeze", graph.add("MatMul", power, front_end.filters), [0])
        step = [front_end.frames_per_step, 1]
        return graph.add(
            "Squeeze", graph.add("AveragePool", frames, kernel_shape=step, strides=step), [0]
        )

    def _features_to_onnx(self, graph: Graph, power: str) -> str:
        """Does what `MelFrontEnd.features` does, from [1, T, bands] to [1, T, F]."""
        front_end = self.front_end
        spectrum = graph.add("Log", graph.add("Add", power, np.float32(front_end.floor)))
        level = graph.add("ReduceMean", spectrum, axes=[2])
        delayed = graph.add("Pad", spectrum, [0, 1, 0, 0, 0, 0], mode="edge")
        change = graph.add("Sub", spectrum, graph.add("Slice", delayed, [0], [-1], [1]))
        features = graph.add("Concat", graph.add("Sub", spectrum, level), change, level, axis=2)
        means, deviations = np.array([front_end.means, front_end.deviations], np.float32)
        return graph.add("Div", graph.add("Sub", features, means), deviations)


def _front_end_for(clips: Sequence[Clip]) -> MelFrontEnd:
    """Chooses the sizes. Its floor and scaling are yet to be measured."""
    rates = [clip.sample_rate for clip in clips]
    sample_rate = int(np.quantile(rates, UPSAMPLED_SHARE, method="lower"))
    window = max(2 ** round(math.log2(WINDOW_SECONDS * sample_rate)), MIN_WINDOW)
    hop = window // 2
    median_frames = np.median([clip.seconds for clip in clips]) * sample_rate / hop
    bands = round(hertz_to_mel(sample_rate / 2) / MELS_PER_BAND)
    return MelFrontEnd(
        sample_rate,
        window,
        hop,
        frames_per_step=math.ceil(median_frames / MAX_STEPS),
        bands=int(np.clip(bands, MIN_BANDS, MAX_BANDS)),
        floor=0.0,
        means=[0.0],
        deviations=[1.0],
    )


def _scaled(front_end: MelFrontEnd, clips: Sequence[Clip]) -> MelFrontEnd:
    """Measures the floor, and then the scaling, in which every clip has the same weight."""
    audible = [clip for clip in clips if clip.flaw != "silent"]
    if not audible:
        raise BadInput(f"every clip is silent, such as {clips[0]}; check how they were recorded")
    sample = audible[:: math.ceil(len(audible) / SCALING_CLIPS)]
    stored = spectrograms.encode(sample, front_end).spectrograms
    peak = np.median([spectrogram.load().max() for spectrogram in stored])
    front_end = replace(
        front_end, floor=max(FLOOR_RATIO * float(peak), np.finfo(np.float32).tiny.item())
    )
    features = (front_end.features(spectrogram.load()) for spectrogram in stored)
    moments = [(steps.mean(axis=0), (steps**2).mean(axis=0)) for steps in features]
    means, mean_squares = np.mean(moments, axis=0, dtype=float)
    deviations = np.sqrt(np.maximum(mean_squares - means**2, MIN_DEVIATION**2))
    return replace(
        front_end, means=means.round(4).tolist(), deviations=deviations.round(4).tolist()
    )
