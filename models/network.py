"""A recurrent decoder, with or without an encoder and attention."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from batch import Batch
from models import output
from models.cells import CELLS, Carry
from models.kernels import KERNELS, Kernels
from models.noise import Noise
from models.products import flat
from models.settings import Architecture

Params = dict[str, Any]  # see models.weights
Carries = tuple[Carry, ...]  # one a layer

NO_NOISE = Noise()


class Memory(NamedTuple):
    """What attention looks at: the encoder's outputs [S, B, H], and their mask [S, B, 1]."""

    outputs: Array
    mask: Array


class State(NamedTuple):
    """All that the decoder knows of what came before."""

    carries: Carries
    memory: Memory | None = None


@dataclass(frozen=True)
class Network:
    architecture: Architecture
    precision: str = "float32"
    kernel: str = "jax"

    @property
    def kernels(self) -> Kernels:
        return KERNELS[self.kernel]

    def zero_carries(self, columns: int) -> Carries:
        shape = self.architecture
        zeros = jnp.zeros((columns, shape.hidden_size))
        return ((zeros,) * CELLS[shape.cell].carry_size,) * shape.num_layers

    def zero_state(self, columns: int) -> State:
        return State(self.zero_carries(columns))

    def encode(self, params: Params, source: Array, noise: Noise = NO_NOISE) -> State:
        """Reads prompts [S, B], reversed and padded on the left."""
        zeros = self.zero_carries(source.shape[1])
        carries, outputs = self._stack(params, "encoder", zeros, source, noise)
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
            layer, vocab_size = params["output"], len(params["output"]["bias"])
            if 0 < noise.levels.softmax_samples < vocab_size:
                candidates = noise.at("softmax").candidates(vocab_size)
                return output.sampled_nats(
                    layer, features, targets, candidates, self.precision, self.kernels.product
                ), carries
            return self.kernels.total_nats(layer, features, targets, self.precision), carries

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

    def _stack(
        self, params: Params, side: str, carries: Carries, ids: Array, noise: Noise
    ) -> tuple[Carries, Array]:
        cell, noise = CELLS[self.architecture.cell], noise.at(side)
        with jax.named_scope(f"{side}/embedding"):
            table = params["embedding"].get(side)
            values = output.embed(params["output"], ids) if table is None else table[ids]
        # With few distinct tokens, multiplying each once is less work than at every position.
        table = params["output"]["weight"].T if table is None else table
        by_token = 2 * len(table) <= ids.size and not noise.levels.dropout
        following, kernels, precision = [], self.kernels, self.precision
        for depth, carry in enumerate(carries):
            name = f"{self.architecture.cell}{depth}"
            with jax.named_scope(f"{side}/{name}"):
                layer, values = params[side][name], noise.at(name).activations(values)
                if by_token and depth == 0:
                    gates = self._product(table, layer["input"]) + layer["bias"][None]
                    carry, values = kernels.unroll_tokens(
                        cell, gates, layer["recurrent"], carry, ids, precision
                    )
                else:
                    carry, values = kernels.unroll(cell, layer, carry, values, ids >= 0, precision)
            following.append(carry)
        return tuple(following), values

    @jax.named_scope("attention")
    def _attend(self, weights: Params, memory: Memory, outputs: Array) -> Array:
        """Luong's global attention. It feeds nothing back, so it stays out of the time loop.

        A beam's K * B columns share the memory's B, as further steps of time would.
        """
        queries = self._product(outputs, weights["query"])
        queries = queries.reshape(-1, *memory.outputs.shape[1:])
        scores = jnp.einsum("tbh,sbh->bts", queries, memory.outputs)
        alignment = jax.nn.softmax(jnp.where(memory.mask.transpose(1, 2, 0), scores, -1e9))
        context = jnp.einsum("bts,sbh->tbh", alignment, memory.outputs).reshape(outputs.shape)
        both = jnp.concatenate([context, outputs], axis=-1)
        return jnp.tanh(self._product(both, weights["mix"]))

    def _product(self, inputs: Array, weight: Array) -> Array:
        return self.kernels.product(inputs, weight, self.precision)
