"""Running text for --saveData. Its validation split may begin in the middle of a line."""

import bisect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from rnn7.data import saved
from rnn7.data.reading import Reading
from rnn7.data.tokenizers import Tokenizer

Blocks = Callable[[Reading], Iterator[str]]  # a text, which can be read again and again


def joined(first: Blocks, second: Blocks, within_a_line: bool, reading: Reading) -> Iterator[str]:
    """Two texts as one, without the line end that the first was given where it was cut."""
    last = ""
    for block in filter(None, first(reading)):
        yield last
        last = block
    rest = filter(None, second(reading))
    yield last[: len(last) - within_a_line] + next(rest, "")
    yield from rest


def save(
    folder: Path,
    splits: Mapping[str, Callable[[], Iterator[str]]],
    tokenizer: Tokenizer,
    kept: int | None,
    fraction: float,
) -> str:
    """A record for each line. What follows `kept` tokens of training text is for validation."""
    blocks, facts = {name: each() for name, each in splits.items()}, {}
    if kept is not None:
        offset, within_a_line = _offset(splits["train"](), tokenizer, kept)
        blocks["train"] = _sliced(splits["train"](), 0, offset)
        blocks["valid"] = _sliced(splits["train"](), offset, sys.maxsize)
        facts["cut"] = {"fraction": fraction, "within_a_line": within_a_line}
    return saved.write(
        folder,
        {name: ({"text": line} for line in lines_of(each)) for name, each in blocks.items()},
        **facts,
    )


def _offset(blocks: Iterable[str], tokenizer: Tokenizer, tokens: int) -> tuple[int, bool]:
    """The characters before a token, and whether that is within a line."""
    offset, previous = 0, ""
    for block in filter(None, blocks):
        if tokens < (count := len(tokenizer.split_lines(block))):
            break
        offset, tokens, previous = offset + len(block), tokens - count, block[-1]
    ends = range(1, len(block) + 1)
    within = bisect.bisect(ends, tokens, key=lambda end: len(tokenizer.split_lines(block[:end])))
    return offset + within, not (previous + block[:within]).endswith("\n")


def _sliced(blocks: Iterable[str], start: int, stop: int) -> Iterator[str]:
    for block in blocks:
        yield block[max(start, 0) : max(stop, 0)]
        start, stop = start - len(block), stop - len(block)


def lines_of(blocks: Iterable[str], most: int = sys.maxsize) -> Iterator[str]:
    """Each cut to `most` characters."""
    open_line, length = list[str](), 0
    for block in blocks:
        *lines, rest = block.split("\n")
        for line in lines:
            yield "".join([*open_line, line])[:most]
            open_line, length = [], 0
        if rest and length < most:
            open_line.append(rest)
            length += len(rest)
    if open_line:
        yield "".join(open_line)[:most]
