"""Pretrained vectors as a model keeps them: by word, or by the tokens of another model."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from rnn7.data.tokenizers import GLUE, SPACE
from rnn7.system import errors


@dataclass(frozen=True, eq=False)
class Vectors(ABC):
    table: np.ndarray  # [rows, D] in float16
    index: str  # what the rows stand for

    @abstractmethod
    def _rows(self, word: str) -> Sequence[int]: ...

    def rows(self, token: str) -> Sequence[int]:
        """As it is written or in lower case, whichever takes fewer. None if it is not found."""
        word = token.strip(GLUE + SPACE)
        spellings = dict.fromkeys([word, word.lower()]) if word else ()
        return min(filter(None, map(self._rows, spellings)), key=len, default=())

    def of(self, tokens: Sequence[str]) -> np.ndarray:
        """[N, D], with zeros for a token that is not found."""
        found = np.zeros((len(tokens), self.table.shape[1]), np.float32)
        for vector, rows in zip(found, map(self.rows, tokens), strict=True):
            if rows:
                vector += self.table[list(rows)].sum(axis=0, dtype=np.float32) / len(rows) ** 0.5
        return found

    def arrays(self) -> dict[str, np.ndarray]:
        name = "tokenizer" if isinstance(self, TokenVectors) else "words"
        return {"vectors": self.table, name: np.frombuffer(self.index.encode(), np.uint8)}


class WordVectors(Vectors):
    """The index has a line for each row."""

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.index.split("\n"))}

    def _rows(self, word: str) -> Sequence[int]:
        return [self._numbers[word]] if word in self._numbers else []


class TokenVectors(Vectors):
    """The index is the text of a tokenizer.json."""

    def _rows(self, word: str) -> Sequence[int]:
        tokenizer, prefix, unknown = tokenizer_of(self.index)
        ids = tokenizer.encode(prefix + word, add_special_tokens=False).ids
        return [int(each) for each in ids if each != unknown]


@lru_cache(maxsize=4)
def tokenizer_of(text: str) -> tuple[Any, str, int | None]:
    """With what precedes a word within a sentence, and the id of its unknown token."""
    library = errors.extra("tokenizers", "vectors", "a model's --vectors")
    description = json.loads(text) | {"padding": None, "truncation": None}
    tokenizer = library.Tokenizer.from_str(json.dumps(description))
    if hasattr(tokenizer, "compile"):  # since version 1
        tokenizer = tokenizer.compile()
    model, splitter = description["model"], json.dumps(description.get("pre_tokenizer"))
    unknown = model.get("unk_id", tokenizer.get_vocab().get(model.get("unk_token")))
    return tokenizer, " " if '"ByteLevel"' in splitter else "", unknown


def saved_vectors(arrays: Mapping[str, np.ndarray]) -> Vectors:
    if "tokenizer" in arrays:
        return TokenVectors(arrays["vectors"], arrays["tokenizer"].tobytes().decode())
    return WordVectors(arrays["vectors"], arrays["words"].tobytes().decode())
