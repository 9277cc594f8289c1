"""A language model of running text: a decoder alone, trained by truncated BPTT."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data import tokenizer_json
from rnn7.data.corpus import Corpus
from rnn7.data.files import Document
from rnn7.data.pairs import Sequences, power_of_two, source_grid
from rnn7.data.readers import texts
from rnn7.data.reading import Reading
from rnn7.data.settings import DataSettings
from rnn7.data.text import read_lines, read_text
from rnn7.data.vocabulary import END, Vocabulary
from rnn7.flags.kinds import MAX_STEPS, Flag, integer
from rnn7.tasks.config import Header, Texts
from rnn7.tasks.generating import GeneratingTask, TextConfig
from rnn7.tasks.text import TextCodec

if TYPE_CHECKING:
    from rnn7.models.seq2seq import Seq2Seq, State
    from rnn7.models.weights import Params

LENGTH = 1000
LOOK_BACK = 8  # tokens that spacing and capitals can depend on


class LanguageModel(GeneratingTask):
    name, summary = "lm", "language model"
    own_flags = (Flag("seqLength", 50, integer(1, MAX_STEPS), "Time steps of truncated BPTT"),)
    flags: tuple[str, ...] = ("tieEmbeddings", "softmaxSamples")
    tokenizer = "char"
    data_kind = "running text"
    corpora: tuple[str, ...] = ("tinyshakespeare", "ptb")
    formats = texts.FORMATS
    carries_state = True
    stop, temperature = -1, 1.0
    page = "text"
    fields = ("text",)

    def read(self, settings: DataSettings, known: Vocabulary | None) -> Corpus:
        return read_text(settings, known)

    def tokenizer_json(self, codec: TextCodec) -> Header | None:
        return tokenizer_json.described(codec.vocabulary)

    def length(self, config: TextConfig) -> int:
        return LENGTH

    def prompt_grid(self, config: TextConfig, prompt: str) -> np.ndarray:
        ids = [END, *self.prompt_ids(config, prompt)]
        return source_grid(Sequences.of([ids[::-1]]), power_of_two(len(ids)), 1)

    def start(self, network: Seq2Seq, params: Params, grid: Any) -> tuple[State, Any]:
        zeros = network.zero_state(grid.shape[1])
        return network.decode(params, zeros, grid[:-1])[0], grid[-1]

    def render(self, config: TextConfig, prompt: str, ids: Iterable[list[int]]) -> Iterator[str]:
        decode, before = config.codec.vocabulary.decode, self.prompt_ids(config, prompt)
        spaced = prompt.endswith(" ") and not decode(before).endswith(" ")
        yield prompt
        for chunk in ids:
            before = before[-LOOK_BACK:]
            text = decode(before + chunk)[len(decode(before)) :]
            yield text.removeprefix(" ") if spaced else text
            before, spaced = before + chunk, False

    def examples(
        self, config: TextConfig, documents: list[Document], reading: Reading
    ) -> Iterator[Texts]:
        return ((line,) for line in read_lines(documents, reading))

    def test_examples(
        self, config: TextConfig, documents: list[Document], reading: Reading
    ) -> tuple[list[Texts], int]:
        """The text is one stream, as a run's test split is, and its lines are what is counted."""
        lines = list(read_lines(documents, reading))
        return [("\n".join(lines),)], len(lines)

    def encode(self, config: TextConfig, example: Texts) -> tuple[list[int], list[int]]:
        return [], config.codec.vocabulary.encode(*example)
