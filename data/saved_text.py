"""Saves running text for --saveData. Its validation split may begin in the middle of a line."""

import bisect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from rnn7.data import saved
from rnn7.data.reading import Reading
from rnn7.data.tokenizers import Tokenizer

Blocks = Callable[[Reading], Iterator[str]]  # Each call reads a text anew, in blocks.


def joined(first: Blocks, second: Blocks, within_a_line: bool, reading: Reading) -> Iterator[str]:
    """Rejoin a text that `save` cut in two. A cut within a line added a line break, which goes."""
    last_block = ""
    for block in filter(None, first(reading)):
        yield last_block
        last_block = block
    if within_a_line:
        last_block = last_block[:-1]
    later_blocks = filter(None, second(reading))
    yield last_block + next(later_blocks, "")  # The cut may be within a word.
    yield from later_blocks


def save(
    folder: Path,
    splits: Mapping[str, Callable[[], Iterator[str]]],
    tokenizer: Tokenizer,
    training_tokens: int | None,
    fraction: float,
) -> str:
    """Write a record for each line, and return a note for the user.

    If `training_tokens` is given, the training text after so many tokens is the validation split.
    """
    blocks = {split: read() for split, read in splits.items()}
    facts = {}
    if training_tokens is not None:
        offset, within_a_line = _offset_of_token(splits["train"](), tokenizer, training_tokens)
        blocks["train"] = _sliced(splits["train"](), 0, offset)
        blocks["valid"] = _sliced(splits["train"](), offset, sys.maxsize)
        facts["cut"] = {"fraction": fraction, "within_a_line": within_a_line}
    records = {split: ({"text": line} for line in lines_of(text)) for split, text in blocks.items()}
    return saved.write(folder, records, **facts)


def _offset_of_token(blocks: Iterable[str], tokenizer: Tokenizer, index: int) -> tuple[int, bool]:
    """Return the number of characters before a token, and whether the token is within a line."""
    offset = 0
    last_character = ""
    for block in filter(None, blocks):
        token_count = len(tokenizer.split_lines(block))
        if index < token_count:
            break
        offset += len(block)
        index -= token_count
        last_character = block[-1]
    ends = range(1, len(block) + 1)
    in_block = bisect.bisect(ends, index, key=lambda end: len(tokenizer.split_lines(block[:end])))
    return offset + in_block, not (last_character + block[:in_block]).endswith("\n")


def _sliced(blocks: Iterable[str], start: int, stop: int) -> Iterator[str]:
    """Yield `text[start:stop]` of a text that comes in blocks."""
    for block in blocks:
        yield block[max(start, 0) : max(stop, 0)]
        start -= len(block)
        stop -= len(block)


def lines_of(blocks: Iterable[str], max_length: int = sys.maxsize) -> Iterator[str]:
    """Yield the lines of a text that comes in blocks, each cut to `max_length` characters."""
    unfinished: list[str] = []
    unfinished_length = 0
    for block in blocks:
        *lines, rest = block.split("\n")
        for line in lines:
            yield "".join([*unfinished, line])[:max_length]
            unfinished = []
            unfinished_length = 0
        if rest and unfinished_length < max_length:
            unfinished.append(rest)
            unfinished_length += len(rest)
    if unfinished:
        yield "".join(unfinished)[:max_length]
