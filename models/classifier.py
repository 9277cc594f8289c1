"""An encoder, whose units' maxima over time predict a label."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array

from data.batch import Batch
from models import weights
from models.base import Carries, Predictor
from models.noise import NO_NOISE, Noise
from models.weights import Params

if TYPE_CHECKING:
    from models.onnx_graph import Graph


class Classifier(Predictor):
    def shapes(self, inputs: int, outputs: int) -> Params:
        return weights.shapes(self.architecture, inputs, has_encoder=True, labels=outputs)

    def features(self, params: Params, source: Array, noise: Noise = NO_NOISE) -> Array:
        """[B, H], from texts [S, B] that are reversed and padded on the left."""
        outputs = self._encoder(params, source, noise)[1]
        pooled = jnp.where(source[..., None] >= 0, outputs, -1).max(axis=0)  # none is below -1
        return noise.at("output").activations(pooled[None])[0]

    def loss(
        self, params: Params, carries: Carries, batch: Batch, noise: Noise = NO_NOISE
    ) -> tuple[Array, Carries]:
        features = self.features(params, batch["source"], noise)
        with jax.named_scope("output"):
            return self._nats(params["output"], features, batch["targets"][0], noise), carries

    def predict(self, params: Params, batch: Batch) -> Array:
        """The log-probabilities [B, labels]."""
        features = self.features(params, batch["source"])
        every_row = jnp.ones(len(features), bool)
        with jax.named_scope("output"):
            return self.kernels.log_probabilities(
                params["output"], features, every_row, self.precision
            )

    def embed(self, params: Params, batch: Batch) -> Array:
        return self.features(params, batch["source"])

    def to_onnx(self, graph: "Graph", params: Params) -> None:
        layer, outputs = params["output"], graph.read_prompt(self.architecture, params)[1]
        logits = graph.add(
            "Gemm", graph.add("ReduceMax", outputs, axes=[0]), layer["weight"], layer["bias"]
        )
        graph.output("log_probs", graph.add("LogSoftmax", logits), [1, len(layer["bias"])])
