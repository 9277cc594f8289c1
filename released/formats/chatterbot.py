"""ChatterBot's YAML: under `conversations`, a list of lists of turns."""

from collections.abc import Iterator

from data.files import Document
from data.records.structured import yaml_values
from released.formats import records
from released.formats.reading import Conversation, Reading


def read(document: Document, reading: Reading) -> Iterator[Conversation]:
    for _, part in yaml_values(document, reading):
        yield from records.collection(part, document, reading, "YAML")
