"""How close outputs come to their references: texts by sacreBLEU, labels and numbers."""

import math
import operator
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import regex

from rnn7.data.labels import SEVERAL
from rnn7.data.tokenizers import UNSPACED

Metrics = dict[str, Any]  # by name

HAN = regex.compile(r"\p{Han}")
WITHOUT_SPACES = regex.compile(rf"[{UNSPACED}\p{{Tibetan}}]")
CONFUSIONS, BINS = 5, 10


def of_texts(outputs: Sequence[str], references: Sequence[str]) -> Metrics:
    from sacrebleu import BLEU, CHRF

    tokenizer = _bleu_tokenizer("".join(references))
    # `force` only silences a warning about text that looks tokenized.
    bleu = BLEU(force=True, tokenize=tokenizer)
    metrics = {"bleu": bleu, "chrf": CHRF()}
    scores = {
        name: metric.corpus_score(outputs, [references]).score for name, metric in metrics.items()
    }
    signature = " ".join(f"{name}|{metric.get_signature()}" for name, metric in metrics.items())
    exact = sum(map(operator.eq, outputs, references)) / len(references)
    split = bleu.tokenizer if tokenizer else str
    found, true = ([split(text).split() for text in texts] for texts in (outputs, references))
    error_rate = sum(map(edit_distance, found, true)) / max(sum(map(len, true)), 1)
    return {"exact": exact} | scores | {"token_error_rate": error_rate, "signature": signature}


def _bleu_tokenizer(text: str) -> str | None:
    """sacreBLEU's own choice splits at spaces, which some scripts do not have."""
    unspaced = len(WITHOUT_SPACES.findall(text))
    if 4 * unspaced <= len(text):
        return None
    return "zh" if len(HAN.findall(text)) > 0.9 * unspaced else "char"


def edit_distance(first: Sequence[str], second: Sequence[str]) -> int:
    """The fewest insertions, deletions and substitutions that turn one into the other."""
    row = list(range(len(second) + 1))
    for token in first:
        above, row = row, [row[0] + 1]
        for at, other in enumerate(second):
            row.append(min(above[at] + (token != other), above[at + 1] + 1, row[at] + 1))
    return row[-1]


def of_labels(outputs: Sequence[str], references: Sequence[str]) -> Metrics:
    """F1 is averaged over the labels that stand on either side."""
    pairs = Counter(zip(references, outputs, strict=True))
    right = Counter({label: count for (label, output), count in pairs.items() if label == output})
    classes = per_class(right, Counter(outputs), Counter(references))
    wrong = ((pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1])
    return {
        "accuracy": right.total() / len(references),
        "macro_f1": statistics.fmean(each["f1"] for each in classes.values()),
        "confused": [
            {"label": label, "taken_for": output, "count": count}
            for (label, output), count in wrong
        ][:CONFUSIONS],
        "per_class": classes,
    }


def of_label_sets(outputs: Sequence[Sequence[str]], references: Sequence[str]) -> Metrics:
    """`accuracy` is the share of texts whose labels are all right."""
    found, true = list(map(set, outputs)), [set(each.split(SEVERAL)) - {""} for each in references]
    right, given, wanted = (
        Counter(label for labels in sets for label in labels)
        for sets in (map(operator.and_, found, true), found, true)
    )
    classes = per_class(right, given, wanted)
    return {
        "accuracy": sum(map(operator.eq, found, true)) / len(true),
        "macro_f1": sum(each["f1"] for each in classes.values()) / max(len(classes), 1),
        "micro_f1": 2 * right.total() / max(given.total() + wanted.total(), 1),
        "per_class": classes,
    }


def f1_scores(given: np.ndarray, true: np.ndarray) -> tuple[float, float]:
    """The macro and micro F1 of `of_label_sets`, quickly, from two masks [N, labels]."""
    right, either = (given & true).sum(axis=0), given.sum(axis=0) + true.sum(axis=0)
    macro = (2 * right / either.clip(1)).sum() / max(np.count_nonzero(either), 1)
    return float(macro), float(2 * right.sum() / max(either.sum(), 1))


def calibration_error(probabilities: Sequence[float], right: Sequence[bool]) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal width."""
    shares = np.array(probabilities)
    bins = np.minimum(shares * BINS, BINS - 1).astype(int)
    return float(abs(np.bincount(bins, shares - np.array(right))).sum() / len(shares))


def of_numbers(outputs: Sequence[float], references: Sequence[float]) -> Metrics:
    """Spearman's correlation is 0 where either side is constant."""
    errors = np.subtract(outputs, references)
    found, true = _centred_ranks(outputs), _centred_ranks(references)
    return {
        "rmse": float(np.sqrt((errors**2).mean())),
        "mae": float(abs(errors).mean()),
        "spearman": float(found @ true / (math.sqrt((found @ found) * (true @ true)) or 1)),
    }


def _centred_ranks(values: Sequence[float]) -> np.ndarray:
    """Ties share the mean of their ranks."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[places] - len(values) / 2


def per_class(right: Counter[str], given: Counter[str], true: Counter[str]) -> dict[str, Metrics]:
    """From how often each label was given rightly, given at all, and true."""
    return {
        label: {
            "precision": right[label] / max(given[label], 1),
            "recall": right[label] / max(true[label], 1),
            "f1": 2 * right[label] / (given[label] + true[label]),
            "support": true[label],
        }
        for label in sorted(given + true)
    }


def perplexity(loss: float | None) -> float | None:
    return None if loss is None else math.exp(min(loss, 700))
