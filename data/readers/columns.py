"""Knows the names that people give to the columns or keys of prompts and replies."""

import re
from collections.abc import Sequence

from data.reading import Reading

# Each list has the surest names first.
PROMPTS = (
    "prompt question q instruction query input source src request user human customer "
    "context utterance message pattern frage pregunta domanda pergunta вопрос 问题 質問 질문"
).split()
REPLIES = (
    "reply response answer a completion output target tgt assistant bot chatbot agent ai "
    "translation antwort respuesta réponse risposta resposta ответ 回答 答案 답변"
).split()
BOOKKEEPING = set(
    "id index num number label category topic tag intent type date time start score "
    "speaker role".split()
)
OTHERS = (
    "text sentence line col column first second left right from to unnamed says said correct "
    "english en french fr german de spanish es italian romanian ro chinese zh japanese ja korean "
    "ko hindi russian ru portuguese pt"
).split()
KNOWN = {*PROMPTS, *REPLIES, *BOOKKEEPING, *OTHERS}
KNOWN |= {f"{word}s" for word in KNOWN if len(word) > 3} | {"replies", "queries"}


def find(names: Sequence[str], reading: Reading) -> tuple[int, int] | None:
    """Which of the names are the prompt and the reply: by `--columns`, else by custom."""
    if reading.columns:
        reading.report.columns_used = True
        prompt, reply = (_given(wanted, names) for wanted in reading.columns)
    else:
        prompt, reply = _customary(PROMPTS, names), _customary(REPLIES, names)
    return None if prompt is None or reply is None or prompt == reply else (prompt, reply)


def is_header(cells: Sequence[str], reading: Reading) -> bool:
    """Whether a row names its columns, as far as its own words can tell."""
    if reading.columns and all(_named(wanted, cells) is not None for wanted in reading.columns):
        return True
    names = sum(map(_is_name, cells))
    brief = all(len(cell.split()) <= 2 and _words(cell) for cell in cells if cell)
    return names >= 2 or bool(names and brief and find(cells, Reading()))


def pair(cells: Sequence[str], names: Sequence[str], chosen: tuple[int, int]) -> list[str | None]:
    """The chosen cells. In Alpaca's layout the prompt is an instruction and then an input."""
    prompt, reply = chosen
    second = _named("input", names) if _named("instruction", names) == prompt else None
    more = [] if second is None or second == reply else cells[second:][:1]
    return [" ".join([cells[prompt], *more]), cells[reply]]


def speak_against(names: Sequence[str], prompt: int, reply: int) -> bool:
    """Whether the names say that two columns are not the prompt and the reply."""
    bookkeeping = any(BOOKKEEPING.intersection(_words(names[each])) for each in (prompt, reply))
    found = _customary(PROMPTS, names), _customary(REPLIES, names)
    return bookkeeping or found[0] not in (None, prompt) or found[1] not in (None, reply)


def _is_name(cell: str) -> bool:
    words = set(_words(cell))
    identifier = cell.isidentifier() and len(words) > 1  # such as customer_says
    return bool(words & KNOWN) and (identifier or words <= KNOWN)


def _words(name: str) -> list[str]:
    """Of `userText`, `User text` and `user_text` alike. Empty if it reads as a sentence."""
    if re.search(r"[.?!,]| \d", name):
        return []
    return re.findall(r"[^\W_\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _named(wanted: str, names: Sequence[str]) -> int | None:
    lowered = [name.strip().lower() for name in names]
    return lowered.index(wanted.lower()) if wanted.lower() in lowered else None


def _given(wanted: str, names: Sequence[str]) -> int | None:
    if wanted.isdecimal():
        return int(wanted) - 1 if 0 < int(wanted) <= len(names) else None
    return _named(wanted, names)


def _customary(choices: Sequence[str], names: Sequence[str]) -> int | None:
    ranks = []
    for index, words in enumerate(map(_words, names)):
        singular = {re.sub(r"ies$", "y", word).removesuffix("s") for word in words}
        rival = singular & set(REPLIES) and choices is PROMPTS  # `user_reply` is no prompt
        if not rival and not singular & BOOKKEEPING:
            ranks += [(choices.index(word), len(words), index) for word in singular & set(choices)]
    return min(ranks)[2] if ranks else None
