"""Picks each dialog file's reader: by --format, else by its name, else by its first lines."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from rnn7.data.files import CODE, Document, quoted
from rnn7.data.readers import (
    cleaning,
    corpora,
    message_records,
    pair_columns,
    parallel,
    records,
    subtitles,
    table,
    transcript,
    whatsapp,
)
from rnn7.data.readers.messages import Conversation, conversation_of
from rnn7.data.reading import Reading
from rnn7.data.records import choice, formats, header, named, separators
from rnn7.data.records.delimited import DELIMITERS, HEAD
from rnn7.data.records.formats import JSON_START, PARSERS
from rnn7.data.tokenizers import IS_UNSPACED
from rnn7.system.errors import BadInput

READERS: dict[str, Callable[[Document, Reading], Iterator[Conversation]]] = {
    "table": table.read,
    "turns": table.read,
    "transcript": transcript.read,
    "speakers": transcript.read_speakers,
    "whatsapp": whatsapp.read,
    "subtitles": subtitles.read,
    "dailydialog": corpora.read_dailydialog,
    "cmudict": corpora.read_cmudict,
}
FORMATS = (*READERS, *PARSERS, "parallel", "cornell")
FORMAT_BY_SUFFIX = formats.BY_SUFFIX | {".srt": "subtitles", ".vtt": "subtitles"}
CONVOKIT_FILE = "utterances.jsonl"
TIME_AFTER_NAME = re.compile(r"(?<=\w) ?[(\[][\d:.]+[)\]](?=:)")
LINES_TO_FIRST_CUE = 10
MAX_CHECKED_LENGTH = 1000  # the characters of a line in which a symptom is looked for
MIN_RECURRING_NAMES = 3  # lines

MIN_ITEMS_TO_WARN = 5
MIN_ITEMS_TO_REFUSE = 50
MAX_ITEM_WORDS = 3
MAX_ITEM_IDEOGRAPHS = 5
ITEM_LENGTH_LIMIT = 40
NEARLY_ALL = 0.9
MAJORITY = 0.6

USE_A_KNOWN_FORMAT = "Save it in one of those in docs/data.md"


class Symptom(NamedTuple):
    """A pattern which shows that a file's lines are not plain turns, if enough begin with it."""

    description: str
    min_share: float
    pattern: str
    advice: str = USE_A_KNOWN_FORMAT


STRONG_SYMPTOMS = [
    Symptom("times", 0.25, r"[\[(]?(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d)"),
    Symptom(
        "times", 0.25, r"[^.?!]{1,40}[\[(,—-] ?[\w/,. ]{0,20}\b\d\d?:\d\d[\w :]{0,6}([\])]:?.*)?$"
    ),
    Symptom("times", 0.25, r"[^:]{0,30}\b\d\d?:\d\d[^:]{0,40}: "),
    Symptom(
        "tags or markup", 0.25, r"<[^\s<>]+>|</?\w+[ >]|<[?!]|\{\d+\}|\[Script Info|Dialogue: \d"
    ),
    Symptom("JSON, or the like", 0.25, r"""\{\s*["']|\[\s*["'{]|["']\w+["']\s*:"""),
    Symptom(
        "several fields a line",
        0.5,
        r".*(\+\+\+\$|\|\|\||\[SEP\]|</s>|<EOS>|__eot__| => )",
        "Name the prompt and then the reply, as in --columns 1,2",
    ),
]
MIN_LINES_FOR_WEAK_SYMPTOMS = 6
WEAK_SYMPTOMS = [
    Symptom(
        "names or marks on lines of their own", 0.25, r"[A-Z][A-Z .'-]{2,25}(\(.*\))?$|[EM]( |$)"
    ),
    Symptom("names or list marks", 0.25, r"\[[^\[\]]{1,25}\] \S|- - "),
    Symptom("names with no colon after them", 0.6, r"[\w .]{1,25}( [-–—]|>+) \S"),
    Symptom("wrapped prose, which is for --task lm", 0.6, r".{55,85}[a-z,]$"),
]


def conversations(documents: Sequence[Document], reading: Reading) -> Iterator[Conversation]:
    """Yields the conversations of all the files, and reports the files that have none."""
    for file_conversations in _conversations_by_file(documents, reading):
        yield from cleaning.without_fixed_endings(file_conversations, reading)


