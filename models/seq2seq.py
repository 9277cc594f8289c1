"""A recurrent decoder, with or without an encoder and attention."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.data.batch import Batch
from rnn7.models.base import Carries, Network
from rnn7.models.cells import CELLS
from rnn7.models.matmul import flat
from rnn7.models.noise import NO_NOISE, Noise
from rnn7.models.state import Memory as Memory
from rnn7.models.state import State as State
from rnn7.models.weights import Params

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph

MASKED = np.float32(-1e9)  # the score of padding


class Seq2Seq(Network):
    def zero_state(self, columns: int) -> State:
        return State(self.zero_carries(columns))

    def encode(self, params: Params, source: Array, noise: Noise = NO_NOISE) -> State:
        """Reads prompts [S, B], reversed and padded on the left."""
        carries, outputs = self._encoder(params, source, noise)
        memory = Memory(outputs, source[..., None] >= 0) if "attention" in params else None
        return State(carries, memory)

    def decode(
        self, params: Params, state: State, inputs: Array, noise: Noise = NO_NOISE
    ) -> tuple[State, Array]:
        """Reads inputs [T, B]; returns the features [T, B, H] that predict each next token."""
        carries, features = self._stack(params, "decoder", state.carries, inputs, noise)
        if state.memory is not None:
            features = self._attend(params["attention"], state.memory, features)
        features = noise.at("output").activations(features)
        if "projection" in params:
            with jax.named_scope("projection"):
                features = self._product(features, params["projection"])
        return state._replace(carries=carries), features

    def step(self, params: Params, state: State, ids: Array) -> tuple[State, Array]:
        """Reads one token a column; returns the log-probabilities [B, V] of the next."""
        state, features = self.decode(params, state, ids[None])
        with jax.named_scope("output"):
            layer, log_probabilities = params["output"], self.kernels.log_probabilities
            return state, log_probabilities(layer, features[0], ids >= 0, self.precision)

    def loss(
        self, params: Params, carries: Carries, batch: Batch, noise: Noise = NO_NOISE
    ) -> tuple[Array, Carries]:
        """The batch's total nats, and the carries that the next starts from (truncated BPTT).

        With no carries, or with a source, each column stands alone and nothing is carried on.
        """
        carried = bool(carries) and "source" not in batch
        state = State(carries) if carried else self.start(params, batch, noise)
        state, features = self.decode(params, state, batch["inputs"], noise)
        carries = state.carries if carried else carries
        features, targets = flat(features), batch["targets"].reshape(-1)
        with jax.named_scope("output"):
            if (positions := batch.get("positions")) is not None:
                features = features[positions]
                targets = jnp.where(positions >= 0, targets[positions], -1)
            return self._nats(params["output"], features, targets, noise), carries

    def start(self, params: Params, batch: Batch, noise: Noise = NO_NOISE) -> State:
        """The state before the first input of columns that stand alone."""
        if "source" in batch:
            return self.encode(params, batch["source"], noise)
        return self.zero_state(batch["inputs"].shape[1])

    def score(self, params: Params, state: State, batch: Batch) -> tuple[Array, State]:
        """The nats [T, B] of each target, and the state after the last."""
        state, features = self.decode(params, state, batch["inputs"])
        targets = batch["targets"]
        nats = self.kernels.token_cross_entropy(
            params["output"], flat(features), targets.ravel(), self.precision
        )
        return nats.reshape(targets.shape), state

    def alignment(self, params: Params, source: Array, inputs: Array) -> Array:
        """Attention's weights [B, T, S] before each target."""
        carries, memory = self.encode(params, source)
        assert memory is not None
        outputs = self._stack(params, "decoder", carries, inputs, NO_NOISE)[1]
        return self._alignment(params["attention"], memory, outputs)

    def to_onnx(self, graph: "Graph", params: Params) -> None:
        shape, layer, has_encoder = self.architecture, params["output"], "encoder" in params
        names = "hc"[: CELLS[shape.cell].carry_size]
        size = shape.num_layers, "B", shape.hidden_size

        def stacked(carries: list[list[str]]) -> dict[str, str]:
            by_name = zip(names, zip(*carries, strict=True), strict=True)
            return {name: graph.add("Concat", *each, axis=0) for name, each in by_name}

        tokens, mask = graph.ids("tokens", "T")
        if has_encoder:
            prompt, prompt_mask = graph.ids("prompt")
            values = graph.add("Gather", params["embedding"]["encoder"], prompt)
            carries, memory = graph.layers(
                shape, params["encoder"], values, prompt_mask, backwards=True
            )
            state = [graph.output(*it, size, "encoder", False) for it in stacked(carries).items()]
        else:
            state = [graph.input(name, np.float32, size) for name in names]
        by_layer = zip(
            *(graph.many("Split", shape.num_layers, each) for each in state), strict=True
        )

        output_weight = graph.add("Identity", layer["weight"].T)  # tied, it is the embedding too
        values = graph.add("Gather", params["embedding"].get("decoder", output_weight), tokens)
        carries, features = graph.layers(
            shape, params["decoder"], values, mask, list(map(list, by_layer))
        )
        features = graph.swapped(features)
        if weights := params.get("attention"):
            memory_shape = "B", "S", shape.hidden_size
            memory = graph.output("memory", graph.swapped(memory), memory_shape, "encoder", False)
            queries = graph.add("MatMul", features, weights["query"])
            scores = graph.add("MatMul", queries, graph.add("Transpose", memory, perm=[0, 2, 1]))
            prompt_mask = graph.add("Transpose", prompt_mask, perm=[1, 2, 0])
            alignment = graph.add("Softmax", graph.add("Where", prompt_mask, scores, MASKED))
            both = graph.add("Concat", graph.add("MatMul", alignment, memory), features, axis=2)
            features = graph.add("Tanh", graph.add("MatMul", both, weights["mix"]))
        if "projection" in params:
            features = graph.add("MatMul", features, params["projection"])
        rows = graph.add("Flatten", features, axis=2)
        logits = graph.add("Gemm", rows, output_weight, layer["bias"], transB=1)
        sizes = graph.add("Concat", graph.add("Shape", features, end=2), [-1], axis=0)
        log_probs = graph.add("Reshape", graph.add("LogSoftmax", logits), sizes)
        graph.output("log_probs", log_probs, ["B", "T", len(layer["bias"])], "decoder")
        is_busy = graph.add("Gather", mask, 0)  # ONNX would give an idle column zeros
        for (name, after), before in zip(stacked(carries).items(), state, strict=True):
            value = graph.add("Where", is_busy, after, before)
            graph.output(f"next_{name}", value, size, "decoder", not has_encoder)
        if weights:
            graph.output("alignment", alignment, ["B", "T", "S"], "decoder", False)

    @jax.named_scope("attention")
    def _attend(self, weights: Params, memory: Memory, outputs: Array) -> Array:
        """Luong's global attention. It feeds nothing back, so it stays out of the time loop."""
        alignment = self._alignment(weights, memory, outputs)
        context = jnp.einsum("bts,sbh->tbh", alignment, memory.outputs).reshape(outputs.shape)
        both = jnp.concatenate([context, outputs], axis=-1)
        return jnp.tanh(self._product(both, weights["mix"]))

    def _alignment(self, weights: Params, memory: Memory, outputs: Array) -> Array:
        """A beam's K * B columns share the memory's B, as further steps of time would."""
        queries = self._product(outputs, weights["query"]).reshape(-1, *memory.outputs.shape[1:])
        scores = jnp.einsum("tbh,sbh->bts", queries, memory.outputs)
        return jax.nn.softmax(jnp.where(memory.mask.transpose(1, 2, 0), scores, MASKED))
