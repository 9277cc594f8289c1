"""The simple methods that a classifier, a regressor or a tagger must beat."""

import statistics
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from rnn7.data.schemes import OUTSIDE
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.targets import Labels, LabelSets

SVM_TOLERANCE = 0.1  # This is liblinear's default, at a third of the time of scikit-learn's.
MAX_SVM_LABELS = 200  # Each label's SVM reads all the data, whereas all centroids take one pass.
MAX_SIMILARITIES = 2**22  # So many are computed at a time.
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
    if isinstance(targets, Labels) and targets.size > MAX_SVM_LABELS:
        predicted = _nearest_centroids(dataset, texts)
        return _evaluated("TF-IDF with the nearest centroid", predicted, dataset, split)
    if isinstance(targets, LabelSets):
        return _evaluated("TF-IDF with a linear SVM", _label_sets(dataset, texts), dataset, split)
    if isinstance(targets, Labels):
        best = _svm_margins(dataset, texts).argmax(axis=1)
        predicted = [targets.labels[index] for index in best]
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
    """Chooses the threshold of the SVMs as the network's is chosen."""
    targets, valid = dataset.preprocessor.targets, dataset.examples.get("valid", [])
    margins = _svm_margins(dataset, [*(text for text, _ in valid), *texts])
    logits = 2 * margins  # An SVM's margins are about half as large as logits.
    if valid:
        targets = targets.calibrated(logits[: len(valid)], [labels for _, labels in valid])
    return [targets.decode(output)[0].value for output in targets.postprocess(logits[len(valid) :])]


def _svm_margins(dataset: Dataset[Any], texts: Sequence[str]) -> np.ndarray:
    """Returns [texts, labels]. Each label is fitted in a call of its own, so Ctrl-C is heard."""
    from sklearn import config_context
    from sklearn.svm import LinearSVC

    train, features = _tf_idf([text for text, _ in dataset.examples["train"]], texts)
    svm = LinearSVC(dual=True, tol=SVM_TOLERANCE, random_state=0)
    margins = []
    # The warnings are about our settings, not the user's.
    with warnings.catch_warnings(action="ignore"), config_context(assume_finite=True):
        for row in _examples_by_label(dataset):
            has_label = row.toarray()[0] > 0
            if has_label.all() or not has_label.any():
                margin = CERTAIN_MARGIN if has_label[0] else -CERTAIN_MARGIN
                margins.append(np.full(len(texts), margin))
            else:
                margins.append(svm.fit(train, has_label).decision_function(features))
    return np.transpose(margins)


def _nearest_centroids(dataset: Dataset[Any], texts: Sequence[str]) -> list[Any]:
    """Goes by the cosine. With several labels, a text gets as many as the mean training text."""
    from sklearn.preprocessing import normalize

    targets, examples_by_label = dataset.preprocessor.targets, _examples_by_label(dataset)
    train, features = _tf_idf([text for text, _ in dataset.examples["train"]], texts)
    centroids = normalize(examples_by_label @ train).T.tocsr()
    count = max(round(examples_by_label.nnz / train.shape[0]), 1)
    chunk_size = max(MAX_SIMILARITIES // targets.size, 1)
    predicted = []
    for start in range(0, len(texts), chunk_size):
        similarities = (features[start : start + chunk_size] @ centroids).toarray()
        for nearest in np.argpartition(similarities, -count)[:, -count:]:
            labels = [targets.labels[index] for index in nearest]
            predicted.append(labels[0] if targets.is_single_label else labels)
    return predicted


def _examples_by_label(dataset: Dataset[Any]) -> Any:
    """Returns a sparse [labels, training examples], with a 1 where an example has a label."""
    from scipy.sparse import csr_matrix

    targets, examples = dataset.preprocessor.targets, dataset.examples["train"]
    places = [
        (targets.ids[label], index)
        for index, (_, target) in enumerate(examples)
        for label in targets.labels_in([target])
    ]
    return csr_matrix((np.ones(len(places)), np.transpose(places)), (targets.size, len(examples)))


def _tf_idf(train: Sequence[str], others: Sequence[str]) -> tuple[Any, Any]:
    """Returns the features of both: words, word pairs, and character n-grams within words."""
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

    train, others = [text or "." for text in train], [text or "." for text in others]
    words = CountVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|^\W+$", dtype=np.float32)
    word_counts = words.fit_transform(train), words.transform(others)

    # For speed, each distinct chunk between spaces is cut into n-grams only once.
    chunks = CountVectorizer(token_pattern=r"\S+", dtype=np.float32)
    chunk_counts = chunks.fit_transform(train + others)
    ngrams = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), dtype=np.float32)
    counts = chunk_counts @ ngrams.fit_transform(chunks.get_feature_names_out())
    counts = counts[:, np.flatnonzero(counts[: len(train)].getnnz(axis=0))]
    ngram_counts = counts[: len(train)], counts[len(train) :]

    train_parts, other_parts = [], []
    for train_counts, other_counts in (word_counts, ngram_counts):
        weighting = TfidfTransformer(sublinear_tf=True).fit(train_counts)
        train_parts.append(weighting.transform(train_counts))
        other_parts.append(weighting.transform(other_counts))
    return hstack(train_parts, "csr", np.float64), hstack(other_parts, "csr", np.float64)
