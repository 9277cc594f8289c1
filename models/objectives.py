"""What a head's last linear layer predicts, and its loss. `Pooled` and `PerStep` take any.

Each takes features [N, F], with one row for each sequence or each step. The batch holds `targets`,
which are class ids with -1 at padding, and if the targets are not classes, also `values` [K, ...].
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from rnn7.data.batch import Batch
from rnn7.models import output
from rnn7.models.context import Context
from rnn7.models.state import Params


class Objective(ABC):
    onnx_activation: ClassVar[str]  # The ONNX operator that does to the logits what `predict` does.
    onnx_name: ClassVar[str]  # The name of that output.

    @abstractmethod
    def loss(self, linear: Params, features: Array, batch: Batch, context: Context) -> Array:
        """Returns the sum over the rows that are not padding."""

    @abstractmethod
    def predict(self, linear: Params, features: Array, mask: Array, context: Context) -> Array:
        """Returns [N, K]. The rows where `mask` is false mean nothing."""


class Softmax(Objective):
    """Predicts the log-probabilities of classes, and is trained by cross-entropy."""

    onnx_activation, onnx_name = "LogSoftmax", "log_probs"

    def loss(self, linear: Params, features: Array, batch: Batch, context: Context) -> Array:
        targets, num_classes = batch["targets"].ravel(), len(linear["bias"])
        kernels, regularization = context.kernels, context.regularization
        if 0 < regularization.softmax_samples < num_classes:
            samples = context.at("softmax").negative_samples(num_classes)
            loss = kernels.sampled_cross_entropy(
                linear, features, targets, samples, context.precision
            )
        else:
            loss = kernels.cross_entropy(linear, features, targets, context.precision)
        if smoothing := regularization.label_smoothing:
            loss += smoothing * output.label_smoothing_loss(linear, features, targets)
        return loss

    def predict(self, linear: Params, features: Array, mask: Array, context: Context) -> Array:
        return context.kernels.log_probabilities(linear, features, mask, context.precision)


class Elementwise(Objective):
    """Predicts the logits themselves, each of which has a target value and a loss of its own."""

    onnx_activation, onnx_name = "Identity", "raw"

    @abstractmethod
    def losses(self, logits: Array, values: Array, context: Context) -> Array: ...

    def loss(self, linear: Params, features: Array, batch: Batch, context: Context) -> Array:
        logits = self.predict(linear, features, batch["targets"].ravel() >= 0, context)
        values = batch["values"].reshape(-1, len(features)).T
        losses = self.losses(logits, values, context).sum(axis=1)
        return jnp.where(batch["targets"].ravel() >= 0, losses, 0).sum()

    def predict(self, linear: Params, features: Array, mask: Array, context: Context) -> Array:
        return context.matmul(features, linear["weight"]) + linear["bias"][None]


class SquaredError(Elementwise):
    def losses(self, logits: Array, values: Array, context: Context) -> Array:
        """A value of NaN is missing, and has no loss."""
        return jnp.where(jnp.isnan(values), 0, logits - values) ** 2


class Sigmoid(Elementwise):
    """Binary cross-entropy with logits, for multi-label classification."""

    def losses(self, logits: Array, values: Array, context: Context) -> Array:
        """Label smoothing spreads a share of a row's labels evenly over all labels."""
        spread = values.mean(axis=1, keepdims=True) - values
        smoothed = values + context.regularization.label_smoothing * spread
        return jax.nn.softplus(logits) - smoothed * logits


OBJECTIVES: dict[str, Objective] = {
    "softmax": Softmax(),
    "sigmoid": Sigmoid(),
    "squared_error": SquaredError(),
}
