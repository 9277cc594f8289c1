"""A model of separate lines, such as names: a language model in which each starts afresh."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from data import separate
from data.corpus import Corpus
from data.files import Document
from data.readers.reading import Reading
from data.settings import DataSettings
from data.vocabulary import END, Vocabulary
from models.settings import Decoding
from tasks import terminal
from tasks.config import ModelConfig
from tasks.lm import LanguageModel
from tasks.settings import EvalSettings
from tasks.task import Task, Texts

if TYPE_CHECKING:
    from tasks.model import Model

COUNT = 10


class Lines(LanguageModel):
    name, summary = "lines", "each line on its own"
    flags = ("maxLength", "tieEmbeddings", "softmaxSamples")
    max_length = 1000
    data_kind, corpora = "separate lines", ("names",)
    carries_state = False
    stop, page = END, "lines"

    def read(self, settings: DataSettings, known: Vocabulary | None) -> Corpus:
        return separate.read_separate_lines(settings, known)

    length, test_examples = Task.length, Task.test_examples

    def interact(self, model: Model, decoding: Decoding, settings: EvalSettings) -> None:
        terminal.continue_text(model, decoding, settings, COUNT if decoding.temperature else 1)

    def examples(
        self, config: ModelConfig, documents: list[Document], reading: Reading
    ) -> Iterator[Texts]:
        return separate.lines(documents, reading)
