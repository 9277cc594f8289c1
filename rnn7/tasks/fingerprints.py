"""Hashes of a dataset, by which a resumed run knows that its data has not changed.

Checkpoints store them, so the bytes that go into each are part of the file format. Stored runs of
every task are resumed in the tests.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from rnn7.data.lexicon import Lexicon
from rnn7.data.pairs import Pairs
from rnn7.data.streams import Stream
from rnn7.data.vocabulary import SPECIALS, UNKNOWN, Vocabulary
from rnn7.tasks.preprocessor import Header

TAGGER_KEYS = (
    "scheme parts_hyphens is_caseless column outside_penalty asked types tags tokenizer tokens "
    "pieces vector_size"
).split()


def digest(text: str, arrays: Iterable[np.ndarray] = ()) -> str:
    hashed = hashlib.sha256(text.encode())
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


def of_pairs(vocabulary: Vocabulary, source: Vocabulary | None, splits: Iterable[Pairs]) -> str:
    arrays = []
    for pairs in splits:
        arrays += [*pairs.prompts, pairs.replies.lengths]
        if source:  # With one vocabulary, the replies' ids are among the prompts'.
            arrays.append(pairs.replies.ids)
    tokens = repr(vocabulary.tokens) + (repr(source.tokens) if source else "")
    return digest(tokens, (array.astype(np.int32, copy=False) for array in arrays))


def of_streams(vocabulary: Vocabulary, streams: Sequence[Stream]) -> str:
    chunks = (stream.ids[chunk] for stream in streams for chunk in stream.text.chunks())
    return digest(repr((vocabulary.tokens, [len(stream) for stream in streams])), chunks)


def of_examples(examples: dict[str, Any]) -> str:
    return digest(json.dumps(_as_text(examples)))


def of_tagged(header: Header, arrays: Iterable[np.ndarray], examples: dict[str, Any]) -> str:
    hashed_header = {key: header[key] for key in TAGGER_KEYS if key in header}
    return digest(json.dumps([hashed_header, _as_text(examples)]), arrays)


def of_texts(
    lexicon: Lexicon, labels: Sequence[str], examples: dict[str, Any], splits: dict[str, Any]
) -> str:
    """Hashes texts that each have a label, a set of labels or a number."""
    has_classes = splits["train"].targets.values is None
    targets = {name: [str(target) for _, target in split] for name, split in examples.items()}
    distinct = list(labels) if has_classes else sorted(set().union(*targets.values()))
    numbers = {target: number for number, target in enumerate(distinct)}

    def arrays() -> Iterator[np.ndarray]:
        for name, split in splits.items():
            texts = split.inputs.sequences.pick(split.kept)
            yield from (split.inputs.words.ids[chunk] for chunk in texts.id_chunks())
            target_ids = np.array([numbers.get(target, -1) for target in targets[name]])[split.kept]
            zeros = np.zeros_like(target_ids)  # They mean nothing, but are part of stored hashes.
            yield from (texts.starts, texts.lengths, zeros, target_ids)

    unknown_words: dict[str, None] = {}
    for split in splits.values():
        words = split.inputs.words
        for index in np.flatnonzero(words.ids == UNKNOWN)[1:]:  # The first is the special token.
            unknown_words[words.spellings[index]] = None
    tokens = lexicon.vocabulary.tokens
    of_ids = digest(repr([*tokens, *labels]), (array.astype(np.int32) for array in arrays()))
    if has_classes and lexicon.is_plain:
        return of_ids
    spellings = [*tokens, *unknown_words]
    vectors = []
    if lexicon.vectors:
        vectors.append(lexicon.vectors.of([""] * len(SPECIALS) + spellings[len(SPECIALS) :]))
    return digest(json.dumps([of_ids, distinct]) + json.dumps(spellings), vectors)


def _as_text(examples: dict[str, Any]) -> dict[str, list[list[str]]]:
    return {
        name: [[str(value) for value in example] for example in split]
        for name, split in examples.items()
    }
