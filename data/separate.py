"""Corpora whose texts each stand alone: the lines of a list, or texts with their labels."""

from collections import Counter

import numpy as np

from data.corpus import Corpus, as_seen, unknown_note
from data.dialog import fingerprint, target_counts
from data.holdout import Splits, read_splits
from data.labels import check
from data.pairs import Pairs, Turns
from data.readers import labelled, lists
from data.reading import Reading
from data.settings import DataSettings
from data.tokenizers import new_tokenizer
from data.turns import Layout, Tokenized
from data.vocabulary import UNKNOWN, Numbering, Vocabulary
from system.console import listed
from system.errors import BadInput

lines = lists.read


def read_separate_lines(settings: DataSettings, known: Vocabulary | None) -> Corpus:
    splits, notes, reading = read_splits(settings, lines, ("text",))
    vocabulary, texts, cut = _tokenize(splits, settings, known)
    pairs = {name: Pairs(each.emptied(), each) for name, each in texts.items()}
    counts = target_counts(pairs["train"], len(vocabulary))
    return _corpus(vocabulary, known, splits, pairs, counts, notes, reading, cut, settings)


def read_labelled(settings: DataSettings, known: Vocabulary | None) -> Corpus:
    splits, notes, reading = read_splits(settings, labelled.read, ("text", "label"))
    sizes = Counter(label for _, label in splits["train"])
    notes += check(splits["train"], settings)
    vocabulary, texts, cut = _tokenize(splits, settings, known)
    vocabulary.labels = list(dict.fromkeys([*(known.labels if known else ()), *sorted(sizes)]))
    numbers, pairs = {label: number for number, label in enumerate(vocabulary.labels)}, {}
    notes.append(f"Classes: {listed(f'{name} ({count:,})' for name, count in sizes.most_common())}")
    for name, examples in splits.items():
        labels = np.array([numbers.get(label, -1) for _, label in examples], np.int32)
        if unseen := {label: None for _, label in examples if label not in numbers}:
            problem = f"training has no example of the {name} data's {listed(unseen)}"
            if (labels < 0).all():
                raise BadInput(f"{problem}; spell the labels alike, or check --columns")
            notes.append(f"Note: {problem}. They count as wrong, and are left out of the loss")
        kept = texts[name].pick(labels >= 0)
        pairs[name] = Pairs(kept, kept.emptied(), labels[labels >= 0])
    counts = np.array([sizes[label] for label in vocabulary.labels])
    return _corpus(vocabulary, known, splits, pairs, counts, notes, reading, cut, settings)


def _tokenize(
    splits: Splits, settings: DataSettings, known: Vocabulary | None
) -> tuple[Vocabulary, dict[str, Turns], int]:
    """With the number of texts that were cut."""
    layouts = {name: Layout(each[:1] for each in examples) for name, examples in splits.items()}
    start = known or Vocabulary(
        new_tokenizer(settings.tokenizer, layouts["train"].turns, settings.max_vocab_size)
    )
    numbering = Numbering()
    texts = {
        name: Tokenized(layout, start.tokenizer, numbering, settings.max_length)
        for name, layout in layouts.items()
    }
    counts = np.bincount(texts["train"].numbers, minlength=len(numbering))
    vocabulary, ids = numbering.settle(start, counts, settings.max_vocab_size)
    cut = sum(each.cut for each in texts.values())
    return vocabulary, {name: each.turns(ids) for name, each in texts.items()}, cut


def _corpus(
    vocabulary: Vocabulary,
    known: Vocabulary | None,
    splits: Splits,
    pairs: dict[str, Pairs],
    counts: np.ndarray,
    notes: list[str],
    reading: Reading,
    cut: int,
    settings: DataSettings,
) -> Corpus:
    unknown = {name: float(np.mean(each.prompts.ids == UNKNOWN)) for name, each in pairs.items()}
    sizes = ", ".join(f"{len(examples):,} {name}" for name, examples in splits.items())
    train = splits["train"]
    return Corpus(
        vocabulary,
        pairs["train"],
        pairs.get("valid"),
        pairs.get("test"),
        counts,
        fingerprint(vocabulary, pairs.values()),
        counts={
            "turns": sum(map(len, splits.values())),
            "cut_turns": cut,
            "skipped": dict(reading.report.skipped),
            "unknown_rate": unknown,
        },
        notes=[
            *notes,
            f"Examples: {sizes}; {cut:,} cut to {settings.max_length} tokens",
            unknown_note(vocabulary, known, unknown),
        ],
        examples=[
            "  ->  ".join(
                [as_seen(vocabulary, vocabulary.encode(text)[: settings.max_length]), *label]
            )
            for text, *label in train[:: -(-len(train) // 6)]
        ],
        prompt=splits.get("valid", train)[0][0] if vocabulary.labels else "",
        held_out={name: examples for name, examples in splits.items() if name != "train"},
    )
