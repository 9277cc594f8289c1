"""Subword features, through which a typo or a new word shares embeddings with known words."""

import re
import zlib
from dataclasses import dataclass

from rnn7.data.tokenizers import JOINER

SHORTEST = 2  # characters of an n-gram
MAX_WORD_LENGTH = 24  # characters that are read of a word
# A model stores no n-gram that only one text has, so short words such as "yo" and "ok" could look
# alike. One of a few hashes tells them apart. A model stores them all, whichever its texts have.
MAX_HASHED_LETTERS = 3
HASHES = [f" #{value}" for value in range(256)]


@dataclass(frozen=True)
class Ngrams:
    """Gives a word's shape and its lower-case character n-grams, with `<` and `>` for its ends."""

    longest: int

    def __call__(self, word: str) -> list[str]:
        word = word.strip(JOINER)[:MAX_WORD_LENGTH]
        padded = f"<{word.lower()}>"
        ngrams = (
            padded[start : start + size]
            for size in range(SHORTEST, min(self.longest, len(padded)) + 1)
            for start in range(len(padded) + 1 - size)
        )
        features = [_shape_feature(word), *dict.fromkeys(ngrams)]
        if word.isalpha() and len(word) <= MAX_HASHED_LETTERS:
            features.append(HASHES[zlib.crc32(word.lower().encode()) % len(HASHES)])
        return features


def affixes(word: str) -> list[str]:
    """Return a word's shape, prefixes and suffixes, which say most about its part of speech."""
    lower = word.lower()
    prefixes = [f"<{lower[:size]}" for size in (1, 2, 3, 5)]
    suffixes = [f"{lower[-size:]}>" for size in (1, 2, 3, 4)]
    return [_shape_feature(word[:MAX_WORD_LENGTH]), *dict.fromkeys(prefixes + suffixes)]


def _shape_feature(word: str) -> str:
    """Return ` Xxx` for `London` and ` d.dd` for `3.142`: a run of one class is cut to two.

    The leading space keeps a shape apart from the n-grams, none of which begins with one.
    """
    return " " + re.sub(r"(.)\1+", r"\1\1", "".join(map(_character_class, word)))


def _character_class(character: str) -> str:
    if character.isupper():
        return "X"
    if character.isalpha():
        return "x"
    return "d" if character.isdigit() else character
