"""Data that is ready to train on, whichever task it is for."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from rnn7.data.batch import Batches
from rnn7.data.vocabulary import Vocabulary


class Split(Protocol):
    """Every batch has a multiple of `shards` columns, so that devices can share it."""

    def __len__(self) -> int:
        """Examples, or tokens of a text."""

    def for_training(self, batch_size: int, shards: int) -> Batches: ...

    def for_scoring(self, shards: int) -> Batches: ...

    def share_in(self, other: Any) -> float:
        """How much of it stands in another split of its kind."""


class Dataset(Protocol):
    """What training needs of any task's data. `Corpus` says what each part is."""

    @property
    def train(self) -> Split: ...
    @property
    def valid(self) -> Split | None: ...
    @property
    def test(self) -> Split | None: ...
    @property
    def target_counts(self) -> np.ndarray | None: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def notes(self) -> list[str]: ...
    @property
    def examples(self) -> list[str]: ...
    @property
    def prompt(self) -> str: ...
    @property
    def held_out(self) -> dict[str, list[tuple[str, ...]]]: ...

    def facts(self) -> dict[str, Any]:
        """For the run's summary."""


@dataclass(frozen=True)
class Corpus:
    """A `Dataset` of text."""

    vocabulary: Vocabulary
    train: Split
    valid: Split | None
    test: Split | None
    target_counts: np.ndarray  # [V], in training
    fingerprint: str
    counts: dict[str, Any]  # of what was cut, skipped and unknown
    notes: list[str]
    examples: list[str]  # as the model sees them
    prompt: str  # for a sample each epoch
    # Examples as text, uncut: all those of "valid" and "test", and a few with different prompts.
    held_out: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    samples: list[tuple[str, ...]] = field(default_factory=list)

    def facts(self) -> dict[str, Any]:
        return {
            "tokenizer": self.vocabulary.tokenizer.name,
            "vocab_size": len(self.vocabulary),
            "train_examples": len(self.train),
            "valid_examples": len(self.valid or ()),
            "test_examples": len(self.test or ()),
        } | self.counts


def padded_to(count: int, multiple: int) -> int:
    return count + -count % multiple


def unknown_note(vocabulary: Vocabulary, known: Vocabulary | None, rates: dict[str, float]) -> str:
    added = f" ({len(vocabulary) - len(known):,} of them new)" if known else ""
    unknown = ", ".join(f"{rate:.2%} of {name}" for name, rate in rates.items())
    return (
        f"Vocabulary: {len(vocabulary):,} {vocabulary.tokenizer.name} tokens{added}; "
        f"unknown: {unknown}"
    )


def as_seen(vocabulary: Vocabulary, ids: Iterable[int]) -> str:
    shown = {"\n": "<eos>", " ": "▁"}
    return " ".join(shown.get(vocabulary.tokens[each], vocabulary.tokens[each]) for each in ids)
