"""Plain-text dialogs: one turn on each line, or lines that begin with their speaker's name."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import regex

from rnn7.data.files import Document, compose
from rnn7.data.readers.messages import (
    ASSISTANT_NAMES,
    NOTICE,
    RESPONDER_NAMES,
    ROLE_NAMES,
    USER_NAMES,
    Conversation,
    Message,
    assign_roles,
    conversation_of,
)
from rnn7.data.reading import Reading, at
from rnn7.system.console import listed

SEPARATOR = re.compile(  # a line between two conversations
    r"([-=*_#~+—–])(?: ?\1){2,}(?:.{1,60}\1{3})?"
    r"|%%?"
    r"|#* ?(?:conversation|dialog(?:ue)?|chat) ?#?\d+(?::.*)?"
    r"|[<\[][|/ ]*(?:(?:start|end|new)[ _]?(?:of)?[ _]?(?:conversation|dialog(?:ue)?|chat|text)?"
    r"|eos|eod)[| \d]*[>\]]"
    r"|[\[(]?scene(?::| \d| (?-i:[IVX]+)\b).*",
    re.IGNORECASE,
)
NAMED_LINE = regex.compile(  # unlike `re`, this library counts accents and vowel signs in \w
    r"(?:#+ |[-*>] )?[*\[]{0,2}(?P<name>#?\w[\w.'’#&-]*(?: [\w.'’#&-]+){0,3})"
    r"(?: ?[(\[][^()]{1,60}[)\]])?"
    r"[*\]]{0,2} ?(?::(?:\*\*)?(?![\d/\\:)(-])|：)\s*(?P<text>.*)"
)
STAGE_DIRECTION = re.compile(r"\[.*\]|\([^()]*\)")
HEADING = re.compile(
    r".*\d|(note|tip|hint|warning|caution|important|example|summary|source|reference|reason"
    r"|explanation|result|input|output|title|subject|p\.?s\.?)s?",
    re.IGNORECASE,
)
JOB_TITLE = re.compile(
    r"(.* )?(user|customer|agent|bot|admin|moderator|supervisor|manager|staff|expert|guest) ?\d*",
    re.IGNORECASE,
)
MAX_NAME_LENGTH = 30
MAX_LINES_PER_THIRD_SPEAKER = 50  # a third speaker has at least one in so many named lines


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    """Reads each line as a turn. With `--format transcript`, even a line of `===` is one."""
    reading.report.found(document, "a transcript, one turn a line (if it is prose, use --task lm)")

    def is_turn(numbered_line: tuple[int, str]) -> bool:
        text = numbered_line[1].strip()
        return bool(text) and (reading.format == "transcript" or not SEPARATOR.fullmatch(text))

    for are_turns, lines in itertools.groupby(reading.lines(document), is_turn):
        if are_turns:
            numbers, texts = zip(*lines, strict=True)
            yield conversation_of(texts, at(document, numbers[0]))


def match_speaker(line: str) -> regex.Match[str] | None:
    """Matches a line such as `Ann: Hello`, with the groups `name` and `text`."""
    match = NAMED_LINE.fullmatch(compose(line))
    if match and len(match["name"]) <= MAX_NAME_LENGTH and not match["name"].isdecimal():
        return match
    return None


def count_names(lines: Iterable[str]) -> Counter[str]:
    return Counter(match["name"] for match in map(match_speaker, lines) if match)


def read_speakers(document: Document, reading: Reading) -> Iterator[Conversation]:
    """Reads lines that begin with a name. A line without one continues the previous message."""
    reading.report.found(document, "a transcript with speakers' names")
    sample = [line.strip() for line in reading.start(document).split("\n")]
    blank_lines_separate = _blank_lines_separate_conversations(sample)
    # Between a user and an assistant, a line such as `Step 1: ...` does not name a speaker.
    has_roles = _is_user_and_assistant(count_names(sample))
    all_lines = (line for _, line in reading.lines(document))
    third_speakers = _third_speakers(all_lines) if has_roles else set()

    def is_speaker(name: str) -> bool:
        return not has_roles or _is_role(name) or name in third_speakers

    entries: list[tuple[str | None, list[str]]] = []  # each message's speaker and lines
    current_lines: list[str] | None = None
    first_number = 1
    ignored_names = Counter[str]()
    for number, line in reading.lines(document):
        line = line.strip()
        if SEPARATOR.fullmatch(line) or (not line and blank_lines_separate):
            yield _conversation(entries, at(document, first_number))
            entries = []
            current_lines = None
            first_number = number + 1
        elif STAGE_DIRECTION.fullmatch(line):
            entries.append((None, [line]))
        elif (match := match_speaker(line)) and is_speaker(match["name"]):
            current_lines = [match["text"]]
            entries.append((match["name"], current_lines))
        elif current_lines is not None:
            current_lines.append(line)
            if match and match["text"] and not HEADING.fullmatch(match["name"]):
                ignored_names[match["name"]] += 1
        elif line:
            reading.report.skip("a line with no speaker", at(document, number), line)
    if ignored_names:
        names = listed(f"'{name}:'" for name, _ in ignored_names.most_common())
        reading.report.warn(
            f"{document.path}: lines with {names} are read as part of the message above"
        )
    yield _conversation(entries, at(document, first_number))


def _conversation(entries: list[tuple[str | None, list[str]]], origin: str) -> Conversation:
    messages = [
        Message(" ".join(lines), speaker, role=None if speaker else NOTICE)
        for speaker, lines in entries
    ]
    return Conversation(assign_roles(messages), origin)


def _blank_lines_separate_conversations(lines: Sequence[str]) -> bool:
    """Returns False if most of the blank lines separate single messages."""
    blocks = (block for has_text, block in itertools.groupby(lines, bool) if has_text)
    message_counts = [count_names(block).total() for block in blocks]
    return sum(count > 1 for count in message_counts) >= message_counts.count(1)


def _third_speakers(lines: Iterable[str]) -> set[str]:
    """Finds the names, besides a user's and an assistant's, that are speakers and not headings.

    Such a name is a job title, or comes between two messages of one speaker, or is often the only
    other name between two roles.
    """
    matches = (match for line in lines if (match := match_speaker(line.strip())))
    names = [match["name"] for match in matches if match["text"] or _is_role(match["name"])]
    runs = [list(run) for _, run in itertools.groupby(names, _is_role)]
    speakers = set(filter(JOB_TITLE.fullmatch, names))
    solo_runs = Counter[str]()
    for index in range(1, len(runs)):
        name = runs[index][0]
        if set(runs[index]) == {name} and not HEADING.fullmatch(name):
            solo_runs[name] += 1
            if index + 1 < len(runs) and runs[index - 1][-1] == runs[index + 1][0]:
                speakers.add(name)
    min_runs = max(2, len(names) / MAX_LINES_PER_THIRD_SPEAKER)
    return speakers | {name for name, count in solo_runs.items() if count >= min_runs}


def _is_role(name: str) -> bool:
    return name.lower() in ROLE_NAMES


def _is_user_and_assistant(name_counts: Counter[str]) -> bool:
    commonest = {name.lower() for name, _ in name_counts.most_common(2)}
    return bool(commonest & USER_NAMES and commonest & (ASSISTANT_NAMES | RESPONDER_NAMES))
