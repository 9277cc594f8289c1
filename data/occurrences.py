"""Tells the words that several training texts share from those that only one has.

A model stores only what is shared, so that its file does not spell out a card number or a name.
"""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from rnn7.data.sequences import Sequences
from rnn7.data.tokenizers import Bpe, Tokenizer
from rnn7.data.vocabulary import SPECIALS, Numbering

# Copies of a text count as one text. But one with so many is a stock phrase, such as "yes", and
# its copies count separately, unless it has enough digits for a phone or an account number.
STOCK_PHRASE_COPIES, IDENTIFYING_DIGITS = 5, 7
SEVERAL = -1  # This stands for the text of a word that occurs in more than one.
NOT_ALPHANUMERIC = re.compile(r"\W+")

Key = Callable[[str], str]


class Occurrences:
    """Where the words occur. `tokens` are the `texts` as indices into `spellings`.

    The spellings that have the same `key` are one word.
    """

    def __init__(
        self, texts: Sequence[str], tokens: Sequences, spellings: Sequence[str], key: Key
    ) -> None:
        self.tokens, self.spellings, self.key = tokens, spellings, key
        self._text_ids = _text_ids(texts)
        counts = np.zeros(len(spellings), int)
        lowest, highest = np.full_like(counts, len(texts)), np.zeros_like(counts)
        start = 0
        for ids in tokens.id_chunks():
            text_ids = self.texts_at(start + np.arange(len(ids)))
            np.add.at(counts, ids, 1)
            np.minimum.at(lowest, ids, text_ids)
            np.maximum.at(highest, ids, text_ids)
            start += len(ids)
        self.counts = {
            word: count
            for word, count in zip(spellings, counts.tolist(), strict=True)
            if count and word not in SPECIALS
        }
        only_texts = np.where(lowest == highest, lowest, SEVERAL).tolist()
        self._text_of = dict(zip(spellings, only_texts, strict=True))

    @classmethod
    def of(cls, texts: Sequence[str], split: Callable[[str], Sequence[str]], key: Key) -> Self:
        numbering, ids, lengths = Numbering(), array("i"), []
        for words in map(split, texts):
            ids.extend(numbering.numbers(words))
            lengths.append(len(words))
        sequences = Sequences.end_to_end(np.frombuffer(ids, np.int32), np.array(lengths))
        return cls(texts, sequences, list(numbering), key)

    def texts_at(self, positions: np.ndarray) -> np.ndarray:
        """Says which text each position of `tokens.ids` is in. Copies get the same number."""
        return self._text_ids[self.tokens.starts.searchsorted(positions, "right") - 1]

    def shared(self, features_of: Callable[[str], Iterable[str]]) -> Counter[str]:
        """Counts those of the words' features, such as their n-grams, that several texts have."""
        counts = Counter[str]()
        text_of: dict[str, int] = {}
        for word, count in self.counts.items():
            text = self._text_of[word]
            for feature in features_of(word):
                counts[feature] += count
                if text_of.setdefault(feature, text) != text:
                    text_of[feature] = SEVERAL
        return Counter({name: count for name, count in counts.items() if text_of[name] == SEVERAL})

    @cached_property
    def shared_words(self) -> dict[str, int]:
        """The count of each spelling of the words that several texts have."""
        keys = self.shared(lambda word: [self.key(word)])
        return {word: count for word, count in self.counts.items() if self.key(word) in keys}


def _text_ids(texts: Sequence[str]) -> np.ndarray:
    """Gives each text the index of its first copy, or its own if it is a stock phrase.

    Copies may differ in their case, spaces and punctuation.
    """
    contents = (NOT_ALPHANUMERIC.sub("", text.lower()) or text for text in texts)
    hashes = np.fromiter(map(hash, contents), np.int64)
    _, firsts, inverse, copies = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    is_stock = copies >= STOCK_PHRASE_COPIES
    for distinct in np.flatnonzero(is_stock):
        is_stock[distinct] = sum(map(str.isdigit, texts[firsts[distinct]])) < IDENTIFYING_DIGITS
    return np.where(is_stock[inverse], np.arange(len(texts)), firsts[inverse])


def without_rare_subwords(tokenizer: Tokenizer, texts: Sequence[str]) -> Tokenizer:
    """Drops the subwords that BPE has learnt from one text alone. No other tokenizer learns any."""

    def substrings(token: str) -> list[str]:
        return [token[start:end] for start, end in combinations(range(len(token) + 1), 2)]

    if not isinstance(tokenizer, Bpe):
        return tokenizer
    occurrences = Occurrences.of(texts, tokenizer.split, tokenizer.key)
    return tokenizer.keeping(occurrences.shared(substrings))
