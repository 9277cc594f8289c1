"""Pretrained embeddings as a model stores them: by word, or by the tokens of another model."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rnn7.data.tokenizers import JOINER, SPACE
from rnn7.system import errors


@dataclass(frozen=True, eq=False)
class Vectors(ABC):
    table: np.ndarray  # [rows, D] in float16
    index: str  # the text that maps words to rows
    INDEX_ARRAY: ClassVar[str]  # the name of the index in a model file

    @abstractmethod
    def _lookup(self, word: str) -> Sequence[int]: ...

    def rows(self, token: str) -> Sequence[int]:
        """Return a token's rows, as written or in lower case, whichever needs fewer.

        An unknown token has no rows.
        """
        word = token.strip(JOINER + SPACE)
        if not word:
            return ()
        candidates = [self._lookup(spelling) for spelling in dict.fromkeys([word, word.lower()])]
        return min((rows for rows in candidates if rows), key=len, default=())

    def of(self, tokens: Sequence[str]) -> np.ndarray:
        """Return the tokens' vectors, [N, D], with zeros for an unknown token."""
        vectors = np.zeros((len(tokens), self.table.shape[1]), np.float32)
        for vector, token in zip(vectors, tokens, strict=True):
            if rows := self.rows(token):
                vector += self.table[list(rows)].sum(axis=0, dtype=np.float32) / len(rows) ** 0.5
        return vectors

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays for a model file, which `saved_vectors` reads back."""
        index = np.frombuffer(self.index.encode(), np.uint8)
        return {"vectors": self.table, self.INDEX_ARRAY: index}


class WordVectors(Vectors):
    """Has a row for each word. The index lists the words, one on each line."""

    INDEX_ARRAY = "words"

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.index.split("\n"))}

    def _lookup(self, word: str) -> Sequence[int]:
        return [self._row_of[word]] if word in self._row_of else []


class TokenVectors(Vectors):
    """Has a row for each subword of another model. The index is that model's tokenizer.json."""

    INDEX_ARRAY = "tokenizer"

    def _lookup(self, word: str) -> Sequence[int]:
        tokenizer, word_prefix, unknown_id = load_tokenizer(self.index)
        ids = tokenizer.encode(word_prefix + word, add_special_tokens=False).ids
        return [int(token_id) for token_id in ids if token_id != unknown_id]


class PretrainedTokenizer(NamedTuple):
    tokenizer: Any  # of Hugging Face's `tokenizers`
    word_prefix: str  # what precedes a word within a sentence
    unknown_id: int | None


@lru_cache(maxsize=4)
def load_tokenizer(tokenizer_json: str) -> PretrainedTokenizer:
    library = errors.import_extra("tokenizers", "vectors", "a model's --vectors")
    config = json.loads(tokenizer_json) | {"padding": None, "truncation": None}
    tokenizer = library.Tokenizer.from_str(json.dumps(config))
    if hasattr(tokenizer, "compile"):  # since version 1 of the library
        tokenizer = tokenizer.compile()
    model = config["model"]
    unknown_id = model.get("unk_id", tokenizer.get_vocab().get(model.get("unk_token")))
    is_byte_level = '"ByteLevel"' in json.dumps(config.get("pre_tokenizer"))  # at any depth
    return PretrainedTokenizer(tokenizer, " " if is_byte_level else "", unknown_id)


def saved_vectors(arrays: Mapping[str, np.ndarray]) -> Vectors:
    kind = TokenVectors if TokenVectors.INDEX_ARRAY in arrays else WordVectors
    return kind(arrays["vectors"], arrays[kind.INDEX_ARRAY].tobytes().decode())
