"""Two files whose lines correspond: prompts in one, replies in the other."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from data.files import Document
from released.formats.files import documents
from released.formats.reading import Conversation, Reading, at
from system.errors import BadInput

REPLIES = {".enc": ".dec", ".src": ".tgt"}
OTHER_HALF = REPLIES | {reply: prompt for prompt, reply in REPLIES.items()}
SUFFIX = re.compile(rf"({'|'.join(map(re.escape, OTHER_HALF))})(\.gz)?$")


def is_half(document: Document) -> bool:
    return document.name.suffix in OTHER_HALF


def companions(path: Path) -> list[Document]:
    """The other half, if `path` is one half and that lies beside it."""
    if not path.is_file() or not SUFFIX.search(path.name.lower()):
        return []
    wanted = _other(path.name)
    beside = (each for each in path.parent.iterdir() if _plain(each.name) == wanted)
    return [document for each in beside for document in documents(each)]


def read(halves: Sequence[Document], reading: Reading) -> Iterator[Conversation]:
    by_path = {_plain(document.path): document for document in halves}
    for document in halves:
        if (other := by_path.get(_other(document.path))) is None:
            suffix = OTHER_HALF[document.name.suffix]
            raise BadInput(f"{document.path}: put its other half, ending in {suffix}, beside it")
        if document.name.suffix in REPLIES:
            yield from _pairs(document, other, reading)


def _pairs(prompts: Document, replies: Document, reading: Reading) -> Iterator[Conversation]:
    reading.report.found(prompts, f"prompts, line by line with {replies.name}")
    for prompt, reply in itertools.zip_longest(
        prompts.lines(reading.encoding), replies.lines(reading.encoding)
    ):
        number, text = prompt or reply
        if prompt and reply:
            if prompt[1].strip() or reply[1].strip():
                yield Conversation([prompt[1], reply[1]], at(prompts, number))
        elif text.strip():
            longer, shorter = (prompts, replies) if prompt else (replies, prompts)
            raise BadInput(
                f"{at(longer, number)}: {shorter.path} has no such line, so the pairs may be out "
                "of step; give both files the same number of lines"
            )


def _plain(path: str) -> str:
    return path.lower().removesuffix(".gz")


def _other(path: str) -> str:
    return SUFFIX.sub(lambda match: OTHER_HALF[match[1]], path.lower())
