"""Reads files of conversations as prompts and replies. A conversation stays within one split."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence

from rnn7.data.examples import examples
from rnn7.data.files import Document
from rnn7.data.holdout import RawData, random_split, read_splits
from rnn7.data.readers import exports
from rnn7.data.readers.detection import conversations, unknown_keys_error
from rnn7.data.readers.records import NO_KEYS
from rnn7.data.reading import Reading
from rnn7.data.settings import DataSettings
from rnn7.data.turns import Dialogs, Example, PackedTexts
from rnn7.system.errors import BadInput


def read_dialogs(settings: DataSettings) -> RawData:
    is_demo = settings.data == "demo"

    def read(documents: Sequence[Document], reading: Reading, split: str) -> PackedTexts:
        limit = settings.dataset if split == "train" else 0
        groups = read_conversations(documents, reading, settings.first_sentence, limit)
        if is_demo and split == "train":
            groups = _without_duplicates(groups, reading)
        return PackedTexts(map(_joined, groups))

    data = read_splits(settings, read, _hold_out, ("prompt", "reply"))
    if is_demo:  # The demo's flaws are not for the user to fix.
        data.notes.clear()
    for name, groups in data.examples.items():
        data.examples[name] = Dialogs(itertools.chain.from_iterable(map(_split, groups)))
    return data


def _joined(group: list[Example]) -> str:
    """Joins a conversation's examples to save memory. A tidy turn has no tab or line break."""
    return "\n".join(map("\t".join, group))


def _split(joined: str) -> list[Example]:
    return [tuple(line.split("\t")) for line in joined.split("\n")]


def _hold_out(groups: Sequence[str], fraction: float) -> tuple[PackedTexts, PackedTexts]:
    train, valid = random_split(range(len(groups)), fraction)
    return PackedTexts(groups[n] for n in train), PackedTexts(groups[n] for n in valid)


def read_conversations(
    documents: Sequence[Document], reading: Reading, first_sentence: bool, limit: int = 0
) -> Iterator[list[Example]]:
    """Yields the examples of each conversation, up to a `limit` of those, or refuses the files."""
    all_groups = examples(conversations(documents, reading), reading, first_sentence)
    has_examples = False
    for group in filter(None, itertools.islice(all_groups, limit or None)):
        has_examples = True
        yield group
    paths = [document.path for document in documents]
    path = paths[0] if len(paths) == 1 else os.path.commonpath(paths)
    if reading.columns and not reading.report.columns_used:
        problem = BadInput(f"--columns: {path} has no columns or keys; leave it out")
        raise unknown_keys_error(documents, reading) or problem
    if has_examples:
        return
    if reading.reply_as and reading.reply_as.lower() != "all":
        speakers = "it names no speakers"
        if reading.report.speakers:
            speakers = f"its speakers are {reading.report.speaker_list()}"
        raise BadInput(f"--replyAs {reading.reply_as}: gives no reply in {path}; {speakers}")
    advice = "check the file, or use --task lm"
    if exports.ONLY_OWN_MESSAGES in reading.report.unused_files.values():
        advice = (
            "export the whole chat with DiscordChatExporter, or use --task lm --columns Contents"
        )
    elif NO_KEYS in reading.report.skipped and (refusal := unknown_keys_error(documents, reading)):
        raise refusal
    raise BadInput("\n".join([f"{path}: no prompt with a reply; {advice}", *reading.notes()]))


def _without_duplicates(
    groups: Iterable[list[Example]], reading: Reading
) -> Iterator[list[Example]]:
    """Keeps each example only where it first occurs."""
    seen: set[Example] = set()
    for group in groups:
        kept = [example for example in dict.fromkeys(group) if example not in seen]
        seen.update(group)
        for _ in range(len(group) - len(kept)):
            reading.report.skip("repeated", "demo", group[-1])
        if kept:
            yield kept
