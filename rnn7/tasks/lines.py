"""A model of separate lines, such as names: a language model in which each starts afresh."""

from __future__ import annotations

from collections.abc import Iterator

from rnn7.data import separate
from rnn7.data.corpus import Corpus
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.settings import DataSettings
from rnn7.data.vocabulary import END, Vocabulary
from rnn7.tasks.config import Texts
from rnn7.tasks.generating import GeneratingTask, TextConfig
from rnn7.tasks.lm import LanguageModel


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
