"""From files of conversations to a corpus of pairs: holds some out, and builds the vocabulary."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from rnn7.data import saved
from rnn7.data.corpus import Corpus, as_seen, unknown_note
from rnn7.data.examples import examples
from rnn7.data.files import Document
from rnn7.data.pairs import Pairs
from rnn7.data.readers import exports
from rnn7.data.readers.detection import conversations, refusal_of_keys
from rnn7.data.readers.records import NO_KEYS
from rnn7.data.reading import Reading
from rnn7.data.settings import DataSettings
from rnn7.data.sources import find_sources
from rnn7.data.tokenizers import new_tokenizer
from rnn7.data.turns import NO_TURN, Example, Layout, Tokenized
from rnn7.data.vocabulary import END, UNKNOWN, Numbering, Vocabulary
from rnn7.system.errors import BadInput

Group = TypeVar("Group")

SAMPLES = 15


def read_examples(
    documents: Sequence[Document], reading: Reading, first_sentence: bool = False, most: int = 0
) -> list[list[Example]]:
    """By conversation, from the first `most` of those (0: all). Never none."""
    found = examples(conversations(documents, reading), reading, first_sentence)
    groups = list(filter(None, itertools.islice(found, most or None)))
    path = (
        documents[0].path
        if len(documents) == 1
        else os.path.commonpath([each.path for each in documents])
    )
    if reading.columns and not reading.report.columns_used:
        problem = BadInput(f"--columns: {path} has no columns or keys; leave it out")
        raise refusal_of_keys(documents, reading) or problem
    if groups:
        return groups
    if reading.reply_as and reading.reply_as.lower() != "all":
        speakers = (
            f"its speakers are {reading.report.speaker_list()}"
            if reading.report.speakers
            else "it names no speakers"
        )
        raise BadInput(f"--replyAs {reading.reply_as}: gives no reply in {path}; {speakers}")
    advice = "check the file, or use --task lm"
    if any(exports.DISCORD_PACKAGE in each for each in reading.report.formats):
        advice = (
            "export the whole chat with DiscordChatExporter, or use --task lm --columns Contents"
        )
    elif NO_KEYS in reading.report.skipped and (refusal := refusal_of_keys(documents, reading)):
        raise refusal
    raise BadInput("\n".join([f"{path}: no prompt with a reply; {advice}", *reading.notes()]))


def read_dialogs(settings: DataSettings, known: Vocabulary | None) -> Corpus:
    sources, reading = find_sources(settings), settings.reading()
    reading.report.unused_files |= sources.skipped_files
    train = read_examples(sources.train, reading, settings.first_sentence, settings.dataset)
    groups = {"train": _distinct(train, reading) if settings.data == "demo" else train}
    del train
    if not sources.valid:
        groups["train"], groups["valid"] = hold_out(groups["train"], settings.valid_fraction)
    for name, documents in (("valid", sources.valid), ("test", sources.test)):
        if any(each.stored_size for each in documents):  # an empty file stands for no split
            groups[name] = read_examples(documents, reading, settings.first_sentence)
    layouts = {
        name: Layout(itertools.chain.from_iterable(each)) for name, each in groups.items() if each
    }
    groups.clear()
    # The demo's faults are not the user's to mend.
    notes = [] if settings.data == "demo" else [*reading.notes(), *sources.notes()]
    if "valid" not in layouts and settings.valid_fraction and not sources.valid:
        notes.append("Too few conversations to hold any out, so there is no validation")
    if settings.save_data:
        records = {name: each.records() for name, each in layouts.items()}
        notes.append(saved.write(Path(settings.save_data), records))
    return dialog_corpus(layouts, notes, reading.report.skipped, settings, known)


def hold_out(groups: list[Group], fraction: float) -> tuple[list[Group], list[Group]]:
    """The same conversations, whatever the run's seed."""
    count = min(round(fraction * len(groups)), len(groups) - 1)
    held = np.random.RandomState(0).permutation(len(groups)) < count
    return list(itertools.compress(groups, ~held)), list(itertools.compress(groups, held))


