"""The kinds of table that readers treat differently from the rest."""

from enum import Enum, auto


class Kind(Enum):
    ORDINARY = auto()
    SPACES = auto()  # columns that are separated by spaces
    BY_A_WORD = auto()  # a line's first or last word and the rest, as any text can be split
    RASA = auto()


BY_SPACES = (Kind.SPACES, Kind.BY_A_WORD)
