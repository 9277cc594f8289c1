"""How a word is looked up: by its own id, the ids of its subwords, and a pretrained vector.

A batch lists each of its words once for each device, and `models.inputs.WordEmbedding` adds up
their embeddings. In batches and model files, subwords are called `pieces`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from rnn7.data.batch import Batch, Field
from rnn7.data.occurrences import Occurrences
from rnn7.data.sequences import Sequences, in_reading_order
from rnn7.data.subwords import HASHES
from rnn7.data.vectors import Vectors, saved_vectors
from rnn7.data.vocabulary import END, SPECIALS, UNKNOWN, Vocabulary

MAX_SUBWORDS, MAX_PAIRS = 100_000, 50_000  # Only so many of the data's most frequent are added.
PAIR_PASSES = 32  # Each pass counts the pairs that end in some of the words, to save memory.
PAIR_KEY = 2**31  # A pair's key is this times the first word's id, plus the second word's.
CACHED_WORDS = 2**15

FIELDS = {
    "source": Field(np.int32, table="encoder"),  # [S, B]: the only field of a plain lexicon.
    "spellings": Field(np.int32),  # [S, B]: each token's index in `words`.
    "words": Field(np.int32, table="encoder"),  # [W]: the id of each distinct word.
    "pieces": Field(np.int32, table="pieces"),  # [N]: the subwords of all words, end to end.
    "owners": Field(np.int32),  # [N]: the word of each subword, and W at padding.
    "vectors": Field(np.float32, axis=-2, padding=0),  # [W, D]
    "pairs": Field(np.int32, table="pairs"),  # [S, B]: each token with the one before it.
}

SplitWord = Callable[[str], list[str]]  # From a word to its subwords.


class WordList(NamedTuple):
    """Distinct words with all that is known of them. The first two are the special tokens."""

    spellings: Sequence[str]
    ids: np.ndarray
    subwords: Sequences
    vectors: np.ndarray | None


class Capacity(NamedTuple):
    """What one device's share of a batch is padded to."""

    words: int
    subwords: int


