"""The names that people give to columns, by which a header is known."""

import re
from collections.abc import Collection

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
OF_PAIRS = {*PROMPTS, *REPLIES, *BOOKKEEPING, *OTHERS}
OF_PAIRS |= {f"{word}s" for word in OF_PAIRS if len(word) > 3} | {"replies", "queries"}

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
KNOWN = OF_PAIRS | {
    *TEXTS,
    *LABELS,
    *FOREIGN_LABELS,
    *SCORES,
    *ITEMS,
    *(f"{each}s" for each in ITEMS),
}
KNOWN |= set(
    "contents chosen rejected system weight conversation dialogue turn author sender split tags "
    "classes categories emotion polarity language description headline url count frequency rank "
    "year gender token tokens pos ner".split()
)


def words(name: str) -> list[str]:
    """Of `userText`, `User text` and `user_text` alike. Empty if it reads as a sentence."""
    if re.search(r"[.?!,]| \d", name):
        return []
    return re.findall(r"[^\W_\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_name(cell: str, known: Collection[str] = KNOWN) -> bool:
    found = [each in known for each in set(words(cell))]
    is_identifier = cell.isidentifier() and len(found) > 1  # such as customer_says
    return any(found) and (is_identifier or all(found))
