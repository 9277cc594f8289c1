"""From conversations to pairs of ids: tokenizes, holds out, and counts what is lost."""

import hashlib
import itertools
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from data.corpus import Corpus, as_seen, unknown_note
from data.files import Document, compose
from data.formats.detection import conversations
from data.formats.reading import Conversation, Reading
from data.pairs import Pairs, Turns
from data.settings import DataSettings
from data.sources import find_sources
from data.tokenizers import Tokenizer, new_tokenizer
from data.vocabulary import END, UNKNOWN, Numbering, Vocabulary
from errors import BadInput

Talk = list[str | None]  # a conversation's tidied turns, with None where no pair spans
FIRST_SENTENCE = re.compile(r".*?(?:(?<![.!?…])[.!?…]++(?= |$)|[。！？।]+)")


def tidy(turn: str, first_sentence: bool = False) -> str:
    turn = " ".join(compose(turn).split())
    return match[0] if first_sentence and (match := FIRST_SENTENCE.match(turn)) else turn


def read_talks(
    documents: Sequence[Document], reading: Reading, first_sentence: bool = False, most: int = 0
) -> list[Talk]:
    """The conversations that hold a pair, from the first `most` (0: all). Never none."""
    found = itertools.islice(conversations(documents, reading), most or None)
    talks = [talk for each in found if (talk := _usable(each, reading, first_sentence))]
    if reading.columns and not reading.columns_used:
        raise BadInput(f"--columns: {documents[0].path} has no columns or keys; leave it out")
    if not talks:
        problem = f"{documents[0].path}: no prompt with a reply; check the file, or use --task lm"
        raise BadInput("\n".join([problem, *reading.notes()]))
    return talks


def pairs_of(talk: Talk) -> Iterator[tuple[str, str]]:
    return ((prompt, reply) for prompt, reply in itertools.pairwise(talk) if prompt and reply)


def read_dialogs(settings: DataSettings, known: Vocabulary | None) -> Corpus:
    sources, reading = find_sources(settings), Reading(settings.encoding, settings.columns)
    train = read_talks(sources.train, reading, settings.first_sentence, settings.dataset)
    if settings.data == "demo":
        train = _distinct(train)
    talks = {"train": train}
    if not sources.valid:
        talks["train"], talks["valid"] = _hold_out(train, settings.valid_fraction)
    for name, documents in (("valid", sources.valid), ("test", sources.test)):
        if documents:
            talks[name] = read_talks(documents, reading, settings.first_sentence)

    lines = (turn for talk in talks["train"] for turn in talk if turn)
    start = known or Vocabulary(new_tokenizer(settings.tokenizer, lines, settings.max_vocab_size))
    numbering = Numbering()
    splits = {
        name: _Tokenized(each, start.tokenizer, numbering, settings.max_length)
        for name, each in talks.items()
        if each
    }
    counts = np.bincount(splits["train"].numbers, minlength=len(numbering))
    vocabulary, ids = numbering.settle(start, counts, settings.max_vocab_size)
    pairs = {name: split.pairs(ids) for name, split in splits.items()}
    unknown = {name: float(np.mean(each.prompts.ids == UNKNOWN)) for name, each in pairs.items()}
    cut = sum(split.cut for split in splits.values())

    sizes = ", ".join(f"{len(each):,} {name}" for name, each in pairs.items())
    notes = [*reading.notes(), *(f"Not used: {document.path}" for document in sources.unused)]
    notes.append(f"Pairs: {sizes}; {cut:,} turns cut to {settings.max_length} tokens")
    if "valid" not in pairs and settings.valid_fraction:
        notes.append("Too few conversations to hold any out, so there is no validation")
    return Corpus(
        vocabulary,
        pairs["train"],
        pairs.get("valid"),
        pairs.get("test"),
        _target_counts(pairs["train"], len(vocabulary)),
        _fingerprint(vocabulary, pairs.values()),
        counts={"cut_turns": cut, "skipped": dict(reading.skipped), "unknown_rate": unknown},
        notes=[*notes, unknown_note(vocabulary, known, unknown)],
        examples=_examples(vocabulary, pairs["train"]),
        prompt=next(pairs_of((talks.get("valid") or talks["train"])[0]))[0],
    )


def _usable(conversation: Conversation, reading: Reading, first_sentence: bool) -> Talk:
    turns = [turn and tidy(turn, first_sentence) for turn in conversation.turns]
    if len(turns) < 2:
        reading.skip("a turn with no reply", conversation.origin, conversation.turns)
    elif "" in turns:
        for pair in itertools.pairwise(turns):
            if "" in pair:
                reading.skip("empty side", conversation.origin, pair)
    return [turn or None for turn in turns] if any(pairs_of(turns)) else []


def _distinct(talks: list[Talk]) -> list[Talk]:
    """Each pair once, where it first stands."""
    seen: set[tuple[str, str]] = set()
    kept = []
    for talk in talks:
        turns: Talk = []
        for pair in pairs_of(talk):
            if pair not in seen:
                seen.add(pair)
                turns += pair[1:] if turns[-1:] == [pair[0]] else (None, *pair)
        kept.append(turns)
    return list(filter(None, kept))


def _hold_out(talks: list[Talk], fraction: float) -> tuple[list[Talk], list[Talk]]:
    count = min(round(fraction * len(talks)), len(talks) - 1)
    held = np.random.RandomState(0).permutation(len(talks)) < count
    return list(itertools.compress(talks, ~held)), list(itertools.compress(talks, held))


class _Tokenized:
    """A split's turns, by the numbers that their tokens have before there is a vocabulary."""

    def __init__(
        self, talks: list[Talk], tokenizer: Tokenizer, numbering: Numbering, most: int
    ) -> None:
        numbers, lengths, self.cut = array("i"), array("i"), 0
        for talk in talks:
            for turn in (*talk, None):
                tokens = (tokenizer.split(turn) or ["<unk>"]) if turn else ()
                self.cut += len(tokens) > most
                numbers.extend(map(numbering.__getitem__, tokens[:most]))
                lengths.append(min(len(tokens), most))
        self.numbers, self.lengths = np.array(numbers), np.array(lengths)

    def pairs(self, ids: np.ndarray) -> Pairs:
        turns = Turns(ids[self.numbers], self.lengths.cumsum() - self.lengths, self.lengths)
        prompts = np.flatnonzero((self.lengths[:-1] > 0) & (self.lengths[1:] > 0))
        return Pairs(turns.pick(prompts), turns.pick(prompts + 1))


def _target_counts(pairs: Pairs, vocab_size: int) -> np.ndarray:
    ids, starts, lengths = pairs.replies
    within = np.zeros(len(ids) + 1, np.int8)
    within[starts] += 1
    within[starts + lengths] -= 1
    counts = np.bincount(ids[within.cumsum(dtype=np.int8)[:-1] > 0], minlength=vocab_size)
    counts[END] += len(pairs)
    return counts


def _fingerprint(vocabulary: Vocabulary, splits: Iterable[Pairs]) -> str:
    digest = hashlib.sha256(repr(vocabulary.tokens).encode())
    for pairs in splits:
        for values in (*pairs.prompts, pairs.replies.lengths):
            digest.update(values.astype(np.int32).data)
    return digest.hexdigest()


def _examples(vocabulary: Vocabulary, pairs: Pairs) -> list[str]:
    return [
        f"{mark} {as_seen(vocabulary, turns.ids[turns.starts[index] :][: turns.lengths[index]])}"
        for index in np.unique(np.linspace(0, len(pairs) - 1, 6, dtype=int))
        for mark, turns in ((">", pairs.prompts), ("<", pairs.replies))
    ]
