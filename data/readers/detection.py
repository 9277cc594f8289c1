"""Picks the reader for each file: by --format, else by its name, else by its first lines."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from rnn7.data.files import CODE, Document
from rnn7.data.readers import (
    cmudict,
    columns,
    corpora,
    fields,
    parallel,
    records,
    subtitles,
    table,
    transcript,
    whatsapp,
)
from rnn7.data.readers.messages import Conversation, turns
from rnn7.data.reading import Reading
from rnn7.data.records import choice, formats, header, named, separators, splitting
from rnn7.data.records.delimited import DELIMITERS, HEAD
from rnn7.data.records.formats import JSON_START, PARSERS
from rnn7.data.tokenizers import IS_UNSPACED
from rnn7.system.errors import BadInput

Reader = Callable[[Document, Reading], Iterator[Conversation]]

READERS: dict[str, Reader] = {
    "table": table.read,
    "turns": table.read,
    "transcript": transcript.read,
    "speakers": transcript.read_speakers,
    "whatsapp": whatsapp.read,
    "subtitles": subtitles.read,
    "dailydialog": corpora.read_dailydialog,
    "cmudict": cmudict.read,
}
FORMATS = (*READERS, *PARSERS, "parallel", "cornell")
BY_SUFFIX = formats.BY_SUFFIX | dict.fromkeys((".srt", ".vtt"), "subtitles")
TIME_AFTER_NAME = re.compile(r"(?<=\w) ?[(\[][\d:.]+[)\]](?=:)")
SEVERAL_FIELDS = "several fields a line"
CONVOKIT = "utterances.jsonl"
FEWEST_ITEMS, SURE_ITEMS = 5, 50  # of a list: for a note, and for a refusal


class Sign(NamedTuple):
    """What speaks against a turn a line, if such a share of the lines begins with the pattern."""

    name: str
    share: float
    pattern: str


SURE_SIGNS = [
    Sign("times", 0.25, r"[\[(]?(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d)"),
    Sign(
        "times", 0.25, r"[^.?!]{1,40}[\[(,—-] ?[\w/,. ]{0,20}\b\d\d?:\d\d[\w :]{0,6}([\])]:?.*)?$"
    ),
    Sign("times", 0.25, r"[^:]{0,30}\b\d\d?:\d\d[^:]{0,40}: "),
    Sign("tags or markup", 0.25, r"<[^\s<>]+>|</?\w+[ >]|<[?!]|\{\d+\}|\[Script Info|Dialogue: \d"),
    Sign("JSON, or the like", 0.25, r"""\{\s*["']|\[\s*["'{]|["']\w+["']\s*:"""),
    Sign(SEVERAL_FIELDS, 0.5, r".*(\+\+\+\$|\|\|\||\[SEP\]|</s>|<EOS>|__eot__| => )"),
]
SIGNS = [  # these count only in more than a few lines
    Sign("names or marks on lines of their own", 0.25, r"[A-Z][A-Z .'-]{2,25}(\(.*\))?$|[EM]( |$)"),
    Sign("names or list marks", 0.25, r"\[[^\[\]]{1,25}\] \S|- - "),
    Sign("names with no colon after them", 0.6, r"[\w .]{1,25}( [-–—]|>+) \S"),
    Sign("wrapped prose, which is for --task lm", 0.6, r".{55,85}[a-z,]$"),
]


def conversations(documents: Sequence[Document], reading: Reading) -> Iterator[Conversation]:
    names = {document.name.name: document for document in documents}
    automatic = reading.format == "auto"
    if reading.format == "cornell" or (automatic and names.keys() & corpora.CORNELL_FILES):
        _keep(documents, corpora.CORNELL_FILES, reading)
        yield from corpora.read_cornell(names, reading)
        return
    if automatic and CONVOKIT in names:
        documents = _keep(documents, [CONVOKIT], reading)
    if automatic or reading.format == "parallel":
        outright = reading.languages or not automatic
        plain = [each for each in documents if outright or not _is_structured(each, reading)]
        pairs, rest = parallel.matched(plain, reading, partial(_is_bare, reading=reading))
        if outright and not pairs:
            raise BadInput(
                f"{documents[0].path}: no two files are named alike but for src and tgt; "
                "give the words that differ with --languages"
            )
        for sources, targets in pairs:
            yield from parallel.read(sources, targets, reading)
        paired = {each.path for each in plain} - {each.path for each in rest}
        documents = [each for each in documents if each.path not in paired]
        if outright:
            reading.report.unused_files |= {
                each.path: "not one of a parallel pair" for each in documents
            }
            return
    for document in documents:
        found = _read(
            document, format_of(document, reading) if automatic else reading.format, reading
        )
        if first := next(found, None):
            yield from itertools.chain([first], found)
        else:
            reading.report.unused_files[document.path] = "no conversations"


