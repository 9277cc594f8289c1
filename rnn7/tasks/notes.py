"""Notes on how much of a text a vocabulary covers: for a dataset, and for a single input."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rnn7.data.examples import NOT_ASKED_FOR, NOT_TO_BE_LEARNT
from rnn7.data.holdout import RawData
from rnn7.data.readers.messages import SKIPPED_ROLES
from rnn7.data.vocabulary import Vocabulary
from rnn7.system.console import listed
from rnn7.tasks.dataset import Description, sizes_of

NEARLY_ALL = 0.8  # An input gets a note if this share of its words is unknown.
WARNING_SHARE = 0.1  # A dataset gets a warning if this share of it is unknown, cut or dropped.
ALPHANUMERIC = re.compile(r"[^\W_]")
SKIPPED_ON_PURPOSE = (
    *SKIPPED_ROLES,
    NOT_ASKED_FOR,
    NOT_TO_BE_LEARNT,
    "rejected reply",
    "repeated",
    "blank line",
)


def vocabulary_facts(vocabulary: Vocabulary, unknown_rates: dict[str, float]) -> dict[str, Any]:
    return {
        "tokenizer": vocabulary.tokenizer.name,
        "vocab_size": len(vocabulary),
        "unknown_rate": unknown_rates,
    }


def vocabulary_note(
    vocabulary: Vocabulary, pretrained: Vocabulary | None, unknown_rates: dict[str, float]
) -> str:
    added = f" ({len(vocabulary) - len(pretrained):,} of them new)" if pretrained else ""
    unknown = ", ".join(f"{rate:.2%} of {split}" for split, rate in unknown_rates.items())
    return (
        f"Vocabulary: {len(vocabulary):,} {vocabulary.tokenizer.name} tokens{added}; "
        f"unknown: {unknown}"
    )


def describe_texts(
    data: RawData,
    vocabulary: Vocabulary,
    pretrained: Vocabulary | None,
    unknown_rates: dict[str, float],
    num_truncated: int,
    max_length: int,
    warns_of_unknown: bool = True,
    remedy_for_unknown: str = "",
) -> Description:
    """Describes a dataset whose examples have one text each. The caller adds the preview."""
    num_texts = sum(len(examples) for examples in data.examples.values())
    skipped = dict(data.reading.report.skipped)
    notes = [
        f"Examples: {sizes_of(data.examples)}; {num_truncated:,} cut to {max_length} tokens",
        vocabulary_note(vocabulary, pretrained, unknown_rates),
    ]
    counts = {"turns": num_texts, "cut_turns": num_truncated, "skipped": skipped}
    warnings = unknown_warnings(unknown_rates, remedy_for_unknown) if warns_of_unknown else []
    warnings += truncation_warnings(num_truncated / num_texts, max_length)
    warnings += skipping_warnings(skipped, len(data.examples["train"]))
    facts = vocabulary_facts(vocabulary, unknown_rates) | counts
    return Description(notes, [], facts, warnings=warnings)


def unknown_warnings(unknown_rates: dict[str, float], remedy: str = "") -> list[str]:
    """Warns of the first split that has many unknown tokens."""
    for split, rate in unknown_rates.items():
        if rate > WARNING_SHARE:
            remedy = remedy or ("raise --maxVocabSize" if split == "train" else "add data")
            return [
                f"{rate:.0%} of the {split} tokens are unknown; {remedy}, or use --tokenizer bpe"
            ]
    return []


def truncation_warnings(share: float, max_length: int) -> list[str]:
    if share <= WARNING_SHARE:
        return []
    return [f"{share:.0%} of the texts were cut to {max_length} tokens; raise --maxLength"]


def skipping_warnings(skipped: Mapping[str, int], num_examples: int) -> list[str]:
    lost = Counter({why: count for why, count in skipped.items() if why not in SKIPPED_ON_PURPOSE})
    if lost.total() <= WARNING_SHARE * (lost.total() + num_examples):
        return []
    reason, count = lost.most_common(1)[0]
    return [
        f'{lost.total():,} records were dropped, {count:,} of them as "{reason}"; fix the file, '
        "and check what is read with --dryRun --saveData"
    ]


def input_note(tokens: Sequence[str], knows: Callable[[str], bool], max_length: int | None) -> str:
    """Says if an input is nearly all unknown, or was cut. Punctuation counts only on its own."""
    visible = [token for token in tokens[:max_length] if token.strip()]
    words = [token for token in visible if ALPHANUMERIC.search(token)] or visible
    num_unknown = len([word for word in words if not knows(word)])
    notes = []
    if words and num_unknown >= NEARLY_ALL * len(words):
        notes.append(
            f"the model does not know {num_unknown:,} of the input's {len(words):,} tokens"
        )
    if max_length and len(tokens) > max_length:
        notes.append(f"the input was cut from {len(tokens):,} tokens to the model's {max_length:,}")
    return "; ".join(notes)


def prefix_note(tokens: Sequence[str], knows: Callable[[str], bool]) -> str:
    """The start of a line is so short that one unknown token, such as a capital, spoils it."""
    unknown = dict.fromkeys(f'"{token}"' for token in tokens if not knows(token))
    return f"the model does not know {listed(unknown)}" if unknown else ""
