"""Sentences with a tag for each word: from CoNLL's columns, twin files, tables or JSON."""

import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from rnn7.data.files import Document, compose
from rnn7.data.readers import conll, placed, spans
from rnn7.data.reading import Reading, line_of
from rnn7.data.records import choice, formats, paths, splitting, structured
from rnn7.data.records.choice import Columns, Field, UnknownColumns
from rnn7.data.records.columns import Column, listed_in
from rnn7.data.records.named import Record, Records, collected, records_of
from rnn7.data.splitter import Words
from rnn7.data.turns import Example
from rnn7.system.errors import BadInput

Sentence = tuple[str, list[Any], list[Any]]  # an origin, words and tags

FORMATS = ("conll", *formats.FORMATS)
UNEQUAL = "not as many tags as words"
FAULTS = (UNEQUAL, conll.UNEVEN, *spans.FAULTS)
FEWEST_TO_JUDGE = 20  # sentences
MOST_FAULTS = 0.1  # of a file's sentences; more are no slips
SENTENCE_ID = re.compile(r"(sent(ence)?|doc(ument)?)[\W_]*(id|idx|no|num|number|)|id")


def _words(free: list[Column], _: list[Columns]) -> list[Columns]:
    """The column with the most different values, and of two such the first: a lemma has fewer."""
    found = [each for each in free if not each.is_numbers]
    most = max((len(each.distinct) for each in found), default=0)
    found = [each for each in found if 4 * len(each.distinct) >= 3 * most]
    return [(each,) for each in found[:1]]


def _tags(free: list[Column], before: list[Columns]) -> list[Columns]:
    """The last column, unless it marks the spans within those of the one before it."""
    ((words,),) = before
    found = [it for it in free if len(it.values) >= 0.8 * len(words.values) and not it.is_id]
    found = [it for it in found if len(it.distinct) > 1 and not it.is_numbers] or found
    found = [it for it in found if 2 * len(it.distinct) <= len(it.filled)] or found
    if len(found) > 1:
        outer, inner = (
            {tag[2:] for tag in each.distinct if tag[1:2] == "-"} for each in found[-2:]
        )
        found = found[:-1] if outer & inner else found
    return [(each,) for each in found[-1:]]


FIELDS = (
    Field("words", [["tokens", "words", "form", "word", "token", "orth"]], _words),
    Field("tags", [["ner_tags", "ner"], ["tags", "labels", "tag", "slots"], ["upos"]], _tags),
)


