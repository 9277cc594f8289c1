"""Public corpora with formats of their own: Cornell Movie-Dialogs, DailyDialog and CMUdict."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rnn7.data.files import Document
from rnn7.data.readers.messages import MISSING, NO_PARENT, Conversation, Message, conversation_of
from rnn7.data.reading import Reading, at
from rnn7.system.errors import BadInput

CORNELL_FILES = "movie_lines.txt", "movie_conversations.txt"
CORNELL_DELIMITER = " +++$+++"
CORNELL_TAGS = re.compile(r"</?(?:[ubi]|html|pre)>", re.IGNORECASE)

DAILYDIALOG_TURN_END = "__eou__"

CMUDICT_ENTRY = re.compile(
    r"(?P<word>\S+?)(?:\(\d+\))?(?P<phonemes>(?:\s+[A-Z]{1,2}[012]?)+)\s*(?:#.*)?"
)
CMUDICT_COMMENT = ";;;"
STRESS = re.compile("[012]")
MAX_ENTRY_LENGTH = 200  # the characters of a line that detection looks at
MIN_ENTRY_SHARE = 0.9


def read_cornell(by_name: Mapping[str, Document], reading: Reading) -> Iterator[Conversation]:
    """Joins the file of utterances with the file that lists each conversation's utterance ids."""
    if not by_name.keys() >= set(CORNELL_FILES):
        path = next(iter(by_name.values())).path
        raise BadInput(f"{path}: give the folder or zip that holds {' and '.join(CORNELL_FILES)}")
    lines_file, conversations_file = (by_name[name] for name in CORNELL_FILES)
    encoding = reading.encoding or _cornell_encoding(lines_file)
    utterances = _cornell_utterances(lines_file, encoding, reading)
    reading.report.found(lines_file, "Cornell Movie-Dialogs")
    for number, line in conversations_file.lines(encoding):
        origin = at(conversations_file, number)
        id_list = line.rpartition(CORNELL_DELIMITER)[2].strip()
        if id_list.endswith("]"):
            messages = []
            for line_id in re.findall(r"L\d+", id_list):
                if line_id in utterances:
                    speaker, _, text = utterances[line_id].partition("\n")
                    messages.append(Message(text, speaker))
                else:
                    reading.report.skip("dangling line id", origin, line_id)
                    messages.append(Message("", role=MISSING))
            yield Conversation(messages, origin, whole_turns=True)
        elif line.strip():
            reading.report.skip("cut-off row", origin, line)


def _cornell_utterances(document: Document, encoding: str, reading: Reading) -> dict[str, str]:
    """Maps each id to its speaker, a newline and its text, as one string takes the least memory."""
    utterances = {}
    for number, line in document.lines(encoding):
        cells = line.split(CORNELL_DELIMITER, 4)
        if len(cells) == 5:
            line_id, _speaker_id, _movie_id, speaker, text = cells
            if "<" in text or "&" in text:
                text = html.unescape(CORNELL_TAGS.sub("", text))
            utterances[line_id.strip()] = f"{speaker.strip()}\n{text}"
        elif line.strip():
            reading.report.skip("cut-off row", at(document, number), line)
    return utterances


def _cornell_encoding(document: Document) -> str:
    """Tries UTF-8 first: the corpus is cp1252, but a UTF-8 copy would decode as that, garbled."""
    try:
        for _ in document.pieces("utf-8"):
            pass
    except BadInput:
        return "cp1252"
    return "utf-8"


def read_dailydialog(document: Document, reading: Reading) -> Iterator[Conversation]:
    """Reads a conversation from each line. Labels may follow its last turn, after a tab."""
    reading.report.found(document, "DailyDialog")
    for number, line in reading.lines(document):
        *texts, rest = line.split(DAILYDIALOG_TURN_END)
        if unterminated := rest.partition("\t")[0].strip():
            texts.append(unterminated)
        if texts:
            yield conversation_of(texts, at(document, number))


def is_cmudict(lines: Sequence[str]) -> bool:
    """Judges by a file's first lines. Stress marks tell phonemes from other capital letters."""
    lines = [line for line in lines if not line.startswith(CMUDICT_COMMENT)]
    entries = (CMUDICT_ENTRY.fullmatch(line[:MAX_ENTRY_LENGTH]) for line in lines)
    stressed = sum(1 for entry in entries if entry and STRESS.search(entry["phonemes"]))
    return stressed > MIN_ENTRY_SHARE * len(lines)


def read_cmudict(document: Document, reading: Reading) -> Iterator[Conversation]:
    """Reads a word with all its pronunciations as one conversation, so they share a split.

    With --format cmudict, capitals and stress marks are dropped, as the usual benchmark does.
    """
    as_benchmark = reading.format == "cmudict"
    if as_benchmark:
        spelling = "in lower case and without stress"
    else:
        spelling = "with stress (--format cmudict drops it)"
    reading.report.found(document, f"a pronouncing dictionary, {spelling}")
    line_numbers: dict[str, dict[str, int]] = defaultdict(dict)  # by word and pronunciation
    for number, line in reading.lines(document):
        if entry := CMUDICT_ENTRY.fullmatch(line.strip()):
            word, phonemes = entry.group("word", "phonemes")
            if as_benchmark:
                word = word.lower()
                phonemes = STRESS.sub("", phonemes)
            pronunciation = " ".join(phonemes.split())
            if pronunciation in line_numbers[word]:
                reading.report.skip("repeated", at(document, number), line)
            else:
                line_numbers[word][pronunciation] = number
        elif line.strip() and not line.startswith(CMUDICT_COMMENT):
            reading.report.skip("not a word with its phonemes", at(document, number), line)
    for word, pronunciations in line_numbers.items():
        messages = [Message(word, id=word, parent=NO_PARENT)]
        messages += [Message(pronunciation, parent=word) for pronunciation in pronunciations]
        yield Conversation(messages, at(document, min(pronunciations.values())), whole_turns=True)
