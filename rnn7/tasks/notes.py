"""Says when a model has understood little of an input, so that its output means little."""

import re
from collections.abc import Callable, Sequence

from rnn7.system.console import listed

NEARLY_ALL = 0.8
ALPHANUMERIC = re.compile(r"[^\W_]")


def of_tokens(tokens: Sequence[str], knows: Callable[[str], bool], most: int | None) -> str:
    """The model reads the first `most` tokens. Marks count only in a text that has no words."""
    read, notes = list(filter(str.strip, tokens[:most])), []
    words = list(filter(ALPHANUMERIC.search, read)) or read
    unknown = len(words) - sum(map(knows, words))
    if words and unknown >= NEARLY_ALL * len(words):
        notes.append(f"the model never saw {unknown:,} of the input's {len(words):,} tokens")
    if most and len(tokens) > most:
        notes.append(f"the input was cut from {len(tokens):,} tokens to the model's {most:,}")
    return "; ".join(notes)


def of_beginning(tokens: Sequence[str], knows: Callable[[str], bool]) -> str:
    """A line's beginning is so short that one unknown token, such as a capital, spoils it."""
    unknown = dict.fromkeys(f'"{each}"' for each in tokens if not knows(each))
    return f"the model never saw {listed(unknown)}" if unknown else ""
