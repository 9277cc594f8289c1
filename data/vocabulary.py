"""Numbers tokens, so that text becomes ids and ids become text."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rnn7.data.files import compose
from rnn7.data.tokenizers import Tokenizer, saved_tokenizer
from rnn7.system.errors import BadInput

END, UNKNOWN = 0, 1  # END closes a reply or a line, and also stands before the first token
SPECIALS = ("\n", "<unk>")


class Vocabulary:
    def __init__(
        self, tokenizer: Tokenizer, tokens: Sequence[str] = SPECIALS, labels: Sequence[str] = ()
    ) -> None:
        self.tokenizer, self.tokens = tokenizer, list(tokens)
        self.labels = list(labels)  # a classifier's
        self.source: Vocabulary | None = None  # that of the prompts, if they have their own
        self._ids = {tokenizer.key(token): number for number, token in enumerate(tokens)}
        rarest_first = reversed(self._ids.items())
        self._stand_ins = {tokenizer.stand_in(key): number for key, number in rarest_first}

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def of_prompts(self) -> "Vocabulary":
        return self.source or self

    def id(self, token: str) -> int:
        key = self.tokenizer.key(token)
        return self._ids.get(key, self._stand_ins.get(self.tokenizer.stand_in(key), UNKNOWN))

    def encode(self, text: str) -> list[int]:
        return list(map(self.id, self.tokenizer.split_lines(compose(text))))

    def decode(self, ids: Iterable[int]) -> str:
        return self.join(self.tokens[each] for each in ids)

    def join(self, tokens: Iterable[str]) -> str:
        runs = itertools.groupby(tokens, key="\n".__eq__)
        return "".join(
            "".join(run) if ends else self.tokenizer.join(list(run)) for ends, run in runs
        )

    @cached_property
    def blanks(self) -> tuple[int, ...]:
        """The ids that show as nothing, or as a space."""
        marks = ((number, each) for number, each in enumerate(self.tokens) if not each.isalnum())
        return tuple(number for number, each in marks if not self.tokenizer.join([each]).strip())

    def grown(self, counts: dict[str, int], most: int) -> "Vocabulary":
        """With new tokens after the known ones, commonest first, up to `most` in all (0: all)."""
        if 0 < most < len(self):
            raise BadInput(f"--maxVocabSize {most}: the model knows {len(self)} tokens already")
        spellings: dict[str, Counter[str]] = {}
        for token, count in (dict.fromkeys(self.tokenizer.inventory(), 0) | counts).items():
            if (key := self.tokenizer.key(token)) not in self._ids:
                spellings.setdefault(key, Counter())[token] = count
        ranked = sorted(spellings, key=lambda key: (-spellings[key].total(), key))
        tokens = self.tokens + [_usual(key, spellings[key]) for key in ranked]
        return Vocabulary(self.tokenizer, tokens[: most or None])

    def to_header(self) -> dict[str, Any]:
        tokenizer = {"name": self.tokenizer.name, "model": self.tokenizer.model}
        labels = {"labels": self.labels} if self.labels else {}
        source = {"source": self.source.to_header()} if self.source else {}
        return {"tokenizer": tokenizer, "tokens": self.tokens} | labels | source

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> "Vocabulary":
        vocabulary = cls(
            saved_tokenizer(**header["tokenizer"]), header["tokens"], header.get("labels", ())
        )
        vocabulary.source = cls.from_header(header["source"]) if "source" in header else None
        return vocabulary


class Numbering(dict[str, int]):
    """Numbers tokens as they come, so that text is tokenized once, before there is a vocabulary."""

    def __init__(self) -> None:
        super().__init__({SPECIALS[END]: END})

    def __missing__(self, token: str) -> int:
        self[token] = len(self)
        return self[token]

    def settle(
        self, known: Vocabulary, counts: np.ndarray, most: int
    ) -> tuple[Vocabulary, np.ndarray]:
        """The vocabulary for the training `counts` of these numbers, and the id of each number."""
        seen = {token: count for token, count in zip(self, counts.tolist(), strict=True) if count}
        vocabulary = known.grown(seen, most)
        return vocabulary, np.fromiter(map(vocabulary.id, self), np.int32, len(self))


def _usual(key: str, spellings: Counter[str]) -> str:
    """A word is a name, and keeps its capitals, if it is hardly ever written without them."""
    common = spellings[key] and 10 * spellings[key] >= spellings.total()
    return key if common else max(sorted(spellings), key=spellings.__getitem__)
