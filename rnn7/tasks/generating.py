"""The tasks that write text, one token at a time."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rnn7.data import tokenizer_json
from rnn7.data.batch import TOKENS, Fields
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.turns import Example
from rnn7.data.vocabulary import END, UNKNOWN, Vocabulary
from rnn7.flags.kinds import Given, Values
from rnn7.models.settings import Architecture
from rnn7.models.state import Params, State
from rnn7.tasks import fingerprints, generating_rules
from rnn7.tasks.auto import Budget, Choices, Plan
from rnn7.tasks.base import Task
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.preprocessor import Header, Preprocessor
from rnn7.tasks.settings import TaskSettings

if TYPE_CHECKING:
    from rnn7.models.seq2seq import Seq2Seq


@dataclass(frozen=True)
class TextPreprocessor(Preprocessor):
    vocabulary: Vocabulary
    max_length: int  # So many tokens of a text are read.
    first_sentence: bool = False
    context: int = 1  # The turns in a prompt.
    source: Vocabulary | None = None  # The prompts' vocabulary, if they have their own.
    never_empty: bool = False  # Whether an output must have a visible token.
    copies_unknown: bool = False  # Whether an unknown word in a reply is copied from the prompt.
    truncates_prompts: bool = True  # A language model reads a prompt of any length.

    @property
    def batch_fields(self) -> Fields:
        return TOKENS

    @property
    def num_outputs(self) -> int:
        return len(self.vocabulary)

    @property
    def has_perplexity(self) -> bool:
        return True

    @property
    def prompt_vocabulary(self) -> Vocabulary:
        return self.source or self.vocabulary

    def to_header(self) -> Header:
        header = {name: getattr(self, name) for name in HEADER_KEYS} | self.vocabulary.to_header()
        return header | ({"source": self.source.to_header()} if self.source else {})

    @classmethod
    def from_header(cls, header: Header) -> Self:
        """A key that an older file lacks takes its default."""
        values = {name: header[name] for name in HEADER_KEYS if name in header}
        source = Vocabulary.from_header(header["source"]) if "source" in header else None
        return cls(Vocabulary.from_header(header), source=source, **values)

    def flags(self) -> Given:
        flags: Given = {
            "maxLength": str(self.max_length),
            "firstSentence": self.first_sentence,
            "context": str(self.context),
        }
        if self.source:
            flags["sourceTokenizer"] = self.source.tokenizer.name
        if self.vocabulary.tokenizer.name != "neuralconvo":  # No flag names Torch7's tokenizer.
            flags["tokenizer"] = self.vocabulary.tokenizer.name
        return flags

    def tokenizer_json(self) -> Header | None:
        if self.first_sentence or self.source:
            return None
        if self.truncates_prompts:
            return tokenizer_json.describe(self.vocabulary, self.max_length)
        return tokenizer_json.describe(self.vocabulary)


HEADER_KEYS = ("max_length", "first_sentence", "context", "never_empty", "copies_unknown")


class GeneratingTask(Task):
    kind, default_recipe = "generate", "auto"
    tokenizer: str
    max_length: int = 50
    stop = END  # The token that ends an output, or -1 if only --length does.
    temperature, count = 0.0, 1  # These are the defaults of eval.py's flags.

    # Training.

    def auto_reading(self, given: Values) -> Choices:
        tokenizer = given.get("tokenizer", self.tokenizer)
        return generating_rules.reading({tokenizer, given.get("sourceTokenizer", tokenizer)})

    def auto(self, dataset: Dataset[Any], budget: Budget) -> Plan:
        return generating_rules.plan(dataset, budget)

    def fingerprint(self, preprocessor: TextPreprocessor, data: Any, splits: dict[str, Any]) -> str:
        return fingerprints.of_pairs(preprocessor.vocabulary, preprocessor.source, splits.values())

    def target_counts(self, dataset: Dataset[Any]) -> np.ndarray:
        train: Any = dataset.train
        return train.target_counts(dataset.preprocessor.num_outputs)

    def configure(
        self, dataset: Dataset[TextPreprocessor], settings: TaskSettings
    ) -> TextPreprocessor:
        preprocessor = dataset.preprocessor
        has_words = preprocessor.vocabulary.tokenizer.name not in ("char", "bpe")
        can_copy = settings.architecture.attention and has_words and preprocessor.source is None
        # Only a model whose training replies had unknown words knows where one belongs.
        copies = can_copy and bool(self.target_counts(dataset)[UNKNOWN])
        return replace(preprocessor, never_empty=self.stop >= 0, copies_unknown=copies)

    def load_preprocessor(self, header: Header) -> TextPreprocessor:
        return replace(TextPreprocessor.from_header(header), truncates_prompts=self.has_encoder)

    def network(self, architecture: Architecture, preprocessor: TextPreprocessor) -> Seq2Seq:
        from rnn7.models.heads import NextToken
        from rnn7.models.inputs import PromptEmbedding, TokenEmbedding
        from rnn7.models.seq2seq import Encoder, Seq2Seq
        from rnn7.models.stack import Stack

        width, hidden_size = architecture.embedding_size, architecture.hidden_size
        vocab_size, is_tied = len(preprocessor.vocabulary), architecture.tie_embeddings
        encoder = None
        if self.has_encoder:
            prompt_tokens = PromptEmbedding(width, len(preprocessor.prompt_vocabulary))
            encoder = Encoder(prompt_tokens, Stack.of(architecture))
        feature_size = width if is_tied else hidden_size
        return Seq2Seq(
            TokenEmbedding(width, vocab_size, is_tied),
            Stack.of(architecture, "decoder"),
            NextToken(hidden_size, vocab_size, feature_size, architecture.attention),
            encoder,
        )

    # From a prompt to an output.

    def default_length(self, preprocessor: TextPreprocessor) -> int:
        return preprocessor.max_length

    @abstractmethod
    def prompt_ids(self, preprocessor: TextPreprocessor, prompt: str) -> list[int]:
        """Encodes a prompt as training would have."""

    @abstractmethod
    def prompt_grid(self, preprocessor: TextPreprocessor, prompt: str) -> np.ndarray:
        """Returns the ids [T, 1], padded on the left, that `start` takes as one sequence."""

    @abstractmethod
    def prompt_note(self, preprocessor: TextPreprocessor, prompt: str) -> str:
        """Says if the model has understood little of a prompt."""

    @abstractmethod
    def start(self, network: Seq2Seq, params: Params, grid: Any) -> tuple[State, Any]:
        """Returns the decoder's state after some prompts, and its next inputs [B]. It is jitted."""

    @abstractmethod
    def render(
        self, preprocessor: TextPreprocessor, prompt: str, chunks: Iterable[list[int]]
    ) -> Iterator[str]:
        """Yields the text of an output in pieces, as the chunks of its ids arrive."""

    # Testing.

    @abstractmethod
    def read_examples(
        self, preprocessor: TextPreprocessor, documents: list[Document], reading: Reading
    ) -> Iterator[Example]: ...

    def test_examples(self, examples: list[Example]) -> list[Example]:
        """Returns what --test scores."""
        return examples

    @abstractmethod
    def example_ids(
        self, preprocessor: TextPreprocessor, example: Example
    ) -> tuple[list[int], list[int]]:
        """Encodes an example's source and its target."""

    def output_metrics(self, examples: Sequence[Example], outputs: Sequence[str]) -> Metrics:
        return {}
