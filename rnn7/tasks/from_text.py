"""The tasks that read a whole text and predict its target: a label, several labels or a number."""

from __future__ import annotations

import hashlib
import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from rnn7.data import lexicon, tokenizer_json, turns, vector_files
from rnn7.data.batch import Batch, Field, Fields
from rnn7.data.corpus import Corpus
from rnn7.data.lexicon import Lexicon, Room
from rnn7.data.pairs import USUAL_PROMPT, Sequences, power_of_two, source_grid
from rnn7.data.readers import labelled
from rnn7.data.separate import Labelled
from rnn7.data.settings import DataSettings
from rnn7.data.spelled import Spelled
from rnn7.data.subwords import SHORTEST, Ngrams
from rnn7.data.vocabulary import SPECIALS, UNKNOWN
from rnn7.flags.kinds import NOT_NEGATIVE, Flag, Given, integer
from rnn7.models.settings import Architecture
from rnn7.system.errors import BadInput
from rnn7.tasks import from_text_rules, notes
from rnn7.tasks.auto import Budget, Choices, Plan
from rnn7.tasks.config import Header, ModelConfig
from rnn7.tasks.predicting import ExampleCodec, PredictingTask, Prediction
from rnn7.tasks.settings import TaskSettings
from rnn7.tasks.targets import Classes, LabelSets, Targets, saved_targets
from rnn7.tasks.text import TextCodec, TextTask

if TYPE_CHECKING:
    from rnn7.models.classifier import Classifier
    from rnn7.models.onnx_graph import Graph
    from rnn7.models.weights import Params

FEW_TEXTS, FEWEST_STEPS = 16, 16
USUAL_ROOM = Room(512, 8192)

VECTORS = Flag(
    "vectors",
    None,
    str,
    "Pretrained vectors: a text file of GloVe, word2vec or fastText, or the folder or hub name of "
    "a model with a tokenizer.json and safetensors",
    once=True,
    fixed=True,
)
FLAGS = (
    Flag(
        "charNgrams",
        0,
        integer(0, 16),
        f"Also read a word by its shape and its runs of {SHORTEST} to N characters; 0 is off",
        fixed=True,
    ),
    Flag("wordPairs", False, None, "Also read each word with the one before it", fixed=True),
    VECTORS,
    Flag("bagOfWords", False, None, "Also predict from the sum of the words' vectors", fixed=True),
    Flag(
        "adversarial",
        0,
        NOT_NEGATIVE,
        "In training, move a text's vectors by this share of their norm, the way that hurts most",
    ),
)


