"""From the first release's conversations to a corpus."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from data.corpus import Corpus
from data.dialog import dialog_corpus, hold_out
from data.files import Document
from data.settings import DataSettings
from data.sources import Sources, paths_of
from data.text import text_corpus
from data.turns import Layout, tidy
from data.vocabulary import Vocabulary
from released.formats import aligned, files
from released.formats.detection import conversations
from released.formats.reading import Conversation, Reading
from system.errors import BadInput

Talk = list[str | None]  # a conversation's tidied turns, with None where no pair spans


def read_talks(
    documents: Sequence[Document], reading: Reading, first_sentence: bool = False, most: int = 0
) -> list[Talk]:
    """The conversations that hold a pair, from the first `most` (0: all). Never none."""
    found = itertools.islice(conversations(documents, reading), most or None)
    talks = [talk for each in found if (talk := _usable(each, reading, first_sentence))]
    if reading.columns and not reading.report.columns_used:
        raise BadInput(f"--columns: {documents[0].path} has no columns or keys; leave it out")
    if not talks:
        problem = f"{documents[0].path}: no prompt with a reply; check the file, or use --task lm"
        raise BadInput("\n".join([problem, *reading.notes()]))
    return talks


def pairs_of(talk: Talk) -> Iterator[tuple[str, str]]:
    return ((prompt, reply) for prompt, reply in itertools.pairwise(talk) if prompt and reply)


def read(settings: DataSettings, known: Vocabulary | None, is_dialog: bool) -> Corpus:
    sources = _sources(settings)
    if not is_dialog:
        return text_corpus(sources, Reading(settings.encoding, format="text"), settings, known)
    reading = Reading(settings.encoding, settings.columns)
    train = read_talks(sources.train, reading, settings.first_sentence, settings.dataset)
    if settings.data == "demo":
        train = _distinct(train)
    talks = {"train": train}
    if not sources.valid:
        talks["train"], talks["valid"] = hold_out(train, settings.valid_fraction)
    for name, found in (("valid", sources.valid), ("test", sources.test)):
        if found:
            talks[name] = read_talks(found, reading, settings.first_sentence)
    layouts = {name: _layout(each) for name, each in talks.items() if each}
    return dialog_corpus(layouts, reading.notes(), reading.report.skipped, settings, known)


def local(path: Path) -> list[Document]:
    return files.documents(path) + aligned.companions(path)


def _sources(settings: DataSettings) -> Sources:
    def locate(name: str) -> list[Document]:
        return [each for path in paths_of(name) for each in local(path)]

    named = (("valid", settings.valid_data), ("test", settings.test_data))
    given = {role: locate(name) for role, name in named if name}
    held = {document.path for each in given.values() for document in each}
    everything = locate(settings.data)
    rest = [document for document in everything if document.path not in held]
    roles = files.by_role(rest or everything) | given
    return Sources(roles["train"], roles["valid"], roles["test"], roles["unused"])


def _layout(talks: list[Talk]) -> Layout:
    layout = Layout()
    for talk in talks:
        for before, turn in itertools.pairwise([None, *talk]):
            if turn:
                layout.turns.append(turn)
            if turn and before:
                layout.add_example(2)
    return layout


def _usable(conversation: Conversation, reading: Reading, first_sentence: bool) -> Talk:
    turns = [turn and tidy(turn, first_sentence) for turn in conversation.turns]
    if len(turns) < 2:
        reading.report.skip("a turn with no reply", conversation.origin, conversation.turns)
    elif "" in turns:
        for pair in itertools.pairwise(turns):
            if "" in pair:
                reading.report.skip("empty side", conversation.origin, pair)
    return [turn or None for turn in turns] if any(pairs_of(turns)) else []


def _distinct(talks: list[Talk]) -> list[Talk]:
    """Each pair once, where it first stands."""
    seen: set[tuple[str, str]] = set()
    kept = []
    for talk in talks:
        turns: Talk = []
        for pair in pairs_of(talk):
            if pair not in seen:
                seen.add(pair)
                turns += pair[1:] if turns[-1:] == [pair[0]] else (None, *pair)
        kept.append(turns)
    return list(filter(None, kept))
