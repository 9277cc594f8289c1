"""An encoder, whose units' maxima over time predict a label, several labels or a number.

With weights named `bag`, the sum of the words' vectors predicts it too. Each of the two is trained
to do so alone, and their logits are averaged.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rnn7.data.batch import Batch
from rnn7.models import embedder, output, weights
from rnn7.models.base import Carries, Predictor
from rnn7.models.noise import NO_NOISE, Noise
from rnn7.models.output import Output
from rnn7.models.settings import Architecture
from rnn7.models.weights import Params

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph

Head = tuple[Output, Array]  # a layer, and the features [B, F] that it reads


class Classifier(Predictor):
    def shapes(
        self, inputs: int, outputs: int, lexicon: Mapping[str, int] = {}, bag: bool = False
    ) -> Params:
        tree = weights.shapes(self.architecture, inputs, has_encoder=True, labels=outputs)
        if bag:
            tree["bag"] = {"weight": weights.array(self.architecture.embedding_size, outputs)}
        return embedder.with_shapes(tree, lexicon)

    def features(self, params: Params, words: Array, mask: Array, noise: Noise = NO_NOISE) -> Array:
        """[B, H], from texts [S, B, E] that are reversed and padded on the left."""
        outputs = self.read_values(params, words, mask, noise)
        pooled = jnp.where(mask[..., None], outputs, -1).max(axis=0)  # none is below -1
        return noise.at("output").activations(pooled[None])[0]

    def loss(
        self, params: Params, carries: Carries, batch: Batch, noise: Noise = NO_NOISE
    ) -> tuple[Array, Carries]:
        words, mask = embedder.embed(params, batch)

        def total(params: Params, words: Array) -> Array:
            heads = self._heads(params, words, mask, noise)
            heads = [_averaged(heads)] if noise.key is None else heads
            with jax.named_scope("output"):
                losses = [self._loss(*head, batch, noise) for head in heads]
            return jnp.stack(losses).mean()

        if size := noise.levels.adversarial:  # Miyato et al., 2017
            uphill = jax.grad(total, 1)(*lax.stop_gradient((params, words))) * mask[..., None]
            words += lax.stop_gradient(size * uphill * _norm(words) / _norm(uphill))
        return total(params, words), carries

    def predict(self, params: Params, batch: Batch) -> Array:
        """The log-probabilities [B, labels]."""
        layer, features = self._head(params, batch)
        every_row = jnp.ones(len(features), bool)
        with jax.named_scope("output"):
            return self.kernels.log_probabilities(layer, features, every_row, self.precision)

    def embed(self, params: Params, batch: Batch) -> Array:
        return self.features(params, *embedder.embed(params, batch))

    def to_onnx(self, graph: "Graph", params: Params) -> None:
        _to_onnx(graph, self.architecture, params, "LogSoftmax")

    def _loss(self, layer: Output, features: Array, batch: Batch, noise: Noise) -> Array:
        return self._nats(layer, features, batch["targets"][0], noise)

    def _head(self, params: Params, batch: Batch) -> Head:
        return _averaged(self._heads(params, *embedder.embed(params, batch), NO_NOISE))

    def _heads(self, params: Params, words: Array, mask: Array, noise: Noise) -> list[Head]:
        heads = [(params["output"], self.features(params, words, mask, noise))]
        if "bag" in params:
            bag = (
                words.sum(axis=0) * lax.rsqrt(mask.sum(axis=0, dtype=words.dtype).clip(1))[:, None]
            )
            heads.append(
                (params["output"] | params["bag"], noise.at("bag").activations(bag[None])[0])
            )
        return heads


class Regressor(Classifier):
    """Its outputs are the logits, and its loss their squared error from the batch's `values`."""

    def predict(self, params: Params, batch: Batch) -> Array:
        return output.logits(*self._head(params, batch), self.precision)

    def to_onnx(self, graph: "Graph", params: Params) -> None:
        _to_onnx(graph, self.architecture, params, "Identity")

    def _loss(self, layer: Output, features: Array, batch: Batch, noise: Noise) -> Array:
        logits = self._product(features, layer["weight"]) + layer["bias"][None]
        errors = self._errors(logits, batch["values"].T, noise).sum(axis=1)
        return jnp.where(batch["targets"][0] >= 0, errors, 0).sum()

    def _errors(self, logits: Array, values: Array, noise: Noise) -> Array:
        return (logits - values) ** 2


class MultiLabelClassifier(Regressor):
    """Logistic regression: a sigmoid for each label."""

    to_onnx = Regressor.to_onnx

    def _errors(self, logits: Array, values: Array, noise: Noise) -> Array:
        """Smoothing spreads a share of a text's labels over all, as it does one label."""
        spread = values.mean(axis=1, keepdims=True) - values
        return jax.nn.softplus(logits) - (values + noise.levels.label_smoothing * spread) * logits


def _averaged(heads: list[Head]) -> Head:
    """One head whose logits are the mean of theirs. They share a bias."""
    weight = jnp.concatenate([layer["weight"] for layer, _ in heads])
    features = jnp.concatenate([features for _, features in heads], axis=1) / len(heads)
    return heads[0][0] | {"weight": weight}, features


def _norm(values: Array) -> Array:
    """Of each column of [S, B, E]."""
    return jnp.sqrt((values**2).sum(axis=(0, 2), keepdims=True) + 1e-20)


def _to_onnx(graph: "Graph", shape: Architecture, params: Params, activation: str) -> None:
    """The codec adds the main output, which it works out from `raw`."""
    layer, (words, mask) = params["output"], embedder.to_onnx(graph, params)
    outputs = graph.layers(shape, params["encoder"], words, mask, backwards=True)[1]
    outputs = graph.add("Where", mask, outputs, np.float32(-1))
    pooled = graph.add("ReduceMax", outputs, axes=[0], keepdims=0)
    features, weight = pooled, layer["weight"]
    if "bag" in params:
        total, count = graph.masked_sum(words, mask)
        bag = graph.add("Div", total, graph.add("Sqrt", count))
        features = graph.add("Concat", pooled, bag, axis=1)
        weight = np.concatenate([weight, params["bag"]["weight"]]) / 2
    logits = graph.linear(features, weight, layer["bias"])
    raw = graph.add(activation, logits)
    graph.output("raw", raw, ["B", len(layer["bias"])], is_main=False)
    graph.output("embedding", pooled, ["B", shape.hidden_size], is_main=False)
