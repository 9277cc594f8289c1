"""Tells which columns or keys are the prompt and the reply."""

import re
from collections.abc import Sequence

from rnn7.data.reading import Reading
from rnn7.data.records.names import BOOKKEEPING, PROMPTS, REPLIES, words


def find(names: Sequence[str], reading: Reading) -> tuple[int, int] | None:
    """Which of the names are the prompt and the reply: by `--columns`, else by custom."""
    if reading.columns:
        reading.report.columns_used = True
        prompt, reply = (_given(wanted, names) for wanted in reading.columns)
    else:
        prompt, reply = _customary(PROMPTS, names), _customary(REPLIES, names)
    return None if prompt is None or reply is None or prompt == reply else (prompt, reply)


def pair(cells: Sequence[str], names: Sequence[str], chosen: tuple[int, int]) -> list[str | None]:
    """The chosen cells. In Alpaca's layout the prompt is an instruction and then an input."""
    prompt, reply = chosen
    second = _named("input", names) if _named("instruction", names) == prompt else None
    more = [] if second is None or second == reply else cells[second:][:1]
    return [" ".join([cells[prompt], *more]), cells[reply]]


def speak_against(names: Sequence[str], prompt: int, reply: int) -> bool:
    """Whether the names say that two columns are not the prompt and the reply."""
    bookkeeping = any(BOOKKEEPING.intersection(words(names[each])) for each in (prompt, reply))
    found = _customary(PROMPTS, names), _customary(REPLIES, names)
    return bookkeeping or found[0] not in (None, prompt) or found[1] not in (None, reply)


def _named(wanted: str, names: Sequence[str]) -> int | None:
    lowered = [name.strip().lower() for name in names]
    return lowered.index(wanted.lower()) if wanted.lower() in lowered else None


def _given(wanted: str, names: Sequence[str]) -> int | None:
    if wanted.isdecimal():
        return int(wanted) - 1 if 0 < int(wanted) <= len(names) else None
    return _named(wanted, names)


def _customary(choices: Sequence[str], names: Sequence[str]) -> int | None:
    ranks = []
    for index, found in enumerate(map(words, names)):
        singular = {re.sub(r"ies$", "y", word).removesuffix("s") for word in found}
        rival = singular & set(REPLIES) and choices is PROMPTS  # `user_reply` is no prompt
        if not rival and not singular & BOOKKEEPING:
            ranks += [(choices.index(word), len(found), index) for word in singular & set(choices)]
    return min(ranks)[2] if ranks else None
