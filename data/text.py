"""From text files to a stream of ids, in one pass and in bounded memory."""

import hashlib
import re
from collections.abc import Iterator, Sequence

import numpy as np
import regex

from data.corpus import Corpus, as_seen, unknown_note
from data.files import Document, compose
from data.settings import DataSettings
from data.sources import find_sources
from data.streams import Span, Stream, Tape
from data.tokenizers import Tokenizer, new_tokenizer
from data.vocabulary import UNKNOWN, Numbering, Vocabulary
from errors import BadInput

BLOCK = 2**20  # characters
LAST_BREAK = re.compile(r"(?s:.*)\n|(?s:.*)(?= )")
LAST_CHARACTER = regex.compile(r"\X\Z")  # with its accents

# Validation runs every epoch, so it goes in columns side by side. A test text is one stream.
VALID_COLUMN, TEST_COLUMN = 4096, 2**20


def read_text(settings: DataSettings, known: Vocabulary | None) -> Corpus:
    sources, encoding = find_sources(settings), settings.encoding
    fraction = 0 if sources.valid else settings.valid_fraction
    lines = _leading_lines(sources.train, encoding, 1 - fraction)
    start = known or Vocabulary(new_tokenizer(settings.tokenizer, lines, settings.max_vocab_size))
    numbering = Numbering()
    spans = {
        name: _record(documents, encoding, start.tokenizer, numbering)
        for name, documents in sources._asdict().items()
        if documents and name != "unused"
    }
    text = spans["train"]
    if held := min(round(fraction * len(text)), len(text) - 1):
        spans["train"] = Span(text.tape, text.start, text.stop - held)
        spans["valid"] = Span(text.tape, text.stop - held, text.stop)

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
    read = sources.train[0].path if len(sources.train) == 1 else f"{len(sources.train)} files"
    return Corpus(
        vocabulary,
        streams["train"],
        streams.get("valid"),
        streams.get("test"),
        np.bincount(ids, counts["train"], len(vocabulary)),
        _fingerprint(vocabulary, list(streams.values())),
        counts={"unknown_rate": unknown},
        notes=[
            f"Read {read} as running text",
            *(f"Not used: {document.path}" for document in sources.unused),
            "Tokens: " + ", ".join(f"{len(span):,} {name}" for name, span in spans.items()),
            unknown_note(vocabulary, known, unknown),
        ],
        examples=[as_seen(vocabulary, ids[next(spans["train"].chunks())[:100]])],
        prompt="",
    )


def _blocks(documents: Sequence[Document], encoding: str | None) -> Iterator[str]:
    """The text in blocks that end between words. Every file's last line gets its end."""
    for document in documents:
        rest, ended = "", True
        for piece in document.pieces(encoding, BLOCK):
            text = rest + piece
            cut = found.end() if (found := LAST_BREAK.match(text)) else 0
            if len(text) - cut >= 2 * BLOCK:  # no word is so long: the script has no spaces
                cut = len(text) - len(LAST_CHARACTER.findall(text[-64:])[0])
            yield compose(text[:cut])
            rest, ended = text[cut:], text.endswith("\n")
        if not ended:
            yield compose(rest) + "\n"


def _leading_lines(
    documents: Sequence[Document], encoding: str | None, share: float
) -> Iterator[str]:
    room = int(share * sum(map(len, _blocks(documents, encoding))))
    for block in _blocks(documents, encoding):
        yield from block[: max(room, 0)].split("\n")
        room -= len(block)


def _record(
    documents: Sequence[Document], encoding: str | None, tokenizer: Tokenizer, numbering: Numbering
) -> Span:
    blank = True

    def numbers(block: str) -> np.ndarray:
        nonlocal blank
        blank = blank and not block.strip()
        tokens = tokenizer.split_lines(block)
        return np.fromiter(map(numbering.__getitem__, tokens), np.int32, len(tokens))

    tape = Tape(map(numbers, _blocks(documents, encoding)))
    if blank:
        raise BadInput(f"{documents[0].path}: holds no text; check the file")
    return Span(tape, 1, len(tape.numbers))


def _fingerprint(vocabulary: Vocabulary, streams: Sequence[Stream]) -> str:
    digest = hashlib.sha256(repr((vocabulary.tokens, list(map(len, streams)))).encode())
    for stream in streams:
        for chunk in stream.span.chunks():
            digest.update(stream.ids[chunk].data)
    return digest.hexdigest()