def _conversations_by_file(
    documents: Sequence[Document], reading: Reading
) -> Iterator[Iterator[Conversation]]:
    by_name = {document.name.name: document for document in documents}
    is_auto = reading.format == "auto"
    if reading.format == "cornell" or (is_auto and by_name.keys() & corpora.CORNELL_FILES):
        _corpus_files(documents, corpora.CORNELL_FILES, reading)
        yield corpora.read_cornell(by_name, reading)
        return
    if is_auto and CONVOKIT_FILE in by_name:
        documents = _corpus_files(documents, [CONVOKIT_FILE], reading)
    if is_auto or reading.format == "parallel":
        only_parallel = bool(reading.languages) or not is_auto
        candidates = [
            document
            for document in documents
            if only_parallel or not _is_self_contained(document, reading)
        ]
        is_plain = partial(_is_plain_transcript, reading=reading)
        pairs, unpaired = parallel.match_files(candidates, reading, is_plain)
        if only_parallel and not pairs:
            raise BadInput(
                f"{documents[0].path}: no two files are named alike but for src and tgt; "
                "give the words that differ with --languages"
            )
        for sources, targets in pairs:
            yield parallel.read(sources, targets, reading)
        paired = {file.path for file in candidates} - {file.path for file in unpaired}
        documents = [document for document in documents if document.path not in paired]
        if only_parallel:
            for document in documents:
                reading.report.unused_files[document.path] = "not one of a parallel pair"
            return
    for document in documents:
        yield _read_file(document, reading)


def _corpus_files(
    documents: Sequence[Document], names: Sequence[str], reading: Reading
) -> list[Document]:
    """Returns the files with these names, and reports the corpus's other files as unused."""
    for document in documents:
        if document.name.name not in names:
            reading.report.unused_files[document.path] = "not the corpus's conversations"
    return [document for document in documents if document.name.name in names]


def _is_self_contained(document: Document, reading: Reading) -> bool:
    """Tells whether a file holds both prompts and replies, and so is not half of parallel text."""
    if document.format or document.split or document.name.suffix in FORMAT_BY_SUFFIX:
        return True
    if evident_format(document, reading) in ("whatsapp", "subtitles"):
        return True
    lines = _first_lines(reading.start(document))
    return bool(lines) and all(map(_is_tab_separated, lines))


def _is_plain_transcript(document: Document, reading: Reading) -> bool:
    try:
        return _detect_format(document, reading) == "transcript"
    except (BadInput, OSError):
        return False


def _read_file(document: Document, reading: Reading) -> Iterator[Conversation]:
    name = _detect_format(document, reading) if reading.format == "auto" else reading.format
    read = partial(_read_structured, name) if name in PARSERS else READERS[name]
    is_empty = True
    for conversation in read(document, reading):
        is_empty = False
        yield conversation
    if is_empty:
        reading.report.unused_files.setdefault(document.path, "no conversations")


def _read_structured(name: str, document: Document, reading: Reading) -> Iterator[Conversation]:
    """Reads JSON or the like by its layout. If that finds nothing, --columns holds key paths.

    The layouts come first because they understand histories and weights.
    """
    if not reading.columns or any(records.read(document, name, reading.with_new_report())):
        yield from records.read(document, name, reading)
        return
    with suppress(choice.UnknownColumns):  # --columns may be meant for another of the files
        for file_records in named.records_of(document, name, reading):
            chosen = choice.choose(file_records, table.FIELDS, reading)
            for origin, _, sides in choice.select(file_records, chosen):
                prompts, replies = (
                    dict.fromkeys(map(message_records.text_of, choice.texts_of(values)))
                    for values in sides
                )
                for pair in itertools.product(prompts, replies):
                    yield conversation_of(pair, origin)


def unknown_keys_error(documents: Sequence[Document], reading: Reading) -> BadInput | None:
    """Makes an error that lists the keys of records in which no conversation was found."""
    for document in documents:
        name = formats.evident_format(document, reading)
        if name in PARSERS:
            for file_records in named.records_of(document, name, reading.with_new_report()):
                by_keys, by_entries = file_records.views()
                is_flat = all(len(column.path) == 1 for column in by_keys)
                views = [by_entries] if is_flat else [by_keys, by_entries]
                hint = "no prompt with a reply"
                refusal = choice.refusal(file_records, table.FIELDS, reading, hint, views)
                return BadInput(f"{refusal}. For running text, use --task lm")
    return None


def evident_format(document: Document, reading: Reading) -> str | None:
    """Returns the file's format if its name or its content leaves no doubt."""
    if name := document.format or FORMAT_BY_SUFFIX.get(document.name.suffix):
        return name
    start = reading.start(document)
    lines = _first_lines(start)
    if JSON_START.match(start):
        return "json"
    if corpora.is_cmudict(lines):
        return "cmudict"
    if any(map(subtitles.TIMING.search, lines[:LINES_TO_FIRST_CUE])):
        return "subtitles"
    return "whatsapp" if whatsapp.is_export(lines) else None


def _detect_format(document: Document, reading: Reading) -> str:
    """Returns the file's format, or refuses a file that fits none."""
    if name := evident_format(document, reading):
        return name
    lines = _first_lines(reading.start(document))
    if any(corpora.DAILYDIALOG_TURN_END in line for line in lines) and not reading.columns:
        return "table" if any(table.UBUNTU_TURN_END in line for line in lines) else "dailydialog"
    lines = [line for line in lines if not transcript.SEPARATOR.fullmatch(line)]
    if not lines:
        return "transcript"
    if reading.columns:
        return "table"
    if document.name.suffix in CODE:
        raise _unknown_format(document, "code or markup, which is for --task lm", lines[0])
    if _is_numbered(lines):
        raise _unknown_format(document, "numbers at the start of its lines", lines[0])
    is_tab_separated = sum(map(_is_tab_separated, lines)) >= len(lines) / 2
    if is_tab_separated or _is_header(lines[0]) or separators.by_keys(lines):
        return "table"
    if _has_speakers(document, lines):
        return "speakers"
    _check_not_a_list(document, reading)
    return "transcript"


