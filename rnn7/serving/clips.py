"""Reads the clips of one request.

A few kilobytes of FLAC can hold hours of silence. So the work is limited by what the headers
declare, before anything is decoded.
"""

import asyncio
import io
from collections.abc import Sequence
from functools import partial
from typing import Any

from rnn7.data.clips import Clip, ClipHeader
from rnn7.data.files import Document
from rnn7.inference.predicting import PredictingModel
from rnn7.serving.batching import Scheduler
from rnn7.serving.requests import ParsedInputs, RequestError, base64_files

MAX_SECONDS = 300
MAX_SAMPLES = 2**25  # These are of all channels. Five minutes of stereo at 48 kHz have fewer.
MAX_RATE_RATIO = 100  # The resampler's buffers grow with the ratio of its two rates.
FEW_SAMPLES = 2**19  # Decoding or resampling to so many is the most work that counts as small.


async def read_base64(
    model: PredictingModel, items: Sequence[Any], schedule: Scheduler
) -> ParsedInputs:
    documents = []
    for position, content in enumerate(await asyncio.to_thread(base64_files, items), 1):
        name = f"input {position}" if len(items) > 1 else "input"
        documents.append(Document(name, partial(io.BytesIO, content), len(content)))
    return await read(model, documents, schedule)


async def read(
    model: PredictingModel, documents: Sequence[Document], schedule: Scheduler
) -> ParsedInputs:
    model_rate = model.preprocessor.inputs.front_end.sample_rate
    num_samples = await asyncio.to_thread(_count_samples, documents, model_rate)
    return await schedule(partial(_decode, model, documents), num_samples / FEW_SAMPLES)


def _count_samples(documents: Sequence[Document], model_rate: int) -> float:
    """Counts them before resampling or after it, whichever gives more, or refuses the clips."""
    seconds, num_samples = 0.0, 0
    for document in documents:
        header = ClipHeader.of(document)
        if not 1 / MAX_RATE_RATIO <= header.sample_rate / model_rate <= MAX_RATE_RATIO:
            raise RequestError(
                f"{document.path} is at {header.sample_rate:,} Hz, too far from the model's "
                f"{model_rate:,} Hz; resample it"
            )
        seconds += header.num_samples / header.sample_rate
        num_samples += header.num_samples * header.channels
    if seconds > MAX_SECONDS or num_samples > MAX_SAMPLES:
        raise RequestError(
            f"a request may hold {MAX_SECONDS} s of sound, and {MAX_SAMPLES:,} samples over all "
            "channels; send less"
        )
    return max(num_samples, seconds * model_rate)


def _decode(model: PredictingModel, documents: Sequence[Document]) -> ParsedInputs:
    """Each clip keeps its spectrogram, so that a batch only has to run the network."""
    clips = [Clip.of(document) for document in documents]
    steps = model.inputs.encode(clips).sequences.lengths.tolist()
    return ParsedInputs(clips, steps, sum(steps), list(filter(None, map(model.note, clips))))
