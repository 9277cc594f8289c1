"""Texts and sentences as inputs, whose words are looked up in a lexicon."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rnn7.data import tokenizer_json, vector_files
from rnn7.data.batch import Batch
from rnn7.data.clips import Clip
from rnn7.data.files import compose, quoted
from rnn7.data.holdout import RawData
from rnn7.data.lexicon import FIELDS, Capacity, Lexicon
from rnn7.data.occurrences import Occurrences, without_rare_subwords
from rnn7.data.sequences import USUAL_PROMPT, Sequences, power_of_two
from rnn7.data.series.series import Series
from rnn7.data.settings import DataSettings
from rnn7.data.splitter import Splitter, Words
from rnn7.data.subwords import SHORTEST, Ngrams, affixes
from rnn7.data.supervised import EncodedWords
from rnn7.data.tokenizers import Words as WordTokenizer
from rnn7.data.tokenizers import new_tokenizer
from rnn7.data.turns import TokenizedTexts, tidy
from rnn7.data.vocabulary import SPECIALS, UNKNOWN, Numbering, Vocabulary
from rnn7.flags.kinds import Given
from rnn7.models.state import Params
from rnn7.system.errors import BadInput
from rnn7.tasks import notes
from rnn7.tasks.dataset import Description
from rnn7.tasks.inputs import Inputs
from rnn7.tasks.preprocessor import Header

if TYPE_CHECKING:
    from rnn7.models.inputs import Input

# When predicting, small batches are padded to these shapes, so that someone who is typing never
# waits for a compile.
FEW_TEXTS, MIN_TEXT_STEPS, TEXT_CAPACITY = 16, 16, Capacity(512, 8192)
USUAL_SENTENCE, SUBWORDS_PER_WORD = 64, 9
DISTINCT_SHARE = 5 / 8  # In a batch of sentences, the distinct words are seldom more of its size.


@dataclass(frozen=True)
class LexiconInputs(Inputs):
    """Inputs whose words are looked up in a lexicon."""

    lexicon: Lexicon

    fields, noun = FIELDS, "texts"

    def parse(self, value: Any) -> str:
        if not isinstance(value, str):
            shown = str(value) if isinstance(value, Series | Clip) else value
            raise BadInput(f"{quoted(shown)} is not a text; this model reads texts")
        return value

    def network_input(self, embedding_size: int, is_summed: bool) -> Input:
        from rnn7.models import inputs

        words = self.lexicon
        sizes = len(words.vocabulary), words.num_subwords, words.num_pairs, words.vector_size
        return inputs.WordEmbedding(embedding_size, *sizes, is_summed)

    def graph_inputs(self, batch: Batch) -> Batch:
        return self.lexicon.graph_inputs(batch)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.lexicon.arrays()


@dataclass(frozen=True)
class TextInputs(LexiconInputs):
    """Whole texts, which a tokenizer splits."""

    max_length: int

    @classmethod
    def fit(
        cls,
        texts: Sequence[str],
        settings: DataSettings,
        pretrained: Self | None,
        report: list[str],
        per_step: bool,
    ) -> tuple[Self, EncodedWords]:
        """Returns the encoded texts too. A note on any pretrained vectors is added to `report`."""
        words = pretrained.lexicon if pretrained else _empty_lexicon(texts, settings)
        tokenized = TokenizedTexts(texts, words.vocabulary.tokenizer, settings.max_length)
        key_of = words.vocabulary.tokenizer.key
        occurrences = Occurrences(texts, tokenized.sequences, list(tokenized.numbering), key_of)
        words = words.with_new_words(occurrences, settings.max_vocab_size)
        if not pretrained:
            words = _with_vectors(words, occurrences, settings, report)
        words = words.with_new_ngrams(occurrences).with_new_pairs(occurrences)
        inputs = cls(words, settings.max_length)
        return inputs, inputs._encode(tokenized)

    @classmethod
    def from_header(cls, header: Header) -> Self:
        split_word = Ngrams(header["char_ngrams"]) if header.get("char_ngrams") else None
        return cls(Lexicon.from_header(header, split_word), header["max_length"])

    @property
    def char_ngrams(self) -> int:
        return self.lexicon.split_word.longest if isinstance(self.lexicon.split_word, Ngrams) else 0

    def to_header(self) -> Header:
        header = {"max_length": self.max_length, "first_sentence": False}
        return header | {"char_ngrams": self.char_ngrams} | self.lexicon.to_header()

    def flags(self) -> Given:
        return {
            "tokenizer": self.lexicon.vocabulary.tokenizer.name,
            "maxLength": str(self.max_length),
            "charNgrams": str(self.char_ngrams),
            "wordPairs": self.lexicon.pairs is not None,
        }

    def folded(self, params: Params) -> Params:
        return self.lexicon.folded(params)

    def tokenizer_json(self) -> Header | None:
        if not self.lexicon.is_plain:
            return None
        return tokenizer_json.describe(self.lexicon.vocabulary, self.max_length)

    def encode(self, inputs: Sequence[str]) -> EncodedWords:
        tokenizer = self.lexicon.vocabulary.tokenizer
        return self._encode(TokenizedTexts(map(tidy, inputs), tokenizer, self.max_length))

    def batch(self, encoded: EncodedWords, members: np.ndarray) -> Batch:
        is_small = len(members) <= FEW_TEXTS
        min_steps = min(self.max_length, USUAL_PROMPT) if is_small else MIN_TEXT_STEPS
        steps = power_of_two(max(min_steps, int(encoded.sequences.lengths[members].max())))
        return encoded.batch(members, steps, 1, TEXT_CAPACITY)

    def length(self, value: str) -> int:
        tokenizer = self.lexicon.vocabulary.tokenizer
        return len(tokenizer.cut(tokenizer.split(tidy(value)), self.max_length))

    def note(self, value: str) -> str:
        tokens = self.lexicon.vocabulary.tokenizer.split(tidy(value))
        return notes.input_note(tokens, self.lexicon.knows, self.max_length)

    def show(self, value: str) -> str:
        vocabulary = self.lexicon.vocabulary
        return vocabulary.show(vocabulary.encode(value)[: self.max_length])

    def describe(
        self, data: RawData, encoded: dict[str, EncodedWords], pretrained: Self | None
    ) -> Description:
        return notes.describe_texts(
            data,
            self.lexicon.vocabulary,
            pretrained.lexicon.vocabulary if pretrained else None,
            {name: words.unknown_rate() for name, words in encoded.items()},
            sum(words.num_truncated for words in encoded.values()),
            self.max_length,
            # With subwords or pretrained vectors, an unknown word still has a meaning.
            warns_of_unknown=not (self.lexicon.split_word or self.lexicon.vectors),
            remedy_for_unknown="read rare words by their subwords with --charNgrams 5",
        )

    def _encode(self, tokenized: TokenizedTexts) -> EncodedWords:
        spellings = Numbering()
        usual = map(self.lexicon.usual_spelling, tokenized.numbering)
        indices = np.fromiter(spellings.numbers(usual), np.int32)
        sequences = tokenized.renumbered(indices)
        words = self.lexicon.look_up(list(spellings))
        return EncodedWords(sequences, words, self.lexicon, tokenized.num_truncated)


def _empty_lexicon(texts: Sequence[str], settings: DataSettings) -> Lexicon:
    longest = settings.options["charNgrams"]
    if 0 < longest < SHORTEST:
        raise BadInput(f"--charNgrams {longest}: must be 0, or at least {SHORTEST}")
    tokenizer = new_tokenizer(settings.tokenizer, texts, settings.max_vocab_size)
    vocabulary = Vocabulary(without_rare_subwords(tokenizer, texts))
    pairs = () if settings.options["wordPairs"] else None
    return Lexicon(vocabulary, Ngrams(longest) if longest else None, pairs=pairs)


def _with_vectors(
    words: Lexicon, occurrences: Occurrences, settings: DataSettings, report: list[str]
) -> Lexicon:
    if not (name := settings.options["vectors"]):
        return words
    vectors, note = vector_files.read(name, occurrences.counts, occurrences.shared_words)
    report.append(note)
    return replace(words, vectors=vectors)


@dataclass(frozen=True)
class SentenceInputs(LexiconInputs):
    """Sentences whose every word gets an output. Raw text is split as the training data was."""

    splits_hyphens: bool
    is_caseless: bool  # If the training words had no capitals, the inputs lose theirs.

    @classmethod
    def fit(
        cls,
        sentences: Sequence[Words],
        settings: DataSettings,
        pretrained: Self | None,
        report: list[str],
        per_step: bool,
    ) -> tuple[Self, EncodedWords]:
        """The words of one sentence alone stay unknown, so the network learns to read new ones."""
        inputs = pretrained or cls._empty(sentences)
        key_of = inputs.lexicon.vocabulary.tokenizer.key
        occurrences = Occurrences.of(sentences, inputs._spellings, key_of)
        words = inputs.lexicon.with_new_words(occurrences, settings.max_vocab_size)
        if not pretrained:
            words = _with_vectors(words, occurrences, settings, report)
        forms = {*occurrences.counts, *map(key_of, occurrences.counts)}
        num_forms = Counter(affix for form in forms for affix in affixes(form))
        shared = occurrences.shared(affixes)
        words = words.with_subwords(sorted(affix for affix in shared if num_forms[affix] > 1))
        inputs = replace(inputs, lexicon=words)
        return inputs, inputs.encode(sentences)

    @classmethod
    def _empty(cls, sentences: Sequence[Words]) -> Self:
        counts = Counter(word for sentence in sentences for word in sentence.split(" "))
        hyphenated = [word for word in counts if word[0].isalpha() and "-" in word[1:-1]]
        return cls(
            Lexicon(Vocabulary(WordTokenizer()), affixes),
            splits_hyphens=counts["-"] > sum(counts[word] for word in hyphenated),
            is_caseless=all(word == word.lower() for word in counts),
        )

    @classmethod
    def from_header(cls, header: Header) -> Self:
        words = Lexicon.from_header(header, affixes)
        return cls(words, header["parts_hyphens"], header["is_caseless"])

    def to_header(self) -> Header:
        header = {"parts_hyphens": self.splits_hyphens, "is_caseless": self.is_caseless}
        return header | self.lexicon.to_header()

    @cached_property
    def splitter(self) -> Splitter:
        vocabulary = self.lexicon.vocabulary
        known_words = {vocabulary.tokenizer.key(token) for token in vocabulary.tokens}
        return Splitter(known_words, self.splits_hyphens)

    def parse(self, value: Any) -> str:
        """A list of words is a sentence that is already split."""
        if isinstance(value, list | tuple) and all(isinstance(word, str) for word in value):
            return Words.of(value)
        return super().parse(value)

    def encode(self, inputs: Sequence[str]) -> EncodedWords:
        sentences = [self._spellings(text) or [SPECIALS[UNKNOWN]] for text in inputs]
        spellings = Numbering()
        indices = np.fromiter(spellings.numbers(itertools.chain.from_iterable(sentences)), np.int32)
        sequences = Sequences.end_to_end(indices, np.fromiter(map(len, sentences), int))
        return EncodedWords(sequences, self.lexicon.look_up(list(spellings)), self.lexicon)

    def batch(self, encoded: EncodedWords, members: np.ndarray) -> Batch:
        longest = int(encoded.sequences.lengths[members].max())
        if len(members) == 1:
            steps = num_words = power_of_two(max(longest, USUAL_SENTENCE))
        else:
            steps = power_of_two(longest)
            num_words = int(DISTINCT_SHARE * steps * len(members))
        num_words += len(SPECIALS)
        return encoded.batch(members, steps, 1, Capacity(num_words, SUBWORDS_PER_WORD * num_words))

    def length(self, value: str) -> int:
        return len(self.splitter.split(value))

    def note(self, value: str) -> str:
        return notes.input_note(self._spellings(value), self.lexicon.knows, None)

    def describe(
        self, data: RawData, encoded: dict[str, EncodedWords], pretrained: Any
    ) -> Description:
        num_words = {name: len(words.sequences.ids) for name, words in encoded.items()}
        sizes = [
            f"{len(data.examples[name]):,} {name} ({num_words[name]:,} words)" for name in encoded
        ]
        unknown = {name: words.unknown_rate() for name, words in encoded.items()}
        skipped = dict(data.reading.report.skipped)
        facts = notes.vocabulary_facts(self.lexicon.vocabulary, unknown)
        facts |= {"train_words": num_words["train"], "skipped": skipped}
        warnings = notes.skipping_warnings(skipped, len(data.examples["train"]))
        return Description([f"Sentences: {', '.join(sizes)}"], [], facts, warnings=warnings)

    def _spellings(self, text: str) -> list[str]:
        """Returns its words as the network reads them."""
        words = self.splitter.split(text)
        if not text.isascii():
            words = [compose(word) for word in words]
        return [word.lower() for word in words] if self.is_caseless else words