def _has_speakers(document: Document, lines: list[str]) -> bool:
    """Tells whether lines begin with names. Refuses those that are neither that nor plain turns."""
    lines = [line for line in lines if not transcript.STAGE_DIRECTION.fullmatch(line)] or lines
    lines = [TIME_AFTER_NAME.sub("", line) for line in lines]
    names = transcript.count_names(lines)
    named_lines = names.total()
    recurring = sum(count for count in names.values() if count > 1)
    symptoms = STRONG_SYMPTOMS
    if len(lines) >= MIN_LINES_FOR_WEAK_SYMPTOMS and not recurring:
        symptoms = STRONG_SYMPTOMS + WEAK_SYMPTOMS
    for symptom in symptoms:
        matches = [line for line in lines if re.match(symptom.pattern, line[:MAX_CHECKED_LENGTH])]
        if len(matches) >= symptom.min_share * len(lines):
            raise _unknown_format(document, symptom.description, matches[0], symptom.advice)

    starts_with_a_name = any(map(transcript.match_speaker, lines[:3]))
    most_names_recur = recurring >= max(MIN_RECURRING_NAMES, MAJORITY * named_lines)
    names_on_own_lines = transcript.count_names(line for line in lines if line.endswith(":"))
    is_script = most_names_recur or names_on_own_lines.total() >= len(lines) / 3
    nearly_all_are_named = named_lines >= NEARLY_ALL * len(lines)
    if len(names) > 1 and (nearly_all_are_named or (starts_with_a_name and is_script)):
        return True
    half_are_named = len(lines) > 2 and named_lines >= len(lines) / 2
    some_names_recur = recurring >= max(MIN_RECURRING_NAMES, 0.1 * len(lines))
    if half_are_named or some_names_recur:
        example = next(filter(transcript.match_speaker, lines))
        raise _unknown_format(document, "names on only some lines (try --format speakers)", example)
    return False


def _check_not_a_list(document: Document, reading: Reading) -> None:
    """Warns of, or refuses, a file of short lines with no final punctuation and no blank line."""
    lines = [line.strip() for line in reading.start(document).strip().split("\n")]
    items = set(filter(_is_list_item, lines))
    if len(lines) < MIN_ITEMS_TO_WARN or "" in lines or len(items) < NEARLY_ALL * len(set(lines)):
        return
    problem = f"{document.path}: seems to be a list, and not a dialog; use --task lines"
    if len(items) >= MIN_ITEMS_TO_REFUSE:
        raise BadInput(f"{problem} or, if each line answers the one above, add --format transcript")
    reading.report.warn(problem)


def _is_list_item(line: str) -> bool:
    return (
        len(line) < ITEM_LENGTH_LIMIT
        and len(line.split()) <= MAX_ITEM_WORDS
        and len(IS_UNSPACED.findall(line)) <= MAX_ITEM_IDEOGRAPHS
        and line[-1:].isalnum()
    )


def _unknown_format(
    document: Document, symptom: str, line: str, advice: str = USE_A_KNOWN_FORMAT
) -> BadInput:
    return BadInput(
        f"{document.path}: is in no format that rnn7 knows. It has {symptom}, as in "
        f"{quoted(line, 70)}.\n{advice} or, if each line is a turn just as it is written, add "
        "--format transcript"
    )


def _first_lines(start: str) -> list[str]:
    lines = (line.strip() for line in start.split("\n") if line.strip())
    return list(itertools.islice(lines, HEAD))


def _is_numbered(lines: Sequence[str]) -> bool:
    """Tells whether most lines begin with a number that counts up, or starts again at 1."""
    matches = (re.match(r"(\d{1,9})[.):]? +\S", line) for line in lines)
    numbers = [int(match[1]) for match in matches if match]
    in_sequence = sum(second in (first + 1, 1) for first, second in itertools.pairwise(numbers))
    return in_sequence >= max(MAJORITY * (len(lines) - 1), 1)


def _is_tab_separated(line: str) -> bool:
    """Tells whether a line has a tab, unless it follows a speaker's name such as `Ann:`."""
    return "\t" in line and not re.match(r"[\w .]{1,30}:\t", line)


def _is_header(line: str) -> bool:
    """Tells whether some delimiter splits the line into the column names of pairs or of turns."""
    for delimiter in DELIMITERS:
        names = line.split(delimiter)
        if header.has_names(names, Reading()) and pair_columns.by_usual_names(names):
            return True
        if message_records.keys_of(tuple(names)).imply_conversation():
            return True
    return False
