"""From text files to a stream of ids, in one pass and in bounded memory."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import regex

from rnn7.data import saved, saved_text
from rnn7.data.corpus import Corpus, as_seen, unknown_note
from rnn7.data.files import Document, compose
from rnn7.data.readers import texts
from rnn7.data.reading import Reading
from rnn7.data.settings import DataSettings
from rnn7.data.sources import Sources, find_sources
from rnn7.data.streams import Span, Stream, Tape
from rnn7.data.tokenizers import Tokenizer, new_tokenizer
from rnn7.data.vocabulary import UNKNOWN, Numbering, Vocabulary
from rnn7.system.errors import BadInput

BLOCK = 2**20  # characters
LAST_BREAK = re.compile(r"(?s:.*)\n|(?s:.*)(?= )")
LAST_CHARACTER = regex.compile(r"\X\Z")  # with its accents

# Validation runs every epoch, so it goes in columns side by side. A test text is one stream.
VALID_COLUMN, TEST_COLUMN = 4096, 2**20


def read_text(settings: DataSettings, known: Vocabulary | None) -> Corpus:
    sources, reading = find_sources(settings), settings.reading()
    reading.report.unused_files |= sources.skipped_files
    return text_corpus(sources, reading, settings, known)


def text_corpus(
    sources: Sources, reading: Reading, settings: DataSettings, known: Vocabulary | None
) -> Corpus:
    fraction = 0 if sources.valid else settings.valid_fraction
    files = {"train": sources.train, "valid": sources.valid, "test": sources.test}
    blocks: dict[str, saved_text.Blocks] = {
        name: partial(_blocks, texts.readable(documents, reading))
        for name, documents in files.items()
        if name == "train" or any(each.stored_size for each in documents)
    }
    paths = (Path(each.path) for each in (*sources.train[:1], *sources.valid[:1]))
    if sources.valid and (cut := saved.facts(*paths).get("cut")):
        # The two files are one text that --saveData cut, so it is joined and cut as before.
        halves = blocks["train"], blocks.pop("valid")
        blocks["train"], fraction = (
            partial(saved_text.joined, *halves, cut["within_a_line"]),
            cut["fraction"],
        )

    lines = _leading_lines(lambda: blocks["train"](reading.afresh()), 1 - fraction)
    start = known or Vocabulary(new_tokenizer(settings.tokenizer, lines, settings.max_vocab_size))
    numbering = Numbering()
    spans = {
        name: _record(each(reading), start.tokenizer, numbering, files[name][0].path)
        for name, each in blocks.items()
    }
    text = spans["train"]
    if held := min(round(fraction * len(text)), len(text) - 1):
        spans["train"] = Span(text.tape, text.start, text.stop - held)
        spans["valid"] = Span(text.tape, text.stop - held, text.stop)
    notes = [*reading.notes(), *sources.notes()]
    if settings.save_data:
        again = {name: partial(each, reading.afresh()) for name, each in blocks.items()}
        kept = len(spans["train"]) if held else None
        notes.append(
            saved_text.save(Path(settings.save_data), again, start.tokenizer, kept, fraction)
        )

    counts = {
        name: sum(
            (np.bincount(each, minlength=len(numbering)) for each in span.chunks()),
            np.zeros(1, int),
        )
        for name, span in spans.items()
    }
    vocabulary, ids = numbering.settle(start, counts["train"], settings.max_vocab_size)
    streams = {
        name: Stream(
            span, ids, settings.seq_length, TEST_COLUMN if name == "test" else VALID_COLUMN
        )
        for name, span in spans.items()
    }
    unknown = {
        name: float(each[ids == UNKNOWN].sum() / each.sum()) for name, each in counts.items()
    }
    return Corpus(
        vocabulary,
        streams["train"],
        streams.get("valid"),
        streams.get("test"),
        np.bincount(ids, counts["train"], len(vocabulary)),
        _fingerprint(vocabulary, list(streams.values())),
        counts={"unknown_rate": unknown},
        notes=[
            *notes,
            "Tokens: " + ", ".join(f"{len(span):,} {name}" for name, span in spans.items()),
            unknown_note(vocabulary, known, unknown),
        ],
        examples=[as_seen(vocabulary, ids[next(spans["train"].chunks())[:100]])],
        prompt="",
    )


def read_lines(documents: Sequence[Document], reading: Reading) -> Iterator[str]:
    for document in texts.readable(documents, reading):
        yield from saved_text.lines_of(texts.pieces(document, reading, BLOCK))


def _blocks(documents: Sequence[Document], reading: Reading) -> Iterator[str]:
    """The text in blocks that end between words. Every file's last line gets its end."""
    for document in documents:
        rest, ended = "", True
        for piece in texts.pieces(document, reading, BLOCK):
            text = rest + piece
            cut = found.end() if (found := LAST_BREAK.match(text)) else 0
            if len(text) - cut >= 2 * BLOCK:  # no word is so long: the script has no spaces
                cut = len(text) - len(LAST_CHARACTER.findall(text[-64:])[0])
            yield compose(text[:cut])
            rest, ended = text[cut:], text.endswith("\n")
        if not ended:
            yield compose(rest) + "\n"


def _leading_lines(blocks: Callable[[], Iterator[str]], share: float) -> Iterator[str]:
    room = int(share * sum(map(len, blocks())))
    for block in blocks():
        yield from block[: max(room, 0)].split("\n")
        room -= len(block)


def _record(blocks: Iterable[str], tokenizer: Tokenizer, numbering: Numbering, path: str) -> Span:
    blank = True

    def numbers(block: str) -> np.ndarray:
        nonlocal blank
        blank = blank and not block.strip()
        tokens = tokenizer.split_lines(block)
        return np.fromiter(map(numbering.__getitem__, tokens), np.int32, len(tokens))

    tape = Tape(map(numbers, blocks))
    if blank:
        raise BadInput(f"{path}: holds no text; check the file")
    return Span(tape, 1, len(tape.numbers))


def _fingerprint(vocabulary: Vocabulary, streams: Sequence[Stream]) -> str:
    digest = hashlib.sha256(repr((vocabulary.tokens, list(map(len, streams)))).encode())
    for stream in streams:
        for chunk in stream.span.chunks():
            digest.update(stream.ids[chunk].data)
    return digest.hexdigest()