def read(documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
    """An example is its words and its tags, each with a space between them."""
    before, count, longest = Counter(reading.report.skipped), 0, 0
    for origin, words, tags in _sentences(documents, reading):
        tags = ["" if each is None else "_".join(str(each).split()) for each in tags]
        if len(words) != len(list(filter(None, tags))) or len(words) != len(tags):
            counts = f"{len(words)} words, {len(list(filter(None, tags)))} tags"
            reading.report.skip(UNEQUAL, origin, f"{counts}: {' '.join(map(str, words))}")
        elif words:
            count, longest = count + 1, max(longest, len(words))
            plain = (compose(str(each).encode(errors="ignore").decode()) for each in words)
            yield Words.of(plain), " ".join(tags)
    if count > FEWEST_TO_JUDGE and longest == 1:
        raise BadInput(
            f"{documents[0].path}: each of its sentences has one word; put a blank line after each "
            "sentence, or number the sentences in a column called sentence_id"
        )
    faults = Counter({it: reading.report.skipped[it] - before[it] for it in FAULTS})
    if faults.total() > MOST_FAULTS * (count + faults.total()):
        ((fault, _),) = faults.most_common(1)
        raise BadInput(
            f"{reading.report.first_skipped[fault]}: {fault}. {faults.total():,} of "
            f"{count + faults.total():,} sentences have such faults; mend them"
        )


def _sentences(documents: Sequence[Document], reading: Reading) -> Iterator[Sentence]:
    """Beside files that can be read, one that has no tags is left out."""
    kinds = {each: _format(each, reading) for each in documents}
    found, failures = _twins([it for it in documents if not kinds[it]], reading), []
    paired = {PurePosixPath(each.document.path).parent for each in found}
    for document, name in kinds.items():
        if name in formats.PARSERS and _has_spans(document, name, reading):
            reading.report.found(document, "texts with spans of characters")
            reading.report.columns_used = True
            for origin, value in splitting.own_values(document, name, reading):
                yield from spans.sentences(_as_asked(value, reading), origin, reading)
        elif name in formats.FORMATS:
            found += map(_by_sentence, records_of(document, name, reading))
        elif name or PurePosixPath(document.path).parent not in paired:
            found.append(_as_conll(document, reading, is_sure=bool(name)))
    for records in found:
        try:
            yield from _selected(records, reading)
        except UnknownColumns as failure:
            failures.append(failure)
            reading.report.unused_files[records.document.path] = "no words with tags"
    if failures and len(failures) == len(documents):
        raise failures[0]


def _format(document: Document, reading: Reading) -> str | None:
    """None for plain lines. A `.tsv` or `.csv` file may hold CoNLL's columns."""
    name = formats.evident_format(document, reading)
    if (
        reading.format != "auto"
        or name in formats.PARSERS
        or document.name.suffix in formats.BINARY
    ):
        return name or "conll"
    if conll.is_tagged(document, reading):
        return "conll"
    lines = reading.start(document).splitlines()
    tabbed = [each for each in lines if "\t" in each.strip()]
    has_sentences = 2 * sum(" " in each.strip() for each in tabbed) > len(lines)
    is_grouped = bool(tabbed) and any(map(SENTENCE_ID.fullmatch, tabbed[0].lower().split("\t")))
    return "table" if has_sentences or is_grouped or (name and not tabbed) else None


def _as_conll(document: Document, reading: Reading, is_sure: bool) -> Records:
    """A file of one sentence, or of many tags, may still be one. Prose is none."""
    trial = reading.afresh()
    records = conll.records_of(document, trial).whole()
    if is_sure or (records.head and not trial.report.skipped):
        return conll.records_of(document, reading)
    lines = ((document.path, {"line": line}) for _, line in reading.lines(document) if line.strip())
    return collected(document, "plain text", lines)


def _has_spans(document: Document, name: str, reading: Reading) -> bool:
    values = itertools.islice(splitting.own_values(document, name, reading.afresh()), 1000)
    return any(spans.has_spans(_as_asked(value, reading)) for _, value in values)


def _as_asked(value: Any, reading: Reading) -> Any:
    """--columns names the keys of the text and its spans."""
    if not reading.columns:
        return value
    if isinstance(value, list):
        return [_as_asked(each, reading) for each in value]
    found = (paths.value_at(value, tuple(each.split("."))) for each in reading.columns)
    return dict(zip(("text", "spans"), found, strict=False))


def _twins(documents: Sequence[Document], reading: Reading) -> list[Records]:
    """For each folder with a file of words and one of their tags, line by line."""
    folders, found = defaultdict(list), []
    for document in documents:
        folders[PurePosixPath(document.path).parent].append(document)
    for group in (each for each in folders.values() if len(each) <= placed.MOST_TWINS):
        lines = {each: placed.lines_of(each, reading) for each in group}
        for pair in itertools.combinations(group, 2):
            first, second = ([len(line.split()) for line in lines[each]] for each in pair)
            alike = sum(a == b > 1 for a, b in zip(first[:20], second[:20], strict=False))
            if 2 * alike >= min(len(first), 20) > 0 and not all(
                set(it) <= {0, first[0]} and len(it) > 5 for it in (first, second)
            ):
                records = placed.side_by_side({each: lines[each] for each in pair})
                found.append(_by_sentence(records))
                others = (each.path for each in group if each not in pair)
                reading.report.unused_files |= dict.fromkeys(others, "no tag for each word")
                break
    return found


def _by_sentence(records: Records) -> Records:
    """With a list in each column. A table has a sentence a row, or else a word a row."""
    keys = records.names or tuple(records.head[0][1])
    if any(isinstance(each, list | dict) for each in records.head[0][1].values()):
        return records
    spaced = sum(" " in each.example for each in records.columns())
    key = sentence_key(keys)
    if spaced > 1 or (key is None and not _has_blank_lines(records)):
        rows = ((origin, {key: _cells(it) for key, it in row.items()}) for origin, row in records)
        return collected(records.document, records.kind, rows)
    return collected(records.document, f"{records.kind}, a word a row", _joined(records, key))


def _has_blank_lines(records: Records) -> bool:
    """Between rows of single words."""
    cells = [cell for each in records.columns() for cell in each.sample]
    lines = [line_of(origin) for origin, _ in records.head]
    return 10 * sum(" " in it for it in cells) < len(cells) and lines[-1] - lines[0] >= len(lines)


def sentence_key(keys: Iterable[str]) -> str | None:
    """The column that numbers the sentences of a table with a word a row."""
    found = [each for each in keys if SENTENCE_ID.fullmatch(each.lower())]
    return min(found, key=lambda each: "sdi".index(each[0].lower()), default=None)


def numbering() -> Callable[[Any], Any]:
    """From each row's cell to its sentence's number, which may stand on the first row only."""
    number = None

    def carried(cell: Any) -> Any:
        nonlocal number
        number = number if cell in (None, "") else cell
        return number

    return carried


def _joined(words: Records, key: str | None) -> Iterator[Record]:
    """With no key, a sentence ends where a line is left out."""
    number, places = numbering(), itertools.count()

    def sentence_of(record: Record) -> Any:
        origin, row = record
        return number(row.get(key)) if key else line_of(origin) - next(places)

    for _, group in itertools.groupby(words, sentence_of):
        origins, rows = zip(*group, strict=True)
        yield origins[0], {name: [row.get(name) for row in rows] for name in rows[0]}


def _cells(value: Any) -> list[Any]:
    """Of a list as pandas writes one, or of words with spaces between them."""
    text = "" if value is None else str(value)
    return listed_in(text) or list(filter(None, re.split(r"[ \t]+", text)))


def _selected(records: Records, reading: Reading) -> Iterator[Sentence]:
    (words, *more), (tags, *others) = choice.choose(records, FIELDS, reading)
    if more or others:
        raise BadInput(f"--columns {','.join(reading.columns or ())}: a tagger joins no columns")
    reading.report.chosen = words.name, tags.name
    names = _tag_names(records.document, tags, reading)
    way = words.path[: paths.shared(words.path[:-1], tags.path[:-1])]
    for origin, record in records:
        first: Any = next(paths.descents(record, way), [{}])[-1]
        by_word = way and not isinstance(paths.value_at(first, words.path[len(way) :]), list)
        depth = len(way) - bool(by_word)  # a list of objects, one a word, is the sentence
        for *_, sentence in paths.descents(record, way[:depth]):
            found = (paths.value_at(sentence, each.path[depth:]) for each in (words, tags))
            its_words, its_tags = (it if isinstance(it, list) else _cells(it) for it in found)
            yield origin, its_words, [names.get(str(each), each) for each in its_tags]


def _tag_names(document: Document, tags: Column, reading: Reading) -> dict[str, str]:
    """Of numbered tags. Hugging Face keeps them in a Parquet file's metadata."""
    if not tags.is_numbers:
        return {}
    if document.name.suffix == ".parquet":
        info = json.loads(structured.parquet_metadata(document).get(b"huggingface", b"{}"))
        if names := paths.value_at(info, ("info", "features", tags.path[-1], "feature", "names")):
            return {str(number): name for number, name in enumerate(names)}
    reading.report.warn(
        f"the tags of {tags.name!r} are numbers, so they mark no spans; for spans, save them by "
        "their names, such as B-PER"
    )
    return {}
