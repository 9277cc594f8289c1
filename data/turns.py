"""Turns as text and as ids: the same way in training as in a chat."""

import copy
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rnn7.data.files import compose
from rnn7.data.pairs import Pairs, Sequences
from rnn7.data.tokenizers import Tokenizer
from rnn7.data.vocabulary import END, Numbering, Vocabulary

Example = tuple[str, ...]  # the turns of a prompt, and then the reply
NO_TURN = "\n"  # it has no tokens. No tidy turn is like it
FIRST_SENTENCE = re.compile(r".*?(?:(?<![.!?…])[.!?…]++(?= |$)|[。！？।]+)")


def tidy(turn: str, first_sentence: bool = False) -> str:
    turn = " ".join((turn if turn.isascii() else compose(turn)).split())
    return match[0] if first_sentence and (match := FIRST_SENTENCE.match(turn)) else turn


def prompt_ids(vocabulary: Vocabulary, turns: Sequence[str], most: int) -> list[int]:
    return [vocabulary.id(each[-1]) for each in prompt_words(vocabulary.tokenizer, turns, most)]


def prompt_words(tokenizer: Tokenizer, turns: Sequence[str], most: int) -> list[list[str]]:
    """The newest turns that fit in `most` tokens, with END between them.

    The encoder reads no case marks, so each comes in one list with the token that it is for.
    """
    tokens, marks = list[str](), tokenizer.case_marks
    for turn in reversed(turns):
        longer = [*tokenizer.cut(tokenizer.split(turn), most), *(["\n", *tokens] if tokens else [])]
        if tokens and len(longer) > most:
            break
        tokens = longer
    return [
        [before, each] if before in marks else [each]
        for before, each in zip(["", *tokens], tokens, strict=False)
        if each not in marks
    ]


class Layout:
    """Examples as overlapping stretches of one list of turns, so that each turn stands once."""

    def __init__(self, examples: Iterable[Example] = ()) -> None:
        self.turns: list[str] = []
        self.firsts, self.replies = array("i"), array("i")
        before: Example = ()
        for example in examples:
            shared = len(example) - 1
            while shared and example[:shared] != before[-shared:]:
                shared -= 1
            self.turns += example[shared:]
            self.add_example(len(before := example))

    def add_example(self, count: int) -> None:
        """Of the last `count` turns."""
        self.firsts.append(len(self.turns) - count)
        self.replies.append(len(self.turns) - 1)

    def has_context(self) -> bool:
        """Whether any prompt has several turns."""
        return bool((np.array(self.replies) - np.array(self.firsts) > 1).any())

    def only(self, replies: bool) -> "Layout":
        """With NO_TURN for each turn that is no reply, or else for each that is in no prompt."""
        spans = zip(self.firsts, self.replies, strict=True)
        kept = set(self.replies) if replies else {at for span in spans for at in range(*span)}
        layout = copy.copy(self)
        layout.turns = [turn if at in kept else NO_TURN for at, turn in enumerate(self.turns)]
        return layout

    def texts(self) -> Iterator[tuple[str, ...]]:
        """Each prompt, with a line for each of its turns, and its reply."""
        for first, reply in zip(self.firsts, self.replies, strict=True):
            yield "\n".join(self.turns[first:reply]), self.turns[reply]

    def records(self) -> Iterator[dict[str, str]]:
        return ({"prompt": prompt, "reply": reply} for prompt, reply in self.texts())


class Tokenized:
    """A split's turns, by the numbers that their tokens have before there is a vocabulary."""

    def __init__(
        self, layout: Layout, tokenizer: Tokenizer, numbering: Numbering, most: int
    ) -> None:
        self.firsts, self.replies = np.array(layout.firsts), np.array(layout.replies)
        self.most, self.cut = most, 0
        self.separated = layout.has_context()
        numbers, lengths = array("i"), array("i")
        for turn in layout.turns:
            tokens = () if turn == NO_TURN else tokenizer.split(turn) or ["<unk>"]
            if len(tokens) > most:
                self.cut, tokens = self.cut + 1, tokenizer.cut(tokens, most)
            numbers.extend(map(numbering.__getitem__, tokens))
            lengths.append(len(tokens))
            if self.separated:
                numbers.append(END)
        self.numbers, self.lengths = np.frombuffer(numbers, np.int32), np.array(lengths)

    def turns(self, ids: np.ndarray) -> Sequences:
        ends = (self.lengths + self.separated).cumsum() - self.separated
        return Sequences(ids[self.numbers], ends - self.lengths, self.lengths)

    def pairs(self, ids: np.ndarray, case_marks: list[int]) -> Pairs:
        """Prompts are as `prompt_ids` makes them."""
        turns = self.turns(ids)
        ends = turns.starts + turns.lengths
        firsts, lasts = self.firsts.copy(), self.replies - 1
        while (long := (ends[lasts] - turns.starts[firsts] > self.most) & (firsts < lasts)).any():
            firsts += long
        starts, stops, prompts = turns.starts[firsts], ends[lasts], turns.ids
        if case_marks:
            marked = np.isin(np.arange(len(ids)), case_marks)[self.numbers]
            places, prompts = np.flatnonzero(marked), prompts[~marked]
            starts, stops = starts - places.searchsorted(starts), stops - places.searchsorted(stops)
        return Pairs(Sequences(prompts, starts, stops - starts), turns.pick(self.replies))
