"""An encoder whose output at each word predicts that word's tag."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from data.batch import Batch
from models import embedder, weights
from models.base import Carries, Predictor
from models.noise import NO_NOISE, Noise
from models.weights import Params

if TYPE_CHECKING:
    from models.onnx_graph import Graph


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
        """A word's pieces are padded with -1, which picks a last row of zeros."""
        tables, layer = params["embedding"], params["output"]
        own = graph.add("Gather", tables["encoder"], graph.input("words", np.int64, ["S"]))
        pieces = graph.input("pieces", np.int64, ["S", "P"])
        rows = graph.add("Gather", np.pad(tables["pieces"], ((0, 1), (0, 0))), pieces)
        total = graph.add("Add", own, graph.add("ReduceSum", rows, [1], keepdims=0))
        counts = graph.add(
            "ReduceSum", graph.cast(graph.add("Greater", pieces, -1), np.float32), [1]
        )
        words = graph.add("Div", total, graph.add("Sqrt", graph.add("Add", counts, np.float32(1))))
        if "vectors" in params:
            weight = params["vectors"]["weight"]
            vectors = graph.input("vectors", np.float32, ["S", len(weight)])
            words = graph.add("Add", words, graph.add("MatMul", vectors, weight))
        outputs = graph.layers(self.architecture, params["encoder"], graph.reversed(words))[1]
        logits = graph.add("Gemm", graph.reversed(outputs), layer["weight"], layer["bias"])
        graph.output("log_probs", graph.add("LogSoftmax", logits), ["S", len(layer["bias"])])
