"""The rules of `--recipe auto` for signals, which docs/signals.md explains."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from rnn7.data.series.segments import EncodedRecordings
from rnn7.tasks.auto import Choices, Plan, flops, layer_weights
from rnn7.tasks.signal_baseline import MAX_FITTED_ROWS, at_most, linear_model

WINDOW_LENGTH, BATCH_SIZE = 256, 16
HIDDEN_SIZES = {1500: 16, 30_000: 32, 300_000: 48, math.inf: 64}  # for fewer rows than each key
DECAY_PER_INPUT, USUAL_ROWS, MIN_DECAY, MAX_DECAY = 0.7, 10_000, 0.01, 3
NOISY_DECAY, MAX_NOISE = 1, 0.5  # From this weight decay on, noise is added to the inputs too.
UPDATES_PER_ROOT_OF_ROWS, MIN_UPDATES, MAX_UPDATES, MIN_EPOCHS = 50, 3000, 6000, 4
ROW_OVERHEAD = 8000  # A row's work outside the matrices takes as long as so many weights.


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
    rows = at_most(MAX_FITTED_ROWS, split.scored_rows)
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
