"""How a word is read: by its own row, the rows of its pieces, and a pretrained vector.

A batch lists each of its words once, for each shard, and `models/embedder.py` adds them up.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from rnn7.data.batch import Batch, Field
from rnn7.data.pairs import Sequences, in_reading_order
from rnn7.data.vectors import Vectors, saved_vectors
from rnn7.data.vocabulary import END, SPECIALS, UNKNOWN, Vocabulary

MOST_PIECES, MOST_PAIRS = 100_000, 50_000  # that one run adds; the commonest are kept
LEAST_FOR_A_PAIR = 2  # times that it stands in the training data
PAIR_KEY = 2**31  # times the first word's id, plus the second's

FIELDS = {
    "spellings": Field(np.int32),  # [S, B]: each token's place among the words
    "words": Field(np.int32, table="encoder"),  # [W]: the own row of each
    "pieces": Field(np.int32, table="pieces"),  # [N]: those of all the words, end to end
    "owners": Field(np.int32),  # [N]: the word of each piece, and W at padding
    "vectors": Field(np.float32, axis=-2, padding=0),  # [W, D]
    "pairs": Field(np.int32, table="pairs"),  # [S, B]: of each token with the one before it
}

Splitter = Callable[[str], list[str]]  # from a word to its pieces
REMEMBERED_WORDS = 2**15


class Entries(NamedTuple):
    """Some words, of which the first two are the special tokens."""

    rows: np.ndarray
    pieces: Sequences
    vectors: np.ndarray | None


class Room(NamedTuple):
    """In one shard of a batch."""

    words: int
    pieces: int


@dataclass(frozen=True)
class Lexicon:
    vocabulary: Vocabulary
    splitter: Splitter | None = None
    pieces: Sequence[str] = ()
    pairs: Sequence[int] | None = None  # their keys, if it reads pairs of neighbours
    vectors: Vectors | None = None

    @property
    def is_plain(self) -> bool:
        """Whether a word is its own row and no more, so that a batch holds just a `source`."""
        return not self.sizes

    @property
    def sizes(self) -> dict[str, int]:
        """The rows of its further tables, and the width of its vectors."""
        sizes = {"pieces": max(len(self.pieces), 1)} if self.splitter else {}
        sizes |= {} if self.pairs is None else {"pairs": max(len(self.pairs), 1)}
        return sizes | ({"vectors": self.vectors.table.shape[1]} if self.vectors else {})

    def knows(self, token: str) -> bool:
        """As a whole. Pieces are found in any word of the same script."""
        if self.own_row(token) != UNKNOWN:
            return True
        return self.vectors is not None and len(self.vectors.rows(token)) == 1

    @cached_property
    def own_row(self) -> Callable[[str], int]:
        return lru_cache(maxsize=REMEMBERED_WORDS)(self.vocabulary.id)

    @cached_property
    def _looked_up(self) -> Callable[[str], tuple[int, list[int]]]:
        """From a word to its own row, and those of its pieces."""

        @lru_cache(maxsize=REMEMBERED_WORDS)
        def rows(word: str) -> tuple[int, list[int]]:
            known, pieces = self._piece_rows, self.splitter(word) if self.splitter else ()
            return self.own_row(word), [known[each] for each in pieces if each in known]

        return rows

    def grown(self, words: Sequence[str], texts: Sequences) -> Self:
        """With new pieces and pairs after the known ones. The ids of `texts` number `words`."""
        lexicon, counts = self, np.bincount(texts.ids, minlength=len(words)).tolist()
        if self.splitter:
            found = Counter[str]()
            for word, count in zip(words, counts, strict=True):
                if count and word not in SPECIALS:
                    found.update(dict.fromkeys(self.splitter(word), count))
            new = [piece for piece, _ in found.most_common() if piece not in self._piece_rows]
            lexicon = replace(lexicon, pieces=[*self.pieces, *new[:MOST_PIECES]])
        if self.pairs is not None:
            ids = np.fromiter(map(self.vocabulary.id, words), np.int64)[texts.ids]
            before = np.roll(ids, 1)
            before[texts.starts] = END
            keys, times = np.unique(before * PAIR_KEY + ids, return_counts=True)
            is_new = (times >= LEAST_FOR_A_PAIR) & ~np.isin(keys, self.pairs)
            ranked = keys[is_new][np.argsort(-times[is_new], kind="stable")]
            lexicon = replace(lexicon, pairs=[*self.pairs, *ranked[:MOST_PAIRS].tolist()])
        return lexicon

    def entries(self, words: Sequence[str]) -> Entries:
        """`words` begins with the special tokens, which have nothing but their rows."""
        plain, (rows, pieces) = (
            words[len(SPECIALS) :],
            zip(*map(self._looked_up, words), strict=True),
        )
        return Entries(
            np.array(rows, np.int32),
            Sequences.of([*([] for _ in SPECIALS), *pieces[len(SPECIALS) :]]),
            self.vectors.of([""] * len(SPECIALS) + list(plain)) if self.vectors else None,
        )

    def batch(self, entries: Entries, grid: np.ndarray, shards: int, room: Room) -> Batch:
        """For a `source_grid` of numbers of entries. Too little room is doubled until it does."""
        rows = np.where(grid >= 0, entries.rows[grid], -1)
        if self.is_plain:
            return {"source": rows}
        parts = [self._shard(entries, each) for each in np.hsplit(grid, shards)]
        while any(len(it["words"]) > room.words or len(it["owners"]) > room.pieces for it in parts):
            room = Room(2 * room.words, 2 * room.pieces)
        batch = {"spellings": np.hstack([each["spellings"] for each in parts])}
        wanted = {"words": (room.words, -1)}
        if self.splitter:
            wanted |= {"pieces": (room.pieces, -1), "owners": (room.pieces, room.words)}
        if self.vectors:
            wanted["vectors"] = room.words, 0
        for name, (length, padding) in wanted.items():
            rest = parts[0][name].shape[1:]
            array = np.full((shards, length, *rest), padding, FIELDS[name].dtype)
            for padded, part in zip(array, parts, strict=True):
                padded[: len(part[name])] = part[name]
            batch[name] = array.reshape(-1, *rest)
        return batch if self.pairs is None else batch | {"pairs": self._pairs_of(rows)}

    def graph_inputs(self, batch: Batch) -> Batch:
        """A batch of one shard, without its spare room, and with a row of pieces for each word."""
        if self.is_plain:
            return {"prompt": in_reading_order(batch["source"])}
        spellings = in_reading_order(batch["spellings"])
        count = spellings.max() + 1
        inputs = {"spellings": spellings, "words": batch["words"][:count]}
        if self.splitter:
            edges = batch["owners"].searchsorted(np.arange(count + 1))
            pieces = Sequences(batch["pieces"], edges[:-1], edges[1:] - edges[:-1])
            inputs["pieces"] = pieces.grid(max(pieces.lengths.max(), 1), count).T
        if self.vectors:
            inputs["vectors"] = batch["vectors"][:count]
        if not (self.splitter or self.vectors):
            inputs = {"prompt": np.where(spellings >= 0, inputs["words"][spellings], -1)}
        if self.pairs is not None:
            pairs = batch["pairs"][::-1][: spellings.shape[1]].T
            inputs["pairs"] = np.where(spellings > UNKNOWN, pairs, -1)
        return inputs

    def to_header(self) -> dict[str, Any]:
        """The vocabulary and the splitter are the codec's to save."""
        header: dict[str, Any] = {"pieces": list(self.pieces)} if self.splitter else {}
        if self.pairs is not None:
            header["pairs"] = [list(divmod(key, PAIR_KEY)) for key in self.pairs]
        return header | ({"vector_size": self.sizes["vectors"]} if self.vectors else {})

    @classmethod
    def from_header(
        cls, header: Mapping[str, Any], vocabulary: Vocabulary, splitter: Splitter | None
    ) -> Self:
        keys = [first * PAIR_KEY + second for first, second in header.get("pairs", ())]
        vectors = saved_vectors(header["arrays"]) if "vector_size" in header else None
        pairs = keys if "pairs" in header else None
        return cls(vocabulary, splitter, header.get("pieces", ()), pairs, vectors)

    def folded(self, params: dict[str, Any]) -> dict[str, Any]:
        """Weights in which each known word's row is its whole sum, for a runtime of ids alone."""
        entries, tables = self.entries(self.vocabulary.tokens), dict(params["embedding"])
        rows, (ids, starts, lengths) = np.array(tables["encoder"]), entries.pieces
        if (pieces := tables.pop("pieces", None)) is not None:
            for row, start, length in zip(rows, starts, lengths, strict=True):
                row += pieces[ids[start : start + length]].sum(axis=0)
                row /= (1 + length) ** 0.5
        if entries.vectors is not None:
            rows += entries.vectors @ params["vectors"]["weight"]
        folded = {name: each for name, each in params.items() if name != "vectors"}
        folded["embedding"] = tables | {"encoder": rows}
        if self.pairs is not None:
            folded["pair_keys"] = np.array(self.pairs or [-1], np.int64)
        return folded

    @cached_property
    def _piece_rows(self) -> dict[str, int]:
        return {piece: row for row, piece in enumerate(self.pieces)}

    @cached_property
    def _sorted_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Their keys and their rows. A last key lies above all others."""
        keys = np.array([*(self.pairs or ()), PAIR_KEY**2], np.int64)
        return np.sort(keys), np.argsort(keys).astype(np.int32)

    def _pairs_of(self, ids: np.ndarray) -> np.ndarray:
        """In a reversed grid, the token before is the next one down."""
        before = np.vstack([ids[1:], np.full_like(ids[:1], END)]).astype(np.int64)
        wanted, (keys, rows) = before * PAIR_KEY + ids, self._sorted_pairs
        places = keys.searchsorted(wanted)
        return np.where((ids >= 0) & (keys[places] == wanted), rows[places], -1)

    def _shard(self, entries: Entries, grid: np.ndarray) -> Batch:
        """The special tokens keep their places, so that word dropout can name the unknown word."""
        spellings, mask = grid.copy(), grid >= 0
        used, places = np.unique(np.append(grid[mask], [END, UNKNOWN]), return_inverse=True)
        spellings[mask] = places[: -len(SPECIALS)]
        ids, starts, lengths = entries.pieces.pick(used)
        owners = np.arange(len(used)).repeat(lengths)
        offsets = starts - (lengths.cumsum() - lengths)
        return {
            "spellings": spellings,
            "words": entries.rows[used],
            "pieces": ids[offsets[owners] + np.arange(len(owners))],
            "owners": owners,
            "vectors": None if entries.vectors is None else entries.vectors[used],
        }
