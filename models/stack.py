"""The middle part of a network: a stack of recurrent layers, built in or the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.models.cells import CELLS
from rnn7.models.context import Context
from rnn7.models.inputs import Steps
from rnn7.models.layer import find_layer
from rnn7.models.settings import Architecture
from rnn7.models.state import HiddenStates, Params
from rnn7.models.user_layer import UserLayer
from rnn7.models.weights import Initializer, Weights, uniform

if TYPE_CHECKING:
    from rnn7.models.c_header import CHeader, Vector
    from rnn7.models.onnx_graph import Graph, OnnxSteps, Shape

# An encoder's batches are reversed, so a layer reads from the last token to the first. In a
# bidirectional one, the weights with this suffix read from the first token to the last.
FORWARD_SUFFIX = "_forward"
ONNX_GATE_ORDER = {"lstm": [0, 3, 1, 2], "gru": [0, 1, 2], "rnn": [0]}


@dataclass(frozen=True)
class BuiltInLayer:
    """An LSTM, GRU or RNN layer, which runs on the context's kernels."""

    name: str

    def weights(self, input_size: int, hidden_size: int, bound: float) -> Weights:
        biases = np.array(CELLS[self.name].gate_biases, np.float32)
        gates = hidden_size * len(biases)
        bias_shape = jax.ShapeDtypeStruct((gates,), np.float32)
        return {
            "input": uniform(bound, input_size, gates),
            "recurrent": uniform(bound, hidden_size, gates),
            "bias": Initializer(bias_shape, lambda _: biases.repeat(hidden_size)),
        }

    def init_state(self, batch_size: int, hidden_size: int) -> Any:
        return (jnp.zeros((batch_size, hidden_size)),) * CELLS[self.name].carry_size

    def apply(
        self, params: Params, state: Any, steps: Steps, context: Context
    ) -> tuple[Any, Array]:
        cell, kernels, precision = CELLS[self.name], context.kernels, context.precision
        # With a small vocabulary, multiplying each token once is less work than at every step.
        has_small_table = steps.table is not None and 2 * len(steps.table) <= steps.mask.size
        if steps.table is None or not has_small_table or kernels.unroll_tokens is None:
            return kernels.unroll(cell, params, state, steps.values, steps.mask, precision)
        gates = context.matmul(steps.table, params["input"]) + params["bias"][None]
        return kernels.unroll_tokens(cell, gates, params["recurrent"], state, steps.ids, precision)

    def to_onnx(
        self,
        graph: "Graph",
        directions: Sequence[Params],
        values: str,
        lengths: str,
        state: Sequence[str],
        direction: str,
    ) -> list[str]:
        """Returns the outputs [T, directions, B, H], followed by the arrays of the last state."""
        order = ONNX_GATE_ORDER[self.name]

        def reordered(name: str) -> np.ndarray:
            stacked = np.stack([params[name].T for params in directions])
            gates = np.split(stacked, len(order), axis=1)
            return np.concatenate([gates[index] for index in order], axis=1)

        recurrent, bias = reordered("recurrent"), reordered("bias")
        biases = np.concatenate([bias, np.zeros_like(bias)], axis=1)
        attributes = {"hidden_size": recurrent.shape[-1], "direction": direction}
        if self.name == "gru":
            attributes["linear_before_reset"] = 1
        inputs = values, reordered("input"), recurrent, biases, lengths, *state
        num_outputs = 1 + CELLS[self.name].carry_size
        return graph.add_many(self.name.upper(), num_outputs, *inputs, **attributes)

    def to_c(
        self, header: "CHeader", params: Params, name: str, values: "Vector", units: int
    ) -> "Vector":
        """Updates the layer's state by one step, and returns its output."""
        code, num_gates = header.advance, len(params["bias"])
        hidden = header.state_array(f"{name}_hidden", units, "a layer's hidden state")
        state = [hidden]
        if CELLS[self.name].carry_size > 1:
            state.append(header.state_array(f"{name}_cell", units, "its cell state"))
        gates, recurrent = code.array("gates", num_gates), code.array("recurrent", num_gates)
        code.section(f"Runs the layer {name}.")
        code.linear(f"{name}_input", gates, values, params["input"], params["bias"])
        code.linear(f"{name}_recurrent", recurrent, hidden, params["recurrent"])
        code.call(self.name, *state, gates, recurrent, units)
        return hidden


