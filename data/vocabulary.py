"""Numbers tokens, so that text becomes ids and ids become text."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rnn7.data.files import compose
from rnn7.data.tokenizers import Tokenizer, saved_tokenizer
from rnn7.system.errors import BadInput

END, UNKNOWN = 0, 1  # END closes a reply or a line, and also comes before the first token.
SPECIALS = ("\n", "<unk>")
MIN_LOWERCASE_SHARE = 0.1  # A word that is in lower case less often than this is taken for a name.


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, tokens: Sequence[str] = SPECIALS) -> None:
        self.tokenizer, self.tokens = tokenizer, list(tokens)
        self._ids = {tokenizer.key(token): number for number, token in enumerate(tokens)}
        rarest_first = reversed(self._ids.items())
        self._fallback_ids = {tokenizer.fallback_key(key): number for key, number in rarest_first}

    def __len__(self) -> int:
        return len(self.tokens)

    def id(self, token: str) -> int:
        key = self.tokenizer.key(token)
        return self._ids.get(key, self._fallback_ids.get(self.tokenizer.fallback_key(key), UNKNOWN))

    def ids(self, tokens: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.id, tokens), np.int32)

    def encode(self, text: str) -> list[int]:
        return [self.id(token) for token in self.tokenizer.split_lines(compose(text))]

    def decode(self, ids: Iterable[int]) -> str:
        return self.join(self.tokens[number] for number in ids)

    def join(self, tokens: Iterable[str]) -> str:
        runs = itertools.groupby(tokens, key=lambda token: token == SPECIALS[END])
        return "".join(
            "".join(run) if are_line_ends else self.tokenizer.join(list(run))
            for are_line_ends, run in runs
        )

    def show(self, ids: Iterable[int]) -> str:
        """Spells out tokens for a person, with the ones that would be invisible made visible."""
        visible = {"\n": "<eos>", " ": "▁"}
        tokens = (self.tokens[number] for number in ids)
        return " ".join(visible.get(token, token) for token in tokens)

    @cached_property
    def blanks(self) -> tuple[int, ...]:
        """The ids of the tokens that show as nothing, or as a space."""
        return tuple(
            number
            for number, token in enumerate(self.tokens)
            if not token.isalnum() and not self.tokenizer.join([token]).strip()
        )

    def grown(self, counts: Mapping[str, int], max_size: int) -> "Vocabulary":
        """Adds new tokens after the known ones, most frequent first. A size of 0 is no limit."""
        if 0 < max_size < len(self):
            raise BadInput(f"--maxVocabSize {max_size}: the model knows {len(self)} tokens already")
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for token, count in {**dict.fromkeys(self.tokenizer.inventory(), 0), **counts}.items():
            key = self.tokenizer.key(token)
            if key not in self._ids:
                spellings[key][token] = count
        ranked = sorted(spellings, key=lambda key: (-spellings[key].total(), key))
        tokens = self.tokens + [_usual_spelling(key, spellings[key]) for key in ranked]
        return Vocabulary(self.tokenizer, tokens[: max_size or None])

    def to_header(self) -> dict[str, Any]:
        tokenizer = {"name": self.tokenizer.name, "model": self.tokenizer.model}
        return {"tokenizer": tokenizer, "tokens": self.tokens}

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> "Vocabulary":
        return cls(saved_tokenizer(**header["tokenizer"]), header["tokens"])


class Numbering(dict[str, int]):
    """Numbers tokens as they come, so that text is tokenized once, before there is a vocabulary."""

    def __init__(self) -> None:
        super().__init__({token: number for number, token in enumerate(SPECIALS)})

    def __missing__(self, token: str) -> int:
        self[token] = len(self)
        return self[token]

    def numbers(self, tokens: Iterable[str]) -> Iterable[int]:
        return map(self.__getitem__, tokens)

    def by_token(self, counts: np.ndarray) -> dict[str, int]:
        """Turns the counts of the numbers into counts of the tokens that occur."""
        return {token: count for token, count in zip(self, counts.tolist(), strict=False) if count}


def _usual_spelling(key: str, spellings: Counter[str]) -> str:
    """A word is a name, and keeps its capitals, if it is hardly ever written without them."""
    if spellings[key] and spellings[key] / spellings.total() >= MIN_LOWERCASE_SHARE:
        return key
    return max(sorted(spellings), key=lambda spelling: spellings[spelling])
