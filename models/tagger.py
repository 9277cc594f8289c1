"""An encoder whose output at each word predicts that word's tag."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.data.batch import Batch
from rnn7.models import embedder, weights
from rnn7.models.base import Carries, Predictor
from rnn7.models.noise import NO_NOISE, Noise
from rnn7.models.weights import Params

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph


class Tagger(Predictor):
    def shapes(self, inputs: int, outputs: int, lexicon: Mapping[str, int] = {}) -> Params:
        tree = weights.shapes(self.architecture, inputs, has_encoder=True, labels=outputs)
        return embedder.with_shapes(tree, lexicon)

    def features(self, params: Params, batch: Batch, noise: Noise = NO_NOISE) -> Array:
        """[S, B, H], for sentences that are reversed and padded on the left."""
        outputs = self.read_values(params, *embedder.embed(params, batch), noise)
        return noise.at("output").activations(outputs)

    def loss(
        self, params: Params, carries: Carries, batch: Batch, noise: Noise = NO_NOISE
    ) -> tuple[Array, Carries]:
        features, targets = self.features(params, batch, noise), batch["targets"].ravel()
        with jax.named_scope("output"):
            rows = features.reshape(len(targets), -1)
            return self._nats(params["output"], rows, targets, noise), carries

    def predict(self, params: Params, batch: Batch) -> Array:
        """The log-probabilities [B, S, tags], in reading order, and NaN past a sentence's end."""
        features, mask = self.features(params, batch), batch["spellings"] >= 0
        with jax.named_scope("output"):
            rows = self.kernels.log_probabilities(
                params["output"], features.reshape(mask.size, -1), mask.ravel(), self.precision
            )
        return jnp.where(mask[..., None], rows.reshape(*mask.shape, -1), jnp.nan)[::-1].swapaxes(
            0, 1
        )

    def embed(self, params: Params, batch: Batch) -> Array:
        """The mean over a sentence's words."""
        mask = (batch["spellings"] >= 0)[..., None].astype(jnp.float32)
        return (self.features(params, batch) * mask).sum(axis=0) / mask.sum(axis=0).clip(1)

    def to_onnx(self, graph: "Graph", params: Params) -> None:
        shape, layer = self.architecture, params["output"]
        words, mask = embedder.to_onnx(graph, params)
        outputs = graph.layers(shape, params["encoder"], words, mask, backwards=True)[1]
        log_probs = graph.add("LogSoftmax", graph.linear(outputs, layer["weight"], layer["bias"]))
        log_probs = graph.swapped(graph.add("Where", mask, log_probs, np.float32("nan")))
        graph.output("log_probs", log_probs, ["B", "S", len(layer["bias"])])
        mean = graph.add("Div", *graph.masked_sum(outputs, mask))
        graph.output("embedding", mean, ["B", shape.hidden_size], is_main=False)
