"""The tasks whose outputs are decoded a token at a time."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data.corpus import Corpus
from rnn7.data.vocabulary import END, UNKNOWN
from rnn7.models.settings import Architecture
from rnn7.tasks import generating_rules
from rnn7.tasks.auto import Budget, Choices, Plan
from rnn7.tasks.config import Header, ModelConfig, Texts
from rnn7.tasks.settings import TaskSettings
from rnn7.tasks.text import TextCodec, TextTask

if TYPE_CHECKING:
    from rnn7.models.seq2seq import Seq2Seq, State
    from rnn7.models.weights import Params

TextConfig = ModelConfig[TextCodec]

FEWEST_SAMPLES = 6


class GeneratingTask(TextTask):
    has_encoder = False
    stop = END  # the token that ends an output; -1 if only --length does
    temperature, count = 0.0, 1  # the defaults
    page: str | None = "chat"

    def auto_reading(self, budget: Budget) -> Choices:
        tokenizer = budget.get("tokenizer", self.tokenizer)
        return generating_rules.reading({tokenizer, budget.get("sourceTokenizer", tokenizer)})

    def auto(self, dataset: Corpus, budget: Budget) -> Plan:
        return generating_rules.plan(dataset, budget)

    def codec(self, settings: TaskSettings, dataset: Corpus) -> TextCodec:
        data = settings.data
        by_words = dataset.vocabulary.tokenizer.name not in ("char", "bpe")
        can_copy = settings.architecture.attention and by_words
        can_copy &= dataset.vocabulary.source is None  # a prompt's tokens are not a reply's
        return TextCodec(
            dataset.vocabulary,
            data.max_length,
            data.first_sentence,
            data.context,
            never_empty=self.stop >= 0,
            # Only a model whose training replies had unknown words knows where one belongs.
            copies_unknown=can_copy and bool(dataset.target_counts[UNKNOWN]),
        )

    def saved_codec(self, header: Header) -> TextCodec:
        return TextCodec.from_header(header)

    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Seq2Seq:
        from rnn7.models.seq2seq import Seq2Seq

        return Seq2Seq(architecture, precision, kernel)

    def shapes(self, config: TextConfig) -> Params:
        from rnn7.models import weights

        vocabulary = config.codec.vocabulary
        tree = weights.shapes(
            config.architecture, len(vocabulary), self.has_encoder, len(vocabulary.labels)
        )
        if vocabulary.source:
            width = config.architecture.embedding_size
            tree["embedding"]["encoder"] = weights.array(len(vocabulary.source), width)
        return tree

    def length(self, config: TextConfig) -> int:
        """The default of --length."""
        return config.codec.max_length

    def prompt_ids(self, config: TextConfig, prompt: str) -> list[int]:
        """As training would have read it."""
        return config.codec.vocabulary.encode(prompt)

    @abstractmethod
    def prompt_grid(self, config: TextConfig, prompt: str) -> np.ndarray:
        """The ids [T, 1], padded on the left, that `start` takes as one of its columns."""

    @abstractmethod
    def start(self, network: Seq2Seq, params: Params, grid: Any) -> tuple[State, Any]:
        """The decoder's state after some prompts, and the tokens [B] that it reads next. Jitted."""

    @abstractmethod
    def render(self, config: TextConfig, prompt: str, ids: Iterable[list[int]]) -> Iterator[str]:
        """An output's text, in pieces, from its ids as they come."""

    def continuation(self, config: TextConfig, prompt: str, ids: list[int]) -> str:
        """The output's own text, without the prompt that `render` may begin with."""
        start, whole = ("".join(self.render(config, prompt, each)) for each in ([], [ids]))
        return whole[len(start) :]

    def record(self, text: str, logprob: float) -> dict[str, Any]:
        """An output, for --json."""
        return {"text": text, "logprob": round(logprob, 6)}

    def caption(self, prompt: str, output: str) -> str:
        return output

    @abstractmethod
    def encode(self, config: TextConfig, example: Texts) -> tuple[list[int], list[int]]:
        """The ids of an example's source and target."""

    def warnings(
        self, codec: TextCodec, dataset: Corpus, answer: Callable[[str], str]
    ) -> Iterator[str]:
        if self.metrics and len(examples := dataset.samples) >= FEWEST_SAMPLES:
            ((output, count),) = Counter(answer(each[0]) for each in examples).most_common(1)
            expected = max(Counter(each[-1] for each in examples).values())
            if 2 * count > len(examples) and count > 2 * expected:
                yield (
                    f"{count} of {len(examples)} sample replies are the same: {output!r:.60}. "
                    "Train for longer, add --attention, or sample with eval.py's --temperature"
                )
        yield from super().warnings(codec, dataset, answer)
