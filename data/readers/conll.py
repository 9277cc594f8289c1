"""The CoNLL and CoNLL-U formats: one word on each line, and a blank line after each sentence."""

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
WORD_COLUMN_NAMES = {"word", "words", "token", "tokens", "form", "text"}
DOCUMENT_START = "-DOCSTART-"
TOKEN_ID = re.compile(r"\d+([-.]\d+)?")  # the lines with ids such as `3-4` and `8.1` are not words
METADATA = re.compile(r"# *[\w.-]+ ?[=:] ")
UNEVEN = "a line with more or fewer columns than the others"
MIN_NUMBERED_SHARE = 0.9  # of the lines
MIN_REGULAR_SHARE = 0.95  # of the lines, which must have the same number of cells
TRUNCATED_SAMPLE_LINES = 1000  # a sample with more lines may have been cut off in its last one


class ConllLine(NamedTuple):
    number: int
    text: str
    cells: list[str]  # empty unless the line holds a word


class ConllLayout(NamedTuple):
    names: tuple[str, ...]
    delimiter: str | None  # None means any whitespace
    is_numbered: bool  # the first column numbers the words of each sentence
    header: str = ""
    is_ragged: bool = False  # the lines differ in width, so only their first and last cells count

    def cells(self, line: str) -> list[str]:
        """Splits a word's line, and returns no cells for any other. `#` can be a word too."""
        cells = [cell.strip() for cell in line.rstrip().split(self.delimiter)]
        if not line.strip() or cells[0] == DOCUMENT_START or line == self.header:
            return []
        if self.is_numbered:
            is_multiword_or_empty_node = TOKEN_ID.fullmatch(cells[0]) and not cells[0].isdecimal()
            return [] if line.startswith("#") or is_multiword_or_empty_node else cells
        if METADATA.match(line) or (line.startswith("# ") and len(cells) != len(self.names)):
            return []
        return [cells[0], cells[-1]] if self.is_ragged and len(cells) > 1 else cells

    def with_tag(self, line: ConllLine, tag: str, column: int | None) -> str:
        """Returns the line with the tag in the given column, or else in a new last column."""
        if column is None:
            return f"{line.text.rstrip()}{self.delimiter or ' '}{tag}"
        return "\t".join([*line.cells[:column], tag, *line.cells[column + 1 :]])


def layout_of(document: Document, reading: Reading) -> ConllLayout:
    """Infers the delimiter and the columns from the file's first lines."""
    lines = [
        line
        for line in _first_lines(document, reading)
        if line.strip() and not line.startswith(("#", DOCUMENT_START))
    ]
    tabbed_lines = sum("\t" in line.strip() for line in lines)
    delimiter = "\t" if tabbed_lines > len(lines) / 2 else None
    rows = [line.strip().split(delimiter) for line in lines] or [[""]]
    width, regular_rows = Counter(map(len, rows)).most_common(1)[0]
    numbered_rows = sum(1 for row in rows if TOKEN_ID.fullmatch(row[0]))
    is_numbered = width > 2 and numbered_rows >= MIN_NUMBERED_SHARE * len(rows)
    if is_numbered and width == len(CONLLU):
        return ConllLayout(CONLLU, delimiter, is_numbered)
    first_row = tuple(cell.lower() for cell in rows[0])
    has_names = WORD_COLUMN_NAMES.intersection(first_row) and sum(map(names.is_name, first_row)) > 1
    if has_names and len(first_row) == width:
        return ConllLayout(first_row, delimiter, is_numbered, header=lines[0])
    is_ragged = regular_rows < MIN_REGULAR_SHARE * len(rows) and min(map(len, rows)) > 2
    if is_ragged and delimiter and not is_numbered:
        return ConllLayout(("1", "2"), delimiter, is_numbered, is_ragged=True)
    return ConllLayout(tuple(str(index + 1) for index in range(width)), delimiter, is_numbered)


def is_tagged(document: Document, reading: Reading) -> bool:
    """Tells whether blank lines separate sentences, and the other lines hold a word and tags."""
    layout = layout_of(document, reading)
    if layout.names == CONLLU:
        return True
    rows: list[list[str]] = []
    sentence_count = 0
    for block in blocks(enumerate(_first_lines(document, reading)), layout):
        if sentence := [line.cells for line in block if line.cells]:
            rows += sentence
            sentence_count += 1
    regular = [row for row in rows if len(row) == len(layout.names) and len(row) > 1]
    is_regular = len(regular) >= MIN_REGULAR_SHARE * len(rows)
    has_sentences = sentence_count > 1 and len(rows) >= 2 * sentence_count
    tags_repeat = len({row[-1] for row in regular}) <= len(rows) / 2 + 1
    spaces_are_rare = sum(" " in row[0] or " " in row[-1] for row in regular) < len(rows) / 10
    return is_regular and has_sentences and tags_repeat and spaces_are_rare


def has_words(document: Document, reading: Reading) -> bool:
    """Tells whether the file has one word on each line, with or without tags."""
    if reading.format != "auto" or document.name.suffix in formats.BINARY:
        return reading.format == "conll"
    if document.name.suffix in (".conll", ".conllu"):
        return True
    lines = _first_lines(document, reading)
    if formats.evident_format(document, reading) in formats.PARSERS:
        return False
    has_only_words = all(len(line.split()) < 2 for line in lines) and "" in lines[1:-2]
    return has_only_words or is_tagged(document, reading)


def refuse_tagged(document: Document, reading: Reading) -> None:
    """Refuses a file of tagged words, for the tasks that read whole texts."""
    if is_tagged(document, reading):
        raise BadInput(
            f"{document.path}: holds sentences of tagged words; use --task tag or, to learn its "
            "words as a list, --task lines with --columns"
        )


def blocks(lines: Iterable[tuple[int, str]], layout: ConllLayout) -> Iterator[list[ConllLine]]:
    """Yields the lines of each sentence, including the blank line that ends it."""
    block = []
    for number, text in lines:
        block.append(ConllLine(number, text, layout.cells(text)))
        if not text.strip():
            yield block
            block = []
    if block:
        yield block


def records_of(document: Document, reading: Reading) -> Records:
    """Reads each sentence as one record, which has a list for each column."""
    layout = layout_of(document, reading)

    def sentences() -> Iterator[Record]:
        for block in blocks(reading.lines(document), layout):
            words = [line for line in block if line.cells]
            uneven = [line for line in words if len(line.cells) != len(layout.names)]
            if uneven:  # nothing shows which of its cells is missing
                reading.report.skip(UNEVEN, at(document, uneven[0].number), uneven[0].text)
            elif words:
                columns = zip(*(line.cells for line in words), strict=True)
                record = dict(zip(layout.names, map(list, columns), strict=True))
                yield at(document, words[0].number), record

    description = "CoNLL-U" if layout.names == CONLLU else "CoNLL's columns"
    return collected(document, description, sentences())


def _first_lines(document: Document, reading: Reading) -> list[str]:
    lines = reading.start(document).split("\n")
    return lines[:-1] if len(lines) > TRUNCATED_SAMPLE_LINES else lines
