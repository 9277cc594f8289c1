"""Cornell Movie-Dialogs: one file of lines, and one that lists them by conversation."""

from collections.abc import Iterator, Mapping

from data.files import Document
from data.readers import corpora
from released.formats.reading import Conversation, Reading


def read(named: Mapping[str, Document], reading: Reading) -> Iterator[Conversation]:
    for each in corpora.read_cornell(named, reading):
        yield Conversation([None if it.role else it.text for it in each.messages], each.origin)
