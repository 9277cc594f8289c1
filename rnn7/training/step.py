"""The training step and the evaluation step, as pure functions of the state and a batch.

To save dispatches, one training step takes a stack of batches, and makes an update for each.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from rnn7.data.batch import Batch, Fields, Shape
from rnn7.storage.trees import Tree
from rnn7.training import fused_update
from rnn7.training.optimizer import apply, gather_rows, scatter_rows
from rnn7.training.problem import Problem
from rnn7.training.schedule import make_schedule
from rnn7.training.settings import Training

AXIS = "data"
REPLICATED, SHARDED = PartitionSpec(), PartitionSpec(AXIS)
NO_ROW = 2**30  # Rows from here up lie past the end of any table, so updates to them are dropped.


class State(NamedTuple):
    """What changes with each update. A checkpoint's arrays are named after these fields."""

    params: Tree
    optimizer: Tree
    carry: Tree  # The hidden state that truncated BPTT carries from one batch to the next.
    step: Any  # The number of updates so far.


class Report(NamedTuple):
    loss: Array  # This is summed over the batch's targets.
    lr: Array


def make_train_step(
    problem: Problem, settings: Training, mesh: Mesh
) -> Callable[[State, Batch], tuple[State, Report]]:
    """One executable serves any `count` of batches, so where a dispatch ends changes no bit."""
    # Dividing by each batch's own count would favour short examples, which are batched together.
    mean_targets = problem.train.num_targets / len(problem.train)
    schedule = make_schedule(settings.rate, len(problem.train))
    optimization = settings.optimization
    is_fused = problem.network.kernel == "native" and optimization.optimizer in fused_update.RULES
    optimize = partial(fused_update.fused_apply if is_fused else apply, optimization)

    def differentiate(params: Tree, hidden: Tree, batch: Batch, key: Array) -> Tree:
        def at_shape(shape: Shape | None) -> Tree:
            unpadded = batch if shape is None else unpad(batch, shape)
            return jax.value_and_grad(problem.loss, has_aux=True)(params, hidden, unpadded, key)

        if "shape" not in batch:
            return at_shape(None)
        branches = [partial(at_shape, shape) for shape in problem.train.shapes]
        return lax.switch(batch["shape"], branches)

    def update(state: State, batch: Batch) -> tuple[State, Report]:
        rows = batch.get("rows", {})
        with jax.named_scope("embedding rows"):
            params, moments = gather_rows((state.params, state.optimizer), rows)
        key = jax.random.fold_in(jax.random.key(settings.seed), state.step)
        (loss, hidden), gradients = differentiate(params, state.carry, batch, key)
        loss, gradients = _sum_over_devices((loss, gradients), mesh)
        with jax.named_scope("optimizer"):
            lr = schedule(state.step, batch.get("lr_factor"))
            params, moments = optimize(params, gradients, moments, 1 / mean_targets, lr)
        with jax.named_scope("embedding rows"):
            params, moments = scatter_rows((state.params, state.optimizer), (params, moments), rows)
        return State(params, moments, hidden, state.step + 1), Report(loss, lr)

    def update_for_each(state: State, stack: Batch) -> tuple[State, Report]:
        if "count" not in stack:
            return lax.scan(update, state, stack)
        batches = {name: arrays for name, arrays in stack.items() if name != "count"}

        def body(index: Array, results: tuple[State, Report]) -> tuple[State, Report]:
            state, reports = results
            state, report = update(state, jax.tree.map(lambda arrays: arrays[index], batches))
            reports = jax.tree.map(lambda array, value: array.at[index].set(value), reports, report)
            return state, reports

        zeros = jax.numpy.zeros(len(jax.tree.leaves(batches)[0]))
        return lax.fori_loop(0, stack["count"], body, (state, Report(zeros, zeros)))

    def train_step(state: State, stack: Batch) -> tuple[State, Report]:
        state_layout = State(REPLICATED, REPLICATED, SHARDED, REPLICATED)
        return jax.shard_map(
            update_for_each,
            mesh=mesh,
            in_specs=(state_layout, batch_layout(stack, problem.fields)),
            out_specs=(state_layout, REPLICATED),
            check_vma=False,  # The check would move the sum over devices into the time loop.
        )(state, stack)

    return train_step


