"""Says when a model has understood little of an input, so that its output means little."""

from collections.abc import Callable, Sequence

NEARLY_ALL = 0.8


def of_tokens(tokens: Sequence[str], knows: Callable[[str], bool], most: int | None) -> str:
    """The model reads the first `most` tokens. Marks count only in a text that has no words."""
    read, notes = [each for each in tokens[:most] if each.strip()], []
    words = [each for each in read if any(map(str.isalnum, each))] or read
    unknown = sum(not knows(each) for each in words)
    if words and unknown >= NEARLY_ALL * len(words):
        notes.append(f"the model never saw {unknown:,} of the input's {len(words):,} tokens")
    if most and len(tokens) > most:
        notes.append(f"the input was cut from {len(tokens):,} tokens to the model's {most:,}")
    return "; ".join(notes)
