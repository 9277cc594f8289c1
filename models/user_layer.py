"""Fits a user's `rnn7.Layer` into a stack, and checks that it keeps its side of the contract."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rnn7.models.context import Context
from rnn7.models.inputs import Steps
from rnn7.models.layer import Layer, describe_error
from rnn7.models.state import Params
from rnn7.models.weights import Initializer
from rnn7.system.errors import BadInput

CHECKED_STEPS, CHECKED_BATCH = 6, 3
TOLERANCE = 1e-3  # This is a share of the largest output.


@dataclass(frozen=True)
class UserLayer:
    """Has the methods of `BuiltInLayer`. It runs in plain JAX, whatever the context's kernel."""

    layer_class: type[Layer]

    @property
    def name(self) -> str:
        return self.layer_class.__name__

    def weights(self, input_size: int, hidden_size: int, bound: float) -> Initializer:
        def init(key: Array) -> Params:
            with self._reporting_errors():
                return self.layer_class().init(key, input_size, hidden_size)

        def draw(random: np.random.Generator) -> Params:
            with jax.default_device(jax.local_devices(backend="cpu")[0]):
                params = init(jax.random.key(random.integers(2**31)))
            return jax.tree.map(lambda array: np.array(array, np.float32), params)

        shapes = jax.eval_shape(init, jax.random.key(0))
        is_float32 = all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(shapes))
        if not (isinstance(shapes, dict) and is_float32):
            self._refuse("`init` must return a dict of float32 arrays")
        return Initializer(shapes, draw)

    def init_state(self, batch_size: int, hidden_size: int) -> Any:
        with self._reporting_errors():
            state = jax.tree.map(
                jnp.asarray, self.layer_class().init_state(batch_size, hidden_size)
            )
        if any(leaf.shape[:1] != (batch_size,) for leaf in jax.tree.leaves(state)):
            self._refuse("the batch must be the first axis of every array of `init_state`")
        return state

    def apply(
        self, params: Params, state: Any, steps: Steps, context: Context
    ) -> tuple[Any, Array]:
        with self._reporting_errors():
            next_state, outputs = self.layer_class().apply(params, state, steps.values, steps.mask)
        if layout_of(next_state) != layout_of(state):
            self._refuse("`apply` must return (state, outputs), with a state like `init_state`'s")
        return next_state, outputs

    def to_onnx(self, *arguments: Any) -> NoReturn:
        raise BadInput(
            f"--export: the layer {self.name} has no ONNX form, as lstm, gru and rnn do; use the "
            "model with eval.py, --serve or rnn7.load"
        )

    def check(self, input_size: int, hidden_size: int) -> None:
        """Refuses the mistakes with which a layer would still train, but learn the wrong thing."""
        random = np.random.default_rng(0)
        params = self.weights(input_size, hidden_size, 0).draw(random)
        # Weights that start at zero, such as biases, could hide a mistake.
        params = jax.tree.map(lambda array: array + random.normal(0, 0.02, array.shape), params)
        inputs = random.standard_normal((CHECKED_STEPS, CHECKED_BATCH, input_size), np.float32)
        mask = np.ones(inputs.shape[:2], bool)
        start, half = self.init_state(CHECKED_BATCH, hidden_size), CHECKED_STEPS // 2

        @jax.jit
        def run(state: Any, inputs: Array, mask: Array) -> tuple[Any, Array]:
            with jax.default_matmul_precision("highest"):
                return self.apply(params, state, Steps(inputs, mask), Context())

        def require_equal(actual: Array, expected: Array, problem: str) -> None:
            if not abs(actual - expected).max() <= TOLERANCE * abs(expected).max():
                self._refuse(problem)

        outputs = run(start, inputs, mask)[1]
        if np.shape(outputs) != (*mask.shape, hidden_size):
            self._refuse(f"its outputs must be [T, B, hidden_size], and not {np.shape(outputs)}")
        if not np.isfinite(outputs).all():
            self._refuse("its outputs are not finite")

        changed = inputs.copy()
        changed[half:, 0] = -inputs[half:, 0]
        changed_outputs = run(start, changed, mask)[1]
        problem = "an output depends on later inputs, so a model could read its own targets"
        require_equal(changed_outputs[:half], outputs[:half], problem)
        problem = "an output depends on the other sequences in the batch"
        require_equal(changed_outputs[:, 1:], outputs[:, 1:], problem)

        state = run(start, inputs[:half], mask[:half])[0]
        problem = "two calls with the state carried give other outputs than one call does"
        require_equal(run(state, inputs[half:], mask[half:])[1], outputs[half:], problem)

        padded_mask = mask.copy()
        padded_mask[:half] = False
        padded_outputs = run(start, np.roll(inputs, half, axis=0), padded_mask)[1]
        problem = "padding changes its state; where `mask` is false, keep the state as it was"
        require_equal(padded_outputs[half:], outputs[:half], problem)

    def _refuse(self, problem: str) -> NoReturn:
        raise BadInput(f"--cell {self.name}: {problem}; see docs/layers.md")

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        """Turns an exception in the user's code into a message with its file and line."""
        try:
            yield
        except Exception as error:
            file = inspect.unwrap(self.layer_class.apply).__code__.co_filename
            raise BadInput(f"--cell {self.name}: {describe_error(error, file)}") from error


def layout_of(state: Any) -> Any:
    """Returns what two hidden states must have in common for one to take the other's place."""
    leaves, structure = jax.tree.flatten(state)
    return structure, [(leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype)) for leaf in leaves]
