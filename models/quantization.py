"""Rounds the matrices of a network that reads series to bytes, with a scale for each column.

Rounding each weight to its nearest value costs a precise model a third of its accuracy, because
the errors add up over time. But hidden units are strongly correlated, so one row's error can be
made up for in the rows that are not yet rounded, as in GPTQ (Frantar et al., 2022). The
correlations are measured on random inputs, so no data is needed.
"""

from typing import Any

import jax
import numpy as np

from rnn7.models.c_header import Int8Matrix
from rnn7.models.inputs import Steps
from rnn7.models.network import Network
from rnn7.models.state import Params

LARGEST_BYTE = 127
MIN_WEIGHTS = 1024  # A smaller matrix has little to save, and stays float unless it is recurrent.
DAMPING = 0.01  # This share of the mean variance is added to each, for inputs unlike the trial's.
TRIAL_STEPS, TRIAL_SEQUENCES, LONGEST_MEMORY = 256, 32, 1000


def quantize(network: Network[Any], params: Params, num_features: int) -> Params:
    """Returns the weights with an `Int8Matrix` in place of each large matrix."""
    stack, series = network.layers, _random_series(num_features)
    batch = {"series": series, "steps": np.ones(series.shape[:2], bool)}
    steps = network.input.apply(params, batch, network.context)
    state = stack.layer.init_state(TRIAL_SEQUENCES, stack.units)
    layers = {}
    for name in stack.layer_names():
        layer = params[stack.name][name]
        _, outputs = stack.layer.apply(layer, state, steps, network.context)
        layers[name] = layer | {
            "input": _rounded_if_large(layer["input"], steps.values),
            "recurrent": rounded(layer["recurrent"], outputs),
        }
        steps = Steps(outputs, steps.mask)
    others = {name: weights for name, weights in params.items() if name != stack.name}
    return jax.tree.map(_rounded_if_large, others) | {stack.name: layers}


def dequantize(params: Params) -> Params:
    """Returns the floats that a C header with these weights computes with."""
    return jax.tree.map(
        lambda leaf: leaf.dequantized() if isinstance(leaf, Int8Matrix) else leaf, params
    )


def rounded(matrix: np.ndarray, inputs: Any = None) -> Int8Matrix:
    """Rounds [F, K] so that its product with `inputs` [..., F] changes little."""
    largest = abs(matrix).max(axis=0)
    scales = np.where(largest > 0, largest / LARGEST_BYTE, 1).astype(np.float32)
    remaining = matrix / scales.astype(float)
    feedback = np.eye(len(matrix)) if inputs is None else _error_feedback(np.asarray(inputs, float))
    values = np.empty(matrix.shape, np.int8)
    for row in range(len(matrix)):
        values[row] = remaining[row].round().clip(-LARGEST_BYTE, LARGEST_BYTE)
        remaining[row:] -= np.outer(feedback[row, row:], remaining[row] - values[row])
    return Int8Matrix(values, scales)


def _rounded_if_large(weights: np.ndarray, inputs: Any = None) -> np.ndarray | Int8Matrix:
    is_large_matrix = weights.ndim == 2 and weights.size >= MIN_WEIGHTS
    return rounded(weights, inputs) if is_large_matrix else weights


def _error_feedback(inputs: np.ndarray) -> np.ndarray:
    """Returns [F, F]: how much of each row's error the later rows take on, by least squares."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    moments = rows.T @ rows
    moments += DAMPING * (moments.diagonal().mean() or 1) * np.eye(len(moments))
    factor = np.linalg.cholesky(np.linalg.inv(moments)).T
    return factor / factor.diagonal()[:, None]


def _random_series(num_features: int) -> np.ndarray:
    """Returns standardised series [T, B, F], from white noise to a slow drift."""
    shape = TRIAL_STEPS, TRIAL_SEQUENCES, num_features
    series = np.random.default_rng(0).standard_normal(shape, np.float32)
    kept = 1 - 1 / np.geomspace(1, LONGEST_MEMORY, TRIAL_SEQUENCES)[:, None]
    for step in range(1, TRIAL_STEPS):
        series[step] = kept * series[step - 1] + np.sqrt(1 - kept**2) * series[step]
    return series
