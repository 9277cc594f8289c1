"""Plain text: a turn a line, or lines that begin with their speaker's name."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import regex

from rnn7.data.files import Document, compose
from rnn7.data.readers import roles
from rnn7.data.readers.messages import NOTICE, Conversation, Message, turns
from rnn7.data.reading import Reading, at
from rnn7.system.console import listed

SEPARATOR = re.compile(
    r"([-=*_#~+—–])(?: ?\1){2,}(?:.{1,60}\1{3})?"
    r"|#* ?(?:conversation|dialog(?:ue)?|chat) ?#?\d+(?::.*)?"
    r"|[<\[][|/ ]*(?:(?:start|end|new)[ _]?(?:of)?[ _]?(?:conversation|dialog(?:ue)?|chat|text)?"
    r"|eos|eod)[| \d]*[>\]]"
    r"|[\[(]?scene(?::| \d| (?-i:[IVX]+)\b).*",
    re.IGNORECASE,
)
NAMED = regex.compile(  # its \w has the accents and vowel signs that re's lacks
    r"(?:#+ |[-*>] )?[*\[]{0,2}(?P<name>#?\w[\w.'’#&-]*(?: [\w.'’#&-]+){0,3})"
    r"(?: ?[(\[][^()]{1,60}[)\]])?"
    r"[*\]]{0,2} ?(?::(?:\*\*)?(?![\d/\\:)(-])|：)\s*(?P<text>.*)"
)
DIRECTION = re.compile(r"\[.*\]|\([^()]*\)")
MAX_NAME = 30
HEADING = re.compile(
    r".*\d|(note|tip|hint|warning|caution|important|example|summary|source|reference|reason"
    r"|explanation|result|input|output|title|subject|p\.?s\.?)s?",
    re.IGNORECASE,
)
PERSON = re.compile(
    r"(.* )?(user|customer|agent|bot|admin|moderator|supervisor|manager|staff|expert|guest) ?\d*",
    re.IGNORECASE,
)


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    """`--format transcript` takes even a line of `===` as written."""
    reading.report.found(document, "a transcript, one turn a line (if it is prose, use --task lm)")

    def is_turn(line: tuple[int, str]) -> bool:
        text = line[1].strip()
        return bool(text) and (reading.format == "transcript" or not SEPARATOR.fullmatch(text))

    for spoken, group in itertools.groupby(reading.lines(document), is_turn):
        if spoken:
            numbers, texts = zip(*group, strict=True)
            yield turns(texts, at(document, numbers[0]))


def speaker_of(line: str) -> regex.Match[str] | None:
    found = NAMED.fullmatch(compose(line))
    is_name = found and len(found["name"]) <= MAX_NAME and not found["name"].isdecimal()
    return found if is_name else None


def names_in(lines: Sequence[str]) -> Counter[str]:
    return Counter(found["name"] for found in map(speaker_of, lines) if found)


def read_speakers(document: Document, reading: Reading) -> Iterator[Conversation]:
    """A line with no name goes on with the message above it."""
    reading.report.found(document, "a transcript with speakers' names")
    head = [line.strip() for line in reading.start(document).split("\n")]
    blank_separates, only_roles = _blank_lines_separate(head), _has_roles(names_in(head))
    others = _third_speakers(line for _, line in reading.lines(document)) if only_roles else set()
    messages: list[tuple[str | None, list[str]]] = []
    first, spoken, unsure = 1, None, Counter[str]()

    def conversation() -> Conversation:
        found = [
            Message(" ".join(texts), name, None if name else NOTICE) for name, texts in messages
        ]
        return Conversation(roles.with_roles(found), at(document, first))

    for number, line in reading.lines(document):
        line = line.strip()
        if SEPARATOR.fullmatch(line) or (not line and blank_separates):
            yield conversation()
            messages, first, spoken = [], number + 1, None
        elif DIRECTION.fullmatch(line):
            messages.append((None, [line]))
        elif (found := speaker_of(line)) and (
            not only_roles or _has_role(found["name"]) or found["name"] in others
        ):
            messages.append((found["name"], spoken := [found["text"]]))
        elif spoken is not None:
            spoken.append(line)
            if found and found["text"] and not HEADING.fullmatch(found["name"]):
                unsure[found["name"]] += 1
        elif line:
            reading.report.skip("a line with no speaker", at(document, number), line)
    if unsure:
        names = listed(f"'{name}:'" for name, _ in unsure.most_common())
        reading.report.warn(
            f"{document.path}: lines with {names} are read as part of the message above"
        )
    yield conversation()


def _blank_lines_separate(lines: Sequence[str]) -> bool:
    """They part conversations, unless most of them part single messages."""
    blocks = (list(block) for filled, block in itertools.groupby(lines, bool) if filled)
    sizes = [names_in(block).total() for block in blocks]
    return sum(size > 1 for size in sizes) >= sizes.count(1)


def _third_speakers(lines: Iterable[str]) -> set[str]:
    """Beside a user and an assistant: the names that take turns, and head no part of a message.

    Such a name is a person's title, or parts two messages of one speaker, or often stands alone.
    """
    named = (found for line in lines if (found := speaker_of(line.strip())))
    names = [each["name"] for each in named if each["text"] or _has_role(each["name"])]
    runs = [list(run) for _, run in itertools.groupby(names, _has_role)]
    speakers, alone = set(filter(PERSON.fullmatch, names)), Counter[str]()
    for before, run, after in zip(runs, runs[1:], [*runs[2:], [""]], strict=False):
        if len(set(run)) == 1 and not HEADING.fullmatch(run[0]):
            alone[run[0]] += 1
            if before[-1] == after[0]:
                speakers.add(run[0])
    return speakers | {name for name, count in alone.items() if count >= max(2, len(names) / 50)}


def _has_role(name: str) -> bool:
    return name.lower() in roles.NAMES


def _has_roles(names: Counter[str]) -> bool:
    """Between a user and an assistant, a line such as `Step 1: ...` names no third speaker."""
    commonest = {name.lower() for name, _ in names.most_common(2)}
    return bool(commonest & roles.USERS and commonest & (roles.ASSISTANTS | roles.FACING_A_USER))
