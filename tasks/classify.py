"""A classifier: an encoder reads a text, and gives its label."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from data import separate, turns
from data.batch import Batch, Field, Fields
from data.corpus import Corpus
from data.files import Document
from data.pairs import USUAL_PROMPT, Turns, power_of_two, source_grid
from data.readers import labelled
from data.reading import Reading
from data.settings import DataSettings
from data.vocabulary import UNKNOWN, Vocabulary
from models.settings import Architecture
from tasks import measures, notes
from tasks.config import Header, Texts
from tasks.measures import Measures
from tasks.predicting import ExampleCodec, PredictingTask, Prediction
from tasks.settings import TaskSettings
from tasks.text import TextCodec, TextTask

if TYPE_CHECKING:
    from models.base import Predictor

FEW_TEXTS, FEWEST_STEPS = 16, 16


class LabelCodec(TextCodec, ExampleCodec):
    batch_fields: ClassVar[Fields] = {
        "source": Field(np.int32, table="encoder"),  # [S, B]
        "targets": Field(np.int32, counted=True),  # [1, B]: the labels
    }
    ranks, blank = True, Prediction("", {"label": "", "probability": 0.0})

    @property
    def labels(self) -> list[str]:
        return self.vocabulary.labels

    def ids(self, text: str) -> list[int]:
        tokenizer = self.vocabulary.tokenizer
        tokens = tokenizer.cut(tokenizer.split(turns.tidy(text)), self.max_length)
        return list(map(self.vocabulary.id, tokens)) or [UNKNOWN]

    def note(self, text: str) -> str:
        tokens = self.vocabulary.tokenizer.split(turns.tidy(text))
        return notes.of_tokens(
            tokens, lambda it: self.vocabulary.id(it) != UNKNOWN, self.max_length
        )

    def encode_inputs(self, inputs: Sequence[str]) -> Batch:
        """A few texts share one length, so that someone who is typing never waits for a compile."""
        texts = Turns.of(list(map(self.ids, inputs)))
        least = min(self.max_length, USUAL_PROMPT) if len(inputs) <= FEW_TEXTS else FEWEST_STEPS
        steps = power_of_two(max(least, int(texts.lengths.max())))
        return {"source": source_grid(texts, steps, len(inputs))}

    def encode_targets(self, targets: Sequence[str]) -> Batch:
        """A label that the model does not have is padding."""
        numbers = {label: number for number, label in enumerate(self.vocabulary.labels)}
        return {"targets": np.array([[numbers.get(each, -1) for each in targets]], np.int32)}

    def decode(self, output: np.ndarray, count: int) -> list[Prediction]:
        best = np.argsort(-output, kind="stable")[:count]
        found = ((self.vocabulary.labels[it], round(math.exp(output[it]), 6)) for it in best)
        return [Prediction(it, {"label": it, "probability": share}) for it, share in found]

    def log_probability(self, output: np.ndarray, target: str) -> float:
        labels = self.vocabulary.labels
        return float(output[labels.index(target)]) if target in labels else -math.inf


class Classify(TextTask, PredictingTask):
    name, summary = "classify", "a text and its label"
    flags = ("maxLength", "bidirectional", "multiLabel")
    tokenizer, max_length, select_by = "word", 400, "accuracy"
    data_kind, corpora = "labelled texts", ("banking77",)
    fields, formats = ("text", "label"), labelled.FORMATS
    measures = ("accuracy", "macro_f1")
    page = "labels"

    def parse(self, documents: Sequence[Document], reading: Reading) -> Iterator[Texts]:
        return labelled.read(documents, reading)

    def read(self, settings: DataSettings, known: Vocabulary | None) -> Corpus:
        return separate.read_labelled(settings, known)

    def codec(self, settings: TaskSettings, dataset: Corpus) -> LabelCodec:
        return LabelCodec(dataset.vocabulary, settings.data.max_length)

    def saved_codec(self, header: Header) -> LabelCodec:
        return LabelCodec.from_header(header)

    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Predictor:
        from models.classifier import Classifier

        return Classifier(architecture, precision, kernel)

    def compare(self, outputs: Sequence[str], references: Sequence[str]) -> Measures:
        return measures.of_labels(outputs, references)
