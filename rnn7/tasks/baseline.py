"""The simple method that a network must beat: TF-IDF and a linear model, or else a constant."""

from __future__ import annotations

import statistics
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from rnn7.tasks import metrics
from rnn7.tasks.config import Texts
from rnn7.tasks.predicting import Baseline
from rnn7.tasks.targets import LabelSets

TOLERANCE = 0.1  # liblinear's own default, at a third of the time of scikit-learn's
MOST_WEIGHTS = 2**26  # of the linear model, which has one for each feature and class


def of_labels(train: Sequence[Texts], test: Sequence[Texts]) -> Baseline:
    labels = [label for _, label in train]
    if find_spec("sklearn"):
        known, new = _tf_idf(train, test, len(set(labels)))
        name, outputs = "TF-IDF with a linear SVM", _svm(known, labels).predict(new).tolist()
    else:
        name, outputs = "the commonest label", [Counter(labels).most_common(1)[0][0]] * len(test)
    return Baseline(name, metrics.of_labels(outputs, [label for _, label in test]), "accuracy")


def of_label_sets(
    train: Sequence[Texts], valid: Sequence[Texts], test: Sequence[Texts], targets: LabelSets
) -> Baseline:
    """Its threshold is chosen as the network's is."""
    true = targets.values([labels for _, labels in train])
    if find_spec("sklearn"):
        name, (known, new) = "TF-IDF with a linear SVM", _tf_idf(train, [*valid, *test])
        scores = np.transpose([_margins(known, each, new) for each in true])
        logits = 2 * scores  # an SVM's margins run to about half of a logit's
        if valid:
            targets = targets.calibrated(logits[: len(valid)], [labels for _, labels in valid])
        outputs = [
            targets.decode(each, 1)[0].value for each in targets.finish(logits[len(valid) :])
        ]
    else:
        name = "the commonest label"
        outputs = [[targets.labels[true.sum(axis=1).argmax()]]] * len(test)
    return Baseline(name, metrics.of_label_sets(outputs, [it for _, it in test]), "macro_f1")


def of_numbers(train: Sequence[Texts], test: Sequence[Texts]) -> Baseline:
    numbers = [float(number) for _, number in train]
    if find_spec("sklearn"):
        from sklearn.linear_model import Ridge

        name, (known, new) = "TF-IDF with ridge regression", _tf_idf(train, test)
        outputs = Ridge().fit(known, numbers).predict(new).tolist()
    else:
        name, outputs = "the mean", [statistics.fmean(numbers)] * len(test)
    return Baseline(name, metrics.of_numbers(outputs, [float(it) for _, it in test]), "rmse")


def _tf_idf(train: Sequence[Texts], test: Sequence[Texts], classes: int = 1) -> tuple[Any, Any]:
    """Words and pairs of words, beside runs of 2 to 5 characters within words."""
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

    texts = [[text or "." for text, _ in examples] for examples in (train, test)]
    counter = partial(CountVectorizer, max_features=MOST_WEIGHTS // (2 * classes), dtype=np.float32)
    words = counter(ngram_range=(1, 2), token_pattern=r"\w+|^\W+$")
    of_words = words.fit_transform(texts[0]), words.transform(texts[1])
    # Each distinct chunk between spaces is cut into runs only once.
    chunks = CountVectorizer(token_pattern=r"\S+", dtype=np.float32)
    of_chunks = chunks.fit_transform(texts[0] + texts[1])
    runs = counter(analyzer="char_wb", ngram_range=(2, 5))
    of_runs = of_chunks @ runs.fit_transform(chunks.get_feature_names_out())
    of_runs = of_runs[:, np.flatnonzero(of_runs[: len(train)].getnnz(axis=0))]
    parts = []
    for known, new in (of_words, (of_runs[: len(train)], of_runs[len(train) :])):
        weighting = TfidfTransformer(sublinear_tf=True).fit(known)
        parts.append((weighting.transform(known), weighting.transform(new)))
    known, new = (hstack(each, "csr", np.float64) for each in zip(*parts, strict=True))
    return known, new


def _svm(features: Any, labels: Any) -> Any:
    from sklearn.svm import LinearSVC

    with warnings.catch_warnings(action="ignore"):  # of its own settings, which are not the user's
        return LinearSVC(dual=True, tol=TOLERANCE, random_state=0).fit(features, labels)


def _margins(known: Any, has_label: np.ndarray, new: Any) -> np.ndarray:
    if has_label.min() == has_label.max():
        return np.full(new.shape[0], 10.0 if has_label[0] else -10.0)
    return _svm(known, has_label).decision_function(new)
