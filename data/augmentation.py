"""Varies training clips anew in every epoch, by changing their mel power and not their samples.

A clip's random numbers follow from the seed, the epoch and its index, so a resumed run is exact.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from rnn7.data.batch import Batch, Batches, Seed
from rnn7.data.mel import hertz_to_mel
from rnn7.data.spectrograms import EncodedClips
from rnn7.data.supervised import Examples

# These limits are reached at a strength of 1.
MAX_LOG_PACE = 0.3
MAX_PACE_BEND = 0.5  # A clip starts so much faster than its mean pace and ends slower, or reversed.
MAX_PAUSE = 0.5  # This and the next two are shares of a clip's length.
MAX_TRIMMED = 0.15
MAX_MASKED = 0.12
MAX_LOG_PITCH = 0.2
MAX_LOG_PITCH_BEND = 0.05  # This is for each ripple of a further factor, which differs by band.
MAX_ECHO, ECHO_SECONDS = 0.4, (0.1, 0.6)  # An echo's share of the power, and its time to -60 dB.
NOISE_DB, NOISE_RIPPLE_DB = (-50, -10), 5  # Its level is relative to the clip's loudest step.
NOISE_DB_PER_HALVING = 12  # The noise is so much lower at half of the strength.
MAX_RIPPLE_DB = 7
MAX_CUTOFF_HERTZ, HIGH_PASS_ORDER = 300, 3
MAX_GAIN_DB = 20

NUM_RIPPLES = 4  # A smooth random curve over the bands is the sum of so many cosines.
NOISE_STEPS = 1024  # Every clip's noise is cut from one loop of so many steps.


class Strengths(NamedTuple):
    """How much each property of a clip is varied, from 0 to 1."""

    pace: float = 0.0
    masking: float = 0.0
    pitch: float = 0.0
    echo: float = 0.0
    noise: float = 0.0
    microphone: float = 0.0
    loudness: float = 0.0


@dataclass(frozen=True)
class Draws:
    """The random numbers of a batch's clips. Each `name` has its own, which no other affects."""

    seed: Seed
    num_clips: int
    tables: dict[str, np.ndarray]  # The draws of all clips, which an epoch's batches share.
    members: np.ndarray

    def uniform(self, name: str, low: float = -1, high: float = 1, count: int = 1) -> np.ndarray:
        """Returns [B], or [B, count] if there are several for each clip."""
        if name not in self.tables:
            shape = (self.num_clips, count) if count > 1 else (self.num_clips,)
            self.tables[name] = _random_state(self.seed, name).uniform(low, high, shape)
        return self.tables[name][self.members]

    def often_zero(self, name: str) -> np.ndarray:
        """Returns 0 for half of the clips, and a number up to 1 for the others."""
        return np.maximum(self.uniform(name), 0)

    def ripples(self, name: str, bands: int) -> np.ndarray:
        """Returns a smooth curve over the bands, as [B, bands]."""
        angles = np.outer(np.arange(1, NUM_RIPPLES + 1), np.linspace(0, np.pi, bands))
        return self.uniform(name, count=NUM_RIPPLES) @ np.cos(angles)


