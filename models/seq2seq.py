"""A network that writes text a token at a time: a decoder, with or without an encoder."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax import Array

from rnn7.data.batch import Batch
from rnn7.models.context import Context
from rnn7.models.heads import Encoded, NextToken
from rnn7.models.inputs import Input, Steps
from rnn7.models.network import Network
from rnn7.models.stack import Stack
from rnn7.models.state import Memory, Params, State
from rnn7.models.user_layer import layout_of
from rnn7.models.weights import Weights, shapes_of
from rnn7.system.errors import BadInput

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph


class Encoder(NamedTuple):
    input: Input
    layers: Stack


@dataclass(frozen=True)
class Seq2Seq(Network[NextToken]):
    """Its own input, layers and head are the decoder. With no encoder it is a language model."""

    encoder: Encoder | None = None

    def weights(self) -> Weights:
        weights = super().weights()
        if self.encoder:
            tables = self.encoder.input.weights(self.bound)["embedding"]
            weights["embedding"] = weights.get("embedding", {}) | tables
            weights |= self.encoder.layers.weights(self.encoder.input.size, self.bound)
        return weights

    def check(self) -> None:
        super().check()
        if self.encoder and self.encoder.layers.bidirectional:
            source = np.zeros((1, 1), np.int32)
            encoded = jax.eval_shape(self.encode, shapes_of(self.weights()), source)
            if layout_of(encoded.hidden) != layout_of(
                jax.eval_shape(lambda: self.zero_state(1)).hidden
            ):
                raise BadInput(
                    f"--bidirectional: two states of {self.layers.layer.name}, joined along their "
                    "last axis, do not make one state for the decoder; add --nobidirectional"
                )

    def start(self, params: Params, batch: Batch, batch_size: int, context: Context) -> State:
        if self.encoder is None:
            return self.zero_state(batch_size)
        return self._run_encoder(params, batch["source"], context)[0]

    def encode(self, params: Params, source: Array) -> State:
        """Reads prompts [S, B], which are reversed and padded on the left."""
        return self._run_encoder(params, source, self.context)[0]

    def advance(self, params: Params, state: State, ids: Array) -> State:
        """Reads tokens [T, B], which may be padded on the left, and predicts nothing."""
        return self._decode(params, state, ids)[0]

    def step(self, params: Params, state: State, ids: Array) -> tuple[State, Array]:
        """Reads one token [B], and returns the log-probabilities [B, V] of the next."""
        state, encoded = self._decode(params, state, ids[None])
        return state, self.head.predict(params, encoded, {}, self.context)

    def score(self, params: Params, state: State, batch: Batch) -> tuple[Array, State]:
        """Returns the cross-entropy [T, B] of each target, and the state after the last one."""
        state, encoded = self._decode(params, state, batch["inputs"])
        return self.head.token_losses(params, encoded, batch["targets"], self.context), state

    def alignment(self, params: Params, source: Array, ids: Array) -> Array:
        """Returns the attention weights [B, T, S] after each of the decoder's tokens [T, B]."""
        encoded = self._decode(params, self.encode(params, source), ids)[1]
        return self.head.attention_weights(params, encoded, self.context)

    def embed_prompts(self, params: Params, ids: Array) -> Array:
        """Returns the top layer's output [B, H] after prompts that are padded on the left."""
        if self.encoder:
            return self.encoder.layers.last_outputs(self._run_encoder(params, ids, self.context)[1])
        return self._decode(params, self.zero_state(ids.shape[1]), ids)[1].outputs[-1]

    def to_onnx(self, graph: "Graph", params: Params) -> None:
        """Adds the graphs `encoder` and `decoder`. A state is `h` and an LSTM's `c`, by layer."""
        self._check_exportable("to_onnx")
        names, shape = self.layers.state_names, self.layers.state_shape
        inputs, mask = steps = self.input.to_onnx(graph, params)
        memory = None
        if self.encoder:
            prompt = self.encoder.input.to_onnx(graph, params)
            hidden, outputs = self.encoder.layers.to_onnx(graph, params, prompt, is_reversed=True)
            before = [
                graph.output(name, value, shape, "encoder", is_main=False)
                for name, value in zip(names, hidden, strict=True)
            ]
            if self.head.attention:
                outputs, memory_shape = graph.swap_axes(outputs), ("B", "S", shape[-1])
                outputs = graph.output("memory", outputs, memory_shape, "encoder", is_main=False)
                memory = Memory(outputs, prompt[1])
        else:
            before = [graph.input(name, np.float32, shape) for name in names]

        hidden, outputs = self.layers.to_onnx(graph, params, steps, False, before)
        encoded: Any = outputs, inputs, mask, memory
        self.head.to_onnx(graph, params, Encoded(*encoded))
        has_tokens = graph.add("Gather", mask, 0)  # ONNX would zero an empty sequence's state.
        for name, old, new in zip(names, before, hidden, strict=True):
            value = graph.add("Where", has_tokens, new, old)
            graph.output(f"next_{name}", value, shape, "decoder", is_main=self.encoder is None)
        # Programs may take the outputs by position, in the order of docs/exporting.md.
        graph.outputs.sort(key=lambda output: output.info.name == "alignment")

    def _run_encoder(self, params: Params, source: Array, context: Context) -> tuple[State, Steps]:
        assert self.encoder is not None
        steps = self.encoder.input.apply(params, {"source": source}, context)
        hidden = self.encoder.layers.init_state(source.shape[1])
        hidden, outputs = self.encoder.layers.apply(params, hidden, steps, context)
        memory = Memory(outputs, steps.mask[..., None]) if self.head.attention else None
        return State(hidden, memory), Steps(outputs, steps.mask)

    def _decode(self, params: Params, state: State, ids: Array) -> tuple[State, Encoded]:
        steps = self.input.apply(params, {"inputs": ids}, self.context)
        return self._run(params, state, steps, self.context)