@dataclass(frozen=True)
class TargetCodec(TextCodec, ExampleCodec):
    """By default it reads plain words, and gives one of its vocabulary's labels."""

    words: Lexicon | None = None
    given_targets: Targets | None = None
    bag_of_words: bool = False

    has_loss = True
    batch_fields: ClassVar[Fields] = {
        "source": Field(np.int32, table="encoder"),  # [S, B], if the lexicon is plain
        **lexicon.FIELDS,
        "targets": Field(np.int32, counted=True),  # [1, B]: the labels, and -1 at padding
        "values": Field(np.float32),  # [K, B], if the targets are no classes
    }

    @cached_property
    def lexicon(self) -> Lexicon:
        return self.words or Lexicon(self.vocabulary)

    @cached_property
    def targets(self) -> Targets:
        return self.given_targets or Classes(self.vocabulary.labels)

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.vocabulary), self.targets.size

    @property
    def labels(self) -> list[str]:
        return list(self.targets.labels)

    @property
    def ranks(self) -> bool:
        return self.targets.ranks

    @property
    def blank(self) -> Prediction:
        return self.targets.blank

    @property
    def char_ngrams(self) -> int:
        return self.lexicon.splitter.longest if isinstance(self.lexicon.splitter, Ngrams) else 0

    # Its file.

    def to_header(self) -> Header:
        later = {"char_ngrams": self.char_ngrams, "bag_of_words": self.bag_of_words}
        header = super().to_header() | {name: value for name, value in later.items() if value}
        return header | self.lexicon.to_header() | self.targets.to_header()

    def arrays(self) -> dict[str, np.ndarray]:
        return self.lexicon.vectors.arrays() if self.lexicon.vectors else {}

    @classmethod
    def from_header(cls, header: Header) -> Self:
        codec, longest = super().from_header(header), header.get("char_ngrams")
        words = Lexicon.from_header(header, codec.vocabulary, Ngrams(longest) if longest else None)
        bag = header.get("bag_of_words", False)
        return replace(codec, words=words, given_targets=saved_targets(header), bag_of_words=bag)

    def flags(self) -> Given:
        return super().flags() | {
            "charNgrams": str(self.char_ngrams),
            "wordPairs": self.lexicon.pairs is not None,
            "bagOfWords": self.bag_of_words,
            "multiLabel": isinstance(self.targets, LabelSets),
        }

    def adapted(self, architecture: Architecture) -> Architecture:
        return replace(architecture, multi_label=isinstance(self.targets, LabelSets))

    def folded(self, params: Params) -> Params:
        return self.lexicon.folded(params)

    def graph_inputs(self, batch: Batch) -> Batch:
        return self.lexicon.graph_inputs(batch)

    def to_onnx(self, graph: Graph) -> None:
        self.targets.to_onnx(graph, "raw")

    # Inputs.

    def tokens(self, text: str) -> Sequence[str]:
        tokenizer = self.vocabulary.tokenizer
        return tokenizer.cut(tokenizer.split(turns.tidy(text)), self.max_length)

    def ids(self, text: str) -> list[int]:
        return list(map(self.vocabulary.id, self.tokens(text))) or [UNKNOWN]

    def length(self, text: str) -> int:
        return len(self.tokens(text))

    def note(self, text: str) -> str:
        tokens = self.vocabulary.tokenizer.split(turns.tidy(text))
        return notes.of_tokens(tokens, self.lexicon.knows, self.max_length)

    def encode_inputs(self, inputs: Sequence[str]) -> Batch:
        """A few texts share one length, so that someone who is typing never waits for a compile."""
        numbers = {token: number for number, token in enumerate(SPECIALS)}

        def number(token: str) -> int:
            """A known word is read in its usual spelling, so that its id says all about it."""
            known = self.lexicon.own_row(token)
            spelling = token if known == UNKNOWN else self.vocabulary.tokens[known]
            return numbers.setdefault(spelling, len(numbers))

        texts = Sequences.of([list(map(number, self.tokens(each))) or [UNKNOWN] for each in inputs])
        least = min(self.max_length, USUAL_PROMPT) if len(inputs) <= FEW_TEXTS else FEWEST_STEPS
        grid = source_grid(texts, power_of_two(max(least, int(texts.lengths.max()))), len(inputs))
        return self.lexicon.batch(self.lexicon.entries(list(numbers)), grid, 1, USUAL_ROOM)

    # Outputs.

    def encode_targets(self, targets: Sequence[str]) -> Batch:
        """A label that the model does not have is padding."""
        if (values := self.targets.values(targets)) is not None:
            return {"targets": np.zeros((1, len(targets)), np.int32), "values": values}
        numbers = {label: number for number, label in enumerate(self.labels)}
        return {"targets": np.array([[numbers.get(each, -1) for each in targets]], np.int32)}

    def finish(self, raw: list[np.ndarray]) -> list[np.ndarray]:
        return list(self.targets.finish(np.array(raw))) if raw else []

    def calibrated(self, raw: list[np.ndarray], targets: Sequence[str]) -> Self:
        return replace(self, given_targets=self.targets.calibrated(np.array(raw), targets))

    def decode(self, output: np.ndarray, count: int) -> list[Prediction]:
        return self.targets.decode(output, count)

    def loss(self, output: np.ndarray, target: str) -> float:
        return self.targets.loss(output, target)

    def log_probability(self, output: np.ndarray, target: str) -> float:
        if not self.labels:
            return super().log_probability(output, target)
        return -self.targets.loss(output, target)


@dataclass(frozen=True)
class TargetCorpus(Labelled):
    codec: TargetCodec = field(kw_only=True)


