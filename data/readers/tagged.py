"""Reads sentences with a tag for each word, from CoNLL files, aligned files, tables or JSON."""

import ast
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from rnn7.data import schemes
from rnn7.data.files import Document, compose
from rnn7.data.readers import conll, labelled_files, spans
from rnn7.data.readers.cleaning import without_surrogates
from rnn7.data.reading import Origin, Reading, line_of
from rnn7.data.records import choice, formats, paths, splitting, structured
from rnn7.data.records.choice import Columns, Field, UnknownColumns
from rnn7.data.records.columns import Column, listed_in
from rnn7.data.records.named import Records, collected, records_of
from rnn7.data.records.rows import Record
from rnn7.data.roles import Roles
from rnn7.data.splitter import Words
from rnn7.data.turns import Example
from rnn7.system.errors import BadInput

Sentence = tuple[str, list[Any], list[Any]]  # an origin, words and tags

FORMATS = ("conll", *formats.FORMATS)
UNEQUAL = "not as many tags as words"
FAULTS = (UNEQUAL, conll.UNEVEN, conll.UNTAGGED, spans.OVERLAP, spans.MISALIGNED, spans.MISQUOTED)
MAX_FAULTY_SHARE = 0.1  # of the sentences
MAX_ONE_WORD_SENTENCES = 20  # in data that has no longer ones
SENTENCE_ID = re.compile(r"(sent(ence)?|doc(ument)?)[\W_]*(id|idx|no|num|number|)|id")
VALUES_SEARCHED_FOR_SPANS = 1000
LINES_COMPARED = 20  # to tell whether two files are aligned
MIN_LINES_OF_A_TABLE = 6
MIN_COVERED_SHARE = 0.8  # of a text's characters, by the objects that are taken for its words
METADATA_FILES = ("dataset_info.json", "dataset_infos.json")  # of Hugging Face's datasets
ARRAY_ITEM = r"""-?\d+|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
NUMPY_ARRAY = re.compile(rf"\[\s*(?:{ARRAY_ITEM})(?:\s+(?:{ARRAY_ITEM}))+\s*\]")  # has no commas
CONLL_EXAMPLE = (
    "Write a word and its tag on each line with a tab between them, and a blank line after each "
    "sentence:\n  Ann\tB-PER\n  Lee\tI-PER\n  sings\tO"
)
SPANS_EXAMPLE = """Write each text on a line, with the start, the end and the type of each span:
  {"text": "Ann Lee sings", "spans": [[0, 7, "PER"]]}
  {"text": "Bo left Oslo", "spans": [[0, 2, "PER"], [8, 12, "LOC"]]}
  {"text": "It rains", "spans": []}"""


def _word_candidates(columns: list[Column], _: list[Columns]) -> list[Columns]:
    """Picks the first column with nearly the most distinct values. Lemmas come after words."""
    columns = [column for column in columns if not column.is_numbers]
    most_distinct = max((len(column.distinct) for column in columns), default=0)
    varied = [column for column in columns if len(column.distinct) >= 0.75 * most_distinct]
    return [(column,) for column in varied[:1]]


def _tag_candidates(columns: list[Column], chosen: list[Columns]) -> list[Columns]:
    """Picks the last column that marks spans or, if none does, the last column of tags.

    A column whose spans are nested in those of the previous column gives way to that one.
    """
    words = chosen[0][0]
    complete = [column for column in columns if len(column.values) >= 0.8 * len(words.values)]
    columns = [column for column in complete if not (column.is_id or column.is_rising)]
    textual = [column for column in columns if len(column.distinct) > 1 and not column.is_numbers]
    columns = textual or columns
    repetitive = [column for column in columns if len(column.distinct) <= len(column.filled) / 2]
    columns = repetitive or columns
    marking = [column for column in columns if schemes.scheme_of([column.filled]) != schemes.PLAIN]
    columns = marking or columns
    if len(columns) > 1 and _span_types(columns[-2]) & _span_types(columns[-1]):
        return [(columns[-2],)]
    return [(column,) for column in columns[-1:]]


def _span_types(column: Column) -> set[str]:
    return {tag[2:] for tag in column.distinct if tag[1:2] == "-"}


FIELDS = (
    Field("words", [["tokens", "words", "form", "word", "token", "orth"]], _word_candidates),
    Field(
        "tags", [["ner_tags", "ner"], ["tags", "labels", "tag", "slots"], ["upos"]], _tag_candidates
    ),
)


def read(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    """Yields each sentence's words and its tags, both joined by spaces.

    A few faulty sentences are skipped, but data that has many is refused.
    """
    skipped_before = reading.report.skipped.copy()
    origins = []
    all_tags = []
    for origin, words, tags in _sentences(documents, reading):
        tags = ["" if tag is None else "_".join(str(tag).split()) for tag in tags]
        if len(tags) != len(words) or "" in tags:
            counts = f"{len(words)} words, {len(tags) - tags.count('')} tags"
            reading.report.skip(UNEQUAL, origin, f"{counts}: {' '.join(map(str, words))}")
        elif words:
            origins.append(origin)
            all_tags.append(tags)
            yield Words.of(compose(without_surrogates(str(word))) for word in words), " ".join(tags)
    count = len(all_tags)
    if count > MAX_ONE_WORD_SENTENCES and max(map(len, all_tags)) == 1:
        raise BadInput(
            f"{documents[0].path}: each of its sentences has one word; put a blank line after each "
            "sentence, or number the sentences in a column called sentence_id"
        )
    _report_foreign_tags(origins, all_tags, reading)
    skipped = reading.report.skipped - skipped_before
    faults = Counter({fault: skipped[fault] for fault in FAULTS})
    total = count + faults.total()
    if faults.total() > MAX_FAULTY_SHARE * total:
        commonest, _ = faults.most_common(1)[0]
        raise BadInput(
            f"{reading.report.first_skipped[commonest]}: {commonest}. {faults.total():,} of "
            f"{total:,} sentences have such faults; fix them. {CONLL_EXAMPLE}"
        )


def _report_foreign_tags(origins: list[str], all_tags: list[list[str]], reading: Reading) -> None:
    """Names the first place of each tag that does not fit the scheme of the others.

    The data is refused if those tags are so many that B-PER and I-PER would become two types.
    """
    scheme = schemes.scheme_of(all_tags)
    unreported = schemes.foreign_tags(all_tags, scheme)
    for origin, tags in zip(origins, all_tags, strict=True):
        for tag in sorted(unreported.intersection(tags)):
            unreported.remove(tag)
            place = origin
            if isinstance(origin, conll.SentenceOrigin):
                place = Origin(origin.source, "line", origin.word_lines[tags.index(tag)])
            if scheme not in schemes.PREFIXES:
                raise BadInput(
                    f"{place}: the tag {tag} lacks the B- or I- that other tags begin with; "
                    f"give it one or, if it labels the whole sentence, make it O. {CONLL_EXAMPLE}"
                )
            reading.report.warn(
                f"{place}: the tag {tag} does not fit the others, which are {scheme}; it is read "
                f"as a span of {schemes.parse_tag(tag).label!r}"
            )


def _sentences(documents: Sequence[Document], reading: Reading) -> Iterator[Sentence]:
    """Skips the files that have no tags, unless none has any."""
    for document in documents:
        if document.name.name in METADATA_FILES:
            reading.report.unused_files[document.path] = "about the data"
    documents = [document for document in documents if document.name.name not in METADATA_FILES]
    format_names = {document: _detect_format(document, reading) for document in documents}
    plain = [document for document in documents if not format_names[document]]
    tables = _aligned_tables(plain, reading)
    aligned_folders = {PurePosixPath(records.document.path).parent for records in tables}
    failures = []
    for document, name in format_names.items():
        if name in formats.FORMATS and _has_spans(document, name, reading):
            reading.report.found(document, "texts with spans of characters")
            reading.report.columns_used = True
            yield from spans.sentences(_values(document, name, reading), reading)
        elif name in formats.FORMATS:
            tables += map(_by_sentence, records_of(document, name, reading))
        elif name:
            tables.append(conll.records_of(document, reading))
        elif PurePosixPath(document.path).parent not in aligned_folders:
            try:
                tables.append(_plain_records(document, reading))
            except UnknownColumns as failure:
                failures.append(failure)
                reading.report.unused_files[document.path] = "no words with tags"
    for records in tables:
        try:
            yield from _read_table(records, reading)
        except UnknownColumns as failure:
            failures.append(failure)
            reading.report.unused_files[records.document.path] = "no words with tags"
    if failures and len(failures) == len(documents):
        raise failures[0]


def _detect_format(document: Document, reading: Reading) -> str | None:
    """Returns None for plain lines. Even a `.tsv` or `.csv` file may be in CoNLL's format."""
    name = formats.evident_format(document, reading)
    is_binary = document.name.suffix in formats.BINARY
    if reading.format != "auto" or name in formats.PARSERS or is_binary:
        return name or "conll"
    if conll.is_tagged(document, reading):
        return "conll"
    lines = reading.start(document).splitlines()
    tabbed = [line for line in lines if "\t" in line.strip()]
    if not tabbed:
        return "table" if name else None
    has_sentences = sum(" " in line.strip() for line in tabbed) > len(lines) / 2
    has_sentence_ids = any(map(SENTENCE_ID.fullmatch, tabbed[0].lower().split("\t")))
    return "table" if has_sentences or has_sentence_ids else None


