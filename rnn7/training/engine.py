"""Puts the state and the batches on the devices, and runs the compiled steps there."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Compiled, Lowered

from rnn7.data.batch import Batch, Batches
from rnn7.models import weights
from rnn7.storage.trees import Tree
from rnn7.training import distributed, step
from rnn7.training.optimizer import Rows, gather_rows, make_optimizer, scatter_rows, table_name
from rnn7.training.problem import Problem
from rnn7.training.settings import Training
from rnn7.training.step import Report, State

# A dispatch is one call of the compiled step. It makes as many updates as take about 100 ms,
# judged by the weights times the positions. If only a few fit, the host's overhead is small anyway.
CPU_WORK, GPU_WORK = 4e9, 1e12
MIN_STEPS_PER_DISPATCH, MAX_STEPS_PER_DISPATCH = 8, 64
GPU_BACKLOG, CPU_BACKLOG = 2, 1  # So many dispatches are queued, so that the device never idles.
MAX_QUEUED_BYTES = 2**26  # On a CPU a queued dispatch holds its temporaries, so they must be small.

Sent = tuple[Batch, Rows]  # The batches on the devices, and the rows that the host looks up.


def is_gpu(device: jax.Device) -> bool:
    return device.platform != "cpu"


class Engine:
    def __init__(self, problem: Problem, settings: Training, devices: Sequence[jax.Device]) -> None:
        self.problem = problem
        self.mesh = Mesh(np.array(devices), (step.AXIS,))
        self.on_gpu = is_gpu(devices[0])
        self.optimizer = make_optimizer(settings.optimization)
        self.host_tables = settings.place_on is not None
        self.train_step = jax.jit(
            step.make_train_step(problem, settings, self.mesh),
            donate_argnums=0,
            compiler_options=problem.network.context.kernels.compiler_options,
        )
        self.eval_step = jax.jit(step.make_eval_step(problem, self.mesh))

        batches = problem.train
        work = weights.count(problem.shapes) * batches.steps * batches.batch_size
        affordable = int((GPU_WORK if self.on_gpu else CPU_WORK) // work)
        can_stack = (batches.uniform or batches.shapes) and not self.host_tables
        self.steps_per_dispatch = 1
        if can_stack and affordable >= MIN_STEPS_PER_DISPATCH:
            self.steps_per_dispatch = min(affordable, MAX_STEPS_PER_DISPATCH)
        self.backlog = GPU_BACKLOG if self.on_gpu else CPU_BACKLOG

        self.compile: Callable[[Lowered], Compiled] = Lowered.compile
        # This is given the first compiled step and its arguments, before the step runs.
        self.on_first_compile: Callable[[Compiled, Mapping[str, Tree]], None] | None = None
        self.compile_seconds = 0.0
        self._compiled: dict[Any, Compiled] = {}

    def state_shapes(self) -> State:
        """Returns the state of a checkpoint, with a shape in the place of each array."""
        shapes = self.problem.shapes
        return State(
            shapes,
            jax.eval_shape(self.optimizer.init, shapes),
            jax.eval_shape(lambda: self.problem.initial_hidden(self.problem.train.batch_size)),
            jax.ShapeDtypeStruct((), np.int32),
        )

    def initial_state(self) -> State:
        """Returns a new run's state in host memory, like one that was read from a checkpoint."""
        shapes = self.state_shapes()
        # An optimizer starts every element alike, so one element is broadcast to a whole array.
        tiny = jax.tree.map(lambda leaf: np.zeros((1,) * leaf.ndim, leaf.dtype), shapes.params)
        optimizer_state = jax.tree.map(
            lambda element, leaf: np.broadcast_to(np.asarray(element), leaf.shape),
            jax.jit(self.optimizer.init)(tiny),
            shapes.optimizer,
        )
        hidden = jax.device_get(self.problem.initial_hidden(self.problem.train.batch_size))
        return State(self.problem.initial_params(), optimizer_state, hidden, np.zeros((), np.int32))

    def initial_hidden(self, batch_size: int) -> Tree:
        """Returns, on the devices, the hidden state with which an epoch starts."""
        return self._place_hidden(jax.device_get(self.problem.initial_hidden(batch_size)))

    def place(self, state: State) -> State:
        """Moves a state from host memory to where it trains."""
        replicated = self.replicate(state._replace(carry=None))
        return replicated._replace(carry=self._place_hidden(state.carry))

    def replicate(self, tree: Tree) -> Tree:
        def put(path: Any, leaf: np.ndarray) -> Any:
            stays_on_host = self.host_tables and table_name(path)
            return np.array(leaf) if stays_on_host else self._put(leaf, step.REPLICATED)

        return jax.tree.map_with_path(put, tree)

    def fetch(self, state: State) -> State:
        """Copies a state to host memory. Every process must call it at the same step."""
        if jax.process_count() > 1:
            state = state._replace(carry=multihost_utils.process_allgather(state.carry, tiled=True))
        state = jax.tree.map(_snapshot, state)
        batch_size = self.problem.train.batch_size
        return state._replace(carry=jax.tree.map(lambda array: array[:batch_size], state.carry))

    def send(self, batches: Sequence[Batch], decay_factors: np.ndarray | None = None) -> Sent:
        """Stacks batches, and starts to copy them to the devices."""
        host_rows = self._pop_host_rows(batches[0])
        problem, capacity = self.problem, self.steps_per_dispatch
        if capacity == 1 or problem.train.uniform:
            stack = step.stack(batches, capacity)
        else:
            table_size = max(map(len, problem.shapes.get("embedding", {}).values()), default=0)
            stack = step.stack_padded(
                batches, capacity, problem.train.shapes, self.mesh.size, table_size, problem.fields
            )
        if decay_factors is not None:
            stack["lr_factor"] = np.pad(decay_factors, (0, max(capacity - len(batches), 0)))
        return self._put_batch(stack), host_rows

    def update(self, state: State, sent: Sent) -> tuple[State, Report]:
        """Starts an update for each batch, and does not wait for them. `state` is donated."""
        stack, host_rows = sent
        gathered = self._gather_rows(state, host_rows)
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves(sent))
        if shapes not in self._compiled:
            jax.block_until_ready(gathered)  # Otherwise earlier updates would count as compiling.
            started = time.perf_counter()
            compiled = self._compiled[shapes] = self.compile(self.train_step.lower(gathered, stack))
            if not self.on_gpu and _temporary_bytes(compiled) > MAX_QUEUED_BYTES:
                self.backlog = 0
            if self.on_first_compile and len(self._compiled) == 1:
                arrays = {"parameters": state.params, "optimizer": state.optimizer, "batch": stack}
                self.on_first_compile(compiled, arrays)
            self.compile_seconds += time.perf_counter() - started
        updated, report = self._compiled[shapes](gathered, stack)
        if host_rows:
            updated = scatter_rows(state, updated, host_rows)
        return updated, report

    def evaluate(self, params: Tree, batches: Batches) -> float:
        """Returns the mean loss per target."""
        hidden = self.initial_hidden(batches.batch_size)
        losses = []
        for batch in batches.epoch((0, 0), 0):
            gathered = self._gather_rows(params, self._pop_host_rows(batch))
            loss, hidden = self.eval_step(gathered, hidden, self._put_batch(batch))
            losses.append(loss)
        return sum(map(float, losses)) / batches.num_targets

    def validation_metrics(self, params: Tree) -> dict[str, float]:
        """Returns metrics such as `valid_bleu`. Every process must call it."""
        with jax.default_device(self.mesh.local_devices[0]):
            metrics = distributed.broadcast(self.problem.validation_metrics(params))
        return {f"valid_{name}": value for name, value in metrics.items()}

    def _pop_host_rows(self, batch: Batch) -> Rows:
        return batch.pop("rows") if self.host_tables else {}

    def _gather_rows(self, tree: Tree, host_rows: Rows) -> Tree:
        """Replaces each table in host memory with the rows that a batch uses, on the devices."""
        if not host_rows:
            return tree
        return jax.tree.map(
            lambda leaf: self._put(leaf, step.REPLICATED) if isinstance(leaf, np.ndarray) else leaf,
            gather_rows(tree, host_rows),
        )

    def _place_hidden(self, hidden: Tree) -> Tree:
        """Shards hidden states by their batch axis, which is padded with its last sequence."""

        def pad(array: np.ndarray) -> np.ndarray:
            return np.concatenate([array, array[-1:].repeat(-len(array) % self.mesh.size, axis=0)])

        return self._put(jax.tree.map(pad, hidden), step.SHARDED)

    def _put_batch(self, batch: Batch) -> Batch:
        layout = step.batch_layout(batch, self.problem.fields)
        return {name: self._put(value, layout[name]) for name, value in batch.items()}

    def _put(self, tree: Tree, layout: PartitionSpec) -> Tree:
        """Sends this process's devices their shards."""
        sharding = NamedSharding(self.mesh, layout)
        return jax.tree.map(
            lambda array: jax.make_array_from_callback(array.shape, sharding, array.__getitem__),
            tree,
        )


def _temporary_bytes(compiled: Compiled) -> int:
    return getattr(compiled.memory_analysis(), "temp_size_in_bytes", 0)


def _snapshot(leaf: Any) -> np.ndarray:
    """Copies a host table, which later updates change in place. A JAX array needs no copy."""
    return leaf.copy() if isinstance(leaf, np.ndarray) else np.asarray(leaf)
