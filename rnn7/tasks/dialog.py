"""Sequence to sequence: an encoder reads a prompt, and a decoder gives the reply."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data import tokenizer_json, tokenizers, turns
from rnn7.data.corpus import Corpus
from rnn7.data.dialog import read_dialogs, read_examples
from rnn7.data.files import Document
from rnn7.data.pairs import USUAL_PROMPT, Sequences, power_of_two, source_grid
from rnn7.data.readers import detection
from rnn7.data.reading import Reading
from rnn7.data.settings import DataSettings
from rnn7.data.vocabulary import END, SPECIALS, UNKNOWN, Vocabulary
from rnn7.flags.kinds import Flag, boolean, integer, one_of
from rnn7.tasks import metrics
from rnn7.tasks.config import Header, Texts
from rnn7.tasks.generating import GeneratingTask, TextConfig
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.text import TextCodec

if TYPE_CHECKING:
    from rnn7.models.seq2seq import Seq2Seq, State
    from rnn7.models.weights import Params

NEURALCONVO_DATA = "data/cornell_movie_dialogs"


class Dialog(GeneratingTask):
    name, summary = "dialog", "sequence to sequence"
    own_flags = (
        Flag("context", 1, integer(1, 1000), "Turns of the conversation that a prompt holds"),
        Flag("dataset", 0, integer(0), "Use the first N conversations; 0 is all"),
        boolean("firstSentence", "Cut each turn after its first sentence"),
        Flag("attention", False, None, "Let the decoder look back at the prompt", fixed=True),
        Flag(
            "sourceTokenizer",
            None,
            one_of(*tokenizers.NAMES),
            "Give the prompts this tokenizer and a vocabulary of their own",
            fixed=True,
        ),
    )
    flags = (
        "languages",
        "replyAs",
        "maxLength",
        "bidirectional",
        "tieEmbeddings",
        "softmaxSamples",
    )
    tokenizer = "cased"
    data_kind, corpora = "dialogs", ("demo", "cornell", "multi30k", "cmudict")
    formats = detection.FORMATS
    has_encoder = True
    fields = ("prompt", "reply")
    metrics = ("exact", "any_exact", "bleu", "chrf", "token_error_rate")
    lower_is_better = ("token_error_rate",)
    memorising_recipe = "faq"

    def default_data(self) -> str:
        return NEURALCONVO_DATA if os.path.isdir(NEURALCONVO_DATA) else "demo"

    def read(self, settings: DataSettings, known: Vocabulary | None) -> Corpus:
        return read_dialogs(settings, known)

    def tokenizer_json(self, codec: TextCodec) -> Header | None:
        if codec.first_sentence:
            return None
        return tokenizer_json.described(codec.vocabulary, codec.max_length)

    def prompt_ids(self, config: TextConfig, prompt: str) -> list[int]:
        vocabulary, words = config.codec.vocabulary, self._words(config, prompt)
        if (source := vocabulary.source) is None:
            return [vocabulary.id(word[-1]) for word in words]
        # It may have learnt from small letters alone, as from a dictionary.
        found = ((source.id(word[-1]), word[-1]) for word in words)
        return [source.id(token.lower()) if it == UNKNOWN else it for it, token in found]

    def _words(self, config: TextConfig, prompt: str) -> list[list[str]]:
        lines = prompt.split("\n") if config.codec.context > 1 else [prompt]  # a line for each turn
        said = [turns.tidy(line, config.codec.first_sentence) for line in lines if line.strip()]
        tokenizer = config.codec.vocabulary.of_prompts.tokenizer
        return turns.prompt_words(tokenizer, said[-config.codec.context :], config.codec.max_length)

    def prompt_grid(self, config: TextConfig, prompt: str) -> np.ndarray:
        ids = self.prompt_ids(config, prompt)
        steps = max(min(config.codec.max_length, USUAL_PROMPT), len(ids))
        return source_grid(Sequences.of([ids]), power_of_two(steps), 1)

    def start(self, network: Seq2Seq, params: Params, grid: Any) -> tuple[State, Any]:
        return network.encode(params, grid), np.full(grid.shape[1], END, np.int32)

    def render(self, config: TextConfig, prompt: str, ids: Iterable[list[int]]) -> Iterator[str]:
        """An id past the vocabulary's end is a word of the prompt, which keeps its own case."""
        vocabulary, tokens = config.codec.vocabulary, list[str]()
        for each in itertools.chain.from_iterable(ids):
            if each < len(vocabulary):
                tokens.append(vocabulary.tokens[each])
                continue
            if tokens and tokens[-1] in vocabulary.tokenizer.case_marks:
                tokens.pop()
            tokens += self._words(config, prompt)[each - len(vocabulary)]
        if prompt.strip():  # a blank line gets a blank reply
            yield vocabulary.join(tokens)

    def caption(self, prompt: str, output: str) -> str:
        return f"{prompt}  ->  {output}"

    def examples(
        self, config: TextConfig, documents: list[Document], reading: Reading
    ) -> Iterator[Texts]:
        if _lacks_stress(config.codec.vocabulary) and reading.format == "auto":
            found = {detection.evident_format(each, reading) for each in documents}
            reading.format = "cmudict" if found == {"cmudict"} else "auto"
        reading.context = config.codec.context
        groups = read_examples(documents, reading, config.codec.first_sentence)
        return (("\n".join(each[:-1]), each[-1]) for group in groups for each in group)

    def compare(self, outputs: Sequence[str], references: Sequence[str]) -> Metrics:
        return metrics.of_texts(outputs, references)

    def encode(self, config: TextConfig, example: Texts) -> tuple[list[int], list[int]]:
        prompt, reply = example
        target = config.codec.vocabulary.encode(turns.tidy(reply, config.codec.first_sentence))
        return self.prompt_ids(config, prompt), target


def _lacks_stress(vocabulary: Vocabulary) -> bool:
    """Whether it is of phonemes as --format cmudict gives them, so that a test must be too."""
    return all(each.isalpha() and each.isupper() for each in vocabulary.tokens[len(SPECIALS) :])