@dataclass(frozen=True)
class AugmentedClips(EncodedClips):
    """The clips as one epoch has them. A batch keeps its shape, so nothing more is compiled."""

    strengths: Strengths
    seed: Seed
    _tables: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, clips: EncodedClips, strengths: Strengths, seed: Seed) -> Self:
        return cls(clips.sequences, clips.spectrograms, clips.front_end, strengths, seed)

    def power(self, members: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Changes the source, then the room, and then the recording."""
        power, lengths = super().power(members, steps)
        draws = Draws(self.seed, len(self.spectrograms), self._tables, members)
        loudest = power.mean(axis=2).max(axis=0)
        power, lengths = self._retimed(power, lengths, draws)
        if self.strengths.masking:
            power = self._masked(power, lengths, draws)
        if self.strengths.pitch:
            power = self._with_pitch(power, draws)
        if self.strengths.echo:
            power = self._with_echo(power, draws)
        if self.strengths.noise:
            power = power + loudest[:, None] * self._noise(steps, draws)
        return power * self._response(draws), lengths

    def _retimed(
        self, power: np.ndarray, lengths: np.ndarray, draws: Draws
    ) -> tuple[np.ndarray, np.ndarray]:
        """Repeats or drops steps. A clip that outgrows the batch is cropped; others get pauses."""
        steps, strengths = len(power), self.strengths
        most_trimmed = strengths.masking * MAX_TRIMMED * lengths
        head, tail = (most_trimmed * draws.often_zero(end) for end in ("head", "tail"))
        pace = np.exp(strengths.pace * MAX_LOG_PACE * draws.uniform("pace"))
        new_lengths = np.ceil((lengths - head - tail) / pace).astype(int)

        room = steps - new_lengths
        cropped = (draws.uniform("crop", 0, 1) * np.maximum(-room, 0)).astype(int)
        pause_strength = min(strengths.pace, strengths.noise)  # Only noise can fill a pause.
        longest_pause = np.clip(room / 2, 0, pause_strength * MAX_PAUSE * new_lengths)
        before = (longest_pause * draws.often_zero("pause before")).astype(int)
        after = (longest_pause * draws.often_zero("pause after")).astype(int)

        times = np.arange(steps)[:, None] + cropped - before
        bend = strengths.pace * MAX_PACE_BEND * draws.uniform("pace bend")
        bent_times = times + bend * times * (1 - times / np.maximum(new_lengths, 1))
        sources = np.minimum(np.round(head + pace * bent_times), lengths - 1).clip(0).astype(int)
        is_sound = (times >= 0) & (times < new_lengths)
        retimed = power[sources, np.arange(len(lengths))] * is_sound[..., None]
        return retimed, np.minimum(before + new_lengths + after, steps)

    def _masked(self, power: np.ndarray, lengths: np.ndarray, draws: Draws) -> np.ndarray:
        """Hides some consecutive steps behind the clip's mean, as SpecAugment's time mask does."""
        widths = np.round(self.strengths.masking * MAX_MASKED * lengths * draws.uniform("mask", 0))
        starts = np.floor((lengths - widths + 1) * draws.uniform("mask start", 0))
        times = np.arange(len(power))[:, None]
        is_hidden = (times >= starts) & (times < starts + widths)
        mean_amplitudes = np.sqrt(power).sum(axis=0) / lengths.clip(1).astype(np.float32)[:, None]
        return np.where(is_hidden[..., None], mean_amplitudes**2, power)

    def _with_pitch(self, power: np.ndarray, draws: Draws) -> np.ndarray:
        """Scales a clip's frequencies, by interpolating between its bands."""
        centres, bands = self.front_end.edges[1:-1], np.arange(self.front_end.bands)
        log_factors = MAX_LOG_PITCH_BEND * draws.ripples("pitch bend", len(bands))
        log_factors += MAX_LOG_PITCH * draws.uniform("pitch")[:, None]
        source_mels = hertz_to_mel(centres * np.exp(self.strengths.pitch * log_factors))
        sources = np.interp(source_mels, hertz_to_mel(centres), bands)
        distances = np.abs(sources[:, None] - bands[:, None]).astype(np.float32)  # [B, from, to]
        return (power.swapaxes(0, 1) @ np.maximum(1 - distances, 0)).swapaxes(0, 1)

    def _with_echo(self, power: np.ndarray, draws: Draws) -> np.ndarray:
        """Adds a room's reverberation, which dies away exponentially."""
        step_seconds = self.front_end.step_hop / self.front_end.sample_rate
        decay = _from_db(-60 * step_seconds / draws.uniform("echo time", *ECHO_SECONDS))[:, None]
        level = self.strengths.echo * MAX_ECHO * draws.often_zero("echo")[:, None]
        echo = np.zeros_like(power)
        for step in range(1, len(power)):
            echo[step] = decay * (echo[step - 1] + power[step - 1])
        return power + echo * (level * (1 - decay)).astype(np.float32)

    def _noise(self, steps: int, draws: Draws) -> np.ndarray:
        """Returns coloured noise [T, B, bands], for clips whose loudest step has a power of 1."""
        spectrum_db = NOISE_RIPPLE_DB * draws.ripples("noise colour", self.front_end.bands)
        spectrum_db += draws.uniform("noise", *NOISE_DB)[:, None]
        spectrum_db += NOISE_DB_PER_HALVING * np.log2(self.strengths.noise)
        times = np.arange(steps)[:, None] + draws.uniform("noise start", 0, NOISE_STEPS).astype(int)
        return self._noise_loop[times % NOISE_STEPS] * _from_db(spectrum_db)

    @cached_property
    def _noise_loop(self) -> np.ndarray:
        """The mel power of noise, with a mean of 1. A band varies less if it sums more bins."""
        random, front_end = _random_state(self.seed, "noise loop"), self.front_end
        num_summed = front_end.frames_per_step * np.maximum(front_end.filters.sum(axis=0), 1)
        loop = random.gamma(num_summed, 1 / num_summed, (NOISE_STEPS, front_end.bands))
        return loop.astype(np.float32)

    def _response(self, draws: Draws) -> np.ndarray:
        """Returns the gains [B, bands] of a microphone that is uneven, and may cut the bass."""
        cutoffs = MAX_CUTOFF_HERTZ * draws.often_zero("cutoff")[:, None]
        attenuation = 1 + (cutoffs / self.front_end.edges[1:-1]) ** (2 * HIGH_PASS_ORDER)
        response_db = MAX_RIPPLE_DB * draws.ripples("response", self.front_end.bands)
        response_db -= 10 * np.log10(attenuation)
        gain_db = self.strengths.loudness * MAX_GAIN_DB * draws.uniform("gain")[:, None]
        return _from_db(self.strengths.microphone * response_db + gain_db)


def _random_state(seed: Seed, name: str) -> np.random.RandomState:
    return np.random.RandomState([*seed, zlib.crc32(name.encode())])


def _from_db(decibels: np.ndarray) -> np.ndarray:
    return (10 ** (decibels / 10)).astype(np.float32)


@dataclass(frozen=True)
class AugmentedExamples(Examples):
    """A training split of clips."""

    inputs: EncodedClips
    strengths: Strengths

    def for_training(self, batch_size: int, shards: int) -> Batches:
        def epoch(seed: Seed, start: int) -> Iterator[Batch]:
            examples = Examples(AugmentedClips.of(self.inputs, self.strengths, seed), self.targets)
            return examples.for_training(batch_size, shards).epoch(seed, start)

        return replace(super().for_training(batch_size, shards), epoch=epoch)
