"""A recurrent decoder, with or without an encoder and attention."""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from data.batch import Batch
from models.base import Carries, Network
from models.cells import CELLS
from models.noise import NO_NOISE, Noise
from models.products import flat
from models.weights import Params

if TYPE_CHECKING:
    from models.onnx_graph import Graph


class Memory(NamedTuple):
    """What attention looks at: the encoder's outputs [S, B, H], and their mask [S, B, 1]."""

    outputs: Array
    mask: Array


class State(NamedTuple):
    """All that the decoder knows of what came before."""

    carries: Carries
    memory: Memory | None = None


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
        nats = self.kernels.token_nats(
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
        shape, layer = self.architecture, params["output"]
        output_weight = graph.add("Identity", layer["weight"].T)
        tokens = graph.input("tokens", np.int64, ["T"])
        embedded = graph.add("Gather", params["embedding"].get("decoder", output_weight), tokens)
        if "encoder" in params:
            carries, memory = graph.read_prompt(shape, params)
            features = graph.layers(shape, params["decoder"], embedded, carries)[1]
        else:
            parts, size = (
                "hc"[: CELLS[shape.cell].carry_size],
                [shape.num_layers, 1, shape.hidden_size],
            )
            by_part = [
                graph.many("Split", size[0], graph.input(it, np.float32, size)) for it in parts
            ]
            carries = [list(each) for each in zip(*by_part, strict=True)]
            carries, features = graph.layers(shape, params["decoder"], embedded, carries)
        if "attention" in params:
            queries = graph.add("MatMul", features, params["attention"]["query"])
            alignment = graph.add("Softmax", graph.add("Gemm", queries, memory, transB=1))
            both = graph.add("Concat", graph.add("MatMul", alignment, memory), features, axis=1)
            features = graph.add("Tanh", graph.add("MatMul", both, params["attention"]["mix"]))
        if "projection" in params:
            features = graph.add("MatMul", features, params["projection"])
        logits = graph.add("Gemm", features, output_weight, layer["bias"], transB=1)
        graph.output("log_probs", graph.add("LogSoftmax", logits), ["T", len(layer["bias"])])
        if "encoder" not in params:
            for part, values in zip(parts, zip(*carries, strict=True), strict=True):
                graph.output(f"next_{part}", graph.add("Concat", *values, axis=0), size)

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
        return jax.nn.softmax(jnp.where(memory.mask.transpose(1, 2, 0), scores, -1e9))