@dataclass(frozen=True)
class Lexicon:
    vocabulary: Vocabulary
    split_word: SplitWord | None = None
    subwords: Sequence[str] = ()
    pairs: Sequence[int] | None = None  # The keys of the known word pairs, if it reads pairs.
    vectors: Vectors | None = None

    @property
    def is_plain(self) -> bool:
        """Whether a word is its id and nothing more."""
        return not (self.num_subwords or self.num_pairs or self.vector_size)

    @property
    def num_subwords(self) -> int:
        return max(len(self.subwords), 1) if self.split_word else 0

    @property
    def num_pairs(self) -> int:
        return 0 if self.pairs is None else max(len(self.pairs), 1)

    @property
    def vector_size(self) -> int:
        return self.vectors.table.shape[1] if self.vectors else 0

    @cached_property
    def id(self) -> Callable[[str], int]:
        return lru_cache(maxsize=CACHED_WORDS)(self.vocabulary.id)

    def knows(self, word: str) -> bool:
        """Subwords do not count, because they occur in any word of the same script."""
        if self.id(word) != UNKNOWN:
            return True
        return self.vectors is not None and len(self.vectors.rows(word)) == 1

    def usual_spelling(self, token: str) -> str:
        """A known word is read as the vocabulary spells it, so that its id says all about it."""
        token_id = self.id(token)
        return token if token_id == UNKNOWN else self.vocabulary.tokens[token_id]

    def with_new_words(self, occurrences: Occurrences, max_size: int) -> Self:
        """Adds the words that several training texts share. A size of 0 is no limit."""
        return replace(self, vocabulary=self.vocabulary.grown(occurrences.shared_words, max_size))

    def with_subwords(self, subwords: Iterable[str]) -> Self:
        """Adds subwords after the known ones, which keep their ids."""
        return replace(self, subwords=list(dict.fromkeys([*self.subwords, *subwords])))

    def with_new_ngrams(self, occurrences: Occurrences) -> Self:
        """Adds the most frequent of the n-grams that several training texts share."""
        split_word = self.split_word
        if split_word is None:
            return self
        counts = occurrences.shared(lambda word: split_word(self.usual_spelling(word)))
        # Ties are sorted, since n-grams in their order of occurrence would spell out the words.
        ranked = sorted(counts.keys() - HASHES, key=lambda ngram: (-counts[ngram], ngram))
        return self.with_subwords([*HASHES, *ranked[:MAX_SUBWORDS]])

    def with_new_pairs(self, occurrences: Occurrences) -> Self:
        """Adds the most frequent of the pairs of words that several training texts share."""
        if self.pairs is None:
            return self
        texts, word_ids = occurrences.tokens, self.vocabulary.ids(occurrences.spellings)
        is_start = np.zeros(len(texts.ids), bool)
        is_start[texts.starts] = True
        shared = []
        for part in range(PAIR_PASSES):
            positions = np.flatnonzero((word_ids % PAIR_PASSES == part)[texts.ids])
            previous = np.where(is_start[positions], END, word_ids[texts.ids[positions - 1]])
            keys = previous.astype(np.int64) * PAIR_KEY + word_ids[texts.ids[positions]]
            keys, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
            text_ids, some_text = occurrences.texts_at(positions), np.empty_like(counts)
            some_text[inverse] = text_ids
            in_another_text = np.unique(inverse[text_ids != some_text[inverse]])
            shared.append(np.stack([keys, counts])[:, in_another_text])
        keys, counts = np.hstack(shared)
        frequent = keys[np.lexsort((keys, -counts))][:MAX_PAIRS].tolist()
        return replace(self, pairs=list(dict.fromkeys([*self.pairs, *frequent])))

    def look_up(self, spellings: Sequence[str]) -> WordList:
        """`spellings` begins with the special tokens, which have nothing but their ids."""
        words = list(spellings[len(SPECIALS) :])
        subwords = [list[int]()] * len(SPECIALS) + [self._subwords_of(word) for word in words]
        vectors = self.vectors.of([""] * len(SPECIALS) + words) if self.vectors else None
        ids = np.fromiter(map(self.id, spellings), np.int32)
        return WordList(spellings, ids, Sequences.of(subwords), vectors)

    def batch(self, words: WordList, grid: np.ndarray, shards: int, capacity: Capacity) -> Batch:
        """`grid` [S, B] holds reversed texts, as indices into `words`. A full capacity doubles."""
        ids = np.where(grid >= 0, words.ids[grid], -1)
        if self.is_plain:
            return {"source": ids}
        parts = [self._shard(words, part) for part in np.hsplit(grid, shards)]
        num_words = max(len(part["words"]) for part in parts)
        num_subwords = max(len(part["owners"]) for part in parts)
        while num_words > capacity.words or num_subwords > capacity.subwords:
            capacity = Capacity(2 * capacity.words, 2 * capacity.subwords)

        def joined(name: str, length: int, padding: int) -> np.ndarray:
            other_axes = parts[0][name].shape[1:]
            array = np.full((shards, length, *other_axes), padding, FIELDS[name].dtype)
            for padded, part in zip(array, parts, strict=True):
                padded[: len(part[name])] = part[name]
            return array.reshape(-1, *other_axes)

        batch = {"spellings": np.hstack([part["spellings"] for part in parts])}
        batch["words"] = joined("words", capacity.words, -1)
        if self.split_word:
            batch["pieces"] = joined("pieces", capacity.subwords, -1)
            batch["owners"] = joined("owners", capacity.subwords, capacity.words)
        if self.vectors:
            batch["vectors"] = joined("vectors", capacity.words, 0)
        if self.pairs is not None:
            batch["pairs"] = self._pair_ids(ids)
        return batch

    def graph_inputs(self, batch: Batch) -> Batch:
        """Turns a batch for one device into the ONNX graph's inputs, with no spare capacity."""
        if self.is_plain:
            return {"prompt": in_reading_order(batch["source"])}
        spellings = in_reading_order(batch["spellings"])
        count = spellings.max() + 1
        inputs = {"spellings": spellings, "words": batch["words"][:count]}
        if self.split_word:
            edges = batch["owners"].searchsorted(np.arange(count + 1))
            subwords = Sequences(batch["pieces"], edges[:-1], edges[1:] - edges[:-1])
            inputs["pieces"] = subwords.padded(max(subwords.lengths.max(), 1)).T
        if self.vectors:
            inputs["vectors"] = batch["vectors"][:count]
        if not (self.split_word or self.vectors):
            inputs = {"prompt": np.where(spellings >= 0, inputs["words"][spellings], -1)}
        if self.pairs is not None:
            pairs = batch["pairs"][::-1][: spellings.shape[1]].T
            inputs["pairs"] = np.where(spellings > UNKNOWN, pairs, -1)
        return inputs

    def folded(self, params: dict[str, Any]) -> dict[str, Any]:
        """Adds each known word's subwords and vector into its embedding, so that ids are enough."""
        words, tables = self.look_up(self.vocabulary.tokens), dict(params["embedding"])
        embeddings = np.array(tables["encoder"])
        if self.split_word:
            table, (ids, starts, lengths) = tables.pop("pieces"), words.subwords
            for embedding, start, length in zip(embeddings, starts, lengths, strict=True):
                embedding += table[ids[start : start + length]].sum(axis=0)
                embedding /= (1 + length) ** 0.5
        folded = params | {"embedding": tables | {"encoder": embeddings}}
        if words.vectors is not None:
            embeddings += words.vectors @ folded.pop("vectors")["weight"]
        if self.pairs is not None:
            folded["pair_keys"] = np.array(self.pairs or [-1], np.int64)
        return folded

    def to_header(self) -> dict[str, Any]:
        header = self.vocabulary.to_header()
        if self.split_word:
            header["pieces"] = list(self.subwords)
        if self.pairs is not None:
            header["pairs"] = [list(divmod(key, PAIR_KEY)) for key in self.pairs]
        if self.vectors:
            header["vector_size"] = self.vector_size
        return header

    def arrays(self) -> dict[str, np.ndarray]:
        return self.vectors.arrays() if self.vectors else {}

    @classmethod
    def from_header(cls, header: dict[str, Any], split_word: SplitWord | None) -> Self:
        pairs = None
        if "pairs" in header:
            pairs = [first * PAIR_KEY + second for first, second in header["pairs"]]
        vectors = saved_vectors(header["arrays"]) if "vector_size" in header else None
        vocabulary = Vocabulary.from_header(header)
        return cls(vocabulary, split_word, header.get("pieces", ()), pairs, vectors)

    @cached_property
    def _subword_ids(self) -> dict[str, int]:
        return {subword: number for number, subword in enumerate(self.subwords)}

    @cached_property
    def _subwords_of(self) -> Callable[[str], list[int]]:
        @lru_cache(maxsize=CACHED_WORDS)
        def subwords_of(word: str) -> list[int]:
            ids, subwords = self._subword_ids, self.split_word(word) if self.split_word else ()
            return [ids[subword] for subword in subwords if subword in ids]

        return subwords_of

    @cached_property
    def _sorted_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the pairs' keys in order, and their ids. A last key lies above all real ones."""
        keys = np.array([*(self.pairs or ()), PAIR_KEY**2], np.int64)
        return np.sort(keys), np.argsort(keys).astype(np.int32)

    def _pair_ids(self, ids: np.ndarray) -> np.ndarray:
        # The texts are reversed, so the previous word is in the next row.
        previous = np.vstack([ids[1:], np.full_like(ids[:1], END)]).astype(np.int64)
        keys = previous * PAIR_KEY + ids
        known_keys, pair_ids = self._sorted_pairs
        places = known_keys.searchsorted(keys)
        return np.where((ids >= 0) & (known_keys[places] == keys), pair_ids[places], -1)

    def _shard(self, words: WordList, grid: np.ndarray) -> Batch:
        """The special tokens keep their indices, so that word dropout can name the unknown word."""
        spellings, mask = grid.copy(), grid >= 0
        used, inverse = np.unique(np.append(grid[mask], [END, UNKNOWN]), return_inverse=True)
        spellings[mask] = inverse[: -len(SPECIALS)]
        subword_ids, starts, lengths = words.subwords.pick(used)
        owners = np.arange(len(used)).repeat(lengths)
        offsets = starts - (lengths.cumsum() - lengths)
        return {
            "spellings": spellings,
            "words": words.ids[used],
            "pieces": subword_ids[offsets[owners] + np.arange(len(owners))],
            "owners": owners,
            "vectors": None if words.vectors is None else words.vectors[used],
        }
