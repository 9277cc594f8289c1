"""The CoNLL and CoNLL-U formats: one word on each line, and a blank line after each sentence.

Files that have a sentence of `word/TAG` pairs on each line are read as the same columns.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rnn7.data.files import Document
from rnn7.data.reading import Origin, Reading, at
from rnn7.data.records import formats, names
from rnn7.data.records.named import Records, collected
from rnn7.data.records.rows import Record
from rnn7.system.errors import BadInput

CONLLU = tuple("id form lemma upos xpos feats head deprel deps misc".split())
WORD_COLUMN_NAMES = {"word", "words", "token", "tokens", "form", "text"}
DOCUMENT_START = "-DOCSTART-"
EOS = "EOS"
TOKEN_ID = re.compile(r"\d+([-.]\d+)?")  # the lines with ids such as `3-4` and `8.1` are not words
METADATA = re.compile(r"# *[\w.-]+ ?[=:] ")
MARKUP = re.compile(r"</?[A-Za-z][^<>\t]*>")  # as in the vertical files of corpus tools
CLOSING_MARKUP = re.compile(r"</(s|sent|sentence|seg|u|p|doc|text)>")  # these end a sentence
LABEL_STUDIO_CELLS = ["-X-", "_"]  # between a word and its tag, which may have spaces
UNEVEN = "a line with more or fewer columns than the others"
UNTAGGED = "a word without a tag"
INLINE_DELIMITERS = "/|_"
MIN_NUMBERED_SHARE = 0.9  # of the lines
MIN_REGULAR_SHARE = 0.95  # of the lines, which must have the same number of cells
TRUNCATED_SAMPLE_LINES = 1000  # a sample with more lines may have been cut off in its last one


class SentenceOrigin(Origin):
    """The place of a sentence's first word, which also holds the line of each word."""

    word_lines: list[int]


class ConllLine(NamedTuple):
    number: int
    text: str
    cells: list[str]  # empty unless the line holds a word


class ConllLayout(NamedTuple):
    names: tuple[str, ...] = ()
    delimiter: str | None = None  # None means any whitespace
    is_numbered: bool = False  # the first column numbers the words of each sentence
    header: str = ""
    is_ragged: bool = False  # the lines differ in width, so only their first and last cells count
    has_markup: bool = False  # lines such as `<s>` and `</s>` surround the sentences
    has_eos: bool = False  # a line of `EOS` ends each sentence, as in MeCab's output
    comment_marks: tuple[str, ...] = ()  # besides `#`, these begin a comment that has no tab

    def cells(self, line: str) -> list[str]:
        """Splits a word's line, and returns no cells for any other. `#` can be a word too."""
        cells = _split(line, self.delimiter)
        if not line.strip() or cells[0] == DOCUMENT_START or line == self.header:
            return []
        if self.is_annotation(line):
            return []
        if self.is_numbered:
            is_multiword_or_empty_node = TOKEN_ID.fullmatch(cells[0]) and not cells[0].isdecimal()
            return [] if line.startswith("#") or is_multiword_or_empty_node else cells
        if METADATA.match(line) or (line.startswith("# ") and len(cells) != len(self.names)):
            return []
        return [cells[0], cells[-1]] if self.is_ragged and len(cells) > 1 else cells

    def is_annotation(self, line: str) -> bool:
        """Tells whether a line is markup, or a comment in this file's own style."""
        if self.has_markup and MARKUP.fullmatch(line.strip()):
            return True
        if self.has_eos and line.strip() == EOS:
            return True
        if self.delimiter and line.startswith("## "):  # These comments may contain a tab.
            return True
        return line.startswith(self.comment_marks) and "\t" not in line

    def ends_sentence(self, line: str) -> bool:
        line = line.strip()
        is_closing_markup = self.has_markup and bool(CLOSING_MARKUP.fullmatch(line))
        return not line or is_closing_markup or (self.has_eos and line == EOS)

    def with_tag(self, line: str, tag: str, column: str) -> str:
        """Adds a tag to a word's line as its last column, and keeps the rest of the line.

        In CoNLL-U the tag replaces the named column or, if there is no such, is added to MISC.
        """
        delimiter = self.delimiter or " "
        if self.names != CONLLU:
            return f"{line.rstrip()}{delimiter}{tag}"
        cells = line.split(self.delimiter)
        cells += ["_"] * (len(CONLLU) - len(cells))
        if column in CONLLU:
            cells[CONLLU.index(column)] = tag
        else:
            misc = CONLLU.index("misc")
            entry = f"Tag={tag}"
            cells[misc] = entry if cells[misc].strip() in ("", "_") else f"{cells[misc]}|{entry}"
        return delimiter.join(cells)


def _split(line: str, delimiter: str | None) -> list[str]:
    cells = [cell.strip() for cell in line.rstrip().split(delimiter)]
    if delimiter is None and cells[1:3] == LABEL_STUDIO_CELLS and len(cells) > 3:
        return [*cells[:3], " ".join(cells[3:])]
    return cells


