"""The last part of a network: from the outputs of its layers to predictions and a loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rnn7.data.batch import Batch
from rnn7.models import attention
from rnn7.models.attention import MASKED_SCORE
from rnn7.models.context import Context
from rnn7.models.matmul import flat
from rnn7.models.objectives import OBJECTIVES
from rnn7.models.state import Memory, Params
from rnn7.models.weights import Weights, uniform, zeros
from rnn7.system.errors import BadInput

if TYPE_CHECKING:
    from rnn7.models.c_header import CHeader, Vector
    from rnn7.models.onnx_graph import Graph

LOWEST = np.finfo(np.float32).min  # Stands for padding when a maximum is taken.


class Encoded(NamedTuple):
    """What a head reads. In an ONNX graph these are names, and the mask has a last axis of 1."""

    outputs: Array  # [T, B, H]: the top layer's
    inputs: Array  # [T, B, E]: what the first layer read
    mask: Array  # [T, B]
    memory: Memory | None = None


@dataclass(frozen=True)
class Head(ABC):
    hidden_size: int
    num_outputs: int

    @abstractmethod
    def weights(self, bound: float) -> Weights:
        """`bound` is the network's usual one for initial values."""

    @abstractmethod
    def loss(self, params: Params, encoded: Encoded, batch: Batch, context: Context) -> Array:
        """Returns the sum over the batch's targets."""

    @abstractmethod
    def predict(self, params: Params, encoded: Encoded, batch: Batch, context: Context) -> Array:
        """Returns the outputs, with the batch as their first axis. `batch` has no targets."""

    @abstractmethod
    def to_onnx(self, graph: "Graph", params: Params, encoded: Encoded) -> None:
        """Declares the graph's outputs. The first one is what `predict` returns."""

    def to_c(self, header: "CHeader", params: Params, outputs: "Vector", inputs: "Vector") -> None:
        """Computes the logits into `out`, from one step's part of `Encoded`."""
        raise BadInput(f"--export: {type(self).__name__} has no `to_c`; write one")


@dataclass(frozen=True)
class Pooled(Head):
    """Predicts once for each sequence, from the maximum of each hidden unit over time.

    With a bag of words, a second linear layer predicts from the sum of the embeddings. Each of the
    two is trained to predict alone, and afterwards their logits are averaged.
    """

    objective: str
    bag_size: int = 0  # The embedding size, if there is a bag of words.

    def weights(self, bound: float) -> Weights:
        weights = {"output": _linear(bound, self.hidden_size, self.num_outputs)}
        if self.bag_size:
            weights["bag"] = {"weight": uniform(bound, self.bag_size, self.num_outputs)}
        return weights

    def embed(self, params: Params, encoded: Encoded) -> Array:
        pooled = jnp.where(encoded.mask[..., None], encoded.outputs, LOWEST).max(axis=0)
        return jnp.where(encoded.mask.any(axis=0)[:, None], pooled, 0)

    @jax.named_scope("output")
    def loss(self, params: Params, encoded: Encoded, batch: Batch, context: Context) -> Array:
        branches = self._branches(params, encoded, context)
        if not context.is_training:
            branches = [_average(branches)]
        objective = OBJECTIVES[self.objective]
        losses = [objective.loss(linear, features, batch, context) for linear, features in branches]
        return jnp.stack(losses).mean()

    @jax.named_scope("output")
    def predict(self, params: Params, encoded: Encoded, batch: Batch, context: Context) -> Array:
        linear, features = _average(self._branches(params, encoded, context))
        every_row = jnp.ones(len(features), bool)
        return OBJECTIVES[self.objective].predict(linear, features, every_row, context)

    def to_onnx(self, graph: "Graph", params: Params, encoded: Encoded) -> None:
        outputs = graph.add("Where", encoded.mask, encoded.outputs, LOWEST)
        pooled = graph.add("ReduceMax", outputs, axes=[0], keepdims=0)
        features, weight = pooled, params["output"]["weight"]
        if self.bag_size:
            total, length = graph.masked_sum(encoded.inputs, encoded.mask)
            bag = graph.add("Div", total, graph.add("Sqrt", length))
            features = graph.add("Concat", pooled, bag, axis=1)
            weight = np.concatenate([weight, params["bag"]["weight"]]) / 2
        logits = graph.linear(features, weight, params["output"]["bias"])
        raw = graph.add(OBJECTIVES[self.objective].onnx_activation, logits)
        # The preprocessor adds the main output, which it calibrates or scales from `raw`.
        graph.output("raw", raw, ["B", self.num_outputs], is_main=False)
        graph.output("embedding", pooled, ["B", self.hidden_size], is_main=False)

    def to_c(self, header: "CHeader", params: Params, outputs: "Vector", inputs: "Vector") -> None:
        advance, predict = header.advance, header.predict
        features = header.state_array("pooled", self.hidden_size, "each unit's maximum so far")
        header.state_counter("unsigned long", "steps", "the steps that the network has run")
        advance.section("Pools over time.")
        advance.call("max_pool", features, outputs, features.size, "state->steps == 0")
        advance.add("state->steps++;")

        linear, out = params["output"], header.out(self.num_outputs)
        predict.linear("output", out, features, linear["weight"], linear["bias"])
        if self.bag_size:
            total = header.state_array("total", self.bag_size, "the sum of the layers' inputs")
            advance.call("add", total, inputs, total.size)
            bag = predict.array("bag", out.size)
            predict.linear("bag", bag, total, params["bag"]["weight"])
            bias = header.constant("shared_bias", linear["bias"])
            predict.call("average_with_bag", out, bag, bias, out.size, "state->steps")

    def _branches(
        self, params: Params, encoded: Encoded, context: Context
    ) -> list[tuple[Params, Array]]:
        """Returns each linear layer, with the features [B, F] that it reads. They share a bias."""
        pooled = context.at("output").dropout(self.embed(params, encoded))
        branches = [(params["output"], pooled)]
        if self.bag_size:
            lengths = encoded.mask.sum(axis=0, dtype=encoded.inputs.dtype).clip(1)
            bag = encoded.inputs.sum(axis=0) * lax.rsqrt(lengths)[:, None]
            linear = {"weight": params["bag"]["weight"], "bias": params["output"]["bias"]}
            branches.append((linear, context.at("bag").dropout(bag)))
        return branches


