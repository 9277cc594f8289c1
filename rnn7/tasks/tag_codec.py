"""Between sentences and a tagger's arrays. Whatever the user's scheme, the network's is BIOES."""

import itertools
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from rnn7.data import schemes
from rnn7.data.batch import Batch, Field, Fields
from rnn7.data.files import compose
from rnn7.data.lexicon import FIELDS, Entries, Lexicon, Room
from rnn7.data.pairs import Sequences, power_of_two, source_grid
from rnn7.data.schemes import PLAIN
from rnn7.data.splitter import Splitter, places
from rnn7.data.subwords import affixes
from rnn7.data.vocabulary import SPECIALS, UNKNOWN, Vocabulary
from rnn7.system.errors import BadInput
from rnn7.tasks import metrics, notes
from rnn7.tasks.config import Header, Texts
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.predicting import ExampleCodec, Prediction

FEWEST_STEPS, USUAL_SENTENCE = 8, 64
PENALTIES, LEAST_GAIN = (0, 0.5, 1, 1.5, 2, 3), 0.005  # in F1, for a penalty to be taken
PIECES = 9  # that a word has at most


@dataclass(frozen=True)
class TagCodec(ExampleCodec):
    lexicon: Lexicon
    scheme: str
    types: Sequence[str] = ()  # of the spans or, with none, the tags themselves
    parts_hyphens: bool = False
    is_caseless: bool = False  # its training words had no capitals, so neither may its inputs
    column: str = ""  # the one that the tags came from
    asked: Sequence[str] = ()  # by --columns
    outside_penalty: float = 0  # from O's log-probability, for a network that misses spans

    batch_fields: ClassVar[Fields] = {
        **FIELDS,
        "targets": Field(np.int32, counted=True),  # [S, B]
    }

    @cached_property
    def tags(self) -> list[str]:
        """The network's outputs."""
        return list(self.types) if self.scheme == PLAIN else schemes.bioes_tags(self.types)

    @cached_property
    def splitter(self) -> Splitter:
        vocabulary = self.lexicon.vocabulary
        return Splitter(set(map(vocabulary.tokenizer.key, vocabulary.tokens)), self.parts_hyphens)

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.lexicon.vocabulary), len(self.tags)

    @property
    def blank(self) -> Prediction:
        return Prediction([], {"words": [], "tags": [], "spans": []})

    def grown(self, train: Sequence[Texts], most_words: int) -> Self:
        """With the data's words, pieces and types after the known ones.

        A word that stands once is read as new ones are, so that the network learns to.
        """
        counts = Counter(word for words, _ in train for word in self.spellings(words))
        vocabulary = self.lexicon.vocabulary
        keys = Counter(map(vocabulary.tokenizer.key, counts.elements()))
        common = {
            it: count for it, count in counts.items() if keys[vocabulary.tokenizer.key(it)] > 1
        }
        shared = Counter(piece for word in keys.keys() | counts.keys() for piece in affixes(word))
        pieces = sorted(piece for piece, count in shared.items() if count > 1)
        words = replace(
            self.lexicon,
            vocabulary=vocabulary.grown(common, most_words),
            pieces=list(dict.fromkeys([*self.lexicon.pieces, *pieces])),
        )
        sentences = (tags.split() for _, tags in train)
        types = {each.label for tags in sentences for each in spans_or_tags(tags, self.scheme)}
        return replace(
            self, lexicon=words, types=list(dict.fromkeys([*self.types, *sorted(types)]))
        )

    # Its file.

    def to_header(self) -> Header:
        own = {
            name: getattr(self, name)
            for name in ("scheme", "parts_hyphens", "is_caseless", "column", "outside_penalty")
        }
        own |= {"asked": list(self.asked), "types": list(self.types), "tags": self.tags}
        return own | self.lexicon.vocabulary.to_header() | self.lexicon.to_header()

    def arrays(self) -> dict[str, np.ndarray]:
        return self.lexicon.vectors.arrays() if self.lexicon.vectors else {}

    @classmethod
    def from_header(cls, header: Header) -> Self:
        own = {name: header[name] for name in cls.__dataclass_fields__ if name in header}
        return cls(Lexicon.from_header(header, Vocabulary.from_header(header), affixes), **own)

    # Inputs.

    def spellings(self, text: str) -> list[str]:
        """Its words, as the network reads them."""
        words = self.splitter.split(text)
        words = words if text.isascii() else list(map(compose, words))
        return list(map(str.lower, words)) if self.is_caseless else words

    def length(self, text: str) -> int:
        return len(self.splitter.split(text))

    def note(self, text: str) -> str:
        return notes.of_tokens(self.spellings(text), self.lexicon.knows, None)

    def numbered(self, texts: Sequence[str]) -> tuple[Sequences, Entries]:
        """Each word as its number among the entries."""
        sentences = [self.spellings(each) or [SPECIALS[UNKNOWN]] for each in texts]
        words = list(itertools.chain.from_iterable(sentences))
        numbers = dict(zip(dict.fromkeys([*SPECIALS, *words]), itertools.count()))
        lengths = np.fromiter(map(len, sentences), int)
        ids = np.fromiter(map(numbers.__getitem__, words), np.int32)
        return Sequences(ids, lengths.cumsum() - lengths, lengths), self.lexicon.entries(
            list(numbers)
        )

    def encode_inputs(self, inputs: Sequence[str]) -> Batch:
        return self.batch(*self.numbered(inputs))

    def batch(self, sentences: Sequences, entries: Entries) -> Batch:
        """Someone who is typing sentences never waits for a compile."""
        columns = len(sentences.lengths)
        least = USUAL_SENTENCE if columns == 1 else FEWEST_STEPS
        grid = source_grid(
            sentences, power_of_two(max(least, int(sentences.lengths.max()))), columns
        )
        words = len(SPECIALS) + (grid.size if columns == 1 else grid.size * 5 // 8)
        return self.lexicon.batch(entries, grid, 1, Room(words, PIECES * words))

    def graph_inputs(self, batch: Batch) -> Batch:
        return self.lexicon.graph_inputs(batch)

    # Outputs.

    def target_ids(self, tags: str) -> list[int]:
        """-1 for a tag that it does not have. Their own scheme may be another."""
        found = tags.split()
        if self.scheme != PLAIN:
            found = schemes.tags_of(schemes.spans_of(found, self.scheme), len(found), "BIOES")
        return [self._tag_ids.get(each, -1) for each in found]

    def encode_targets(self, targets: Sequence[str]) -> Batch:
        ids = Sequences.of(list(map(self.target_ids, targets)))
        return {"targets": source_grid(ids, int(ids.lengths.max()), len(targets))}

    def finish(self, raw: list[np.ndarray]) -> list[np.ndarray]:
        return [each[~np.isnan(each[:, 0])] for each in raw]

    def decode(self, output: np.ndarray, count: int) -> list[Prediction]:
        """The tags alone. `described` adds what needs the input."""
        if self.outside_penalty:
            output = output - self.outside_penalty * (np.arange(len(self.tags)) == 0)
        best = output.argmax(axis=1) if self.scheme == PLAIN else schemes.best_legal(output)
        tags = list(map(self.tags.__getitem__, best.tolist()))
        if self.scheme not in (PLAIN, "BIOES"):
            tags = schemes.tags_of(schemes.spans_of(tags, "BIOES"), len(tags), self.scheme)
        return [Prediction(tags, {"tags": tags})]

    def measured(self, outputs: list[np.ndarray], targets: Sequence[str]) -> Metrics:
        found = [self.decode(each, 1)[0].value for each in outputs]
        return of_tags(found, [each.split() for each in targets], self.scheme)

    def calibrated(self, raw: list[np.ndarray], targets: Sequence[str]) -> Self:
        outputs, best, most = self.finish(raw), self, -1.0
        for penalty in PENALTIES if self.scheme != PLAIN else ():
            codec = replace(self, outside_penalty=penalty)
            if (f1 := codec.measured(outputs, targets)["f1"]) < most + LEAST_GAIN:
                break
            best, most = codec, f1
        return best

    def described(self, text: str, tags: list[str]) -> Prediction:
        """With its words, and its spans by their places in the text."""
        if not (words := self.splitter.split(text)):
            return self.blank
        edges, spans = places(words, text), []
        for first, last, label in spans_or_tags(tags, self.scheme):
            start, end = edges[first][0], edges[last - 1][1]
            spans.append({"text": text[start:end], "label": label, "start": start, "end": end})
        return Prediction(tags, {"words": words, "tags": tags, "spans": spans})

    def word_losses(self, output: np.ndarray, tags: str) -> np.ndarray:
        """Of the words whose tags it has."""
        ids = np.array(self.target_ids(tags), int)
        if len(ids) != len(output):
            raise BadInput(
                f"{tags!r:.40}: {len(ids)} tags for {len(output)} words; give one a word"
            )
        return -output[np.arange(len(ids)), ids][ids >= 0]

    @cached_property
    def _tag_ids(self) -> dict[str, int]:
        return {tag: number for number, tag in enumerate(self.tags)}


def spans_or_tags(tags: Sequence[str], scheme: str) -> list[schemes.Span]:
    """With no spans, each word is one."""
    if scheme == PLAIN:
        return [schemes.Span(place, place + 1, tag) for place, tag in enumerate(tags)]
    return schemes.spans_of(tags, scheme)


def of_tags(
    outputs: Sequence[Sequence[str]], references: Sequence[Sequence[str]], scheme: str
) -> Metrics:
    """As conlleval counts: a span is right only if its start, end and type all are."""
    found, true = (
        {(place, *it) for place, tags in enumerate(side) for it in spans_or_tags(tags, scheme)}
        for side in (outputs, references)
    )
    right, given, wanted = (Counter(it[-1] for it in each) for each in (found & true, found, true))
    alike = sum(sum(map(operator.eq, *pair)) for pair in zip(outputs, references, strict=True))
    return {
        "accuracy": alike / sum(map(len, references)),
        "f1": 2 * right.total() / max(len(found) + len(true), 1),
        "precision": right.total() / max(len(found), 1),
        "recall": right.total() / max(len(true), 1),
        "per_class": metrics.per_class(right, given, wanted),
    }