def make_eval_step(problem: Problem, mesh: Mesh) -> Callable[[Tree, Tree, Batch], Tree]:
    """The step returns a batch's summed loss and the next hidden state."""

    def evaluate(params: Tree, hidden: Tree, batch: Batch) -> tuple[Array, Tree]:
        loss, hidden = problem.loss(gather_rows(params, batch.get("rows", {})), hidden, batch, None)
        return _sum_over_devices(loss, mesh), hidden

    def eval_step(params: Tree, hidden: Tree, batch: Batch) -> tuple[Array, Tree]:
        return jax.shard_map(
            evaluate,
            mesh=mesh,
            in_specs=(REPLICATED, SHARDED, batch_layout(batch, problem.fields)),
            out_specs=(REPLICATED, SHARDED),
            check_vma=False,
        )(params, hidden, batch)

    return eval_step


@jax.named_scope("all-reduce")
def _sum_over_devices(tree: Tree, mesh: Mesh) -> Tree:
    return lax.psum(tree, AXIS) if mesh.size > 1 else tree


def batch_layout(batch: Batch, fields: Fields) -> dict[str, PartitionSpec]:
    """Shards each field by its batch axis. Every device gets all of the other arrays."""
    layout = dict.fromkeys(batch, REPLICATED)
    for name in batch.keys() & fields.keys():
        leading_axes = [None] * (batch[name].ndim + fields[name].axis)
        layout[name] = PartitionSpec(*leading_axes, AXIS)
    return layout


def stack(batches: Sequence[Batch], capacity: int) -> Batch:
    """Stacks batches of one shape. A `capacity` above 1 is filled up, and `count` are real."""
    stacked = jax.tree.map(lambda *arrays: np.array(arrays), *batches)
    if capacity == 1:
        return stacked
    indices = np.arange(max(capacity, len(batches))).clip(max=len(batches) - 1)
    count = np.array(len(batches), np.int32)
    return jax.tree.map(lambda array: array[indices], stacked) | {"count": count}


def stack_padded(
    batches: Sequence[Batch],
    capacity: int,
    shapes: Sequence[Shape],
    shards: int,
    table_size: int,
    fields: Fields,
) -> Batch:
    """Pads batches to the largest of the `shapes`, and stacks them. `shape` indexes their own."""
    first = batches[0]
    names = sorted(first.keys() - {"rows"})
    capacity = max(capacity, len(batches))
    lengths_by_shape = [shape.lengths() for shape in shapes]
    stacked: Batch = {"count": np.array(len(batches), np.int32)}
    has_shape = np.ones((capacity, len(shapes)), bool)
    for name in names:
        # An array whose first axis is the sharded one is padded shard by shard.
        parts = shards if first[name].ndim == -fields[name].axis else 1
        first_length, other_axes = len(first[name]) // parts, first[name].shape[1:]
        options = np.array([lengths.get(name, first_length) for lengths in lengths_by_shape])
        padded = np.zeros((capacity, parts, options.max(), *other_axes), fields[name].dtype)
        for index, batch in enumerate(batches):
            length = len(batch[name]) // parts
            padded[index, :, :length] = batch[name].reshape(parts, length, *other_axes)
            has_shape[index] &= options == length
        stacked[name] = padded.reshape(capacity, -1, *other_axes)
    max_tokens = max((stacked[name][0].size for name in names if fields[name].table), default=0)
    no_rows = NO_ROW + np.arange(min(max_tokens, table_size), dtype=np.int32)
    rows = {table: np.tile(no_rows, (capacity, 1)) for table in first["rows"]}
    for index, batch in enumerate(batches):
        for table, used in batch["rows"].items():
            rows[table][index, : len(used)] = used
    return stacked | {"rows": rows, "shape": has_shape.argmax(axis=1).astype(np.int32)}


def unpad(batch: Batch, shape: Shape) -> Batch:
    """Restores one shard of one batch that `stack_padded` has padded."""
    lengths = shape.lengths()
    return batch | {name: batch[name][: lengths[name]] for name in lengths if name in batch}
