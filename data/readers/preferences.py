"""The names of the parts of a preference record, in JSON or in a table."""

import re
from collections.abc import Collection, Iterable

from rnn7.system.errors import BadInput

REPLIES = ("response", "reply", "answer", "output", "completion", "text")
VERDICT = re.compile(r"winner|better|best|prefer|choice|chosen|label", re.IGNORECASE)
ONE_OF_SEVERAL = re.compile(r"(.+?)(?:[_ ]?\d|[_ ][a-z])", re.IGNORECASE)


def _spellings(*words: str) -> tuple[str, ...]:
    joined = (f"{word}_{reply} {reply}_{word}" for word in words for reply in REPLIES)
    return (*words, *" ".join(joined).split())


CHOSEN = _spellings("chosen", "preferred", "accepted")
REJECTED = _spellings("rejected", "non_preferred", "dispreferred")
ASKED = ("prompt", "instruction", "question", "input", "query", "context", "history")


def in_header(names: Iterable[str]) -> tuple[int, int] | None:
    """The columns of the prompt and the chosen reply."""
    plain = _plain(names)
    asked, chosen = ([plain.index(it) for it in each if it in plain] for each in (ASKED, CHOSEN))
    return (asked[0], chosen[0]) if asked and chosen else None


def has_both_replies(names: Iterable[str]) -> bool:
    plain = set(_plain(names))
    return bool(plain.intersection(CHOSEN) and plain.intersection(REJECTED))


def _plain(names: Iterable[str]) -> list[str]:
    return [name.lower().replace(" ", "_") for name in names]


def refuse_rivals(names: Collection[str], reply: str, origin: str) -> None:
    """Beside `response_b` and `winner`, `response_a` may well be the worse reply."""
    if not (own := ONE_OF_SEVERAL.fullmatch(reply)):
        return
    rivals = [each for each in names if (it := ONE_OF_SEVERAL.fullmatch(each)) and it[1] == own[1]]
    if len(rivals) > 1 and (verdict := next(filter(VERDICT.search, names), None)):
        raise BadInput(
            f"{origin}: {verdict!r} seems to choose among {', '.join(rivals)}; save the better "
            "reply as 'chosen' or, to learn just one of them, name it with --columns"
        )
