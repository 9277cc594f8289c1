"""How close predictions come to their targets: texts, labels, tags and numbers."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from rnn7.data import schemes
from rnn7.data.tokenizers import UNSPACED

Metrics = dict[str, Any]

HAN = regex.compile(r"\p{Han}")
WITHOUT_SPACES = regex.compile(rf"[{UNSPACED}\p{{Tibetan}}]")
LISTED_CONFUSIONS, CALIBRATION_BINS = 5, 10
MAX_EXPONENT = 700  # A larger one would overflow.


class Evaluation(NamedTuple):
    """How a model or a baseline did on some examples."""

    metrics: Metrics
    loss: float | None = None  # The mean, if it was computed on the way.
    scores: Any = None  # A forecaster's `Scores`, so that each series can be judged.

    def numbers(self) -> dict[str, float]:
        """Returns the metrics that are single numbers."""
        return {name: value for name, value in self.metrics.items() if isinstance(value, float)}


def perplexity(loss: float | None) -> float | None:
    return None if loss is None else math.exp(min(loss, MAX_EXPONENT))


# Texts.


def of_texts(outputs: Sequence[str], references: Sequence[str]) -> Metrics:
    from sacrebleu import BLEU, CHRF

    tokenizer = _bleu_tokenizer("".join(references))
    bleu = BLEU(force=True, tokenize=tokenizer)  # `force` silences a warning about tokenized text.
    chrf = CHRF()

    def words(text: str) -> list[str]:
        return (bleu.tokenizer(text) if tokenizer else text).split()

    pairs = list(zip(outputs, references, strict=True))
    errors = sum(edit_distance(words(output), words(reference)) for output, reference in pairs)
    return {
        "exact": statistics.fmean(output == reference for output, reference in pairs),
        "bleu": bleu.corpus_score(outputs, [references]).score,
        "chrf": chrf.corpus_score(outputs, [references]).score,
        "token_error_rate": errors / max(sum(len(words(text)) for text in references), 1),
        "signature": f"bleu|{bleu.get_signature()} chrf|{chrf.get_signature()}",
    }


def _bleu_tokenizer(text: str) -> str | None:
    """sacreBLEU's default splits at spaces, which some scripts do not have."""
    num_unspaced = len(WITHOUT_SPACES.findall(text))
    if 4 * num_unspaced <= len(text):
        return None
    return "zh" if len(HAN.findall(text)) > 0.9 * num_unspaced else "char"


def edit_distance(first: Sequence[str], second: Sequence[str]) -> int:
    """Counts the fewest insertions, deletions and substitutions that turn one into the other."""
    row = list(range(len(second) + 1))
    for token in first:
        above, row = row, [row[0] + 1]
        for index, other in enumerate(second):
            substitution = above[index] if token == other else above[index] + 1
            row.append(min(substitution, above[index + 1] + 1, row[index] + 1))
    return row[-1]


# Labels and tags.


def of_labels(predicted: Sequence[str], targets: Sequence[str]) -> Metrics:
    """The macro F1 is the mean over the labels that are predicted or true at least once."""
    confusion = Counter(zip(targets, predicted, strict=True))
    correct = Counter({true: count for (true, given), count in confusion.items() if true == given})
    per_class = _per_class(correct, Counter(predicted), Counter(targets))
    mistakes = [
        {"label": true, "taken_for": given, "count": count}
        for (true, given), count in confusion.most_common()
        if true != given
    ]
    return {
        "accuracy": correct.total() / len(targets),
        "macro_f1": statistics.fmean(scores["f1"] for scores in per_class.values()),
        "confused": mistakes[:LISTED_CONFUSIONS],
        "per_class": per_class,
    }


def of_label_sets(predicted: Sequence[Sequence[str]], targets: Sequence[Sequence[str]]) -> Metrics:
    """The accuracy is the share of examples whose labels are all right."""
    pairs = [(set(given), set(true)) for given, true in zip(predicted, targets, strict=True)]
    correct = Counter(label for given, true in pairs for label in given & true)
    given_counts = Counter(label for given, _ in pairs for label in given)
    true_counts = Counter(label for _, true in pairs for label in true)
    per_class = _per_class(correct, given_counts, true_counts)
    return {
        "accuracy": statistics.fmean(given == true for given, true in pairs),
        "macro_f1": sum(scores["f1"] for scores in per_class.values()) / max(len(per_class), 1),
        "micro_f1": 2 * correct.total() / max(given_counts.total() + true_counts.total(), 1),
        "per_class": per_class,
    }


