"""Knows a file of tagged words, a word a line, which no task of whole texts should read."""

import itertools
from collections import Counter

from data.files import Document
from data.reading import Reading
from system.errors import BadInput


def is_tagged(document: Document, reading: Reading) -> bool:
    """Blank lines part sentences, and each other line is a word and then codes."""
    if document.name.suffix == ".conllu":
        return True
    lines = reading.start(document).split("\n")[:-1]
    blocks = [
        list(it) for filled, it in itertools.groupby(lines, lambda it: bool(it.strip())) if filled
    ]
    rows = [line.split() for block in blocks for line in block if not line.startswith("# ")]
    if len(blocks) < 2 or len(rows) < 2 * len(blocks):
        return False
    ((width, count),) = Counter(map(len, rows)).most_common(1)
    tags = {each[-1] for each in rows}
    return width > 1 and count >= 0.95 * len(rows) and 2 * len(tags) <= len(rows) + 2


def refuse(document: Document, reading: Reading) -> None:
    if is_tagged(document, reading):
        raise BadInput(
            f"{document.path}: holds sentences of tagged words, a word a line. To learn its "
            "words as a list, use --task lines --columns 1"
        )
