"""Puts the state and the batches on the devices, and runs the compiled steps there."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rnn7.data.batch import Batch, Batches
from rnn7.training import distributed, fused_update, stacking, step, tables
from rnn7.training.optimizer import make_optimizer
from rnn7.training.problem import Problem, Tree
from rnn7.training.schedule import make_schedule
from rnn7.training.settings import Training
from rnn7.training.step import Report, State

# Updates in a dispatch. If only a few fit, the host's share of the time is small already.
FEWEST_STEPS, MOST_STEPS = 8, 64
CPU_WORK, GPU_WORK = 4e9, 1e12  # in a dispatch, as weights times positions: some 100 ms
GPU_BACKLOG, CPU_BACKLOG = 2, 1  # dispatches that wait their turn, so that the device never idles
SPARE_BYTES = 2**26  # on a CPU, one that waits holds its temporaries; larger ones do not wait

Sent = tuple[Batch, tables.Rows]  # what is on the devices, and the rows left to the host

# Is shown the first compiled step with its arguments, before it runs.
Watcher = Callable[[jax.stages.Compiled, Mapping[str, Tree]], None]


def is_gpu(device: jax.Device) -> bool:
    return device.platform != "cpu"


class Engine:
    def __init__(self, problem: Problem, settings: Training, devices: Sequence[jax.Device]) -> None:
        self.problem = problem
        self.mesh = Mesh(np.array(devices), (step.AXIS,))
        self.optimizer = make_optimizer(settings.optimization)
        self.host_tables = settings.place_on is not None
        schedule = make_schedule(settings.rate, len(problem.train))
        fuses = (
            problem.network.kernel == "native"
            and settings.optimization.optimizer in fused_update.RULES
        )
        fused = partial(fused_update.fused_apply, settings.optimization) if fuses else None
        update = step.make_update(
            problem, self.optimizer, schedule, settings.seed, self.mesh, fused
        )
        self.train_step = jax.jit(
            update,
            donate_argnums=0,
            compiler_options=problem.network.context.kernels.compiler_options,
        )
        self.evaluation_step = jax.jit(step.make_evaluation(problem, self.mesh))
        self.on_gpu, train = is_gpu(devices[0]), problem.train
        stackable = (train.uniform or problem.train.shapes) and not self.host_tables
        work = (
            sum(leaf.size for leaf in jax.tree.leaves(problem.shapes))
            * train.steps
            * train.batch_size
        )
        fit = int((GPU_WORK if self.on_gpu else CPU_WORK) // work) if stackable else 1
        self.steps_per_dispatch = min(fit, MOST_STEPS) if fit >= FEWEST_STEPS else 1
        self.backlog = GPU_BACKLOG if self.on_gpu else CPU_BACKLOG
        self.compile: Callable[[jax.stages.Lowered], jax.stages.Compiled] = (
            jax.stages.Lowered.compile
        )
        self.watcher: Watcher | None = None
        self.compile_seconds = 0.0
        self._compiled: dict[Any, jax.stages.Compiled] = {}

    def state_shapes(self) -> State:
        """The state as a checkpoint holds it, with a shape in the place of each array."""
        shapes = self.problem.shapes
        return State(
            shapes,
            jax.eval_shape(self.optimizer.init, shapes),
            jax.eval_shape(lambda: self.problem.initial_hidden(self.problem.train.batch_size)),
            jax.ShapeDtypeStruct((), np.int32),  # type: ignore[arg-type]
        )

    def initial_state(self) -> State:
        """In host memory, like a state that has been read from a checkpoint."""
        shapes = self.state_shapes()
        # An optimizer starts every element alike, so one element stands for a whole array.
        tiny = jax.tree.map(lambda leaf: np.zeros((1,) * leaf.ndim, leaf.dtype), shapes.params)
        moments = jax.tree.map(
            lambda first, leaf: np.broadcast_to(np.asarray(first), leaf.shape),
            jax.jit(self.optimizer.init)(tiny),
            shapes.optimizer,
        )
        carry = jax.device_get(self.problem.initial_hidden(self.problem.train.batch_size))
        return State(self.problem.initial_params(), moments, carry, np.zeros((), np.int32))  # type: ignore[arg-type]

    def place(self, state: State) -> State:
        """Moves a state from host memory to where it trains."""
        params, moments, count = self.replicate((state.params, state.optimizer, state.step))
        return State(params, moments, self._place_carry(state.carry), count)

    def replicate(self, tree: Tree) -> Tree:
        def put(path: Any, leaf: np.ndarray) -> Any:
            stays = self.host_tables and tables.table_name(path)
            return np.array(leaf) if stays else self._put(leaf, step.REPLICATED)

        return jax.tree.map_with_path(put, tree)

    def fetch(self, state: State) -> State:
        """The inverse of `place`. Every process must call it at the same step."""
        carry = state.carry
        if jax.process_count() > 1:
            carry = multihost_utils.process_allgather(carry, tiled=True)
        state = jax.tree.map(_snapshot, state._replace(carry=carry))
        columns = self.problem.train.batch_size
        return state._replace(carry=jax.tree.map(lambda array: array[:columns], state.carry))

    def zero_carry(self, columns: int) -> Tree:
        return self._place_carry(jax.device_get(self.problem.initial_hidden(columns)))

    def send(self, batches: Sequence[Batch], left: np.ndarray | None = None) -> Sent:
        """Starts batches on their way to the devices, stacked. `left` is for the schedule."""
        host_rows, room = self._host_rows(batches[0]), self.steps_per_dispatch
        if room == 1 or self.problem.train.uniform:
            stack = stacking.stack(batches, room)
        else:
            size = max(map(len, self.problem.shapes.get("embedding", {}).values()), default=0)
            shapes, fields = self.problem.train.shapes, self.problem.fields
            stack = stacking.stack_padded(batches, room, shapes, self.mesh.size, size, fields)
        if left is not None:
            stack["left"] = np.pad(left, (0, max(room - len(left), 0)))
        return self._put_batch(stack), host_rows

    def update(self, state: State, sent: Sent) -> tuple[State, Report]:
        """Starts an update for each batch, and does not wait for them. `state` is used up."""
        stack, host_rows = sent
        gathered = self._gather_rows(state, host_rows)
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves(sent))
        if shapes not in self._compiled:
            jax.block_until_ready(gathered)  # or earlier updates would hide in the compile time
            started = time.perf_counter()
            self._compiled[shapes] = self.compile(self.train_step.lower(gathered, stack))
            if not self.on_gpu and _temporaries(self._compiled[shapes]) > SPARE_BYTES:
                self.backlog = 0
            if self.watcher and len(self._compiled) == 1:
                arrays = {"parameters": state.params, "optimizer": state.optimizer, "batch": stack}
                self.watcher(self._compiled[shapes], arrays)
            self.compile_seconds += time.perf_counter() - started
        updated, report = self._compiled[shapes](gathered, stack)
        return tables.scatter_rows(state, updated, host_rows) if host_rows else updated, report

    def evaluate(self, params: Tree, batches: Batches) -> float:
        """The mean loss of a target."""
        carry, totals = self.zero_carry(batches.batch_size), []
        for batch in batches.epoch((0, 0), 0):
            gathered = self._gather_rows(params, self._host_rows(batch))
            total, carry = self.evaluation_step(gathered, carry, self._put_batch(batch))
            totals.append(total)
        return sum(map(float, totals)) / batches.num_targets

    def validation_metrics(self, params: Tree) -> dict[str, float]:
        """Returns metrics such as `valid_bleu`. Every process must call it."""
        with jax.default_device(self.mesh.local_devices[0]):
            metrics = distributed.leaders(self.problem.validation_metrics(params))
        return {f"valid_{name}": value for name, value in metrics.items()}

    def _host_rows(self, batch: Batch) -> tables.Rows:
        """Takes the rows out of the batch if they are the host's to look up."""
        return batch.pop("rows") if self.host_tables else {}

    def _gather_rows(self, tree: Tree, host_rows: tables.Rows) -> Tree:
        if not host_rows:
            return tree
        return jax.tree.map(
            lambda leaf: self._put(leaf, step.REPLICATED) if isinstance(leaf, np.ndarray) else leaf,
            tables.gather_rows(tree, host_rows),
        )

    def _place_carry(self, carry: Tree) -> Tree:
        def pad(array: np.ndarray) -> np.ndarray:
            padding = [(0, -len(array) % self.mesh.size)] + [(0, 0)] * (array.ndim - 1)
            return np.pad(array, padding, "edge")

        return self._put(jax.tree.map(pad, carry), step.SHARDED)

    def _put_batch(self, batch: Batch) -> Batch:
        layout = step.batch_layout(batch, self.problem.fields)
        return {name: self._put(value, layout[name]) for name, value in batch.items()}

    def _put(self, tree: Tree, layout: PartitionSpec) -> Tree:
        """Each process sends its own devices their shards."""
        sharding = NamedSharding(self.mesh, layout)
        return jax.tree.map(
            lambda array: jax.make_array_from_callback(array.shape, sharding, array.__getitem__),
            tree,
        )


def _temporaries(compiled: jax.stages.Compiled) -> int:
    return getattr(compiled.memory_analysis(), "temp_size_in_bytes", 0)


def _snapshot(leaf: Any) -> np.ndarray:
    """Later updates change a host table in place, but never a JAX array that NumPy can see."""
    return leaf.copy() if isinstance(leaf, np.ndarray) else np.asarray(leaf)