def _is_structured(document: Document, reading: Reading) -> bool:
    """Such a file has both sides of its pairs, so it is no half of a parallel text."""
    if document.format or document.split or document.name.suffix in BY_SUFFIX:
        return True
    if evident_format(document, reading) in ("whatsapp", "subtitles"):
        return True
    lines = _head(reading.start(document))
    return bool(lines) and all(map(_has_cells, lines))


def _is_bare(document: Document, reading: Reading) -> bool:
    """Whether nothing in the file itself speaks against a turn a line."""
    try:
        return format_of(document, reading) == "transcript"
    except (BadInput, OSError):
        return False


def _keep(documents: Sequence[Document], names: Sequence[str], reading: Reading) -> list[Document]:
    """For a corpus that comes with files of other matter."""
    others = (each.path for each in documents if each.name.name not in names)
    reading.report.unused_files |= dict.fromkeys(others, "not the corpus's conversations")
    return [each for each in documents if each.name.name in names]


def _read(document: Document, name: str, reading: Reading) -> Iterator[Conversation]:
    if name in PARSERS:
        return _from_values(document, name, reading)
    return READERS[name](document, reading)


def _from_values(document: Document, name: str, reading: Reading) -> Iterator[Conversation]:
    """A layout knows of histories and weights. Where it finds nothing, --columns are paths."""

    def by_layout(its: Reading) -> Iterator[Conversation]:
        values = splitting.own_values(document, name, its)
        return records.conversations(values, document, its, PARSERS[name][0])

    if not reading.columns or any(by_layout(reading.afresh())):
        yield from by_layout(reading)
        return
    with suppress(choice.UnknownColumns):  # it may be a side file of the one that is meant
        for found in named.records_of(document, name, reading):
            chosen = choice.choose(found, table.FIELDS, reading)
            for origin, _, sides in choice.select(found, chosen):
                texts = (dict.fromkeys(map(fields.text_of, choice.texts_of(it))) for it in sides)
                yield from (turns(pair, origin) for pair in itertools.product(*texts))


def refusal_of_keys(documents: Sequence[Document], reading: Reading) -> BadInput | None:
    """For records in which no conversation was found: lists their keys."""
    for document in documents:
        if (name := formats.evident_format(document, reading)) in PARSERS:
            for found in named.records_of(document, name, reading.afresh()):
                views = [found.columns(), found.columns(by_entries=True)]
                is_lookup = all(len(each.path) == 1 for each in views[0])
                hint = "no prompt with a reply"
                refusal = choice.refusal(found, views[is_lookup:], table.FIELDS, reading, hint)
                return BadInput(f"{refusal}. For running text, use --task lm")
    return None


def evident_format(document: Document, reading: Reading) -> str | None:
    """The format, where the name or the content leaves no doubt of it."""
    if name := document.format or BY_SUFFIX.get(document.name.suffix):
        return name
    start = reading.start(document)
    lines = _head(start)
    if JSON_START.match(start):
        return "json"
    if cmudict.is_dictionary(lines):
        return "cmudict"
    if any(map(subtitles.TIMING.search, lines[:10])):
        return "subtitles"
    stamps = [stamp for stamp in map(whatsapp.stamp_of, lines) if stamp]
    spoken = any(whatsapp.SPEAKER.fullmatch(stamp["rest"]) for stamp in stamps)
    if spoken and (whatsapp.stamp_of(lines[0]) or 2 * len(stamps) > len(lines)):
        return "whatsapp"
    return None


