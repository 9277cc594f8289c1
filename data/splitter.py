"""Splits raw text into words as a tagger's training data was split, and keeps their places."""

import itertools
import re
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache

from rnn7.data.files import compose
from rnn7.data.tokenizers import PIECE

INNER_SPACE = "\u00a0"  # stands for a space within a word
ADDRESS = re.compile(r"(?:https?://|www\.)\S*[\w/]|[\w.+-]+@[\w-]+(?:\.[\w-]+)+|(?<!\w)[@#]\w+")
LONGEST_MATCH = 8  # pieces


class Words(str):
    """A sentence that is already split, with one space between its words."""

    __slots__ = ()

    @classmethod
    def of(cls, words: Iterable[str]) -> "Words":
        return cls(" ".join(INNER_SPACE.join(each.split()) or "_" for each in words))


class Splitter:
    """`known` has the training words in lower case. They show whether `don't` or `U.S.` is one."""

    def __init__(self, known: Container[str] = (), parts_hyphens: bool = False) -> None:
        self.known, self.parts_hyphens = known, parts_hyphens
        self._split_chunk = lru_cache(maxsize=2**17)(self._chunk)

    def split(self, text: str) -> list[str]:
        """Each word just as it stands in the text."""
        if isinstance(text, Words):
            return text.split(" ") if text else []
        return list(itertools.chain.from_iterable(map(self._split_chunk, text.split())))

    def _chunk(self, chunk: str) -> tuple[str, ...]:
        if (chunk.isascii() and chunk.isalnum()) or self._is_known(chunk):
            return (chunk,)
        if address := ADDRESS.search(chunk):
            before, after = chunk[: address.start()], chunk[address.end() :]
            return (*self._pieces(before), address[0], *self._pieces(after))
        return tuple(self._pieces(chunk))

    def _pieces(self, text: str) -> Iterator[str]:
        """Words and marks, of which the longest run that is a known word goes together."""
        pieces, start = [each[0] for each in PIECE.finditer(text)], 0
        while start < len(pieces):
            ends = range(min(start + LONGEST_MATCH, len(pieces)), start + 1, -1)
            end = next((it for it in ends if self._is_known("".join(pieces[start:it]))), start + 1)
            yield from self._within("".join(pieces[start:end]))
            start = end

    def _within(self, word: str) -> list[str]:
        """Parts an unknown word at its hyphens, or from a known ending or start such as `n't`."""
        if len(word) < 3 or word.isalnum() or self._is_known(word):
            return [word]
        if self.parts_hyphens and len(parts := re.split(r"(?<=\w)(-)(?=\w)", word)) > 1:
            return [it for each in parts for it in self._within(each)]
        if mark := re.search("['’]", word):
            for cut in (mark.start() - 1, mark.start()):
                if cut > 0 and self._is_known(word[cut:]):
                    return [word[:cut], word[cut:]]
            if mark.end() < len(word) and self._is_known(word[: mark.end()]):
                return [word[: mark.end()], word[mark.end() :]]
        return [word]

    def _is_known(self, word: str) -> bool:
        return compose(word).lower().replace("’", "'") in self.known


def places(words: Iterable[str], text: str) -> list[tuple[int, int]]:
    """Where each of a text's words starts and ends."""
    found, end = [], 0
    for word in words:
        start = text.index(word, end)
        found.append((start, end := start + len(word)))
    return found
