"""A network is an input, a stack of recurrent layers and a head. A task names the three."""

from dataclasses import KW_ONLY, dataclass
from itertools import takewhile
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from rnn7.data.batch import Batch
from rnn7.models.backend import Backend
from rnn7.models.context import Context
from rnn7.models.heads import Encoded, Head, PerStep, Pooled
from rnn7.models.inputs import Input, Steps
from rnn7.models.jax_backend import JAX
from rnn7.models.stack import Stack
from rnn7.models.state import HiddenStates, Params, State
from rnn7.models.user_layer import UserLayer
from rnn7.models.weights import Weights
from rnn7.system.errors import BadInput

if TYPE_CHECKING:
    from rnn7.models.c_header import CHeader
    from rnn7.models.onnx_graph import Graph

SomeHead = TypeVar("SomeHead", bound=Head, covariant=True)
# A subclass that has only these methods computes what its parent does.
NOT_FORWARD = {"weights", "loss", "to_onnx", "to_c"}


@dataclass(frozen=True)
class Network(Generic[SomeHead]):
    """It holds no arrays, so that `jax.jit` can take it as a static argument."""

    input: Input
    layers: Stack
    head: SomeHead
    _: KW_ONLY
    kernel: str = "jax"
    precision: str = "float32"

    backend: ClassVar[Backend] = JAX

    @property
    def context(self) -> Context:
        return Context(self.kernel, self.precision)

    @property
    def bound(self) -> float:
        """The usual bound of the initial weights, as in `torch.nn.LSTM`."""
        return self.layers.hidden_size**-0.5

    def weights(self) -> Weights:
        layers = self.layers.weights(self.input.size, self.bound)
        return self.input.weights(self.bound) | layers | self.head.weights(self.bound)

    def check(self) -> None:
        """Refuses a user's layer that would give wrong results in this network."""
        if isinstance(self.layers.layer, UserLayer):
            self.layers.layer.check(self.input.size, self.layers.units)

    def zero_state(self, batch_size: int) -> State:
        return State(self.layers.init_state(batch_size))

    def start(self, params: Params, batch: Batch, batch_size: int, context: Context) -> State:
        """Returns the state before the first step of each of the batch's sequences."""
        return self.zero_state(batch_size)

    def loss(
        self, params: Params, hidden: HiddenStates, batch: Batch, context: Context
    ) -> tuple[Array, HiddenStates]:
        """Returns the total loss of a batch, and the hidden states that the next one starts from.

        In truncated BPTT, `hidden` is what the batch before returned. Otherwise it is empty, and
        stays so.
        """
        steps = self.input.apply(params, batch, context)
        carries_state = len(hidden) > 0

        def loss_of(params: Params, values: Array) -> tuple[Array, HiddenStates]:
            if carries_state:
                state = State(hidden)
            else:
                state = self.start(params, batch, values.shape[1], context)
            state, encoded = self._run(params, state, steps._replace(values=values), context)
            loss = self.head.loss(params, encoded, batch, context)
            return loss, state.hidden if carries_state else ()

        values = steps.values
        if epsilon := context.regularization.adversarial:
            # Adversarial training (Miyato et al., 2017) moves the embeddings up their gradient.
            gradient, _ = jax.grad(loss_of, 1, has_aux=True)(*lax.stop_gradient((params, values)))
            gradient *= steps.mask[..., None]
            values += lax.stop_gradient(epsilon * gradient * _norms(values) / _norms(gradient))
        return loss_of(params, values)

    def predict(self, params: Params, batch: Batch) -> Array:
        """Returns the head's outputs, with the batch as their first axis."""
        return self.head.predict(params, self._encode(params, batch), batch, self.context)

    def embed(self: "Network[Pooled | PerStep]", params: Params, batch: Batch) -> Array:
        """Returns one vector for each sequence, as [B, H]."""
        return self.head.embed(params, self._encode(params, batch))

    def to_onnx(self, graph: "Graph", params: Params) -> None:
        self._check_exportable("to_onnx")
        inputs, mask = steps = self.input.to_onnx(graph, params)
        _, outputs = self.layers.to_onnx(graph, params, steps, self.input.is_reversed)
        names: Any = outputs, inputs, mask
        self.head.to_onnx(graph, params, Encoded(*names))

    def to_c(self, header: "CHeader", params: Params) -> None:
        """Adds one step of a network that has passed `check_has_c`."""
        inputs = self.input.to_c(header, params)
        self.head.to_c(header, params, self.layers.to_c(header, params, inputs), inputs)

    def check_has_c(self) -> None:
        """Refuses a network that cannot be a C header, and names the flag for one that can."""
        if isinstance(self.layers.layer, UserLayer):
            raise BadInput(
                f"--export: the layer {self.layers.layer.name} has no C form; train with --cell "
                "lstm, gru or rnn"
            )
        if self.layers.bidirectional:
            raise BadInput(
                "--export: a C header reads each step as it arrives, and this model also reads "
                "backwards; train one with --nobidirectional"
            )
        if self.input.is_reversed:
            raise BadInput(
                "--export: a C header reads each step as it arrives, and this model reads from "
                "the end; train a new one with --nobidirectional, and with no --initFrom"
            )
        self._check_exportable("to_c")

    def _check_exportable(self, method: str) -> None:
        """Refuses a subclass that changes the forward pass, which its parent's export omits."""
        for part in (self, self.input, self.head):
            for cls in takewhile(lambda cls: method not in vars(cls), type(part).__mro__):
                methods = {name for name, value in vars(cls).items() if callable(value)}
                if any(not name.startswith("__") for name in methods - NOT_FORWARD):
                    raise BadInput(
                        f"--export: {cls.__name__} changes its network, and has no `{method}`; "
                        "write one"
                    )

    def _encode(self, params: Params, batch: Batch) -> Encoded:
        steps = self.input.apply(params, batch, self.context)
        state = self.start(params, batch, steps.mask.shape[1], self.context)
        return self._run(params, state, steps, self.context)[1]

    def _run(
        self, params: Params, state: State, steps: Steps, context: Context
    ) -> tuple[State, Encoded]:
        hidden, outputs = self.layers.apply(
            params, state.hidden, steps, context, self.input.has_dropout
        )
        return State(hidden, state.memory), Encoded(outputs, steps.values, steps.mask, state.memory)


def _norms(values: Array) -> Array:
    """Returns the L2 norm of each sequence of [T, B, E], as [1, B, 1]."""
    return jnp.sqrt((values**2).sum(axis=(0, 2), keepdims=True) + 1e-20)