def _plain_records(document: Document, reading: Reading) -> Records:
    """Reads a file as `word/TAG` pairs or, if all of its lines fit, as CoNLL.

    `conll.is_tagged` misses a file that has only one sentence, or very many different tags.
    """
    if layout := conll.inline_layout_of(document, reading):
        return layout.records(document, reading)
    trial = reading.with_new_report()
    conll.records_of(document, trial).whole()
    if place := trial.report.first_skipped.get(conll.UNEVEN):
        raise UnknownColumns(f"{place}: {conll.UNEVEN}. {CONLL_EXAMPLE}")
    return conll.records_of(document, reading)


def _has_spans(document: Document, format_name: str, reading: Reading) -> bool:
    values = _values(document, format_name, reading.with_new_report())
    sample = itertools.islice(values, VALUES_SEARCHED_FOR_SPANS)
    return any(spans.has_spans(value) for _, value in sample)


def _values(document: Document, format_name: str, reading: Reading) -> Iterator[tuple[str, Any]]:
    """Yields the values in which spans may be. A table's cell may hold them as JSON."""
    if format_name in formats.PARSERS:
        for origin, value in splitting.values_of_split(document, format_name, reading):
            yield origin, _requested_keys(value, reading)
        return
    for records in records_of(document, format_name, reading):
        for origin, row in records:
            # A row that has its own start is one word or one span, and not a whole text.
            parsed_row = {
                name: cell if name in spans.TEXT_KEYS else _parsed_cell(cell)
                for name, cell in row.items()
                if name not in spans.START_KEYS
            }
            yield origin, _requested_keys(parsed_row, reading)


