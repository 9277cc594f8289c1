"""Reads a series' past in segments, and writes its whole horizon as three quantiles.

The layers go on from the past's segments through the horizon's, which hold only what is known
ahead: no forecast is fed back. Beside them a linear map reads the past and the known inputs.
"""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.data.batch import Batch
from rnn7.models import weights
from rnn7.models.base import Carries, Predictor
from rnn7.models.noise import NO_NOISE, Noise
from rnn7.models.weights import Params, array

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph

QUANTILES = np.array([0.1, 0.5, 0.9], np.float32)
SIDES = np.array([-1, 0, 1], np.float32)  # of the median
LOSS_WEIGHTS = np.array([0.5, 2, 0.5], np.float32)  # the median's loss is the absolute error
PAST_GAIN, AHEAD_GAIN = 0.1, 3.0  # Adam moves every weight alike, and the past has very many


class Forecaster(Predictor):
    def shapes(
        self, inputs: int, outputs: int, segments: int = 1, window: tuple[int, ...] = (1, 1, 0)
    ) -> Params:
        """`window` is the steps that the linear map reads, the horizon, and the known inputs."""
        hidden, (lookback, horizon, known) = self.architecture.hidden_size, window
        return {
            "segment": {"weight": array(inputs, hidden), "positions": array(segments, hidden)},
            "encoder": weights.stack_shapes(self.architecture, hidden, False),
            "output": {weights.ZEROS: array(hidden, outputs), "bias": array(outputs)},
            "past": {weights.ZEROS: array(lookback, horizon)},
            "ahead": {weights.ZEROS: array(1 + known, 1)},
        }

    def predict(self, params: Params, batch: Batch, noise: Noise = NO_NOISE) -> Array:
        """[B, horizon, 3], in a window's scale and from its anchor."""
        layer, (columns, horizon, _) = params["output"], batch["ahead"].shape
        count = -(-3 * horizon // len(layer["bias"]))
        states = noise.at("output").activations(self._states(params, batch, noise)[-count:])
        with jax.named_scope("output"):
            raw = self._linear(states, layer[weights.ZEROS]) + layer["bias"][None, None]
            raw = raw.swapaxes(0, 1).reshape(columns, -1, 3)[:, :horizon]
            past = self._product(batch["past"], params["past"][weights.ZEROS])
            ahead = batch["ahead"] @ params["ahead"][weights.ZEROS]
            middle = raw[..., 1:2] + PAST_GAIN * past[..., None] + AHEAD_GAIN * ahead
            return middle + jax.nn.softplus(raw) * SIDES[None, None]

    def loss(
        self, params: Params, carries: Carries, batch: Batch, noise: Noise = NO_NOISE
    ) -> tuple[Array, Carries]:
        """The pinball loss."""
        errors = batch["targets"][..., None] - self.predict(params, batch, noise)
        losses = jnp.maximum(QUANTILES[None, None] * errors, (QUANTILES - 1)[None, None] * errors)
        return jnp.where(batch["mask"], losses @ LOSS_WEIGHTS * batch["weights"], 0).sum(), carries

    def to_onnx(self, graph: "Graph", params: Params) -> None:
        first, layer = params["segment"], params["output"]
        past_weight, ahead_weight = (params[name][weights.ZEROS] for name in ("past", "ahead"))
        lookback, horizon = past_weight.shape
        segments = graph.input(
            "segments", np.float32, ["B", len(first["positions"]), len(first["weight"])]
        )
        past = graph.input("past", np.float32, ["B", lookback])
        ahead = graph.input("ahead", np.float32, ["B", horizon, len(ahead_weight)])

        values = graph.add("Relu", graph.linear(segments, first["weight"], first["positions"]))
        states = graph.layers(self.architecture, params["encoder"], graph.swapped(values))[1]
        states = graph.add("Slice", states, [3 * horizon // -len(layer["bias"])], [2**62])
        raw = graph.linear(graph.swapped(states), layer[weights.ZEROS], layer["bias"])
        raw = graph.add("Slice", graph.add("Reshape", raw, [0, -1, 3]), [0], [horizon], [1])
        past = graph.add("Unsqueeze", graph.add("MatMul", past, PAST_GAIN * past_weight), [2])
        ahead = graph.add("MatMul", ahead, AHEAD_GAIN * ahead_weight)
        middle = graph.add("Sum", graph.add("Slice", raw, [1], [2], [2]), past, ahead)
        spread = graph.add("Mul", graph.add("Softplus", raw), SIDES)
        graph.output("quantiles", graph.add("Add", middle, spread), ["B", horizon, 3])

    def _states(self, params: Params, batch: Batch, noise: Noise) -> Array:
        layer = params["segment"]
        values = jax.nn.relu(
            self._linear(batch["segments"], layer["weight"]) + layer["positions"][:, None]
        )
        return self.read_values(params, values, jnp.ones(values.shape[:2]), noise)

    def _linear(self, values: Array, weight: Array) -> Array:
        """Of [T, B, F]."""
        return self._product(values.reshape(-1, len(weight)), weight).reshape(*values.shape[:2], -1)
