"""A causal network, which reads a recording piece by piece with its hidden state carried."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.data.batch import Batch
from rnn7.models.context import Context
from rnn7.models.heads import Encoded, PerStep
from rnn7.models.network import Network
from rnn7.models.state import HiddenStates, Params, State

if TYPE_CHECKING:
    from rnn7.models.c_header import CHeader
    from rnn7.models.onnx_graph import Graph


@dataclass(frozen=True)
class Streaming(Network[PerStep]):
    """A batch's `resets` [B] mark the sequences that do not continue those of the batch before."""

    def loss(
        self, params: Params, hidden: HiddenStates, batch: Batch, context: Context
    ) -> tuple[Array, HiddenStates]:
        return super().loss(params, self._with_resets(hidden, batch), batch, context)

    def advance(self, params: Params, state: State, batch: Batch) -> tuple[State, Array]:
        """Reads a batch from `state` on. Returns the next state, and the outputs [B, T, K]."""
        steps = self.input.apply(params, batch, self.context)
        state = State(self._with_resets(state.hidden, batch))
        state, encoded = self._run(params, state, steps, self.context)
        return state, self.head.predict(params, encoded, batch, self.context)

    def to_onnx(self, graph: "Graph", params: Params) -> None:
        """The graph takes the state `h` and an LSTM's `c`, and gives `next_h` and `next_c`."""
        self._check_exportable("to_onnx")
        names, shape = self.layers.state_names, self.layers.state_shape
        inputs, mask = steps = self.input.to_onnx(graph, params)
        before = [graph.input(name, np.float32, shape) for name in names]
        hidden, outputs = self.layers.to_onnx(graph, params, steps, False, before)
        encoded: Any = outputs, inputs, mask
        raw = self.head.predict_onnx(graph, params, Encoded(*encoded))
        # The preprocessor adds the main output, which it scales from `raw`.
        graph.output("raw", raw, ["B", "S", self.head.num_outputs], is_main=False)
        for name, value in zip(names, hidden, strict=True):
            graph.output(f"next_{name}", value, shape)

    def to_c(self, header: "CHeader", params: Params) -> None:
        """Every header carries its state, so that of any network serves."""
        super().to_c(header, params)

    def _with_resets(self, hidden: HiddenStates, batch: Batch) -> HiddenStates:
        resets = batch["resets"]

        def reset(carried: Array, initial: Array) -> Array:
            return jnp.where(resets.reshape(-1, *[1] * (carried.ndim - 1)), initial, carried)

        return jax.tree.map(reset, hidden, self.layers.init_state(len(resets)))