@dataclass(frozen=True)
class Stack:
    """Recurrent layers with dropout before each, like `torch.nn.LSTM` with `num_layers`."""

    name: str  # The name of its weights: "encoder" or "decoder".
    layer: BuiltInLayer | UserLayer
    num_layers: int
    hidden_size: int
    bidirectional: bool

    @classmethod
    def of(cls, architecture: Architecture, name: str = "encoder") -> Self:
        """Only an encoder is ever bidirectional, since a decoder must not see its future."""
        cell = architecture.cell
        layer = BuiltInLayer(cell) if cell in CELLS else UserLayer(find_layer(cell))
        bidirectional = architecture.bidirectional and name == "encoder"
        return cls(name, layer, architecture.num_layers, architecture.hidden_size, bidirectional)

    @property
    def units(self) -> int:
        """The hidden size of one direction."""
        return self.hidden_size // 2 if self.bidirectional else self.hidden_size

    def weights(self, input_size: int, bound: float) -> Weights:
        layers = {}
        for name in self.layer_names():
            layers[name] = self.layer.weights(input_size, self.units, bound)
            if self.bidirectional:
                layers[name + FORWARD_SUFFIX] = self.layer.weights(input_size, self.units, bound)
            input_size = self.hidden_size
        return {self.name: layers}

    def init_state(self, batch_size: int) -> HiddenStates:
        return (self.layer.init_state(batch_size, self.units),) * self.num_layers

    def apply(
        self,
        params: Params,
        hidden: HiddenStates,
        steps: Steps,
        context: Context,
        drops_inputs: bool = True,
    ) -> tuple[HiddenStates, Array]:
        """Returns each layer's last hidden state, and the top layer's outputs [T, B, H]."""
        layers = params[self.name]
        next_hidden: list[Any] = []
        for name, state in zip(self.layer_names(), hidden, strict=True):
            with jax.named_scope(f"{self.name}/{name}"):
                is_first = not next_hidden
                if context.regularization.dropout and (drops_inputs or not is_first):
                    dropped = context.at(self.name).at(name).dropout(steps.values)
                    steps = Steps(dropped, steps.mask)
                result = self.layer.apply(layers[name], state, steps, context)
                if self.bidirectional:
                    other = self._apply_flipped(
                        layers[name + FORWARD_SUFFIX], state, steps, context
                    )
                    result = jax.tree.map(lambda *both: jnp.concatenate(both, -1), result, other)
            next_hidden.append(result[0])
            steps = Steps(result[1], steps.mask)
        return tuple(next_hidden), steps.values

    def last_outputs(self, outputs: Steps) -> Array:
        """Returns [B, H]: the output of each direction after it has read a left-padded sequence."""
        if not self.bidirectional:
            return outputs.values[-1]
        flipped = _flip(outputs.values, _flipped_times(outputs.mask))
        return jnp.hstack([outputs.values[-1, :, : self.units], flipped[-1, :, self.units :]])

    @property
    def state_names(self) -> list[str]:
        """An ONNX graph calls the hidden state `h`, and an LSTM's cell state `c`."""
        return ["h", "c"] if self.layer.name == "lstm" else ["h"]

    @property
    def state_shape(self) -> "Shape":
        return self.num_layers, "B", self.hidden_size

    def to_onnx(
        self,
        graph: "Graph",
        params: Params,
        steps: "OnnxSteps",
        is_reversed: bool,
        initial_state: Sequence[str] = (),
    ) -> tuple[list[str], str]:
        """Returns the last state and the outputs [T, B, H]. A state has an array for each name."""
        split = [graph.add_many("Split", self.num_layers, value) for value in initial_state]
        hidden = list(zip(*split, strict=True))
        values, mask = steps
        lengths = ""  # ONNX takes an empty name for an optional input that is left out.
        if mask:
            lengths = graph.add("ReduceSum", graph.cast(mask, np.int32), [0, 2], keepdims=0)
        if self.bidirectional:
            direction, suffixes = "bidirectional", [FORWARD_SUFFIX, ""]
        else:
            direction, suffixes = "reverse" if is_reversed else "forward", [""]

        def join_directions(value: str) -> str:
            """Turns [T, directions, B, units] into [T, B, H], with the backward units first."""
            if self.bidirectional:
                forward, backward = graph.add_many("Split", 2, value, axis=1)
                value = graph.add("Concat", backward, forward, axis=3)
            return graph.add("Squeeze", value, [1])

        next_hidden = []
        for depth, name in enumerate(self.layer_names()):
            directions = [params[self.name][name + suffix] for suffix in suffixes]
            state = hidden[depth] if hidden else ()
            outputs, *last = self.layer.to_onnx(
                graph, directions, values, lengths, state, direction
            )
            values = join_directions(outputs)
            next_hidden.append(
                [join_directions(graph.add("Unsqueeze", name, [0])) for name in last]
            )
        by_name = zip(*next_hidden, strict=True)
        return [graph.add("Concat", *layers, axis=0) for layers in by_name], values

    def to_c(self, header: "CHeader", params: Params, values: "Vector") -> "Vector":
        """Returns the top layer's output, which is part of the state."""
        assert isinstance(self.layer, BuiltInLayer)
        for name in self.layer_names():
            values = self.layer.to_c(header, params[self.name][name], name, values, self.units)
        return values

    def layer_names(self) -> list[str]:
        return [f"{self.layer.name}{depth}" for depth in range(self.num_layers)]

    def _apply_flipped(
        self, params: Params, state: Any, steps: Steps, context: Context
    ) -> tuple[Any, Array]:
        times = _flipped_times(steps.mask)
        ids = None if steps.ids is None else _flip(steps.ids, times)
        flipped = steps._replace(values=_flip(steps.values, times), ids=ids)
        state, outputs = self.layer.apply(params, state, flipped, context)
        return state, _flip(outputs, times)


def _flipped_times(mask: Array) -> Array:
    """Returns the indices [T, B] that reverse each sequence, and leave its padding on the left."""
    times = jnp.arange(len(mask))[:, None]
    padding = (~mask).sum(axis=0)[None]
    return jnp.where(mask, len(mask) - 1 + padding - times, times)


@jax.custom_vjp
def _flip(values: Array, times: Array) -> Array:
    """This gather is its own inverse, so its gradient is the same gather, and needs no scatter."""
    return values[times, jnp.arange(times.shape[1])[None]]


_flip.defvjp(
    lambda values, times: (_flip(values, times), times),
    lambda times, gradient: (_flip(gradient, times), None),
)
