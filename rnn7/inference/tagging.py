"""A model that tags words, of raw text or of sentences that are already split."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.inference.model import Score
from rnn7.inference.predicting import NARROW, WIDE, PredictingModel
from rnn7.inference.settings import EvalSettings
from rnn7.models.backend import Array
from rnn7.system import console
from rnn7.tasks.config import ModelConfig, Texts
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.predicting import Prediction
from rnn7.tasks.tag import unseen
from rnn7.tasks.tag_codec import TagCodec

MOST_WORDS = 2**13  # in a batch, with its padding; a longer text goes alone


class TaggingModel(PredictingModel):
    config: ModelConfig[TagCodec]

    def predict(self, inputs: Sequence[str], count: int = 1) -> list[list[Prediction]]:
        return [[each] for each in map(self.config.codec.described, inputs, self.values(inputs))]

    def values(self, inputs: Sequence[str]) -> list[list[str]]:
        found = zip(inputs, super().values(inputs), strict=True)
        return [tags if text.strip() else [] for text, tags in found]

    def answers(self, inputs: Sequence[str], settings: EvalSettings) -> list[list[str]]:
        self.check(settings)
        return [[" ".join(tags)] for tags in self.values(inputs)]

    def evaluate(self, path: Path | Document, reading: Reading, settings: EvalSettings) -> Metrics:
        """Of the columns that it learnt from, unless others are named."""
        columns = reading.columns or tuple(self.config.codec.asked) or None
        return super().evaluate(path, replace(reading, columns=columns), settings)

    def score(self, examples: Sequence[Texts]) -> list[Score]:
        outputs = zip(self.outputs([words for words, _ in examples]), examples, strict=True)
        losses = (self.config.codec.word_losses(output, tags) for output, (_, tags) in outputs)
        return [Score(-float(each.sum()), len(each)) for each in losses]

    def loss(self, examples: Sequence[Texts]) -> tuple[float, int]:
        for note in unseen({"test": examples}, self.config.codec):
            console.note(note)
        scores = self.score(examples)
        return -sum(each.logprob for each in scores), sum(each.tokens for each in scores)

    def _for_each(self, function: Callable[..., Array], inputs: Sequence[str]) -> list[np.ndarray]:
        """Each distinct word is looked up once. A batch is made while the one before it runs."""
        if not inputs:
            return []
        codec = self.config.codec
        sentences, entries = codec.numbered(inputs)
        order, start, batches = np.argsort(-sentences.lengths, kind="stable"), 0, []
        widest = 1 if len(inputs) == 1 else NARROW if len(inputs) <= NARROW else WIDE
        while start < len(order):
            longest = sentences.lengths[order[start]]
            width = next(
                (it for it in (WIDE, NARROW) if it <= widest and it * longest <= MOST_WORDS), 1
            )
            members = order[start : (start := start + width)]
            picked = sentences.pick(np.pad(members, (0, width - len(members)), "edge"))
            batches.append(
                (members, function(self.network, self.params, codec.batch(picked, entries)))
            )
        pairs = (zip(members.tolist(), np.asarray(it), strict=False) for members, it in batches)
        found = dict(itertools.chain.from_iterable(pairs))
        return [found[index] for index in range(len(inputs))]
