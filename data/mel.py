"""The front end for sound: from samples to the features that a network reads at each step.

It is causal. A step depends only on the samples so far, so a stream gives what a whole clip gives.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def hertz_to_mel(hertz: Any) -> Any:
    """Uses the formula of HTK, as torchaudio does by default."""
    return 2595 * np.log10(1 + hertz / 700)


@dataclass(frozen=True)
class MelFrontEnd:
    """Computes log-mel features. A model's header has its fields under `front_end`.

    1. A frame is `window` samples, and one starts every `hop` samples, from the first sample.
    2. Its power spectrum, under a periodic Hann window, is summed by triangular mel filters.
    3. A step is the mean of `frames_per_step` frames. Samples that fill no step are not used.
    4. A step's log-mel spectrum is `log(power + floor)`, and its level is the mean of that.
    5. Its features are the spectrum less the level, the spectrum less that of the step before
       (zeros at the first step), and the level.
    6. Each feature is standardised by `means` and `deviations`.
    """

    sample_rate: int
    window: int  # This is a power of two, and also the size of the FFT.
    hop: int
    frames_per_step: int
    bands: int  # They are evenly spaced in mel, from 0 Hz to half of the sample rate.
    floor: float
    means: Sequence[float]
    deviations: Sequence[float]

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        return cls(**header["front_end"])

    def to_header(self) -> dict[str, Any]:
        return {"front_end": asdict(self)}

    @property
    def num_features(self) -> int:
        return 2 * self.bands + 1

    @property
    def step_hop(self) -> int:
        """The samples from the start of one step to the start of the next."""
        return self.frames_per_step * self.hop

    @property
    def step_window(self) -> int:
        """The samples that one step depends on. A shorter clip is padded with zeros to so many."""
        return self.step_hop - self.hop + self.window

    @cached_property
    def hann(self) -> np.ndarray:
        return np.hanning(self.window + 1)[:-1].astype(np.float32)

    @cached_property
    def edges(self) -> np.ndarray:
        """In hertz. Band n rises from edge n to a weight of 1 at the next, and then falls."""
        mels = np.linspace(0, hertz_to_mel(self.sample_rate / 2), self.bands + 2)
        return 700 * (10 ** (mels / 2595) - 1)

    @cached_property
    def filters(self) -> np.ndarray:
        """The weights [window / 2 + 1, bands]. Each bin of the FFT is in at most two bands."""
        bins = np.fft.rfftfreq(self.window, 1 / self.sample_rate)
        triangles = [
            np.interp(bins, corners, [0, 1, 0]) for corners in sliding_window_view(self.edges, 3)
        ]
        return np.stack(triangles, axis=1, dtype=np.float32)

    def power(self, samples: np.ndarray) -> np.ndarray:
        """Returns the mel power [T, bands] of each whole step of mono samples."""
        samples = np.pad(samples, (0, max(self.step_window - len(samples), 0)))
        frames = sliding_window_view(samples, self.window)[:: self.hop]
        frames = frames[: len(frames) - len(frames) % self.frames_per_step]
        spectrum = np.fft.rfft(frames * self.hann)
        power = (spectrum.real**2 + spectrum.imag**2).astype(np.float32) @ self.filters
        return power.reshape(-1, self.frames_per_step, self.bands).mean(axis=1)

    def power_of_blocks(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """Gives what `power` gives for the blocks joined, but never holds all their samples."""
        steps, unused = [], np.zeros(0, np.float32)
        for block in blocks:
            unused = np.concatenate([unused, block])
            if len(unused) >= self.step_window:
                steps.append(self.power(unused))
                unused = unused[len(steps[-1]) * self.step_hop :]
        return np.concatenate(steps) if steps else self.power(unused)

    def features(self, power: np.ndarray) -> np.ndarray:
        """Turns mel power [T, ..., bands] into standardised features [T, ..., F]."""
        spectrum = np.log(power + np.float32(self.floor))
        level = spectrum.mean(axis=-1, keepdims=True)
        change = np.diff(spectrum, axis=0, prepend=spectrum[:1])
        features = np.concatenate([spectrum - level, change, level], axis=-1)
        means, deviations = np.array([self.means, self.deviations], np.float32)
        return (features - means) / deviations