def dialog_corpus(
    layouts: dict[str, Layout],
    notes: list[str],
    skipped: Mapping[str, int],
    settings: DataSettings,
    known: Vocabulary | None,
) -> Corpus:
    """It empties `layouts`, to free their text as soon as it can."""
    held_out = {name: list(each.texts()) for name, each in layouts.items() if name != "train"}
    shown = held_out.get("valid") or list(itertools.islice(layouts["train"].texts(), 1000))
    distinct = list({each[0]: each for each in shown}.values())
    turns = sum(len(each.turns) for each in layouts.values())
    separated = layouts["train"].has_context()
    if source_tokenizer := settings.options.get("sourceTokenizer"):
        vocabulary, pairs, cut = _tokenize_apart(layouts, source_tokenizer, settings, known)
    else:
        vocabulary, pairs, cut = _tokenize(layouts, settings.tokenizer, settings, known)
    unknown = {name: float(np.mean(each.prompts.ids == UNKNOWN)) for name, each in pairs.items()}
    sizes = ", ".join(f"{len(each):,} {name}" for name, each in pairs.items())
    notes = [*notes, f"Pairs: {sizes}; {cut:,} turns cut to {settings.max_length} tokens"]
    if settings.context > 1 and not separated:
        notes.append(f"--context {settings.context}: no prompt here has a turn before it")
    if vocabulary.source:
        notes.append(
            f"Replies: {len(vocabulary):,} {vocabulary.tokenizer.name} tokens of their own"
        )
    return Corpus(
        vocabulary,
        pairs["train"],
        pairs.get("valid"),
        pairs.get("test"),
        target_counts(pairs["train"], len(vocabulary)),
        fingerprint(vocabulary, pairs.values()),
        counts={
            "turns": turns,
            "cut_turns": cut,
            "skipped": dict(skipped),
            "unknown_rate": unknown,
        },
        notes=[*notes, unknown_note(vocabulary.of_prompts, known and known.of_prompts, unknown)],
        examples=_preview(vocabulary, pairs["train"]),
        prompt=shown[0][0],
        held_out=held_out,
        samples=distinct[:: max(len(distinct) // SAMPLES, 1)][:SAMPLES],
    )


def _tokenize(
    layouts: dict[str, Layout],
    tokenizer_name: str,
    settings: DataSettings,
    known: Vocabulary | None,
) -> tuple[Vocabulary, dict[str, Pairs], int]:
    """With the number of turns that were cut."""
    lines = (turn for turn in layouts["train"].turns if turn != NO_TURN)
    start = known or Vocabulary(new_tokenizer(tokenizer_name, lines, settings.max_vocab_size))
    numbering, tokenizer = Numbering(), start.tokenizer
    splits = {
        name: Tokenized(layouts.pop(name), tokenizer, numbering, settings.max_length)
        for name in list(layouts)
    }
    counts = np.bincount(splits["train"].numbers, minlength=len(numbering))
    vocabulary, ids = numbering.settle(start, counts, settings.max_vocab_size)
    marks = [numbering[each] for each in tokenizer.case_marks if each in numbering]
    cut = sum(split.cut for split in splits.values())
    return vocabulary, {name: splits.pop(name).pairs(ids, marks) for name in list(splits)}, cut


def _tokenize_apart(
    layouts: dict[str, Layout], source_name: str, settings: DataSettings, known: Vocabulary | None
) -> tuple[Vocabulary, dict[str, Pairs], int]:
    """Each side with a tokenizer and a vocabulary of its own."""
    sides = {name: each.only(replies=False) for name, each in layouts.items()}
    source, prompts, cut = _tokenize(sides, source_name, settings, known and known.source)
    sides = {name: layouts.pop(name).only(replies=True) for name in list(layouts)}
    vocabulary, replies, also_cut = _tokenize(sides, settings.tokenizer, settings, known)
    vocabulary.source = source
    pairs = {name: Pairs(prompts[name].prompts, replies[name].replies) for name in prompts}
    return vocabulary, pairs, cut + also_cut


def _distinct(groups: list[list[Example]], reading: Reading) -> list[list[Example]]:
    """Each example once, where it first stands."""
    seen: set[Example] = set()
    kept = []
    for group in groups:
        kept.append([each for each in dict.fromkeys(group) if each not in seen])
        seen.update(group)
        for _ in range(len(group) - len(kept[-1])):
            reading.report.skip("repeated", "demo", group[-1])
    return list(filter(None, kept))


def target_counts(pairs: Pairs, vocab_size: int) -> np.ndarray:
    ids, starts, lengths = pairs.replies
    within = np.zeros(len(ids) + 1, np.int8)
    within[starts] += 1
    within[starts + lengths] -= 1
    counts = np.bincount(ids[within.cumsum(dtype=np.int8)[:-1] > 0], minlength=vocab_size)
    counts[END] += len(pairs)
    return counts


def fingerprint(vocabulary: Vocabulary, splits: Iterable[Pairs]) -> str:
    digest = hashlib.sha256(repr(vocabulary.tokens + vocabulary.labels).encode())
    digest.update(repr(vocabulary.source.tokens).encode() if vocabulary.source else b"")
    for pairs in splits:
        labels = [] if pairs.labels is None else [pairs.labels]
        replies = [pairs.replies.ids] if vocabulary.source else []  # else they lie among prompts
        for values in (*pairs.prompts, pairs.replies.lengths, *labels, *replies):
            digest.update(values.astype(np.int32).data)
    return digest.hexdigest()


def _preview(vocabulary: Vocabulary, pairs: Pairs) -> list[str]:
    sides = (">", vocabulary.of_prompts, pairs.prompts), ("<", vocabulary, pairs.replies)
    return [
        f"{mark} {as_seen(side, turns.ids[turns.starts[index] :][: turns.lengths[index]])}"
        for index in np.unique(np.linspace(0, len(pairs) - 1, 6, dtype=int))
        for mark, side, turns in sides
    ]
