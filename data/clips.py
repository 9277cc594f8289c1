"""A clip of sound, which is decoded in blocks whenever it is needed and is never held whole."""

import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from rnn7.data.files import Document, reporting_damage
from rnn7.system.errors import BadInput, import_extra

# libsndfile cannot decode the last four. They are listed so that such a clip is named as skipped.
SOUND_SUFFIX = r"\.(wav|flac|ogg|oga|opus|mp3|aiff?|m4a|aac|wma|webm)"
BLOCK_SECONDS, MAX_BLOCK_SAMPLES = 60, 2**22  # So much is decoded at a time.
MAX_AMPLITUDE = 2**32  # Full scale is 1, but some files of floats have the range of integers.
# libsndfile reads a truncated WAV file as far as it goes, and says so only in its log.
TRUNCATED = re.compile(r"^data : \d+ \(should be \d+\)", re.MULTILINE)


def is_sound(path: str) -> bool:
    return bool(re.search(f"{SOUND_SUFFIX}$", path, re.IGNORECASE))


class UnreadableClip(BadInput):
    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{path}: {reason}; give a WAV, FLAC, Ogg or MP3 file that plays")
        self.reason = reason


class ClipHeader(NamedTuple):
    """What a file says of itself, before any of it is decoded. Decoding never goes beyond it."""

    sample_rate: int
    num_samples: int
    channels: int

    @classmethod
    def of(cls, document: Document) -> Self:
        with _opened(document) as sound:
            return cls(sound.samplerate, sound.frames, sound.channels)


@dataclass(frozen=True)
class Clip:
    """Two clips are equal if their files have the same bytes."""

    digest: str
    document: Document = field(compare=False)
    sample_rate: int
    num_samples: int
    flaw: str  # This says if it is silent or truncated. Such a clip can still be used.
    # `spectrograms.encode` notes here where it has stored the clip's spectrogram.
    spectrograms: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, document: Document) -> Self:
        """Decodes the whole file once, so that any damage is found before the work begins."""
        with reporting_damage(document.path), document.open() as file:
            hashed = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
        num_samples, is_silent = 0, True
        with _opened(document) as sound:
            for block in _mono_blocks(sound):
                if not np.abs(block).max() <= MAX_AMPLITUDE:  # NaN fails this too.
                    raise UnreadableClip(document.path, "damaged, with samples out of range")
                num_samples += len(block)
                is_silent &= bool(block.min() == block.max())
            sample_rate, is_truncated = sound.samplerate, TRUNCATED.search(sound.extra_info)
        if not num_samples:
            raise UnreadableClip(document.path, "an empty clip")
        flaw = "silent" if is_silent else "shorter than its header says" if is_truncated else ""
        return cls(hashed.hexdigest(), document, sample_rate, num_samples, flaw)

    @classmethod
    def of_bytes(cls, content: bytes) -> Self:
        return cls.of(Document("the clip", partial(io.BytesIO, content), len(content)))

    @classmethod
    def of_samples(cls, samples: np.ndarray, sample_rate: int) -> Self:
        """Takes [samples] or [samples, channels]: floats in [-1, 1], or signed integers."""
        is_usable = samples.dtype.kind == "f" or samples.dtype in (np.int16, np.int32)
        is_samples_first = samples.ndim == 2 and len(samples) > samples.shape[1] > 0
        if not (is_usable and (samples.ndim == 1 or is_samples_first) and sample_rate > 0):
            raise BadInput(
                f"{samples.dtype} of shape {list(samples.shape)} at {sample_rate} Hz is no clip; "
                "give float, int16 or int32, as [samples] or [samples, channels]"
            )
        if samples.dtype.kind == "i":
            samples = samples / -float(np.iinfo(samples.dtype).min)
        mono = samples.mean(axis=1) if samples.ndim == 2 else samples
        file = io.BytesIO()
        _soundfile().write(file, mono.astype(np.float32), sample_rate, "FLOAT", format="WAV")
        return cls.of_bytes(file.getvalue())

    def __str__(self) -> str:
        return self.document.path

    @property
    def seconds(self) -> float:
        return self.num_samples / self.sample_rate

    def blocks(self, sample_rate: int) -> Iterator[np.ndarray]:
        """Yields the mean of its channels, resampled, in consecutive pieces."""
        with _opened(self.document) as sound:
            if sample_rate == self.sample_rate:
                yield from _mono_blocks(sound)
                return
            soxr = import_extra("soxr", "sound", "Resampling")
            resampler = soxr.ResampleStream(self.sample_rate, sample_rate, 1)
            yield from map(resampler.resample_chunk, _mono_blocks(sound))
            yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _soundfile() -> Any:
    return import_extra("soundfile", "sound", "Reading sound")


@contextmanager
def _opened(document: Document) -> Iterator[Any]:
    soundfile = _soundfile()
    if not document.stored_size:
        raise UnreadableClip(document.path, "an empty clip")
    try:
        with document.open() as file, soundfile.SoundFile(file) as sound:
            yield sound
    except soundfile.SoundFileError:
        raise UnreadableClip(document.path, "damaged, or in another format") from None


def _mono_blocks(sound: Any) -> Iterator[np.ndarray]:
    size = min(BLOCK_SECONDS * sound.samplerate, MAX_BLOCK_SAMPLES // sound.channels)
    weights = np.full(sound.channels, 1 / sound.channels, np.float32)
    while len(block := sound.read(size, "float32", always_2d=True)):
        yield block @ weights
