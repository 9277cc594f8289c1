"""How close outputs come to their references: exact match, and BLEU and chrF by sacreBLEU."""

import operator
from collections.abc import Sequence

import regex

from tasks.task import Measures

HAN = regex.compile(r"\p{Han}")


def of_texts(outputs: Sequence[str], references: Sequence[str]) -> Measures:
    from sacrebleu import BLEU, CHRF

    text = "".join(references)
    is_chinese = 2 * len(HAN.findall(text)) > len(text)  # which has no spaces to split at
    # `force` only silences a warning about text that looks tokenized.
    metrics = {"bleu": BLEU(force=True, tokenize="zh" if is_chinese else None), "chrf": CHRF()}
    scores = {
        name: metric.corpus_score(outputs, [references]).score for name, metric in metrics.items()
    }
    signature = " ".join(f"{name}|{metric.get_signature()}" for name, metric in metrics.items())
    exact = sum(map(operator.eq, outputs, references)) / len(references)
    return {"exact": exact} | scores | {"signature": signature}