def format_of(document: Document, reading: Reading) -> str:
    if name := evident_format(document, reading):
        return name
    lines = _head(reading.start(document))
    if any(corpora.END_OF_TURN in line for line in lines) and not reading.columns:
        return "table" if any(table.END_OF_TURN in line for line in lines) else "dailydialog"
    lines = [line for line in lines if not transcript.SEPARATOR.fullmatch(line)]
    if reading.columns or not lines:
        return "table" if lines else "transcript"
    if document.name.suffix in CODE:
        raise _doubt(document, "code or markup, which is for --task lm", lines[0])
    if _is_numbered(lines):
        raise _doubt(document, "numbers at the start of its lines", lines[0])
    if (
        2 * sum(map(_has_cells, lines)) >= len(lines)
        or _has_header(lines)
        or separators.by_keys(lines)
    ):
        return "table"
    lines = [line for line in lines if not transcript.DIRECTION.fullmatch(line)] or lines
    lines = [TIME_AFTER_NAME.sub("", line) for line in lines]
    names = transcript.names_in(lines)
    recurring = sum(count for count in names.values() if count > 1)
    opens = any(map(transcript.speaker_of, lines[:3]))
    for sign in SURE_SIGNS + (SIGNS if len(lines) > 5 and not recurring else []):
        found = [line for line in lines if re.match(sign.pattern, line[:1000])]
        if len(found) >= sign.share * len(lines):
            raise _doubt(document, sign.name, found[0])
    headings = transcript.names_in([line for line in lines if line.endswith(":")]).total()
    if len(names) > 1 and (
        names.total() >= 0.9 * len(lines)
        or (opens and (recurring >= max(3, 0.6 * names.total()) or 3 * headings >= len(lines)))
    ):
        return "speakers"
    if names.total() >= 0.5 * len(lines) > 1 or recurring >= max(3, 0.1 * len(lines)):
        example = next(filter(transcript.speaker_of, lines))
        raise _doubt(document, "names on only some lines (try --format speakers)", example)
    _check_list(document, reading)
    return "transcript"


def _check_list(document: Document, reading: Reading) -> None:
    """A list of names has short lines, none of which ends a sentence or a conversation."""
    lines = [line.strip() for line in reading.start(document).strip().split("\n")]
    short = (it for it in lines if len(it.split()) <= 3 and len(IS_UNSPACED.findall(it)) <= 5)
    items = {each for each in short if len(each) < 40 and each[-1:].isalnum()}
    if len(lines) < FEWEST_ITEMS or "" in lines or len(items) < 0.9 * len(set(lines)):
        return
    problem = f"{document.path}: seems to be a list, and not a dialog; use --task lines"
    if len(items) >= SURE_ITEMS:
        raise BadInput(f"{problem} or, if each line answers the one above, add --format transcript")
    reading.report.warn(problem)


def _doubt(document: Document, seen: str, line: str) -> BadInput:
    advice = "Save it in one of those in docs/data.md"
    if seen == SEVERAL_FIELDS:
        advice = "Name the prompt and then the reply, as in --columns 1,2"
    return BadInput(
        f"{document.path}: is in no format that rnn7 knows. It has {seen}, as in {line!r:.70}.\n"
        f"{advice} or, if each line is a turn just as it is written, add --format transcript"
    )


def _head(start: str) -> list[str]:
    return list(itertools.islice(filter(None, map(str.strip, start.split("\n"))), HEAD))


def _is_numbered(lines: Sequence[str]) -> bool:
    found = (re.match(r"(\d{1,9})[.):]? +\S", line) for line in lines)
    numbers = [int(each[1]) for each in found if each]
    counting = sum(second in (first + 1, 1) for first, second in itertools.pairwise(numbers))
    return counting >= max(0.6 * (len(lines) - 1), 1)


def _has_cells(line: str) -> bool:
    """A tab after `Ann:` only sets off a speaker's name."""
    return "\t" in line and not re.match(r"[\w .]{1,30}:\t", line)


def _has_header(lines: Sequence[str]) -> bool:
    rows = [lines[0].split(delimiter) for delimiter in DELIMITERS]
    of_pairs = (header.has_names(it, Reading()) and columns.find(it, Reading()) for it in rows)
    return any(of_pairs) or any(fields.is_sure(fields.fields_of(tuple(each))) for each in rows)
