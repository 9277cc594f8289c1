"""One update, and one evaluation, as pure functions of the state and a batch."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import optax
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from rnn7.data.batch import Batch, Fields
from rnn7.training import stacking, tables
from rnn7.training.optimizer import apply
from rnn7.training.problem import Problem, Tree
from rnn7.training.schedule import Schedule

AXIS = "data"
REPLICATED, SHARDED = PartitionSpec(), PartitionSpec(AXIS)


class State(NamedTuple):
    params: Tree
    optimizer: Tree
    carry: Tree
    step: Array  # updates done


class Report(NamedTuple):
    nats: Array  # the batch's total loss, in whatever unit
    rate: Array


STATE_LAYOUT = State(REPLICATED, REPLICATED, SHARDED, REPLICATED)  # type: ignore[arg-type]


def batch_layout(batch: Batch, fields: Fields) -> dict[str, PartitionSpec]:
    return {
        name: REPLICATED
        if name in ("rows", "shape", "count", "left")
        else PartitionSpec(*[None] * (value.ndim + fields[name].axis), AXIS)
        for name, value in batch.items()
    }


def make_update(
    problem: Problem,
    optimizer: optax.GradientTransformation,
    schedule: Schedule,
    seed: int,
    mesh: Mesh,
    fused: Callable[..., tuple[Tree, Tree]] | None = None,
) -> Callable[[State, Batch], tuple[State, Report]]:
    """The training step, for batches stacked along a first axis and taken in turn.

    One executable serves any `count` of them, so that where a dispatch ends changes no bit.
    `fused` does the optimizer's work in its place.
    """
    # Dividing by each batch's own count would favour short examples, which are batched together.
    mean_targets = problem.train.num_targets / len(problem.train)
    optimize = fused or partial(apply, optimizer)

    def differentiate(params: Tree, carry: Tree, batch: Batch, key: Array) -> Tree:
        def at(batch: Batch) -> Tree:
            return jax.value_and_grad(problem.loss, has_aux=True)(params, carry, batch, key)

        if "shape" not in batch:
            return at(batch)
        branches = [lambda it=it: at(stacking.cut(batch, it)) for it in problem.train.shapes]
        return lax.switch(batch["shape"], branches)

    def update(state: State, batch: Batch) -> tuple[State, Report]:
        rows = batch.get("rows", {})
        with jax.named_scope("embedding rows"):
            params, moments = tables.gather_rows((state.params, state.optimizer), rows)
        key = jax.random.fold_in(jax.random.key(seed), state.step)
        (total, carry), gradients = differentiate(params, state.carry, batch, key)
        total, gradients = _sum_over_devices((total, gradients), mesh)
        with jax.named_scope("optimizer"):
            rate = schedule(state.step, batch.get("left"))
            params, moments = optimize(params, gradients, moments, 1 / mean_targets, rate)
        with jax.named_scope("embedding rows"):
            params, moments = tables.scatter_rows(
                (state.params, state.optimizer), (params, moments), rows
            )
        return State(params, moments, carry, state.step + 1), Report(total, rate)  # type: ignore[arg-type]

    def in_turn(state: State, batches: Batch) -> tuple[State, Report]:
        stack = {name: each for name, each in batches.items() if name != "count"}
        if "count" not in batches:
            return lax.scan(update, state, stack)

        def one(index: Array, done: tuple[State, Report]) -> tuple[State, Report]:
            state, report = update(done[0], jax.tree.map(lambda each: each[index], stack))
            return state, jax.tree.map(lambda every, it: every.at[index].set(it), done[1], report)

        zeros = jax.numpy.zeros(len(jax.tree.leaves(stack)[0]))
        return lax.fori_loop(0, batches["count"], one, (state, Report(zeros, zeros)))

    def train_step(state: State, batches: Batch) -> tuple[State, Report]:
        return jax.shard_map(
            in_turn,
            mesh=mesh,
            in_specs=(STATE_LAYOUT, batch_layout(batches, problem.fields)),
            out_specs=(STATE_LAYOUT, REPLICATED),
            check_vma=False,  # the check would move the sum over devices into the time loop
        )(state, batches)

    return train_step


def make_evaluation(
    problem: Problem, mesh: Mesh
) -> Callable[[Tree, Tree, Batch], tuple[Array, Tree]]:
    """From parameters, a carry and a batch to the total loss and the next carry."""

    def evaluate(params: Tree, carry: Tree, batch: Batch) -> tuple[Array, Tree]:
        total, carry = problem.loss(
            tables.gather_rows(params, batch.get("rows", {})), carry, batch, None
        )
        return _sum_over_devices(total, mesh), carry

    def evaluation_step(params: Tree, carry: Tree, batch: Batch) -> tuple[Array, Tree]:
        return jax.shard_map(
            evaluate,
            mesh=mesh,
            in_specs=(REPLICATED, SHARDED, batch_layout(batch, problem.fields)),
            out_specs=(REPLICATED, SHARDED),
            check_vma=False,
        )(params, carry, batch)

    return evaluation_step


@jax.named_scope("all-reduce")
def _sum_over_devices(tree: Tree, mesh: Mesh) -> Tree:
    return lax.psum(tree, AXIS) if mesh.size > 1 else tree
