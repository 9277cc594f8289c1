"""ChatterBot's YAML: under `conversations`, a list of lists of turns."""

from collections.abc import Iterator

import yaml

from data.files import Document
from data.formats import records
from data.formats.reading import Conversation, Reading
from errors import BadInput

MAX_DEPTH = 100
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # builds no objects, and leaves `no` a word


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    text = records.whole_text(document, reading)
    try:
        _check_size(text, document)
        parts = list(yaml.load_all(text, LOADER))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise BadInput(f"{document.path}{where}: not YAML ({problem}); mend it") from None
    for part in filter(None, parts):
        yield from records.collection(part, document, reading, "YAML")


def _check_size(text: str, document: Document) -> None:
    """Deep nesting would crash the loader, and aliases can stand for any amount of text."""
    depth = 0
    for event in yaml.parse(text, LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
            assert event.start_mark
            raise BadInput(
                f"{document.path}, line {event.start_mark.line + 1}: an alias, or nesting deeper "
                f"than {MAX_DEPTH}; write the turns out as a plain list"
            )