def _parsed_cell(cell: Any) -> Any:
    """Returns the objects or nested lists that a cell holds as JSON or Python, or else the cell."""
    if isinstance(cell, str) and re.match(r"\[\s*[\[({]|\{", cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return parse(cell)
    return cell


def _requested_keys(value: Any, reading: Reading) -> Any:
    """Reduces each record to the text and the spans that --columns names, if it is given."""
    if not reading.columns:
        return value
    if isinstance(value, list):
        return [_requested_keys(item, reading) for item in value]
    requested = (paths.value_at(value, tuple(path.split("."))) for path in reading.columns)
    return dict(zip(("text", "spans"), requested, strict=False))


def _aligned_tables(documents: Sequence[Document], reading: Reading) -> list[Records]:
    """Makes a table of each folder that has a file of sentences and a file of their tags."""
    tables = []
    for group in labelled_files.alignment_candidates(documents):
        lines = {document: labelled_files.column_of(document, reading) for document in group}
        for first, second in itertools.combinations(group, 2):
            if _are_aligned(lines[first], lines[second]):
                pair = {first: lines[first], second: lines[second]}
                tables.append(_by_sentence(labelled_files.side_by_side(pair)))
                for document in group:
                    if document not in pair:
                        reading.report.unused_files[document.path] = "no tag for each word"
                break
    return tables


def _are_aligned(first_lines: list[str], second_lines: list[str]) -> bool:
    """Tells whether corresponding lines have equally many words, and not just as two tables do."""
    if not first_lines:
        return False
    first = [len(line.split()) for line in first_lines]
    second = [len(line.split()) for line in second_lines]
    sample = first[:LINES_COMPARED]
    matches = sum(a == b and a > 1 for a, b in zip(sample, second, strict=False))
    are_tables = all(
        len(lengths) >= MIN_LINES_OF_A_TABLE and set(lengths) <= {0, first[0]}
        for lengths in (first, second)
    )
    return matches >= len(sample) / 2 and not are_tables


def _by_sentence(records: Records) -> Records:
    """Gives each sentence a record of lists, whether a row holds a sentence or a single word."""
    _, first_row = records.head[0]
    if any(isinstance(value, list | dict) for value in first_row.values()):
        return records
    key = sentence_key(records.names or first_row)
    columns_with_spaces = sum(" " in column.example for column in records.columns)
    if columns_with_spaces > 1 or (key is None and not _has_blank_lines(records)):
        rows = (
            (origin, {name: _split_cell(cell) for name, cell in row.items()})
            for origin, row in records
        )
        return collected(records.document, records.description, rows)
    return collected(
        records.document, f"{records.description}, a word a row", _group_words(records, key)
    )


def _has_blank_lines(records: Records) -> bool:
    """Tells whether the rows hold single words, with blank lines between some of them."""
    cells = [cell for column in records.columns for cell in column.sample]
    are_words = sum(" " in cell for cell in cells) < len(cells) / 10
    line_numbers = [line_of(origin) for origin, _ in records.head]
    return are_words and line_numbers[-1] - line_numbers[0] >= len(line_numbers)


def sentence_key(keys: Iterable[str]) -> str | None:
    """Returns the column that numbers the sentences, in a table with one word in each row."""
    candidates = [key for key in keys if SENTENCE_ID.fullmatch(key.lower())]
    for prefix in ("sent", "doc", "id"):
        for key in candidates:
            if key.lower().startswith(prefix):
                return key
    return None


def numbering() -> Callable[[Any], Any]:
    """Makes a function that fills forward a sentence id, which may be on the first row only."""
    last_id = None

    def fill_forward(cell: Any) -> Any:
        nonlocal last_id
        if cell not in (None, ""):
            last_id = cell
        return last_id

    return fill_forward


def _group_words(words: Records, key: str | None) -> Iterator[Record]:
    """Groups rows into sentences by the column `key`, or else by the blank lines between them."""
    fill_forward = numbering()
    row_indices = itertools.count()

    def sentence_id(record: Record) -> Any:
        origin, row = record
        if key:
            return fill_forward(row.get(key))
        return line_of(origin) - next(row_indices)  # this grows with each blank line

    for _, sentence in itertools.groupby(words, sentence_id):
        origins, rows = zip(*sentence, strict=True)
        yield origins[0], {name: [row.get(name) for row in rows] for name in rows[0]}


def _split_cell(cell: Any) -> list[Any]:
    """Returns the items of a list as pandas or NumPy writes one, or else the cell's words."""
    text = "" if cell is None else str(cell)
    if NUMPY_ARRAY.fullmatch(text):
        text = f"[{','.join(re.findall(ARRAY_ITEM, text))}]"
    return listed_in(text) or re.findall(r"[^ \t]+", text)


def _read_table(records: Records, reading: Reading) -> Iterator[Sentence]:
    word_columns, tag_columns = choice.choose(records, FIELDS, reading)
    if len(word_columns) > 1 or len(tag_columns) > 1:
        raise BadInput(f"--columns {','.join(reading.columns or ())}: a tagger joins no columns")
    _refuse_unread_spans(records, word_columns[0], tag_columns[0], reading)
    word_path = word_columns[0].path
    tag_path = tag_columns[0].path
    roles = Roles((word_columns[0].name,), (tag_columns[0].name,))
    reading.report.roles = reading.report.roles or roles
    tag_names = _tag_names(records.document, tag_columns[0], reading)
    shared_depth = paths.shared(word_path[:-1], tag_path[:-1])
    for origin, record in records:
        depth = shared_depth
        first_object: Any = next(paths.descents(record, word_path[:depth]), [{}])[-1]
        if depth and not isinstance(paths.value_at(first_object, word_path[depth:]), list):
            depth -= 1  # each object is a word, so the list of them is the sentence
        for *_, sentence in paths.descents(record, word_path[:depth]):
            words = _list_at(sentence, word_path[depth:])
            tags = _list_at(sentence, tag_path[depth:])
            yield origin, words, named_tags(tags, tag_names, origin) if tag_names else tags


def _refuse_unread_spans(records: Records, words: Column, tags: Column, reading: Reading) -> None:
    """Refuses a list of entities, whose names or types would be taken for the words or tags."""
    origin, _ = records.head[0]
    for text in records.columns:
        if text.key not in spans.TEXT_KEYS or text.path[0] == tags.path[0]:
            continue
        trials = [
            {"text": " ".join(map(str, _list_at(row, text.path))), "spans": row.get(tags.path[0])}
            for _, row in records.head
        ]
        is_outside_words = len(text.path) < len(words.path) and not reading.columns
        text_length = len("".join("".join(text.filled).split()))
        misses_text = (
            is_outside_words and len("".join(words.filled)) < MIN_COVERED_SHARE * text_length
        )
        if (misses_text or text.path == words.path) and spans.has_spans(trials):
            raise BadInput(
                f"{origin}: {tags.path[0]!r} holds spans, and not a tag for each word; "
                f"read them with --columns {text.name},{tags.path[0]}"
            )
        if misses_text:
            raise BadInput(
                f"{origin}: {words.name!r} has only some words of {text.name!r}, and no offsets "
                f"were found. {SPANS_EXAMPLE}"
            )


def _list_at(sentence: Any, path: tuple[str, ...]) -> list[Any]:
    value = paths.value_at(sentence, path)
    return value if isinstance(value, list) else _split_cell(value)


def named_tags(tags: Sequence[Any], names: Sequence[str], origin: str) -> list[Any]:
    """Replaces each tag that is a number by its name, and refuses a number that has none."""
    named = []
    for tag in tags:
        if not spans.INTEGER.fullmatch(str(tag)):
            named.append(tag)
        elif int(tag) in range(len(names)):
            named.append(names[int(tag)])
        else:
            raise BadInput(
                f"{origin}: the tag {tag} has no name, since there are names only for 0 to "
                f"{len(names) - 1}; fix the tag, or name all of them with --tagNames"
            )
    return named


def _tag_names(document: Document, tags: Column, reading: Reading) -> Sequence[str]:
    """Returns the names of numbered tags, from --tagNames or else from the dataset's metadata."""
    if not tags.is_numbers:
        return ()
    reading.report.has_numbered_tags = True
    if reading.tag_names:
        return reading.tag_names
    for info in _dataset_infos(document):
        for nesting in (("feature", "names"), ("names",)):
            if names := paths.value_at(info, ("features", tags.path[-1], *nesting)):
                return [str(name) for name in names]
    reading.report.warn(
        f"the tags of {tags.name!r} are numbers, so they mark no spans and there is no F1; for "
        "spans, name them in order, as in --tagNames O,B-PER,I-PER"
    )
    return ()


def _dataset_infos(document: Document) -> Iterator[Any]:
    """Yields what Hugging Face stores about a dataset, in a Parquet file or in a file beside it."""
    if document.name.suffix == ".parquet":
        metadata = structured.parquet_metadata(document).get(b"huggingface", b"{}")
        yield json.loads(metadata).get("info")
    for path in (Path(document.path).parent / name for name in METADATA_FILES):
        if not (path.is_file() and Path(document.path).is_file()):  # It may be in memory.
            continue
        try:
            info = json.loads(path.read_bytes())
        except ValueError as error:
            raise BadInput(f"{path}: is not JSON ({error}); fix it, or use --tagNames") from None
        yield info
        if isinstance(info, dict) and len(info) == 1:  # It may be under the name of a subset.
            yield from info.values()
