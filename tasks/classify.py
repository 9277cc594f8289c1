"""A classifier: an encoder reads a text, and gives its label."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from data import separate, turns
from data.corpus import Corpus
from data.files import Document
from data.readers import labelled
from data.readers.reading import Reading
from data.settings import DataSettings
from data.vocabulary import UNKNOWN, Vocabulary
from models.settings import Architecture, Decoding
from tasks import measures, terminal
from tasks.config import ModelConfig
from tasks.dialog import Dialog
from tasks.settings import EvalSettings
from tasks.task import Measures, Output, Task, Texts

if TYPE_CHECKING:
    from models.network import Network, Params
    from tasks.generation import Generator
    from tasks.model import Model


class Classify(Task):
    name, summary = "classify", "a text and its label"
    flags = ("maxLength", "bidirectional")
    tokenizer, max_length, select_by = "word", 400, "accuracy"
    data_kind, corpora = "labelled texts", ("banking77",)
    formats = labelled.FORMATS
    has_encoder, decodes = True, False
    page = "labels"
    fields = ("text", "label")
    measures = ("accuracy", "macro_f1")

    def read(self, settings: DataSettings, known: Vocabulary | None) -> Corpus:
        return separate.read_labelled(settings, known)

    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Network:
        from models.network import Classifier

        return Classifier(architecture, precision, kernel)

    def prompt_ids(self, config: ModelConfig, prompt: str) -> list[int]:
        vocabulary, tokenizer = config.vocabulary, config.vocabulary.tokenizer
        tokens = tokenizer.cut(tokenizer.split(turns.tidy(prompt)), config.max_length)
        return list(map(vocabulary.id, tokens)) or [UNKNOWN]

    context, start, caption = Dialog.context, Dialog.start, Dialog.caption

    def outputs(
        self, generator: Generator, params: Params, prompts: Sequence[str], turns: Sequence[int]
    ) -> list[list[Output]]:
        rows = generator.first_log_probs(params, prompts)
        best = (np.argsort(-row, kind="stable")[: generator.settings.n_best] for row in rows)
        return [
            [Output([int(label)], float(row[label])) for label in labels]
            for row, labels in zip(rows, best, strict=True)
        ]

    def render(self, config: ModelConfig, prompt: str, ids: Iterable[list[int]]) -> Iterator[str]:
        return (config.vocabulary.labels[label] for chunk in ids for label in chunk)

    def record(self, text: str, logprob: float) -> dict[str, Any]:
        return {"label": text, "probability": round(math.exp(logprob), 6) if text else 0.0}

    def interact(self, model: Model, decoding: Decoding, settings: EvalSettings) -> None:
        terminal.label(model, decoding, settings)

    def examples(
        self, config: ModelConfig, documents: list[Document], reading: Reading
    ) -> Iterator[Texts]:
        return labelled.read(documents, reading)

    def encode(self, config: ModelConfig, example: Texts) -> tuple[list[int], list[int]]:
        """The target is empty if the model does not have the label."""
        (text, label), labels = example, config.vocabulary.labels
        return self.prompt_ids(config, text), [labels.index(label)] if label in labels else []

    def scores(self, model: Model, examples: Sequence[Texts]) -> list[tuple[float, int]]:
        generator = model.generator(model.decoding(EvalSettings()))
        rows = generator.first_log_probs(model.params, [text for text, _ in examples])
        targets = (self.encode(model.config, each)[1] for each in examples)
        return [
            (float(row[target[0]]), 1) if target else (-math.inf, 0)
            for row, target in zip(rows, targets, strict=True)
        ]

    def measure(self, model: Model, examples: Sequence[Texts], decoding: Decoding) -> Measures:
        found = model.generate_all([text for text, _ in examples], decoding)
        return measures.of_labels([each[0].text for each in found], [each[1] for each in examples])
