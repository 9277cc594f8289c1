"""Splits raw text into words in the way that a tagger's training data was split."""

import itertools
import re
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache

from rnn7.data.files import compose
from rnn7.data.tokenizers import PIECE

INNER_SPACE = "\u00a0"  # replaces a space inside a word
ADDRESS = re.compile(r"(?:https?://|www\.)\S*[\w/]|[\w.+-]+@[\w-]+(?:\.[\w-]+)+|(?<!\w)[@#]\w+")
INNER_HYPHEN = re.compile(r"(?<=\w)(-)(?=\w)")
MAX_TOKENS_PER_WORD = 8
MIN_LENGTH_TO_SPLIT = 3
CACHED_CHUNKS = 2**17


class Words(str):
    """A sentence that is already split, with one space between its words."""

    __slots__ = ()

    @classmethod
    def of(cls, words: Iterable[str]) -> "Words":
        """Joins words. An empty one becomes `_`, so that their number does not change."""
        return cls(" ".join(INNER_SPACE.join(word.split()) or "_" for word in words))


class Splitter:
    """Uses the lower-cased training words to decide whether `don't` or `U.S.` is one word."""

    def __init__(self, vocabulary: Container[str] = (), split_hyphens: bool = False) -> None:
        self.vocabulary = vocabulary
        self.split_hyphens = split_hyphens
        self._split_chunk_cached = lru_cache(maxsize=CACHED_CHUNKS)(self._split_chunk)

    def split(self, text: str) -> list[str]:
        """Returns the words, each spelled exactly as it is in the text."""
        if isinstance(text, Words):
            return text.split(" ") if text else []
        return list(itertools.chain.from_iterable(map(self._split_chunk_cached, text.split())))

    def _split_chunk(self, chunk: str) -> tuple[str, ...]:
        """Splits a string that has no whitespace. A URL, email address or hashtag stays whole."""
        if (chunk.isascii() and chunk.isalnum()) or self._is_known(chunk):
            return (chunk,)
        if address := ADDRESS.search(chunk):
            before = self._split_punctuation(chunk[: address.start()])
            after = self._split_punctuation(chunk[address.end() :])
            return (*before, address[0], *after)
        return tuple(self._split_punctuation(chunk))

    def _split_punctuation(self, text: str) -> Iterator[str]:
        """Splits off punctuation, but keeps together the longest run that is a known word."""
        tokens = [match[0] for match in PIECE.finditer(text)]
        start = 0
        while start < len(tokens):
            end = min(start + MAX_TOKENS_PER_WORD, len(tokens))
            while end > start + 1 and not self._is_known("".join(tokens[start:end])):
                end -= 1
            yield from self._split_word("".join(tokens[start:end]))
            start = end

    def _split_word(self, word: str) -> list[str]:
        """Splits an unknown word at its hyphens, or off a known clitic such as `n't` or `l'`."""
        if len(word) < MIN_LENGTH_TO_SPLIT or word.isalnum() or self._is_known(word):
            return [word]
        if self.split_hyphens and INNER_HYPHEN.search(word):
            return [piece for part in INNER_HYPHEN.split(word) for piece in self._split_word(part)]
        if apostrophe := re.search("['’]", word):
            for cut in (apostrophe.start() - 1, apostrophe.start()):
                if cut > 0 and self._is_known(word[cut:]):
                    return [word[:cut], word[cut:]]
            cut = apostrophe.end()
            if cut < len(word) and self._is_known(word[:cut]):
                return [word[:cut], word[cut:]]
        return [word]

    def _is_known(self, word: str) -> bool:
        return compose(word).lower().replace("’", "'") in self.vocabulary


def places(words: Iterable[str], text: str) -> list[tuple[int, int]]:
    """Returns the character offsets at which each of a text's words starts and ends."""
    offsets = []
    end = 0
    for word in words:
        start = text.index(word, end)
        end = start + len(word)
        offsets.append((start, end))
    return offsets
