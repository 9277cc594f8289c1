"""The pieces of a word, through which a typo or a new word shares rows with known ones."""

import re
from dataclasses import dataclass

from rnn7.data.tokenizers import GLUE

SHORTEST, LETTERS_READ = 2, 24


def shape(word: str) -> str:
    """`Xxx` for `London` and `d.dd` for `3.142`: a run of one kind counts up to two."""
    kinds = (
        "X" if it.isupper() else "x" if it.isalpha() else "d" if it.isdigit() else it for it in word
    )
    return re.sub(r"(.)\1+", r"\1\1", "".join(kinds))


@dataclass(frozen=True)
class Ngrams:
    """A word's shape, and its character n-grams in lower case, with `<` and `>` for its ends."""

    longest: int

    def __call__(self, word: str) -> list[str]:
        word = word.strip(GLUE)[:LETTERS_READ]
        marked = f"<{word.lower()}>"
        sizes = range(SHORTEST, min(self.longest, len(marked)) + 1)
        ngrams = (marked[at : at + size] for size in sizes for at in range(len(marked) + 1 - size))
        return [f" {shape(word)}", *dict.fromkeys(ngrams)]  # no n-gram begins with a space


def affixes(word: str) -> list[str]:
    """A word's shape, starts and ends, which say most of what it does in a sentence."""
    lower = word.lower()
    starts = (f"<{lower[:size]}" for size in (1, 2, 3, 5))
    ends = (f"{lower[-size:]}>" for size in (1, 2, 3, 4))
    return [f" {shape(word[:LETTERS_READ])}", *dict.fromkeys([*starts, *ends])]
