"""The simple method that a model of sound must beat: ridge regression on statistics of a clip."""

from typing import Any, NamedTuple, Self

import numpy as np

from rnn7.data.spectrograms import EncodedClips
from rnn7.data.supervised import Examples
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.targets import LabelSets, Targets

NAME = "ridge regression on mel statistics"
NUM_SLICES = 5
LAGS = (1, 2, 3, 4, 6, 8, 12, 16)  # In steps. The level's autocorrelation there shows any rhythm.
STEPS_AT_ONCE = 2048
MAX_TRAINING_CLIPS = 20_000
PENALTIES = np.geomspace(1e-4, 10, 11)  # Each is multiplied by the number of examples.
EPSILON = 1e-6


class Ridge(NamedTuple):
    weights: np.ndarray  # [D, K]
    bias: np.ndarray
    errors: (
        np.ndarray
    )  # [K]: each output's leave-one-out squared error, as a share of its variance.

    @classmethod
    def fit(cls, features: np.ndarray, truth: np.ndarray) -> Self:
        """Standardises the features, and chooses the penalty by the leave-one-out error."""
        mean, scale = features.mean(axis=0), features.std(axis=0) + EPSILON
        design, centred = (features - mean) / scale, truth - truth.mean(axis=0)
        variances, axes = np.linalg.eigh(design.T @ design)
        components = design @ axes
        covariances, squares = components.T @ centred, components**2
        fits = []
        for penalty in PENALTIES * len(design):
            shrinkage = 1 / (variances + penalty)
            component_weights = shrinkage[:, None] * covariances
            leverages = squares @ shrinkage + 1 / len(design)
            residuals = centred - components @ component_weights
            left_out = residuals / np.maximum(1 - leverages, EPSILON)[:, None]
            errors = (left_out**2).sum(axis=0) / ((centred**2).sum(axis=0) + EPSILON)
            weights = axes @ component_weights / scale[:, None]
            fits.append(cls(weights, truth.mean(axis=0) - mean @ weights, errors))
        return min(fits, key=lambda fit: fit.errors.sum())


def evaluate(dataset: Dataset[Any], split: str) -> dict[str, Evaluation]:
    targets = dataset.preprocessor.targets
    splits: dict[str, Any] = dataset.splits
    members = random_members(splits["train"], MAX_TRAINING_CLIPS)
    ridge = Ridge.fit(
        statistics(splits["train"].inputs, members),
        target_matrix(splits["train"], members, targets),
    )
    truth = [target for _, target in dataset.examples[split]]
    raw = statistics(splits[split].inputs, np.arange(len(truth))) @ ridge.weights + ridge.bias
    if isinstance(targets, LabelSets):
        raw -= 0.5  # It has learnt 0 and 1, and a label is given where its output is positive.
    predicted = [targets.decode(output)[0].value for output in targets.postprocess(raw)]
    return {NAME: Evaluation(targets.metrics_of(predicted, truth))}


def random_members(examples: Examples, most: int) -> np.ndarray:
    return np.random.RandomState(0).permutation(examples.kept)[:most]


def target_matrix(examples: Examples, members: np.ndarray, targets: Targets) -> np.ndarray:
    """Returns [N, K]: one-hot classes, the indicators of labels, or standardised numbers."""
    ids, values = examples.targets.sequences.ids[members], examples.targets.values
    if values is not None:
        return values.T[ids]
    return (ids[:, None] == np.arange(targets.size)).astype(np.float32)


def statistics(clips: EncodedClips, members: np.ndarray) -> np.ndarray:
    """Describes each clip by one vector, as [N, D]. Clips of like lengths are read together."""
    lengths = clips.sequences.lengths[members]
    longest_first = np.argsort(-lengths, kind="stable")
    waiting, chunks = longest_first, []
    while len(waiting):
        steps = int(lengths[waiting[0]])
        chunk, waiting = np.split(waiting, [max(STEPS_AT_ONCE // steps, 1)])
        batch = clips.batch(members[chunk], steps)
        chunks.append(
            _of_batch(batch["series"].swapaxes(0, 1), batch["steps"].T, clips.front_end.bands)
        )
    return np.concatenate(chunks, dtype=float)[np.argsort(longest_first)]


def _of_batch(features: np.ndarray, mask: np.ndarray, bands: int) -> np.ndarray:
    """Takes features [B, T, F] that are 0 at padding, and their mask [B, T]."""
    lengths = mask.sum(axis=1, keepdims=True, dtype=np.float32)
    means = features.sum(axis=1) / lengths
    centred = (features - means[:, None]) * mask[..., None]
    deviations = np.sqrt((centred**2).sum(axis=1) / lengths)

    slice_of_step = np.arange(mask.shape[1]) * NUM_SLICES // lengths
    in_slice = (slice_of_step[:, None] == np.arange(NUM_SLICES)[:, None]).astype(np.float32)
    slice_means = in_slice @ features[..., :bands] / in_slice.sum(axis=2, keepdims=True).clip(1)

    level = centred[..., -1]
    products = [(level[:, lag:] * level[:, :-lag]).sum(axis=1) for lag in LAGS]
    rhythm = np.transpose(products) / ((level**2).sum(axis=1, keepdims=True) + EPSILON)
    spectra = slice_means.reshape(len(features), -1)
    return np.hstack([spectra, deviations, rhythm, means[:, -1:], np.log(lengths)])
