"""What is learnt of recordings with no network: a linear baseline, leaks, and `--recipe auto`.

docs/signals.md explains the rules.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rnn7.data.series.recordings import Recordings, is_missing, is_text
from rnn7.data.series.segments import EncodedRecordings
from rnn7.tasks.auto import Choices, Plan, flops, layer_weights

MAX_LAGS, MAX_LAGGED_FEATURES = 64, 512
MAX_FITTED_ROWS, ROWS_AT_ONCE = 2**15, 2**12
LOGISTIC_ITERATIONS = 60
LEAK_BINS, MIN_ROWS_PER_BIN, LEAK_R2 = 128, 20, 0.985

WINDOW_LENGTH, BATCH_SIZE = 256, 16
HIDDEN_SIZES = {1500: 16, 30_000: 32, 300_000: 48, math.inf: 64}  # for fewer rows than each key
DECAY_PER_INPUT, USUAL_ROWS, MIN_DECAY, MAX_DECAY = 0.7, 10_000, 0.01, 3
NOISY_DECAY, MAX_NOISE = 1, 0.5  # From this weight decay on, noise is added to the inputs too.
UPDATES_PER_ROOT_OF_ROWS, MIN_UPDATES, MAX_UPDATES, MIN_EPOCHS = 50, 3000, 6000, 4
ROW_OVERHEAD = 8000  # A row's work outside the matrices takes as long as so many weights.


def linear_model(
    train: EncodedRecordings, size: int
) -> Callable[[EncodedRecordings, np.ndarray], np.ndarray]:
    """Fits ridge or logistic regression to lagged inputs. It gives raw outputs for some rows."""
    from scipy.special import log_softmax

    fitted_rows = _at_most(MAX_FITTED_ROWS, train.scored_rows)
    design = _lagged(train, fitted_rows)
    if train.values is None:
        weights = _logistic_regression(design, train.targets[fitted_rows], size)
    else:
        weights = np.array([_ridge(design, values) for values in train.values[:, fitted_rows]]).T

    def predict(split: EncodedRecordings, rows: np.ndarray) -> np.ndarray:
        pieces = np.array_split(rows, -(-len(rows) // ROWS_AT_ONCE))
        outputs = np.vstack([_lagged(split, piece) @ np.float32(weights) for piece in pieces])
        return log_softmax(outputs, axis=1) if train.values is None else outputs

    return predict


def _lagged(split: EncodedRecordings, rows: np.ndarray) -> np.ndarray:
    """Gives each row the features of those up to it, and then a 1 for the bias.

    A recording's first row stands in for the rows before it.
    """
    lags = np.arange(np.clip(MAX_LAGGED_FEATURES // split.features.shape[1], 1, MAX_LAGS))
    starts = split.starts[np.searchsorted(split.starts, rows, side="right") - 1]
    lagged = split.features[np.maximum(rows[:, None] - lags, starts[:, None])]
    return np.hstack([lagged.reshape(len(rows), -1), np.ones((len(rows), 1), np.float32)])


def _ridge(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Has scikit-learn's default penalty of 1, as the logistic regression does."""
    is_known = ~np.isnan(values)
    design = design[is_known].astype(float)
    gram = design.T @ design + np.eye(design.shape[1])
    return np.linalg.solve(gram, design.T @ values[is_known])


def _logistic_regression(design: np.ndarray, classes: np.ndarray, size: int) -> np.ndarray:
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    truth = np.arange(len(classes)), classes

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        log_probs = log_softmax(design @ flat.reshape(-1, size).astype(np.float32), axis=1)
        errors = np.exp(log_probs)
        errors[truth] -= 1
        loss = flat @ flat / 2 - log_probs[truth].sum(dtype=float)
        return loss, flat + (design.T @ errors).ravel()

    start, options = np.zeros(design.shape[1] * size), {"maxiter": LOGISTIC_ITERATIONS}
    result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return result.x.reshape(-1, size)


def _at_most(count: int, rows: np.ndarray) -> np.ndarray:
    """Draws at random, since evenly spaced rows could all fall on one phase of a cycle."""
    if len(rows) <= count:
        return rows
    return np.sort(rows[np.random.RandomState(0).randint(len(rows), size=count)])


