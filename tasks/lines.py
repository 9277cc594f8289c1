"""A model of separate lines, such as names: a language model in which each starts afresh."""

from __future__ import annotations

from collections.abc import Iterator

from data import separate
from data.corpus import Corpus
from data.files import Document
from data.reading import Reading
from data.settings import DataSettings
from data.vocabulary import END, Vocabulary
from tasks.config import Texts
from tasks.generating import GeneratingTask, TextConfig
from tasks.lm import LanguageModel


class Lines(LanguageModel):
    name, summary = "lines", "each line on its own"
    flags = ("maxLength", "tieEmbeddings", "softmaxSamples")
    max_length = 1000
    data_kind, corpora = "separate lines", ("names",)
    carries_state = False
    stop, page, count = END, "lines", 10

    def read(self, settings: DataSettings, known: Vocabulary | None) -> Corpus:
        return separate.read_separate_lines(settings, known)

    length, test_examples = GeneratingTask.length, GeneratingTask.test_examples

    def examples(
        self, config: TextConfig, documents: list[Document], reading: Reading
    ) -> Iterator[Texts]:
        return separate.lines(documents, reading)
