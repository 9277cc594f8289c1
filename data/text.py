"""Reads and tokenizes running text, in one pass and in bounded memory."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import regex

from rnn7.data import saved, saved_text
from rnn7.data.files import Document, compose
from rnn7.data.holdout import RawData, open_sources
from rnn7.data.readers import texts
from rnn7.data.reading import Reading
from rnn7.data.settings import DataSettings
from rnn7.data.streams import Memmap, TokenizedText
from rnn7.data.tokenizers import Tokenizer, new_tokenizer
from rnn7.data.vocabulary import Numbering
from rnn7.system.errors import BadInput

BLOCK = 2**20  # characters
LAST_BREAK = re.compile(r"(?s:.*)\n|(?s:.*)(?= )")
LAST_CHARACTER = regex.compile(r"\X\Z")  # It includes the character's accents.


def read_text(settings: DataSettings, tokenizer: Tokenizer | None) -> RawData:
    """With no validation file, the end of the text is held out. A new tokenizer never sees that."""
    sources, reading = open_sources(settings)
    fraction = 0 if sources.valid else settings.valid_fraction
    files = {"train": sources.train, "valid": sources.valid, "test": sources.test}
    blocks: dict[str, saved_text.Blocks] = {
        name: partial(_blocks, texts.readable(documents, reading))
        for name, documents in files.items()
        if name == "train" or any(document.stored_size for document in documents)
    }
    if sources.valid:
        cut = saved.facts(Path(sources.train[0].path), Path(sources.valid[0].path)).get("cut")
        if cut:  # The two files are one text that --saveData cut, so it is joined and cut again.
            halves = blocks["train"], blocks.pop("valid")
            blocks["train"] = partial(saved_text.joined, *halves, cut["within_a_line"])
            fraction = cut["fraction"]

    if tokenizer is None:
        lines = _leading_lines(lambda: blocks["train"](reading.with_new_report()), 1 - fraction)
        tokenizer = new_tokenizer(settings.tokenizer, lines, settings.max_vocab_size)
    numbering = Numbering()
    splits = {
        name: _tokenize(read_blocks(reading), tokenizer, numbering, files[name][0].path)
        for name, read_blocks in blocks.items()
    }
    whole = splits["train"]
    num_held_out = min(round(fraction * len(whole)), len(whole) - 1)
    if num_held_out:
        splits["train"] = replace(whole, stop=whole.stop - num_held_out)
        splits["valid"] = replace(whole, start=whole.stop - num_held_out)

    notes = [*reading.notes(), *sources.notes(reading)]
    if settings.save_data:
        again = {name: partial(read, reading.with_new_report()) for name, read in blocks.items()}
        num_kept = len(splits["train"]) if num_held_out else None
        notes.append(
            saved_text.save(Path(settings.save_data), again, tokenizer, num_kept, fraction)
        )
    return RawData(splits, reading, notes)


def read_lines(documents: Sequence[Document], reading: Reading) -> Iterator[str]:
    for document in texts.readable(documents, reading):
        yield from saved_text.lines_of(texts.pieces(document, reading, BLOCK))


def _blocks(documents: Sequence[Document], reading: Reading) -> Iterator[str]:
    """Yields the text in blocks that end between words. Every file's last line gets its end."""
    for document in documents:
        rest, has_line_end = "", True
        for piece in texts.pieces(document, reading, BLOCK):
            text = rest + piece
            last_break = LAST_BREAK.match(text)
            cut = last_break.end() if last_break else 0
            if len(text) - cut >= 2 * BLOCK:  # No word is so long, so the script has no spaces.
                cut = len(text) - len(LAST_CHARACTER.findall(text[-64:])[0])
            yield compose(text[:cut])
            rest, has_line_end = text[cut:], text.endswith("\n")
        if not has_line_end:
            yield compose(rest) + "\n"


def _leading_lines(blocks: Callable[[], Iterator[str]], share: float) -> Iterator[str]:
    remaining = int(share * sum(map(len, blocks())))
    for block in blocks():
        yield from block[: max(remaining, 0)].split("\n")
        remaining -= len(block)


def _tokenize(
    blocks: Iterable[str], tokenizer: Tokenizer, numbering: Numbering, path: str
) -> TokenizedText:
    is_blank = True

    def numbers(block: str) -> np.ndarray:
        nonlocal is_blank
        is_blank = is_blank and not block.strip()
        tokens = tokenizer.split_lines(block)
        return np.fromiter(numbering.numbers(tokens), np.int32, len(tokens))

    memmap = Memmap(map(numbers, blocks))
    if is_blank:
        raise BadInput(f"{path}: holds no text; check the file")
    return TokenizedText(memmap, 1, len(memmap.numbers), tokenizer, numbering)
