"""Tells from their names which columns or keys hold the prompt and the reply."""

import re
from collections.abc import Collection, Iterable, Sequence

from rnn7.data.reading import Reading
from rnn7.data.records.names import BOOKKEEPING, PROMPTS, REPLIES, position, words
from rnn7.system.errors import BadInput


def _reply_names(*adjectives: str) -> list[str]:
    """Lists names such as `chosen`, `chosen_reply` and `reply_chosen`."""
    names = list(adjectives)
    for adjective in adjectives:
        for noun in ("response", "reply", "answer", "output", "completion", "text"):
            names += [f"{adjective}_{noun}", f"{noun}_{adjective}"]
    return names


# Preference data has a prompt, a chosen reply and a rejected reply.
PREFERENCE_PROMPTS = ("prompt", "instruction", "question", "input", "query", "context", "history")
CHOSEN = _reply_names("chosen", "preferred", "accepted")
REJECTED = _reply_names("rejected", "non_preferred", "dispreferred")
VERDICT = re.compile(r"winner|better|best|prefer|choice|chosen|label", re.IGNORECASE)
ENUMERATED = re.compile(r"(?P<stem>.+?)(?:[_ ]?\d|[_ ][a-z])", re.IGNORECASE)  # such as response_a


def find(names: Sequence[str], reading: Reading) -> tuple[int, int] | None:
    """Returns the indices of the prompt and the reply, by --columns or else by usual names."""
    if not reading.columns:
        return by_usual_names(names)
    reading.report.columns_used = True
    prompt, reply = (position(column, names) for column in reading.columns)
    return _distinct_pair(prompt, reply)


def by_usual_names(names: Sequence[str]) -> tuple[int, int] | None:
    return _distinct_pair(*_usual_indices(names))


def names_contradict(names: Sequence[str], prompt: int, reply: int) -> bool:
    """Tells whether the names show that these two columns are not the prompt and the reply."""
    if BOOKKEEPING.intersection(words(names[prompt]) + words(names[reply])):
        return True
    usual_prompt, usual_reply = _usual_indices(names)
    return usual_prompt not in (None, prompt) or usual_reply not in (None, reply)


def _distinct_pair(prompt: int | None, reply: int | None) -> tuple[int, int] | None:
    return None if prompt is None or reply is None or prompt == reply else (prompt, reply)


def _usual_indices(names: Sequence[str]) -> tuple[int | None, int | None]:
    """Returns the likeliest prompt and reply: the surest word wins, and then the shortest name."""
    prompts: list[tuple[int, int, int]] = []
    replies: list[tuple[int, int, int]] = []
    for index, name in enumerate(names):
        name_words = words(name)
        singulars = {re.sub(r"ies$", "y", word).removesuffix("s") for word in name_words}
        if singulars & BOOKKEEPING:
            continue
        if matches := singulars.intersection(REPLIES):  # so `user_reply` is not a prompt
            replies.append((min(map(REPLIES.index, matches)), len(name_words), index))
        elif matches := singulars.intersection(PROMPTS):
            prompts.append((min(map(PROMPTS.index, matches)), len(name_words), index))
    return min(prompts)[-1] if prompts else None, min(replies)[-1] if replies else None


def by_preference_names(names: Iterable[str]) -> tuple[int, int] | None:
    """Returns the indices of the prompt and the chosen reply in a table of preferences."""
    keys = _snake_case(names)
    prompts = [keys.index(name) for name in PREFERENCE_PROMPTS if name in keys]
    replies = [keys.index(name) for name in CHOSEN if name in keys]
    return (prompts[0], replies[0]) if prompts and replies else None


def has_chosen_and_rejected(names: Iterable[str]) -> bool:
    keys = set(_snake_case(names))
    return bool(keys.intersection(CHOSEN) and keys.intersection(REJECTED))


def _snake_case(names: Iterable[str]) -> list[str]:
    return [name.lower().replace(" ", "_") for name in names]


def refuse_competing_replies(names: Collection[str], reply: str, origin: str) -> None:
    """Refuses `response_a` beside `response_b` and `winner`, as it may be the worse reply."""
    stems = {name: match["stem"] for name in names if (match := ENUMERATED.fullmatch(name))}
    competitors = [name for name in names if name in stems and stems[name] == stems.get(reply)]
    verdicts = [name for name in names if VERDICT.search(name)] if len(competitors) > 1 else []
    if verdicts:
        raise BadInput(
            f"{origin}: {verdicts[0]!r} seems to choose among {', '.join(competitors)}; save the "
            "better reply as 'chosen' or, to learn just one of them, name it with --columns"
        )