def f1_scores(given: np.ndarray, true: np.ndarray) -> tuple[float, float]:
    """Quickly computes the macro and micro F1 of `of_label_sets`, from two masks [N, labels]."""
    correct = (given & true).sum(axis=0)
    totals = given.sum(axis=0) + true.sum(axis=0)
    macro = (2 * correct / totals.clip(1)).sum() / max(np.count_nonzero(totals), 1)
    return float(macro), float(2 * correct.sum() / max(totals.sum(), 1))


def calibration_error(confidences: Sequence[float], is_correct: np.ndarray) -> float:
    """Computes the expected calibration error, over bins of equal width."""
    confidence = np.array(confidences)
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(abs(np.bincount(bins, confidence - is_correct)).sum() / len(confidence))


def of_tags(
    predicted: Sequence[Sequence[str]], targets: Sequence[Sequence[str]], scheme: str
) -> Metrics:
    """Counts as conlleval does: a span is right only if its start, end and type all are.

    Tags that mark no spans get no F1, because one by the word would be taken for one by the span.
    """

    def all_spans(sentences: Sequence[Sequence[str]]) -> set[tuple[int, schemes.Span]]:
        return {(n, span) for n, tags in enumerate(sentences) for span in spans_in(tags, scheme)}

    def types(spans: set[tuple[int, schemes.Span]]) -> Counter[str]:
        return Counter(span.label for _, span in spans)

    given, true = all_spans(predicted), all_spans(targets)
    correct = given & true
    word_is_correct = [
        given_tag == true_tag
        for given_tags, true_tags in zip(predicted, targets, strict=True)
        for given_tag, true_tag in zip(given_tags, true_tags, strict=True)
    ]
    accuracy = statistics.fmean(word_is_correct)
    per_class = _per_class(types(correct), types(given), types(true))
    if scheme == schemes.PLAIN:
        for scores in per_class.values():
            del scores["f1"]
        return {"accuracy": accuracy, "per_class": per_class}
    return {
        "accuracy": accuracy,
        "f1": 2 * len(correct) / max(len(given) + len(true), 1),
        "precision": len(correct) / max(len(given), 1),
        "recall": len(correct) / max(len(true), 1),
        "per_class": per_class,
    }


def spans_in(tags: Sequence[str], scheme: str) -> list[schemes.Span]:
    """In a scheme that has no spans, such as parts of speech, each word counts as one."""
    if scheme == schemes.PLAIN:
        return [schemes.Span(index, index + 1, tag) for index, tag in enumerate(tags)]
    return schemes.spans_of(tags, scheme)


def span_types(sentences: Iterable[Sequence[str]], scheme: str) -> Counter[str]:
    return Counter(span.label for tags in sentences for span in spans_in(tags, scheme))


def _per_class(
    correct: Counter[str], given: Counter[str], true: Counter[str]
) -> dict[str, Metrics]:
    return {
        label: {
            "precision": correct[label] / max(given[label], 1),
            "recall": correct[label] / max(true[label], 1),
            "f1": 2 * correct[label] / (given[label] + true[label]),
            "support": true[label],
        }
        for label in sorted(given + true)
    }


# Numbers.


def of_numbers(predicted: Sequence[float], targets: Sequence[float]) -> Metrics:
    """Spearman's correlation is given as 0 where either side is constant."""
    errors = np.subtract(predicted, targets)
    first, second = _centred_ranks(predicted), _centred_ranks(targets)
    return {
        "rmse": float(np.sqrt((errors**2).mean())),
        "mae": float(abs(errors).mean()),
        "spearman": float(first @ second / (math.sqrt((first @ first) * (second @ second)) or 1)),
    }


def of_signal(predicted: np.ndarray, targets: np.ndarray) -> Metrics:
    """As in scikit-learn, R2 on a constant target is 1 if there is no error, and otherwise 0."""
    errors = predicted - targets
    mse, variance = float((errors**2).mean()), float(targets.var())
    r2 = 1 - mse / variance if variance else float(mse == 0)
    return {"rmse": math.sqrt(mse), "mae": float(abs(errors).mean()), "r2": r2}


def _centred_ranks(values: Sequence[float]) -> np.ndarray:
    """Ties share the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[inverse] - len(values) / 2
