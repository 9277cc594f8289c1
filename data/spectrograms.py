"""The mel spectrograms of clips, which are computed once and kept on disk, and their batches."""

import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.clips import Clip
from rnn7.data.mel import MelFrontEnd
from rnn7.data.sequences import Sequences
from rnn7.data.supervised import Collate, EncodedInputs

MAX_BYTES_IN_MEMORY = 2**25  # A larger store moves to a temporary file.


class Store:
    """A temporary file that threads can share. Unlike a memory map, it never becomes resident."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, content: bytes) -> int:
        """Returns the offset at which the content starts."""
        with self._lock:
            offset = self._file.seek(0, 2)
            self._file.write(content)
        return offset

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


class Spectrogram(NamedTuple):
    """The place in a store of one clip's mel power."""

    store: Store
    offset: int
    steps: int
    bands: int

    def load(self) -> np.ndarray:
        content = self.store.read(self.offset, self.steps * self.bands * np.float32().itemsize)
        return np.frombuffer(content, np.float32).reshape(self.steps, self.bands)


@dataclass(frozen=True)
class EncodedClips(EncodedInputs):
    """Clips, of whose `sequences` only the lengths are used. Batches are padded on the right."""

    spectrograms: Sequence[Spectrogram]
    front_end: MelFrontEnd

    def power(self, members: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mel power [T, B, bands], and the lengths [B]."""
        power = np.zeros((steps, len(members), self.front_end.bands), np.float32)
        lengths = self.sequences.for_batch(members).lengths
        for slot in np.flatnonzero(lengths):
            power[: lengths[slot], slot] = self.spectrograms[members[slot]].load()
        return power, lengths

    def batch(self, members: np.ndarray, steps: int) -> Batch:
        power, lengths = self.power(members, steps)
        mask = np.arange(steps)[:, None] < lengths
        return {"series": self.front_end.features(power) * mask[..., None], "steps": mask}

    def collator(self, bucket: np.ndarray, steps: int, width: int, shards: int) -> Collate:
        return partial(self.batch, steps=steps)

    def as_bytes(self) -> Iterator[bytes]:
        """Yields hashes, because the spectrograms themselves may not fit in memory."""
        for spectrogram in self.spectrograms:
            yield str(hash(spectrogram.load().tobytes())).encode()


def encode(clips: Sequence[Clip], front_end: MelFrontEnd) -> EncodedClips:
    """A clip remembers its spectrogram, so that validation does not decode it at every epoch."""
    store, key = Store(), replace(front_end, floor=0, means=(), deviations=())
    for clip in clips:
        if key not in clip.spectrograms:
            power = front_end.power_of_blocks(clip.blocks(front_end.sample_rate))
            offset = store.append(power.tobytes())
            clip.spectrograms[key] = Spectrogram(store, offset, *power.shape)
    spectrograms = [clip.spectrograms[key] for clip in clips]
    lengths = np.array([spectrogram.steps for spectrogram in spectrograms])
    sequences = Sequences.end_to_end(np.zeros(0, np.int32), lengths)
    return EncodedClips(sequences, spectrograms, front_end)
