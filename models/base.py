"""What every network has: a stack of recurrent layers, a loss, and its own ONNX graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from rnn7.data.batch import Batch
from rnn7.models import output
from rnn7.models.backend import Backend
from rnn7.models.cells import CELLS, Carry
from rnn7.models.jax_backend import JAX
from rnn7.models.kernels import KERNELS, Kernels
from rnn7.models.noise import NO_NOISE, Noise
from rnn7.models.settings import Architecture
from rnn7.models.state import Carries as Carries
from rnn7.models.weights import FORWARD, Params
from rnn7.system.errors import BadInput

if TYPE_CHECKING:
    from rnn7.models.onnx_graph import Graph


@dataclass(frozen=True)
class Network(ABC):
    architecture: Architecture
    precision: str = "float32"
    kernel: str = "jax"

    backend: ClassVar[Backend] = JAX

    @abstractmethod
    def loss(
        self, params: Params, carries: Carries, batch: Batch, noise: Noise = NO_NOISE
    ) -> tuple[Array, Carries]:
        """The total over a batch's targets, and the carries that the next batch starts from."""

    @abstractmethod
    def to_onnx(self, graph: "Graph", params: Params) -> None:
        """Adds the inputs, nodes and outputs that compute a batch as this class does.

        A predictor's first output is that of `predict`, and any `embedding` that of `embed`.
        """

    @property
    def kernels(self) -> Kernels:
        return KERNELS[self.kernel]

    def zero_carries(self, columns: int) -> Carries:
        shape = self.architecture
        zeros = jnp.zeros((columns, shape.hidden_size))
        return ((zeros,) * CELLS[shape.cell].carry_size,) * shape.num_layers

    def read_values(self, params: Params, values: Array, mask: Array, noise: Noise) -> Array:
        """The encoder's outputs [T, B, H] for values [T, B, E] that are padded on the left."""
        carries, ids = self.zero_carries(values.shape[1]), mask.astype(jnp.int32) - 1
        return self._layers(params, "encoder", carries, values, ids, noise)[1]

    def _nats(self, layer: output.Output, features: Array, targets: Array, noise: Noise) -> Array:
        if 0 < noise.levels.softmax_samples < len(layer["bias"]):
            candidates = noise.at("softmax").candidates(len(layer["bias"]))
            nats = output.sampled_cross_entropy(
                layer, features, targets, candidates, self.precision, self.kernels.matmul
            )
        else:
            nats = self.kernels.cross_entropy(layer, features, targets, self.precision)
        if smoothing := noise.levels.label_smoothing:
            nats += smoothing * output.label_smoothing_loss(layer, features, targets)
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
        return self._layers(params, side, carries, values, ids, noise, table if by_token else None)

    def _layers(
        self,
        params: Params,
        side: str,
        carries: Carries,
        values: Array,
        ids: Array,
        noise: Noise,
        table: Array | None = None,
    ) -> tuple[Carries, Array]:
        following, layers = [], params[side]
        for depth, carry in enumerate(carries):
            name = f"{self.architecture.cell}{depth}"
            with jax.named_scope(f"{side}/{name}"):
                values = noise.at(side).at(name).activations(values)
                run = partial(self._layer, table if depth == 0 else None)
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

    def _product(self, inputs: Array, weight: Array) -> Array:
        return self.kernels.matmul(inputs, weight, self.precision)


class Predictor(Network):
    """A network that gives its outputs in one pass."""

    @abstractmethod
    def shapes(self, inputs: int, outputs: int) -> Params:
        """The tree of weights for a codec of these sizes."""

    @abstractmethod
    def predict(self, params: Params, batch: Batch) -> Array:
        """The outputs of each example, along the first axis. The batch has no targets."""

    def embed(self, params: Params, batch: Batch) -> Array:
        """What the recurrent layers make of each example, [B, H]."""
        raise BadInput("this model gives no embeddings; use a classifier or a regressor")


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