def _average(branches: list[tuple[Params, Array]]) -> tuple[Params, Array]:
    """Returns one linear layer and its features, whose logits are the mean of the branches'."""
    linears, features = zip(*branches, strict=True)
    weight = jnp.concatenate([linear["weight"] for linear in linears])
    return linears[0] | {"weight": weight}, jnp.concatenate(features, axis=1) / len(branches)


@dataclass(frozen=True)
class PerStep(Head):
    """Predicts at every step.

    With a skip connection, its linear layer reads each step's input beside the layers' output.
    """

    objective: str
    is_reversed: bool = True  # As its network's input is.
    skip_size: int = 0  # The input size, if there is a skip connection.

    def weights(self, bound: float) -> Weights:
        return {"output": _linear(bound, self.hidden_size + self.skip_size, self.num_outputs)}

    def embed(self, params: Params, encoded: Encoded) -> Array:
        """Returns the mean of the outputs over time."""
        mask = encoded.mask[..., None].astype(jnp.float32)
        return (encoded.outputs * mask).sum(axis=0) / mask.sum(axis=0).clip(1)

    @jax.named_scope("output")
    def loss(self, params: Params, encoded: Encoded, batch: Batch, context: Context) -> Array:
        features = self._features(encoded, context)
        return OBJECTIVES[self.objective].loss(params["output"], features, batch, context)

    @jax.named_scope("output")
    def predict(self, params: Params, encoded: Encoded, batch: Batch, context: Context) -> Array:
        """Returns [B, T, K] in reading order, with NaN after the end of each sequence."""
        objective, mask = OBJECTIVES[self.objective], encoded.mask
        features = self._features(encoded, context)
        rows = objective.predict(params["output"], features, mask.ravel(), context)
        outputs = jnp.where(mask[..., None], rows.reshape(*mask.shape, -1), jnp.nan)
        if self.is_reversed:
            outputs = outputs[::-1]
        return outputs.swapaxes(0, 1)

    def to_onnx(self, graph: "Graph", params: Params, encoded: Encoded) -> None:
        outputs = self.predict_onnx(graph, params, encoded)
        graph.output(OBJECTIVES[self.objective].onnx_name, outputs, ["B", "S", self.num_outputs])
        mean = graph.add("Div", *graph.masked_sum(encoded.outputs, encoded.mask))
        graph.output("embedding", mean, ["B", self.hidden_size], is_main=False)

    def predict_onnx(self, graph: "Graph", params: Params, encoded: Encoded) -> str:
        """Computes what `predict` does, and declares no output."""
        features: Any = encoded.outputs
        if self.skip_size:
            features = graph.add("Concat", features, encoded.inputs, axis=2)
        logits = graph.linear(features, params["output"]["weight"], params["output"]["bias"])
        outputs = graph.add(OBJECTIVES[self.objective].onnx_activation, logits)
        return graph.swap_axes(graph.add("Where", encoded.mask, outputs, np.float32("nan")))

    def to_c(self, header: "CHeader", params: Params, outputs: "Vector", inputs: "Vector") -> None:
        linear, features, code = params["output"], outputs, header.predict
        if self.skip_size:
            features = code.array("joined", outputs.size + inputs.size)
            code.call("copy", features, outputs, outputs.size)
            code.call("copy", f"{features} + {outputs.size}", inputs, inputs.size)
        out = header.out(self.num_outputs)
        code.linear("output", out, features, linear["weight"], linear["bias"])

    def _features(self, encoded: Encoded, context: Context) -> Array:
        features = context.at("output").dropout(encoded.outputs)
        if self.skip_size:
            features = jnp.concatenate([features, encoded.inputs], axis=-1)
        return flat(features)


