"""The simple methods that a classifier, a regressor or a tagger must beat."""

import statistics
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from rnn7.data.schemes import OUTSIDE
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.targets import Labels, LabelSets

SVM_TOLERANCE = 0.1  # This is liblinear's default, at a third of the time of scikit-learn's.
MAX_WEIGHTS = 2**26  # The linear model has one for each feature and class.
CERTAIN_MARGIN = 10.0
RESAMPLED_STEPS = 64


def linear_model(dataset: Dataset[Any], split: str) -> dict[str, Evaluation]:
    """Fits a linear model to TF-IDF features or, without scikit-learn, predicts a constant."""
    targets = dataset.preprocessor.targets
    train_texts, train_targets = zip(*dataset.examples["train"], strict=True)
    texts = [text for text, _ in dataset.examples[split]]
    if not find_spec("sklearn"):
        name, constant = _constant(targets, train_targets)
        return _evaluated(name, [constant] * len(texts), dataset, split)
    if isinstance(targets, LabelSets):
        return _evaluated("TF-IDF with a linear SVM", _label_sets(dataset, texts), dataset, split)
    if isinstance(targets, Labels):
        train, features = _tf_idf(train_texts, texts, len(set(train_targets)))
        predicted = _svm(train, train_targets).predict(features).tolist()
        return _evaluated("TF-IDF with a linear SVM", predicted, dataset, split)

    from sklearn.linear_model import Ridge

    train, features = _tf_idf(train_texts, texts)
    predicted = Ridge().fit(train, np.array(train_targets, float)).predict(features).tolist()
    return _evaluated("TF-IDF with ridge regression", predicted, dataset, split)


def nearest_neighbour(dataset: Dataset[Any], split: str) -> dict[str, Evaluation]:
    """Compares series by Euclidean distance, after resampling all to one length."""

    def resampled(series: Any) -> np.ndarray:
        values = np.nan_to_num(dataset.preprocessor.inputs.standardised(series))
        times = np.linspace(0, len(values) - 1, RESAMPLED_STEPS)
        channels = [np.interp(times, range(len(values)), channel) for channel in values.T]
        return np.concatenate(channels, dtype=np.float32)

    train_series, train_targets = zip(*dataset.examples["train"], strict=True)
    train = np.array([resampled(series) for series in train_series])
    half_norms = (train**2).sum(axis=1) / 2
    predicted = [
        train_targets[np.argmax(train @ resampled(series) - half_norms)]
        for series, _ in dataset.examples[split]
    ]
    return _evaluated("the nearest neighbour", predicted, dataset, split)


def most_frequent_tag(dataset: Dataset[Any], split: str) -> dict[str, Evaluation]:
    """Gives a new word the tag that is most frequent among the words that occur only once."""
    tag_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for words, tags in dataset.examples["train"]:
        for word, tag in zip(words.split(" "), tags, strict=True):
            tag_counts[word][tag] += 1
    usual = {word: counts.most_common(1)[0][0] for word, counts in tag_counts.items()}
    rare = Counter(usual[word] for word, counts in tag_counts.items() if counts.total() == 1)
    default = rare.most_common(1)[0][0] if rare else OUTSIDE
    predicted = [
        [usual.get(word, default) for word in words.split(" ")]
        for words, _ in dataset.examples[split]
    ]
    return _evaluated("each word's commonest tag", predicted, dataset, split)


def _evaluated(
    name: str, predicted: Sequence[Any], dataset: Dataset[Any], split: str
) -> dict[str, Evaluation]:
    truth = [target for _, target in dataset.examples[split]]
    return {name: Evaluation(dataset.preprocessor.targets.metrics_of(predicted, truth))}


def _constant(targets: Any, train_targets: Sequence[Any]) -> tuple[str, Any]:
    if not isinstance(targets, Labels):
        return "the mean", statistics.fmean(train_targets)
    label = targets.labels_in(train_targets).most_common(1)[0][0]
    return "the commonest label", [label] if isinstance(targets, LabelSets) else label


def _label_sets(dataset: Dataset[Any], texts: Sequence[str]) -> list[list[str]]:
    """Fits one SVM for each label. Their threshold is chosen as the network's is."""
    targets, valid = dataset.preprocessor.targets, dataset.examples.get("valid", [])
    train_texts, train_targets = zip(*dataset.examples["train"], strict=True)
    train, features = _tf_idf(train_texts, [*(text for text, _ in valid), *texts])
    margins = []
    for has_label in targets.indicators(train_targets).T:
        if has_label.min() == has_label.max():
            margins.append(np.full(features.shape[0], CERTAIN_MARGIN * (1 if has_label[0] else -1)))
        else:
            margins.append(_svm(train, has_label).decision_function(features))
    logits = 2 * np.transpose(margins)  # An SVM's margins are about half as large as logits.
    if valid:
        targets = targets.calibrated(logits[: len(valid)], [labels for _, labels in valid])
    return [targets.decode(output)[0].value for output in targets.postprocess(logits[len(valid) :])]


def _tf_idf(train: Sequence[str], others: Sequence[str], num_classes: int = 1) -> tuple[Any, Any]:
    """Returns the features of both: words, word pairs, and character n-grams within words."""
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

    train, others = [text or "." for text in train], [text or "." for text in others]
    max_features = MAX_WEIGHTS // (2 * num_classes)
    vectorizer = partial(CountVectorizer, max_features=max_features, dtype=np.float32)
    words = vectorizer(ngram_range=(1, 2), token_pattern=r"\w+|^\W+$")
    word_counts = words.fit_transform(train), words.transform(others)

    # For speed, each distinct chunk between spaces is cut into n-grams only once.
    chunks = CountVectorizer(token_pattern=r"\S+", dtype=np.float32)
    chunk_counts = chunks.fit_transform(train + others)
    ngrams = vectorizer(analyzer="char_wb", ngram_range=(2, 5))
    counts = chunk_counts @ ngrams.fit_transform(chunks.get_feature_names_out())
    counts = counts[:, np.flatnonzero(counts[: len(train)].getnnz(axis=0))]
    ngram_counts = counts[: len(train)], counts[len(train) :]

    train_parts, other_parts = [], []
    for train_counts, other_counts in (word_counts, ngram_counts):
        weighting = TfidfTransformer(sublinear_tf=True).fit(train_counts)
        train_parts.append(weighting.transform(train_counts))
        other_parts.append(weighting.transform(other_counts))
    return hstack(train_parts, "csr", np.float64), hstack(other_parts, "csr", np.float64)


def _svm(features: Any, labels: Any) -> Any:
    from sklearn.svm import LinearSVC

    with warnings.catch_warnings(action="ignore"):  # They are about our settings, not the user's.
        return LinearSVC(dual=True, tol=SVM_TOLERANCE, random_state=0).fit(features, labels)
