"""What one task does differently from another. It loads without JAX, for the flags need it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from data.corpus import Corpus
from data.files import Document
from data.readers.reading import Reading
from data.settings import DataSettings
from data.vocabulary import END, Vocabulary
from models.settings import Architecture, Decoding
from tasks.config import ModelConfig
from tasks.settings import EvalSettings

if TYPE_CHECKING:
    from models.network import Network, Params, State
    from tasks.generation import Generator
    from tasks.model import Model

Texts = tuple[str, ...]  # an example to score: one text for each of its task's `fields`
Measures = dict[str, Any]  # by name


class Output(NamedTuple):
    ids: list[int]  # without the stop token
    logprob: float  # with it
    ended: bool = True  # by the stop token, and not by --length


class Task(ABC):
    name: str  # for --task, and in model files
    summary: str  # for --help
    flags: tuple[str, ...] = ()  # those of train.py's that not every task takes
    tokenizer: str  # the default, as are the next two
    max_length, select_by = 50, "loss"

    # Data.

    data_kind: str  # what its files hold
    formats: tuple[str, ...]  # for --format
    corpora: tuple[str, ...] = ()  # the named ones of that kind

    def default_data(self) -> str | None:
        return None

    @abstractmethod
    def read(self, settings: DataSettings, known: Vocabulary | None) -> Corpus:
        """`known` is the vocabulary of the model that training starts from, if there is one."""

    # The network.

    has_encoder = False
    carries_state = False  # from each batch to the next, as truncated BPTT does

    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Network:
        from models.network import Network

        return Network(architecture, precision, kernel)

    def shapes(self, config: ModelConfig) -> Params:
        from models import weights

        sizes = len(config.vocabulary), self.has_encoder, len(config.vocabulary.labels)
        return weights.shapes(config.architecture, *sizes)

    # Generating.

    stop = END  # the token that ends an output; -1 if only --length does
    temperature = 0.0  # the default
    decodes = True  # whether the decoding flags apply

    def length(self, config: ModelConfig) -> int:
        """The default of --length."""
        return config.max_length

    def prompt_ids(self, config: ModelConfig, prompt: str) -> list[int]:
        """As training would have read it."""
        return config.vocabulary.encode(prompt)

    @abstractmethod
    def context(self, config: ModelConfig, prompt: str) -> np.ndarray:
        """The ids [T, 1], padded on the left, that `start` takes as one of its columns."""

    @abstractmethod
    def start(self, network: Network, params: Params, context: Any) -> tuple[State, Any]:
        """The decoder's state after a context, and the tokens [B] that it reads next. Jitted."""

    def outputs(
        self, generator: Generator, params: Params, prompts: Sequence[str], turns: Sequence[int]
    ) -> list[list[Output]]:
        """The n best for each prompt."""
        return generator.decode(params, prompts, turns)

    @abstractmethod
    def render(self, config: ModelConfig, prompt: str, ids: Iterable[list[int]]) -> Iterator[str]:
        """An output's text, in pieces, from its ids as they come."""

    def continuation(self, config: ModelConfig, prompt: str, ids: list[int]) -> str:
        """The output's own text, without the prompt that `render` may begin with."""
        start, whole = ("".join(self.render(config, prompt, each)) for each in ([], [ids]))
        return whole[len(start) :]

    def record(self, text: str, logprob: float) -> dict[str, Any]:
        """An output, for --json."""
        return {"text": text, "logprob": round(logprob, 6)}

    def caption(self, prompt: str, output: str) -> str:
        """The sample that is shown after each epoch."""
        return output

    @abstractmethod
    def interact(self, model: Model, decoding: Decoding, settings: EvalSettings) -> None:
        """What eval.py does when it does not score, test or export."""

    page = "chat"  # what --serve shows: a chat, a text, lines or labels

    # Scoring.

    fields: tuple[str, ...]  # which --columns names. The last is scored, given the others

    @abstractmethod
    def examples(
        self, config: ModelConfig, documents: list[Document], reading: Reading
    ) -> Iterator[Texts]: ...

    @abstractmethod
    def encode(self, config: ModelConfig, example: Texts) -> tuple[list[int], list[int]]:
        """The ids of an example's source and target."""

    def scores(self, model: Model, examples: Sequence[Texts]) -> list[tuple[float, int]]:
        """The log-probability of each, and the tokens that it is of."""
        from tasks.scoring import total_nats

        ids = [self.encode(model.config, texts) for texts in examples]
        nats = total_nats(model.network, model.params, ids, self.has_encoder)
        return [(-each, len(target) + 1) for each, (_, target) in zip(nats, ids, strict=True)]

    # Testing.

    measures: tuple[str, ...] = ()  # of its outputs, for --selectBy; higher is better
    memorising_recipe: str | None = None  # for a user who wants the training data given back

    def test_examples(
        self, config: ModelConfig, documents: list[Document], reading: Reading
    ) -> tuple[list[Texts], int]:
        """What --test scores, and how many examples that is."""
        examples = list(self.examples(config, documents, reading))
        return examples, len(examples)

    def measure(self, model: Model, examples: Sequence[Texts], decoding: Decoding) -> Measures:
        """Each of `measures`, and whatever else --test should print."""
        return {}
