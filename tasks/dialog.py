"""Sequence to sequence: an encoder reads a prompt, and a decoder gives the reply."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from data import turns
from data.corpus import Corpus
from data.dialog import read_dialogs, read_examples
from data.files import Document
from data.pairs import Turns, power_of_two, source_grid
from data.readers import detection
from data.readers.reading import Reading
from data.settings import DataSettings
from data.vocabulary import END, Vocabulary
from models.settings import Decoding
from tasks import measures, terminal
from tasks.config import ModelConfig
from tasks.settings import EvalSettings
from tasks.task import Measures, Task, Texts

if TYPE_CHECKING:
    from models.network import Network, Params, State
    from tasks.model import Model

NEURALCONVO_DATA = "data/cornell_movie_dialogs"
USUAL_PROMPT = 128  # tokens; shorter prompts share one shape, so a chat never waits for a compile


class Dialog(Task):
    name, summary = "dialog", "sequence to sequence"
    flags = (
        "languages",
        "replyAs",
        "context",
        "dataset",
        "maxLength",
        "firstSentence",
        "attention",
        "bidirectional",
        "tieEmbeddings",
        "softmaxSamples",
    )
    tokenizer = "cased"
    data_kind, corpora = "dialogs", ("demo", "cornell", "multi30k")
    formats = detection.FORMATS
    has_encoder = True
    fields = ("prompt", "reply")
    measures = ("exact", "bleu", "chrf")
    memorising_recipe = "faq"

    def default_data(self) -> str:
        return NEURALCONVO_DATA if os.path.isdir(NEURALCONVO_DATA) else "demo"

    def read(self, settings: DataSettings, known: Vocabulary | None) -> Corpus:
        return read_dialogs(settings, known)

    def prompt_ids(self, config: ModelConfig, prompt: str) -> list[int]:
        return [config.vocabulary.id(word[-1]) for word in self._words(config, prompt)]

    def _words(self, config: ModelConfig, prompt: str) -> list[list[str]]:
        lines = prompt.split("\n") if config.context > 1 else [prompt]  # a line for each turn
        said = [turns.tidy(line, config.first_sentence) for line in lines if line.strip()]
        tokenizer = config.vocabulary.tokenizer
        return turns.prompt_words(tokenizer, said[-config.context :], config.max_length)

    def context(self, config: ModelConfig, prompt: str) -> np.ndarray:
        ids = self.prompt_ids(config, prompt)
        steps = max(min(config.max_length, USUAL_PROMPT), len(ids))
        return source_grid(Turns.of([ids]), power_of_two(steps), 1)

    def start(self, network: Network, params: Params, context: Any) -> tuple[State, Any]:
        return network.encode(params, context), np.full(context.shape[1], END, np.int32)

    def render(self, config: ModelConfig, prompt: str, ids: Iterable[list[int]]) -> Iterator[str]:
        """An id past the vocabulary's end is a word of the prompt, which keeps its own case."""
        vocabulary, tokens = config.vocabulary, list[str]()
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

    def interact(self, model: Model, decoding: Decoding, settings: EvalSettings) -> None:
        terminal.chat(model, decoding, settings)

    def examples(
        self, config: ModelConfig, documents: list[Document], reading: Reading
    ) -> Iterator[Texts]:
        reading.context = config.context
        groups = read_examples(documents, reading, config.first_sentence)
        return (("\n".join(each[:-1]), each[-1]) for group in groups for each in group)

    def measure(self, model: Model, examples: Sequence[Texts], decoding: Decoding) -> Measures:
        found = model.generate_all([prompt for prompt, _ in examples], decoding)
        return measures.of_texts([each[0].text for each in found], [each[1] for each in examples])

    def encode(self, config: ModelConfig, example: Texts) -> tuple[list[int], list[int]]:
        prompt, reply = example
        target = config.vocabulary.encode(turns.tidy(reply, config.first_sentence))
        return self.prompt_ids(config, prompt), target
