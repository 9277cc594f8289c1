"""What simple methods learn of recordings: a linear baseline, and inputs that leak a target."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rnn7.data.series.recordings import Recordings, is_missing, is_text
from rnn7.data.series.segments import EncodedRecordings

MAX_LAGS, MAX_LAGGED_FEATURES = 64, 512
MAX_FITTED_ROWS, ROWS_AT_ONCE = 2**15, 2**12
LOGISTIC_ITERATIONS = 60
LEAK_BINS, MIN_ROWS_PER_BIN, LEAK_R2 = 128, 20, 0.985


def linear_model(
    train: EncodedRecordings, size: int
) -> Callable[[EncodedRecordings, np.ndarray], np.ndarray]:
    """Fits ridge or logistic regression to lagged inputs. It gives raw outputs for some rows."""
    from scipy.special import log_softmax

    fitted_rows = at_most(MAX_FITTED_ROWS, train.scored_rows)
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


def at_most(count: int, rows: np.ndarray) -> np.ndarray:
    """Draws at random, since evenly spaced rows could all fall on one phase of a cycle."""
    if len(rows) <= count:
        return rows
    return np.sort(rows[np.random.RandomState(0).randint(len(rows), size=count)])


def leaks(train: Recordings, are_labels: bool) -> list[str]:
    """Warns of each input whose value in a row nearly determines a target there."""
    warnings = []
    for target_name, target in train.targets.items():
        rows = at_most(MAX_FITTED_ROWS, np.flatnonzero(~is_missing(target)))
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
