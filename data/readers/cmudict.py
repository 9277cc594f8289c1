"""The CMU Pronouncing Dictionary: a word and its phonemes on each line."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rnn7.data.files import Document
from rnn7.data.readers.messages import NO_PARENT, Conversation, Message
from rnn7.data.reading import Reading, at

ENTRY = re.compile(r"(\S+?)(?:\(\d+\))?((?:\s+[A-Z]{1,2}[012]?)+)\s*(?:#.*)?")
LONGEST = 200  # characters of a line that are looked at
STRESS, COMMENT = re.compile("[012]"), ";;;"


def is_dictionary(lines: Sequence[str]) -> bool:
    """By a file's first lines. Marks of stress tell phonemes from other capitals."""
    entries = [ENTRY.fullmatch(line[:LONGEST]) for line in lines if not line.startswith(COMMENT)]
    stressed = sum(bool(each and STRESS.search(each[2])) for each in entries)
    return stressed > 0.9 * len(entries)


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    """A word is one conversation, with a reply for each variant, so no split parts them.

    With --format cmudict it is read as the benchmark is. One that was only detected stays whole.
    """
    plain = reading.format == "cmudict"
    how = "in lower case and without stress" if plain else "with stress (--format cmudict drops it)"
    reading.report.found(document, f"a pronouncing dictionary, {how}")
    variants: dict[str, dict[str, int]] = defaultdict(dict)  # with the lines that they are on
    for number, line in reading.lines(document):
        if entry := ENTRY.fullmatch(line.strip()):
            word = entry[1].lower() if plain else entry[1]
            phonemes = " ".join((STRESS.sub("", entry[2]) if plain else entry[2]).split())
            if variants[word].setdefault(phonemes, number) != number:
                reading.report.skip("repeated", at(document, number), line)
        elif line.strip() and not line.startswith(COMMENT):
            reading.report.skip("not a word with its phonemes", at(document, number), line)
    for word, found in variants.items():
        messages = [Message(word, id=word, parent=NO_PARENT)]
        messages += [Message(phonemes, parent=word) for phonemes in found]
        yield Conversation(messages, at(document, min(found.values())), in_turns=True)