class FromText(TextTask, PredictingTask):
    flags: tuple[str, ...] = ("maxLength", "bidirectional")
    tokenizer, max_length, default_recipe = "word", 400, "auto"
    formats = labelled.FORMATS

    def auto_reading(self, budget: Budget) -> Choices:
        return from_text_rules.reading(budget.get("tokenizer", self.tokenizer))

    def auto(self, dataset: TargetCorpus, budget: Budget) -> Plan:
        return from_text_rules.plan(dataset, dataset.codec.targets, budget)

    @abstractmethod
    def targets(self, corpus: Labelled, settings: DataSettings, known: Targets | None) -> Targets:
        """`known` are those of the model that training starts from."""

    def dataset(self, settings: DataSettings, known: Any) -> TargetCorpus:
        corpus: Any = super().dataset(settings, known)
        targets = self.targets(corpus, settings, known.targets if known else None)
        words, reported = _lexicon(corpus, settings, known)
        codec = TargetCodec(
            corpus.vocabulary, settings.max_length, words=words, given_targets=targets
        )
        changes: dict[str, Any] = {"codec": codec, "notes": corpus.notes + reported}
        values = targets.values(corpus.answers)
        if values is not None or not words.is_plain:
            entries = words.entries(corpus.spellings)
            for name in ("train", "valid", "test"):
                if pairs := getattr(corpus, name):
                    pairs = replace(pairs, prompts=pairs.prompts._replace(ids=corpus.spelled[name]))
                    changes[name] = Spelled(pairs, words, entries, values)
            digest = hashlib.sha256(json.dumps([corpus.fingerprint, corpus.answers]).encode())
            digest.update(json.dumps(corpus.spellings).encode())
            digest.update(b"" if entries.vectors is None else entries.vectors.data)
            changes["fingerprint"] = digest.hexdigest()
        return TargetCorpus(**vars(corpus) | changes)

    def codec(self, settings: TaskSettings, dataset: TargetCorpus) -> TargetCodec:
        return replace(dataset.codec, bag_of_words=settings.data.options.get("bagOfWords", False))

    def saved_codec(self, header: Header) -> TargetCodec:
        return TargetCodec.from_header(header)

    @abstractmethod
    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Classifier: ...

    def shapes(self, config: ModelConfig[TargetCodec]) -> Params:
        codec, network = config.codec, self.network(config.architecture)
        return network.shapes(*codec.sizes, codec.lexicon.sizes, codec.bag_of_words)

    def tokenizer_json(self, codec: TargetCodec) -> Header | None:
        if not codec.lexicon.is_plain:
            return None
        return tokenizer_json.described(codec.vocabulary, codec.max_length)

    def warnings(self, codec: Any, dataset: Corpus, answer: Callable[[str], str]) -> Iterator[str]:
        if codec.lexicon.splitter or codec.lexicon.vectors:  # then a new word is no loss
            dataset = replace(dataset, counts=dataset.counts | {"unknown_rate": {}})
        return super().warnings(codec, dataset, answer)


def _lexicon(
    corpus: Any, settings: DataSettings, known: TargetCodec | None
) -> tuple[Lexicon, list[str]]:
    """With its lines of the data's report."""
    options, reported = settings.options, []
    texts = corpus.train.prompts._replace(ids=corpus.spelled["train"])
    if known:
        words = replace(known.lexicon, vocabulary=corpus.vocabulary)
    else:
        if (longest := options.get("charNgrams")) == 1:
            raise BadInput(f"--charNgrams 1: must be 0, or at least {SHORTEST}")
        pairs = () if options.get("wordPairs") else None
        words = Lexicon(corpus.vocabulary, Ngrams(longest) if longest else None, pairs=pairs)
        if name := options.get("vectors"):
            counts = zip(corpus.spellings, np.bincount(texts.ids).tolist(), strict=False)
            seen = {word: count for word, count in counts if count and word not in SPECIALS}
            vectors, note = vector_files.read(name, seen)
            words, reported = replace(words, vectors=vectors), [note]
    return words.grown(corpus.spellings, texts), reported
