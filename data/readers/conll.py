"""CoNLL's columns and CoNLL-U: a word a line, and a blank line after each sentence."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rnn7.data.files import Document
from rnn7.data.reading import Reading, at
from rnn7.data.records import formats, names
from rnn7.data.records.named import Record, Records, collected
from rnn7.system.errors import BadInput

CONLLU = tuple("id form lemma upos xpos feats head deprel deps misc".split())
HEADINGS = {"word", "words", "token", "tokens", "form", "text"}
UNEVEN = "a line with more or fewer columns than the others"
NUMBERED = re.compile(r"\d+([-.]\d+)?")  # `3-4` and `8.1` are no words


class Line(NamedTuple):
    number: int
    text: str
    cells: list[str]  # none unless it is a word's


class Layout(NamedTuple):
    names: tuple[str, ...]
    separator: str | None  # None is any whitespace
    is_numbered: bool  # its words are, within each sentence
    heading: str = ""
    is_ragged: bool = False  # so only a line's first and last cell can be told apart

    def cells(self, line: str) -> list[str]:
        """`#` begins a comment only where it cannot be a word."""
        cells = [each.strip() for each in line.rstrip().split(self.separator)]
        if not line.strip() or cells[0] == "-DOCSTART-" or line == self.heading:
            return []
        if self.is_numbered:
            is_other = line.startswith("#") or NUMBERED.fullmatch(cells[0])
            return [] if is_other and not cells[0].isdecimal() else cells
        is_comment = re.match(r"# *[\w.-]+ ?[=:] ", line) or (
            line.startswith("# ") and len(cells) != len(self.names)
        )
        return [] if is_comment else [cells[0], *cells[1:][-1:]] if self.is_ragged else cells

    def with_tag(self, line: Line, tag: str, column: int | None) -> str:
        """In that column, or else after the others."""
        if column is None:
            return f"{line.text.rstrip()}{self.separator or ' '}{tag}"
        return "\t".join([*line.cells[:column], tag, *line.cells[column + 1 :]])


def layout_of(document: Document, reading: Reading) -> Layout:
    lines = [
        it
        for it in _start(document, reading)
        if it.strip() and not it.startswith(("#", "-DOCSTART-"))
    ]
    separator = "\t" if 2 * sum("\t" in each.strip() for each in lines) > len(lines) else None
    rows = [each.strip().split(separator) for each in lines] or [[""]]
    ((width, alike),) = Counter(map(len, rows)).most_common(1)
    is_numbered = width > 2 and sum(bool(NUMBERED.fullmatch(it[0])) for it in rows) >= 0.9 * len(
        rows
    )
    if is_numbered and width == len(CONLLU):
        return Layout(CONLLU, separator, True)
    top = [each.lower() for each in rows[0]]
    if len(top) == width > 1 and HEADINGS.intersection(top) and sum(map(names.is_name, top)) > 1:
        return Layout(tuple(top), separator, is_numbered, lines[0])
    if alike < 0.95 * len(rows) and min(map(len, rows)) > 2 and separator and not is_numbered:
        return Layout(("1", "2"), separator, False, is_ragged=True)
    return Layout(tuple(str(place + 1) for place in range(width)), separator, is_numbered)


def is_tagged(document: Document, reading: Reading) -> bool:
    """Whether blank lines part sentences, and each other line is a word and then codes."""
    layout = layout_of(document, reading)
    if layout.names == CONLLU:
        return True
    found = blocks(enumerate(_start(document, reading)), layout)
    sentences = list(filter(None, ([line.cells for line in it if line.cells] for it in found)))
    rows = list(itertools.chain(*sentences))
    alike = [each for each in rows if len(each) == len(layout.names) > 1]
    has_sentences = len(sentences) > 1 and len(rows) >= 2 * len(sentences)
    has_codes = 2 * len({each[-1] for each in alike}) <= len(rows) + 2
    are_words = 10 * sum(" " in each[0] or " " in each[-1] for each in alike) < len(rows)
    return has_sentences and has_codes and are_words and len(alike) >= 0.95 * len(rows)


def has_words(document: Document, reading: Reading) -> bool:
    """Whether it has a word a line, with tags or without."""
    if reading.format != "auto" or document.name.suffix in formats.BINARY:
        return reading.format == "conll"
    if document.name.suffix in (".conll", ".conllu"):
        return True
    lines = _start(document, reading)
    is_bare = all(len(each.split()) < 2 for each in lines) and "" in lines[1:-2]
    return formats.evident_format(document, reading) not in formats.PARSERS and (
        is_bare or is_tagged(document, reading)
    )


def refuse(document: Document, reading: Reading) -> None:
    """For the tasks of whole texts."""
    if is_tagged(document, reading):
        raise BadInput(
            f"{document.path}: holds sentences of tagged words; use --task tag or, to learn its "
            "words as a list, --task lines with --columns"
        )


def blocks(lines: Iterable[tuple[int, str]], layout: Layout) -> Iterator[list[Line]]:
    """Each sentence's lines, with the blank one that ends it."""
    block = []
    for number, text in lines:
        block.append(Line(number, text, layout.cells(text)))
        if not text.strip():
            yield block
            block = []
    if block:
        yield block


def records_of(document: Document, reading: Reading) -> Records:
    """A record is a sentence, with a list for each column."""
    layout = layout_of(document, reading)

    def sentences() -> Iterator[Record]:
        for block in blocks(reading.lines(document), layout):
            if words := [each for each in block if each.cells]:
                odd = (each for each in words if len(each.cells) != len(layout.names))
                if line := next(odd, None):  # its last cell may be any column's
                    reading.report.skip(UNEVEN, at(document, line.number), line.text)
                else:
                    columns = zip(*(each.cells for each in words), strict=True)
                    record = dict(zip(layout.names, map(list, columns), strict=True))
                    yield at(document, words[0].number), record

    kind = "CoNLL-U" if layout.names == CONLLU else "CoNLL's columns"
    return collected(document, kind, sentences())


def _start(document: Document, reading: Reading) -> list[str]:
    """Less a last line that may be cut off."""
    lines = reading.start(document).split("\n")
    return lines[:-1] if len(lines) > 1000 else lines