@dataclass(frozen=True)
class NextToken(Head):
    """Predicts the next token at every step, after Luong's global attention if there is any.

    The attention feeds nothing back into the layers, so it stays out of their loop over time.
    """

    feature_size: int  # What the output layer reads. If it is not the hidden size, it is projected.
    attention: bool

    def weights(self, bound: float) -> Weights:
        hidden = self.hidden_size
        weights: Weights = {"output": _linear(bound, self.feature_size, self.num_outputs)}
        if self.attention:
            query, mix = uniform(bound, hidden, hidden), uniform(bound, 2 * hidden, hidden)
            weights["attention"] = {"query": query, "mix": mix}
        if self.feature_size != hidden:
            weights["projection"] = uniform(bound, hidden, self.feature_size)
        return weights

    def loss(self, params: Params, encoded: Encoded, batch: Batch, context: Context) -> Array:
        positions, targets = batch.get("positions"), batch["targets"].ravel()
        features = self._features(params, encoded, context, positions)
        with jax.named_scope("output"):
            if positions is not None:  # The head is costly, so it is spared the padding.
                targets = jnp.where(positions >= 0, targets[positions], -1)
            softmax = OBJECTIVES["softmax"]
            return softmax.loss(params["output"], features, {"targets": targets}, context)

    def predict(self, params: Params, encoded: Encoded, batch: Batch, context: Context) -> Array:
        """Returns the log-probabilities [B, V] of the token after the last step."""
        features = self._features(params, encoded, context)[-encoded.mask.shape[1] :]
        with jax.named_scope("output"):
            return OBJECTIVES["softmax"].predict(
                params["output"], features, encoded.mask[-1], context
            )

    def token_losses(
        self, params: Params, encoded: Encoded, targets: Array, context: Context
    ) -> Array:
        """Returns the cross-entropy [T, B] of each target, which is 0 at padding."""
        features = self._features(params, encoded, context)
        cross_entropy = context.kernels.token_cross_entropy
        losses = cross_entropy(params["output"], features, targets.ravel(), context.precision)
        return losses.reshape(targets.shape)

    def attention_weights(self, params: Params, encoded: Encoded, context: Context) -> Array:
        """Returns [B, T, S]."""
        assert encoded.memory is not None
        queries = context.matmul(encoded.outputs, params["attention"]["query"])
        return attention.weights(flat(queries), encoded.memory)

    def to_onnx(self, graph: "Graph", params: Params, encoded: Encoded) -> None:
        features = graph.swap_axes(encoded.outputs)
        if encoded.memory:
            memory, memory_mask = encoded.memory  # The memory is [B, S, H] here.
            queries = graph.add("MatMul", features, params["attention"]["query"])
            scores = graph.add("MatMul", queries, graph.add("Transpose", memory, perm=[0, 2, 1]))
            memory_mask = graph.add("Transpose", memory_mask, perm=[1, 2, 0])
            alignment = graph.add("Softmax", graph.add("Where", memory_mask, scores, MASKED_SCORE))
            graph.output("alignment", alignment, ["B", "T", "S"], "decoder", is_main=False)
            both = graph.add("Concat", graph.add("MatMul", alignment, memory), features, axis=2)
            features = graph.add("Tanh", graph.add("MatMul", both, params["attention"]["mix"]))
        if "projection" in params:
            features = graph.add("MatMul", features, params["projection"])
        rows = graph.add("Flatten", features, axis=2)
        weight = graph.shared("output_weight", params["output"]["weight"].T)
        logits = graph.add("Gemm", rows, weight, params["output"]["bias"], transB=1)
        shape = graph.add("Concat", graph.add("Shape", features, end=2), [-1], axis=0)
        log_probs = graph.add("Reshape", graph.add("LogSoftmax", logits), shape)
        graph.output("log_probs", log_probs, ["B", "T", self.num_outputs], "decoder")

    def _features(
        self, params: Params, encoded: Encoded, context: Context, positions: Array | None = None
    ) -> Array:
        """Returns what the output layer reads: a row for each of `positions`, or else all T * B."""
        steps, batch_size, _ = encoded.outputs.shape
        features = flat(encoded.outputs) if positions is None else flat(encoded.outputs)[positions]
        if (memory := encoded.memory) is not None:
            with jax.named_scope("attention"):
                queries = context.matmul(features, params["attention"]["query"])
                if positions is None:
                    attended = attention.attend(queries, memory)
                else:
                    attended = context.kernels.attend_packed(queries, memory, positions, steps)
                both = jnp.concatenate([attended, features], axis=-1)
                features = jnp.tanh(context.matmul(both, params["attention"]["mix"]))
        if context.regularization.dropout:
            scales = context.at("output").dropout(jnp.ones_like(encoded.outputs[0]))
            rows = jnp.arange(len(features)) if positions is None else positions
            features *= scales[rows % batch_size]
        if "projection" in params:
            with jax.named_scope("projection"):
                features = context.matmul(features, params["projection"])
        return features


