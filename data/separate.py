"""Corpora whose texts each stand alone: the lines of a list, or texts with their labels."""

from collections import Counter
from dataclasses import KW_ONLY, dataclass

import numpy as np

from rnn7.data.corpus import Corpus, as_seen, unknown_note
from rnn7.data.dialog import fingerprint, target_counts
from rnn7.data.holdout import Splits, read_splits
from rnn7.data.labels import SEVERAL, check
from rnn7.data.pairs import Pairs, Sequences
from rnn7.data.readers import labelled, lists
from rnn7.data.reading import Reading
from rnn7.data.settings import DataSettings
from rnn7.data.tokenizers import new_tokenizer
from rnn7.data.turns import Example, Layout, Tokenized
from rnn7.data.vocabulary import SPECIALS, UNKNOWN, Numbering, Vocabulary
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

lines = lists.read


@dataclass(frozen=True)
class Labelled(Corpus):
    """Its splits are `Pairs`, whose labels number the `answers`."""

    _: KW_ONLY
    training: list[Example]
    spellings: list[str]  # the vocabulary's tokens, and then the unknown words
    spelled: dict[str, np.ndarray]  # the ids of each split's prompts, as numbers of spellings
    answers: list[str]
    several_labels: bool = False


def read_separate_lines(settings: DataSettings, known: Vocabulary | None) -> Corpus:
    splits, notes, reading = read_splits(settings, lines, ("text",))
    vocabulary, texts, cut, _ = _tokenize(splits, settings, known)
    pairs = {name: Pairs(each.emptied(), each) for name, each in texts.items()}
    counts = target_counts(pairs["train"], len(vocabulary))
    return _corpus(vocabulary, known, splits, pairs, counts, notes, reading, cut, settings)


def read_labelled(settings: DataSettings, known: Vocabulary | None) -> Labelled:
    splits, notes, reading = read_splits(settings, labelled.read, ("text", "label"))
    notes += check(splits["train"], settings)
    sizes, several = _label_counts(splits["train"]), reading.report.several_labels
    labels = list(dict.fromkeys([*(known.labels if known else ()), *sorted(sizes)]))
    classes = listed(f"{name} ({count:,})" for name, count in sizes.most_common())
    notes.append(f"Classes{', any number to a text' if several else ''}: {classes}")
    for name, examples in splits.items():
        used = _label_counts(examples)
        if unseen := [label for label in used if label not in sizes and label not in labels]:
            problem = f"training has no example of the {name} data's {listed(unseen)}"
            if len(unseen) == len(used):
                raise BadInput(f"{problem}; spell the labels alike, or check --columns")
            notes.append(f"Note: {problem}. They count as wrong, and are left out of the loss")
    counts = np.array([sizes[label] for label in labels])
    answers = _distinct_targets(splits) if several else labels
    return _labelled(splits, labels, answers, counts, notes, reading, settings, known)


def read_scored(settings: DataSettings, known: Vocabulary | None) -> Labelled:
    fields = "text", "number"
    splits, notes, reading = read_splits(settings, labelled.read_numbers, fields, by_label=False)
    numbers = np.array([number for _, number in splits["train"]], float)
    notes.append(
        f"Numbers: from {numbers.min():g} to {numbers.max():g}, with a mean of "
        f"{numbers.mean():g} and a standard deviation of {numbers.std():g}"
    )
    answers, counts = _distinct_targets(splits), np.array([len(numbers)])
    return _labelled(splits, [], answers, counts, notes, reading, settings, known)


def _label_counts(examples: list[Example]) -> Counter[str]:
    return Counter(each for _, labels in examples for each in labels.split(SEVERAL) if each)


def _distinct_targets(splits: Splits) -> list[str]:
    return sorted({target for examples in splits.values() for _, target in examples})


def _labelled(
    splits: Splits,
    labels: list[str],
    answers: list[str],
    counts: np.ndarray,
    notes: list[str],
    reading: Reading,
    settings: DataSettings,
    known: Vocabulary | None,
) -> Labelled:
    """An example whose target is not among the `answers` is left out of the batches."""
    vocabulary, texts, cut, unknown = _tokenize(splits, settings, known, spells_unknown=True)
    vocabulary.labels = labels
    numbers, pairs = {answer: number for number, answer in enumerate(answers)}, {}
    for name, examples in splits.items():
        found = np.array([numbers.get(target, -1) for _, target in examples], np.int32)
        ids = np.where(texts[name].ids < len(vocabulary), texts[name].ids, UNKNOWN)
        kept = texts[name]._replace(ids=ids).pick(found >= 0)
        pairs[name] = Pairs(kept, kept.emptied(), found[found >= 0])
    corpus = _corpus(vocabulary, known, splits, pairs, counts, notes, reading, cut, settings)
    return Labelled(
        **vars(corpus),
        spelled={name: each.ids for name, each in texts.items()},
        training=splits["train"],
        spellings=vocabulary.tokens + unknown,
        answers=answers,
        several_labels=reading.report.several_labels,
    )


def _tokenize(
    splits: Splits, settings: DataSettings, known: Vocabulary | None, spells_unknown: bool = False
) -> tuple[Vocabulary, dict[str, Sequences], int, list[str]]:
    """With the number of texts that were cut, and the unknown words whose ids follow the known."""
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
    unknown = []
    if spells_unknown:
        unknown = [it for it, at in numbering.items() if ids[at] == UNKNOWN and it not in SPECIALS]
        ids[[numbering[each] for each in unknown]] = len(vocabulary) + np.arange(len(unknown))
    cut = sum(each.cut for each in texts.values())
    return vocabulary, {name: each.turns(ids) for name, each in texts.items()}, cut, unknown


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
                [as_seen(vocabulary, vocabulary.encode(text)[: settings.max_length])]
                + [each.replace(SEVERAL, "|") for each in label]
            )
            for text, *label in train[:: -(-len(train) // 6)]
        ],
        prompt=splits.get("valid", train)[0][0] if len(train[0]) > 1 else "",
        held_out={name: examples for name, examples in splits.items() if name != "train"},
    )
