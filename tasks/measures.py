"""How close outputs come to their references: texts by sacreBLEU, and labels by their counts."""

import math
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

import regex

Measures = dict[str, Any]  # by name

HAN = regex.compile(r"\p{Han}")
CONFUSIONS = 5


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


def of_labels(outputs: Sequence[str], references: Sequence[str]) -> Measures:
    """F1 is averaged over the labels that stand on either side."""
    pairs, either = Counter(zip(references, outputs, strict=True)), Counter([*references, *outputs])
    wrong = ((pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1])
    return {
        "accuracy": sum(pairs[label, label] for label in either) / len(references),
        "macro_f1": sum(2 * pairs[it, it] / count for it, count in either.items()) / len(either),
        "confused": [
            {"label": label, "taken_for": output, "count": count}
            for (label, output), count in wrong
        ][:CONFUSIONS],
    }


def perplexity(loss: float | None) -> float | None:
    return None if loss is None else math.exp(min(loss, 700))
