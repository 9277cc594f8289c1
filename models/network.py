"""A recurrent decoder, with or without an encoder and attention, and a classifier."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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
# An encoder's layer reads backwards. A bidirectional one has a twin, whose name ends in this.
FORWARD = "_forward"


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

    def _nats(self, layer: output.Output, features: Array, targets: Array, noise: Noise) -> Array:
        if 0 < noise.levels.softmax_samples < len(layer["bias"]):
            candidates = noise.at("softmax").candidates(len(layer["bias"]))
            nats = output.sampled_nats(
                layer, features, targets, candidates, self.precision, self.kernels.product
            )
        else:
            nats = self.kernels.total_nats(layer, features, targets, self.precision)
        if smoothing := noise.levels.label_smoothing:
            nats += smoothing * output.smoothing_nats(layer, features, targets)
        return nats

    def _encoder(self, params: Params, source: Array, noise: Noise) -> tuple[Carries, Array]:
        return self._stack(params, "encoder", self.zero_carries(source.shape[1]), source, noise)

    def _stack(
        self, params: Params, side: str, carries: Carries, ids: Array, noise: Noise
    ) -> tuple[Carries, Array]:
        with jax.named_scope(f"{side}/embedding"):
            table = params["embedding"].get(side)
            values = output.embed(params["output"], ids) if table is None else table[ids]
        # With few distinct tokens, multiplying each once is less work than at every position.
        table = params["output"]["weight"].T if table is None else table
        by_token = 2 * len(table) <= ids.size and not noise.levels.dropout
        following, layers = [], params[side]
        for depth, carry in enumerate(carries):
            name = f"{self.architecture.cell}{depth}"
            with jax.named_scope(f"{side}/{name}"):
                values = noise.at(side).at(name).activations(values)
                run = partial(self._layer, table if by_token and depth == 0 else None)
                if name + FORWARD in layers:
                    both = layers[name], layers[name + FORWARD]
                    carry, values = _both_ways(run, both, carry, values, ids)
                else:
                    carry, values = run(layers[name], carry, values, ids)
            following.append(carry)
        return tuple(following), values

    def _layer(
        self, table: Array | None, layer: Params, carry: Carry, inputs: Array, ids: Array
    ) -> tuple[Carry, Array]:
        """Given a `table`, the inputs are just its rows."""
        cell, kernels = CELLS[self.architecture.cell], self.kernels
        if table is None or kernels.unroll_tokens is None:
            return kernels.unroll(cell, layer, carry, inputs, ids >= 0, self.precision)
        gates = self._product(table, layer["input"]) + layer["bias"][None]
        return kernels.unroll_tokens(cell, gates, layer["recurrent"], carry, ids, self.precision)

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

    def _product(self, inputs: Array, weight: Array) -> Array:
        return self.kernels.product(inputs, weight, self.precision)


@dataclass(frozen=True)
class Classifier(Network):
    """An encoder alone. Each unit's maximum over time is its state, which predicts the label."""

    def encode(self, params: Params, source: Array, noise: Noise = NO_NOISE) -> State:
        outputs = self._encoder(params, source, noise)[1]
        pooled = jnp.where(source[..., None] >= 0, outputs, -1).max(axis=0)  # none is below -1
        return State(((pooled,),))

    def decode(
        self, params: Params, state: State, inputs: Array, noise: Noise = NO_NOISE
    ) -> tuple[State, Array]:
        return state, noise.at("output").activations(state.carries[0][0][None])


def _both_ways(
    run: Callable[..., tuple[Carry, Array]],
    layers: tuple[Params, Params],
    zeros: Carry,
    inputs: Array,
    ids: Array,
) -> tuple[Carry, Array]:
    """One layer over the inputs and one over their mirror image, side by side."""
    times, padding = jnp.arange(len(ids))[:, None], (ids < 0).sum(axis=0)[None]
    places = jnp.where(ids < 0, times, len(ids) - 1 + padding - times)  # padding stays on the left
    zeros = tuple(jnp.hsplit(each, 2)[0] for each in zeros)
    first = run(layers[0], zeros, inputs, ids)
    carry, outputs = run(layers[1], zeros, _mirror(inputs, places), _mirror(ids, places))
    second = carry, _mirror(outputs, places)
    return jax.tree.map(lambda *halves: jnp.concatenate(halves, axis=-1), first, second)


@jax.custom_vjp
def _mirror(values: Array, places: Array) -> Array:
    """It is its own inverse, so its gradient needs no scatter."""
    return values[places, jnp.arange(places.shape[1])[None]]


_mirror.defvjp(
    lambda values, places: (_mirror(values, places), places),
    lambda places, gradient: (_mirror(gradient, places), None),
)
