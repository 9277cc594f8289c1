"""The turns of a dialog, as text and as ids. A prompt is built alike in training and in a chat."""

import copy
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from rnn7.data.files import compose
from rnn7.data.pairs import Pairs
from rnn7.data.sequences import Sequences
from rnn7.data.tokenizers import Tokenizer
from rnn7.data.vocabulary import END, SPECIALS, UNKNOWN, Numbering, Vocabulary

Example = tuple[str, ...]  # As a reader gives it. For a dialog: a prompt's turns, then the reply.
NO_TURN = "\n"  # This placeholder has no tokens, and `tidy` never returns it.
FIRST_SENTENCE = re.compile(r".*?(?:(?<![.!?…])[.!?…]++(?= |$)|[。！？।]+)")


def tidy(text: str, first_sentence: bool = False) -> str:
    """Composes accents and collapses white space, and may cut the text after its first sentence."""
    tidied = " ".join((text if text.isascii() else compose(text)).split())
    if first_sentence and (match := FIRST_SENTENCE.match(tidied)):
        return match[0]
    # A plain string that was tidy already is not held in memory twice.
    return text if type(text) is str and text == tidied else tidied


def prompt_words(tokenizer: Tokenizer, turns: Sequence[str], max_length: int) -> list[list[str]]:
    """Tokenizes the newest turns that fit in `max_length` tokens, with END between them.

    The encoder reads no case marks. Each word is a list: its token, after its mark if it has one.
    """
    tokens: list[str] = []
    for turn in reversed(turns):
        longer = list(tokenizer.cut(tokenizer.split(turn), max_length))
        if tokens:
            longer += [SPECIALS[END], *tokens]
            if len(longer) > max_length:
                break
        tokens = longer
    marks = tokenizer.case_marks
    return [
        [previous, token] if previous in marks else [token]
        for previous, token in zip(["", *tokens], tokens, strict=False)
        if token not in marks
    ]


class PackedTexts(Sequence[str]):
    """A list of texts in one buffer of UTF-8, which saves some 50 bytes for each text."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._buffer = bytearray()
        self._bounds = array("q", [0])
        self.extend(texts)

    def extend(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._buffer += text.encode(errors="surrogatepass")
            self._bounds.append(len(self._buffer))

    def blank_from(self, index: int) -> None:
        """Frees the memory of the texts from `index` on, which then read as empty."""
        self._buffer = self._buffer[: self._bounds[index]]

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        position = range(len(self))[index]
        encoded = self._buffer[self._bounds[position] : self._bounds[position + 1]]
        return encoded.decode(errors="surrogatepass")


class Dialogs:
    """Examples as overlapping stretches of one list of turns, so that each turn is stored once."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self.turns = PackedTexts()
        # For each example, the indices of its prompt's first turn and of its reply.
        self.firsts, self.replies = array("i"), array("i")
        previous: Example = ()
        for example in examples:
            num_shared = len(example) - 1
            while num_shared and example[:num_shared] != previous[-num_shared:]:
                num_shared -= 1
            self.turns.extend(example[num_shared:])
            self.firsts.append(len(self.turns) - len(example))
            self.replies.append(len(self.turns) - 1)
            previous = example

    def __len__(self) -> int:
        return len(self.replies)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """Yields each prompt, with a line for each of its turns, and its reply."""
        for first, reply in zip(self.firsts, self.replies, strict=True):
            yield "\n".join(self.turns[first:reply]), self.turns[reply]

    def keep_text_of_first(self, count: int) -> None:
        """Frees the text of all but the first `count` examples. The number of turns is kept."""
        self.turns.blank_from(self.replies[:count][-1] + 1)

    def has_context(self) -> bool:
        """Says whether any prompt has several turns."""
        return bool((np.array(self.replies) - np.array(self.firsts) > 1).any())

    def only_prompts(self) -> "Dialogs":
        spans = zip(self.firsts, self.replies, strict=True)
        return self._only({index for first, reply in spans for index in range(first, reply)})

    def only_replies(self) -> "Dialogs":
        return self._only(set(self.replies))

    def _only(self, kept: set[int]) -> "Dialogs":
        dialogs = copy.copy(self)
        dialogs.turns = PackedTexts(
            turn if n in kept else NO_TURN for n, turn in enumerate(self.turns)
        )
        return dialogs


class TokenizedTexts:
    """Texts as the numbers that their tokens have before there is a vocabulary."""

    def __init__(
        self, texts: Iterable[str], tokenizer: Tokenizer, max_length: int, separated: bool = False
    ) -> None:
        """If they are `separated`, END follows each text, so that a prompt can span several."""
        self.numbering, self.num_truncated = Numbering(), 0
        numbers, lengths = array("i"), array("i")
        for text in texts:
            tokens = () if text == NO_TURN else tokenizer.split(text) or [SPECIALS[UNKNOWN]]
            if len(tokens) > max_length:
                self.num_truncated += 1
                tokens = tokenizer.cut(tokens, max_length)
            numbers.extend(self.numbering.numbers(tokens))
            lengths.append(len(tokens))
            if separated:
                numbers.append(END)
        strides = np.array(lengths) + 1 if separated else np.array(lengths)
        starts = strides.cumsum() - strides
        self.sequences = Sequences(np.frombuffer(numbers, np.int32), starts, np.array(lengths))

    def token_counts(self) -> dict[str, int]:
        counts = np.zeros(len(self.numbering), int)
        np.add.at(counts, self.sequences.ids, 1)  # `bincount` would copy the ids as int64.
        return self.numbering.by_token(counts)

    def renumbered(self, ids: np.ndarray) -> Sequences:
        """Replaces each token's number n by `ids[n]`. This is done in place, and so only once."""
        sequences = self.sequences
        del self.sequences
        for chunk in sequences.id_chunks():
            chunk[:] = ids[chunk]
        return sequences

    def encoded(self, vocabulary: Vocabulary) -> Sequences:
        return self.renumbered(vocabulary.ids(self.numbering))

    def pairs(self, dialogs: Dialogs, vocabulary: Vocabulary, max_length: int) -> Pairs:
        """These texts are the dialogs' turns. The prompts are those that `prompt_words` gives."""
        marks = vocabulary.tokenizer.case_marks
        is_word = np.array([token not in marks for token in self.numbering])[self.sequences.ids]
        turns, replies = self.encoded(vocabulary), np.array(dialogs.replies)
        stops = (turns.starts + turns.lengths)[replies - 1]
        firsts = np.array(dialogs.firsts)
        while True:  # Drops the oldest turn of each prompt that is too long.
            is_too_long = (stops - turns.starts[firsts] > max_length) & (firsts < replies - 1)
            if not is_too_long.any():
                break
            firsts[is_too_long] += 1
        ids, starts = turns.ids, turns.starts[firsts]
        if marks:
            mark_positions = np.flatnonzero(~is_word)
            starts -= mark_positions.searchsorted(starts)
            stops -= mark_positions.searchsorted(stops)
            del mark_positions  # The next line is the peak of memory.
            ids = ids[is_word]
        return Pairs(Sequences(ids, starts, stops - starts), turns.pick(replies))