def _comment_marks(lines: list[str]) -> tuple[str, ...]:
    """Returns the symbols that begin a line of prose in most sentences of a file with tabs."""
    sentence_count = max(lines.count(""), 1)
    untabbed = [line for line in lines if line.strip() and "\t" not in line]
    first_symbols = Counter(line[0] for line in untabbed if " " in line and not line[0].isalnum())
    marks = tuple(mark for mark, count in first_symbols.items() if count > sentence_count / 2)
    has_only_comments = all(line.startswith((*marks, "#", DOCUMENT_START)) for line in untabbed)
    return marks if has_only_comments and any("\t" in line for line in lines) else ()


def layout_of(document: Document, reading: Reading) -> ConllLayout:
    """Infers the comments, the delimiter and the columns from the file's first lines."""
    lines = _first_lines(document, reading)
    layout = ConllLayout(
        has_markup=any(CLOSING_MARKUP.fullmatch(line.strip()) for line in lines),
        has_eos=EOS in lines and "" not in lines[:-2],
        comment_marks=_comment_marks(lines),
    )
    lines = [
        line
        for line in lines
        if line.strip()
        and not (line.startswith(("#", DOCUMENT_START)) or layout.is_annotation(line))
    ]
    tabbed_lines = sum("\t" in line.strip() for line in lines)
    delimiter = "\t" if tabbed_lines > len(lines) / 2 else None
    rows = [_split(line.strip(), delimiter) for line in lines] or [[""]]
    width, regular_rows = Counter(map(len, rows)).most_common(1)[0]
    numbered_rows = sum(1 for row in rows if TOKEN_ID.fullmatch(row[0]))
    is_numbered = width > 2 and numbered_rows >= MIN_NUMBERED_SHARE * len(rows)
    layout = layout._replace(delimiter=delimiter, is_numbered=is_numbered)
    if is_numbered and width == len(CONLLU):
        return layout._replace(names=CONLLU)
    first_row = tuple(cell.lower() for cell in rows[0])
    has_names = WORD_COLUMN_NAMES.intersection(first_row) and sum(map(names.is_name, first_row)) > 1
    if has_names and len(first_row) == width:
        return layout._replace(names=first_row, header=lines[0])
    is_ragged = regular_rows < MIN_REGULAR_SHARE * len(rows) and min(map(len, rows)) > 2
    if is_ragged and delimiter and not is_numbered:
        return layout._replace(names=("1", "2"), is_ragged=True)
    return layout._replace(names=tuple(str(index + 1) for index in range(width)))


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
    spaced = [row for row in regular if " " in row[0] or " " in row[-1]]
    spaces_are_rare = sum(row[1:3] != LABEL_STUDIO_CELLS for row in spaced) < len(rows) / 10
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
    """Yields the lines of each sentence, including the line that ends it."""
    block = []
    for number, text in lines:
        block.append(ConllLine(number, text, layout.cells(text)))
        if layout.ends_sentence(text):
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
                origin = SentenceOrigin(document.path, "line", words[0].number)
                origin.word_lines = [line.number for line in words]
                yield origin, record

    description = "CoNLL-U" if layout.names == CONLLU else "CoNLL's columns"
    return collected(document, description, sentences())


class InlineLayout(NamedTuple):
    """The layout of a sentence on each line, whose words carry their tags, as in `Oslo/NNP`."""

    delimiter: str
    width: int  # `Oslo|NNP|B-LOC` has 3

    def cells(self, token: str) -> list[str]:
        return token.rsplit(self.delimiter, self.width - 1)

    def records(self, document: Document, reading: Reading) -> Records:
        def sentences() -> Iterator[Record]:
            for number, line in reading.lines(document):
                rows = [self.cells(token) for token in line.split()]
                if any(len(row) != self.width for row in rows):
                    reading.report.skip(UNTAGGED, at(document, number), line)
                elif rows:
                    columns = enumerate(zip(*rows, strict=True), 1)
                    yield at(document, number), {str(key): list(cells) for key, cells in columns}

        return collected(document, f"word{self.delimiter}TAG", sentences())


def inline_layout_of(document: Document, reading: Reading) -> InlineLayout | None:
    """Returns a layout if nearly every word has a tag attached, and the tags repeat."""
    if reading.format != "auto" or formats.evident_format(document, reading):
        return None
    lines = [line for line in _first_lines(document, reading) if line.strip()]
    tokens = " ".join(lines).split()
    if len(tokens) <= len(lines):
        return None
    for delimiter in INLINE_DELIMITERS:
        rows = [token.split(delimiter) for token in tokens if delimiter in token]
        tags_repeat = len({row[-1] for row in rows}) <= len(rows) / 2 + 1
        if len(rows) >= MIN_REGULAR_SHARE * len(tokens) and tags_repeat:
            # A word may contain the delimiter too, but few words do.
            widths = sorted(map(len, rows))
            return InlineLayout(delimiter, widths[int((1 - MIN_REGULAR_SHARE) * len(widths))])
    return None


def _first_lines(document: Document, reading: Reading) -> list[str]:
    lines = reading.start(document).split("\n")
    return lines[:-1] if len(lines) > TRUNCATED_SAMPLE_LINES else lines