def leaks(train: Recordings, are_labels: bool) -> list[str]:
    """Warns of each input whose value in a row nearly determines a target there."""
    warnings = []
    for target_name, target in train.targets.items():
        rows = _at_most(MAX_FITTED_ROWS, np.flatnonzero(~is_missing(target)))
        truth = target[rows, None]
        if are_labels:
            truth = truth == np.unique(truth)
        leaking = [
            repr(name)
            for name, column in train.inputs.items()
            if _explained_variance(column[rows], truth) > LEAK_R2
        ]
        if leaking:
            warnings.append(
                f"{target_name!r} can be read off one input alone: {', '.join(leaking)}. If that "
                "is computed from the target, or is not at hand in use, leave it out of --columns"
            )
    return warnings


def _explained_variance(column: np.ndarray, truth: np.ndarray) -> float:
    """Returns the R2 of predicting `truth` [N, K] by its mean in each quantile of a column."""
    if not is_text(column):
        num_bins = np.clip(len(column) // MIN_ROWS_PER_BIN, 1, LEAK_BINS)
        column = np.searchsorted(np.sort(column), column) * num_bins // len(column)
    _, bins, counts = np.unique(column, return_inverse=True, return_counts=True)
    centred = truth - truth.mean(axis=0)
    between = sum((np.bincount(bins, values) ** 2 / counts).sum() for values in centred.T)
    return float(between / ((centred**2).sum() or 1))


def plan(train: EncodedRecordings, valid: EncodedRecordings | None, size: int) -> Plan:
    """Regularises by the risk of memorising, and fits the width and length to the data.

    That risk grows with the number of inputs and with what a linear model leaves unexplained, and
    falls with the number of rows.
    """
    rows, num_features = len(train), train.features.shape[1]
    unexplained = _unexplained_share(train, valid or train, size)
    decay = DECAY_PER_INPUT * num_features * unexplained * (USUAL_ROWS / rows) ** 0.25
    decay = min(max(decay, MIN_DECAY), MAX_DECAY)
    hidden_size = next(units for limit, units in HIDDEN_SIZES.items() if rows < limit)
    batches = replace(train, window_length=WINDOW_LENGTH).for_training(BATCH_SIZE, 1)
    updates = np.clip(UPDATES_PER_ROOT_OF_ROWS * math.sqrt(rows), MIN_UPDATES, MAX_UPDATES)
    adds_noise = decay >= NOISY_DECAY and train.values is not None  # It would blur a label's onset.
    flags: Choices = {
        "cell": "gru",
        "hiddenSize": hidden_size,
        "batchSize": BATCH_SIZE,
        "learningRate": 0.01,
        "weightDecay": float(f"{decay:.2g}"),
        "inputNoise": round(min(_sensor_noise(train), MAX_NOISE), 2) if adds_noise else 0,
        "cutoffNorm": 0.01,  # This clips nearly always, so gradients keep their size to the end.
        "maxEpoch": max(round(updates / (1 + 2 * decay) / len(batches)), MIN_EPOCHS),
    }
    weights = layer_weights("gru", num_features, hidden_size) + ROW_OVERHEAD
    return Plan(flags, flops(weights, len(batches) * BATCH_SIZE * batches.steps))


def _unexplained_share(train: EncodedRecordings, split: EncodedRecordings, size: int) -> float:
    """Returns the linear model's squared error, over the variance in training, and at most 1."""
    rows = _at_most(MAX_FITTED_ROWS, split.scored_rows)
    outputs = linear_model(train, size)(split, rows)
    if split.values is not None:
        return min(float(np.nanmean((outputs - split.values[:, rows].T) ** 2)), 1)
    errors = np.exp(outputs) - (split.targets[rows, None] == np.arange(size))
    shares = np.bincount(train.targets[train.scored_rows]) / len(train)
    return min(float((errors**2).sum(axis=1).mean() / (1 - shares @ shares or 1)), 1)


def _sensor_noise(train: EncodedRecordings) -> float:
    """Estimates the standard deviation of the white noise in the median input.

    White noise moves one difference up and the next down. Its variance is minus their covariance.
    """
    changes = np.diff(train.features[:MAX_FITTED_ROWS], axis=0)
    if len(changes) < 2:
        return 0.0
    variances = -(changes[1:] * changes[:-1]).mean(axis=0)
    return math.sqrt(max(float(np.median(variances)), 0))