QUANTILES = np.array([0.1, 0.5, 0.9], np.float32)
SIDES_OF_THE_MEDIAN = np.array([-1, 0, 1], np.float32)
QUANTILE_WEIGHTS = np.array([0.5, 2, 0.5], np.float32)  # The median's loss is the absolute error.
# Adam moves every weight equally fast, and the past has very many, so its map is scaled down.
PAST_GAIN, AHEAD_GAIN = 0.1, 3.0


@dataclass(frozen=True)
class Quantiles(Head):
    """Forecasts three quantiles for every step of a horizon, as corrections to a baseline forecast.

    Each of the last outputs gives one segment of the horizon. Two linear maps, of the past values
    and of the future covariates, shift the median. All three start at zero.
    """

    horizon: int
    past_size: int
    num_future_covariates: int

    def weights(self, bound: float) -> Weights:
        output = {"correction": zeros(self.hidden_size, self.num_outputs)}
        return {
            "output": output | {"bias": zeros(self.num_outputs)},
            "past": {"correction": zeros(self.past_size, self.horizon)},
            "ahead": {"correction": zeros(1 + self.num_future_covariates, 1)},
        }

    def loss(self, params: Params, encoded: Encoded, batch: Batch, context: Context) -> Array:
        """Returns the pinball loss."""
        errors = batch["targets"][..., None] - self.predict(params, encoded, batch, context)
        losses = jnp.maximum(QUANTILES[None, None] * errors, (QUANTILES - 1)[None, None] * errors)
        return jnp.where(batch["mask"], losses @ QUANTILE_WEIGHTS * batch["weights"], 0).sum()

    @jax.named_scope("output")
    def predict(self, params: Params, encoded: Encoded, batch: Batch, context: Context) -> Array:
        """Returns [B, horizon, 3], in the scale of each window."""
        linear = params["output"]
        outputs = context.at("output").dropout(encoded.outputs[-self._num_segments :])
        raw = context.matmul(outputs, linear["correction"]) + linear["bias"][None, None]
        raw = raw.swapaxes(0, 1).reshape(len(batch["past"]), -1, 3)[:, : self.horizon]
        past = context.matmul(batch["past"], params["past"]["correction"])
        ahead = batch["ahead"] @ params["ahead"]["correction"]
        median = raw[..., 1:2] + PAST_GAIN * past[..., None] + AHEAD_GAIN * ahead
        return median + jax.nn.softplus(raw) * SIDES_OF_THE_MEDIAN[None, None]

    def to_onnx(self, graph: "Graph", params: Params, encoded: Encoded) -> None:
        linear, to_the_end = params["output"], 2**62
        outputs = graph.add("Slice", encoded.outputs, [-self._num_segments], [to_the_end])
        raw = graph.linear(graph.swap_axes(outputs), linear["correction"], linear["bias"])
        raw = graph.add("Slice", graph.add("Reshape", raw, [0, -1, 3]), [0], [self.horizon], [1])
        past = graph.input("past", np.float32, ["B", self.past_size])
        past = graph.add("MatMul", past, PAST_GAIN * params["past"]["correction"])
        ahead = graph.input(
            "ahead", np.float32, ["B", self.horizon, 1 + self.num_future_covariates]
        )
        ahead = graph.add("MatMul", ahead, AHEAD_GAIN * params["ahead"]["correction"])
        median = graph.add("Slice", raw, [1], [2], [2])
        median = graph.add("Sum", median, graph.add("Unsqueeze", past, [2]), ahead)
        spread = graph.add("Mul", graph.add("Softplus", raw), SIDES_OF_THE_MEDIAN)
        graph.output("quantiles", graph.add("Add", median, spread), ["B", self.horizon, 3])

    @property
    def _num_segments(self) -> int:
        """The number of segments that cover the horizon."""
        return -(-len(QUANTILES) * self.horizon // self.num_outputs)


def _linear(bound: float, input_size: int, output_size: int) -> Weights:
    return {"weight": uniform(bound, input_size, output_size), "bias": zeros(output_size)}
