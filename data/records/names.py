"""The names that people give to columns, by which a header is recognised."""

import re
from collections.abc import Collection, Sequence

from rnn7.data.files import lower_words

# Each list has the most reliable names first.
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
# These names are usual in a table of prompts and replies.
PAIR_TABLE = {*PROMPTS, *REPLIES, *BOOKKEEPING, *OTHERS}
PAIR_TABLE |= {f"{word}s" for word in PAIR_TABLE if len(word) > 3} | {"replies", "queries"}

TEXTS = (
    "text content sentence utterance review message query question tweet comment body "
    "patterns examples utterances phrases"
).split()
LABELS = "label labels category intent class tag sentiment topic target".split()
FOREIGN_LABELS = (
    "categorie catégorie categoria categoría kategorie etiqueta étiquette etichetta classe clase "
    "klasse intención intenção intencao метка класс 标签 类别 ラベル 레이블"
).split()
SCORES = "score rating stars value y price".split()
ITEMS = "name word title phrase".split()
KNOWN = {*PAIR_TABLE, *TEXTS, *LABELS, *FOREIGN_LABELS, *SCORES, *ITEMS}
KNOWN |= {f"{word}s" for word in ITEMS}
KNOWN |= set(
    "contents chosen rejected system weight conversation dialogue turn author sender split tags "
    "classes categories emotion polarity language description headline url count frequency rank "
    "year gender token tokens pos ner".split()
)


def words(name: str) -> list[str]:
    """Split `userText`, `User text` or `user_text` into its words. A sentence gives none."""
    if re.search(r"[.?!,]| \d", name):
        return []
    return re.findall(r"[^\W_\d]+", lower_words(name))


def is_name(cell: str, known: Collection[str] = KNOWN) -> bool:
    """Return whether a cell reads as the name of a column.

    All its words must be known, but one is enough in an identifier such as `customer_says`.
    """
    cell_words = set(words(cell))
    known_count = sum(word in known for word in cell_words)
    return known_count > 0 and (cell.isidentifier() or known_count == len(cell_words))


def position(entry: str, names: Sequence[str]) -> int | None:
    """Return the index of the column that a flag gives by its number or its name, in any case."""
    if entry.isdecimal() and 0 < int(entry) <= len(names):
        return int(entry) - 1
    if entry in names:
        return names.index(entry)
    lower_names = [name.strip().lower() for name in names]
    return lower_names.index(entry.lower()) if entry.lower() in lower_names else None
