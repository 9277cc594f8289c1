"""Estimates the memory that a run needs, before any of it is allocated."""

import math
from typing import Any

import jax

from rnn7.models import cudnn
from rnn7.models.output import MAX_LOGITS, MIN_CHUNK_TOKENS
from rnn7.system import console
from rnn7.system.errors import Unavailable
from rnn7.tasks.auto import GATES
from rnn7.training.engine import Engine
from rnn7.training.optimizer import table_name
from rnn7.training.problem import Problem

LARGE_STATE = 2**24  # A state of fewer bytes is written about as fast as it is handed to a thread.


def saves_in_background(engine: Engine, host_free: int, device_free: int | None) -> bool:
    """Whether the state is large, and memory can hold the two copies that wait to be written."""
    state = _bytes(engine.state_shapes(), with_tables=True)
    _, needed, free = _needs(engine, host_free, device_free)[-1]
    return LARGE_STATE <= state <= (free - needed) // 2


def check_fit(engine: Engine, host_free: int, device_free: int | None) -> None:
    """Refuses a run that is too large. `device_free` is None if the devices use host memory."""
    for kind, needed, free in _needs(engine, host_free, device_free):
        if needed > free:
            raise Unavailable(
                f"this run needs about {console.size(needed)} of {kind}, of which the batch takes "
                f"{console.size(_activation_bytes(engine.problem))}, and {console.size(free)} is "
                "free; lower --hiddenSize, --numLayers, --maxVocabSize, --batchSize, or "
                "--maxLength or --seqLength"
                + (", or use --kernel jax" if engine.problem.network.kernel == "cudnn" else "")
            )


def _needs(engine: Engine, host_free: int, device_free: int | None) -> list[tuple[str, int, int]]:
    """Lists each kind of memory, the host's last, with the bytes that are needed and free."""
    shapes = engine.state_shapes()
    state = _bytes(shapes, with_tables=True)
    resident = _bytes(shapes, with_tables=not engine.host_tables)
    gradients = _bytes(shapes.params, with_tables=False)
    on_device = resident + gradients + _activation_bytes(engine.problem)
    if device_free is None:
        copies = len(engine.mesh.local_devices)
        return [("memory", copies * on_device + state - resident, host_free)]
    return [("GPU memory", on_device, device_free), ("host memory", state, host_free)]


def _bytes(tree: Any, with_tables: bool) -> int:
    return sum(
        leaf.dtype.itemsize * math.prod(leaf.shape)
        for path, leaf in jax.tree.leaves_with_path(tree)
        if with_tables or not table_name(path)
    )


def _activation_bytes(problem: Problem) -> int:
    """Estimates what one update keeps for its gradient, on one device."""
    architecture, num_outputs = problem.config.architecture, problem.config.preprocessor.num_outputs
    steps, batch_size = problem.train.steps, -(-problem.train.batch_size // problem.shards)
    gates = GATES.get(architecture.cell, GATES["gru"])
    per_token = architecture.hidden_size * (architecture.num_layers * (gates + 3) + 2 * gates)
    per_token += 2 * architecture.embedding_size + (steps if architecture.attention else 0)
    logits = min(steps * batch_size * num_outputs, max(MAX_LOGITS, MIN_CHUNK_TOKENS * num_outputs))
    total = 4 * (steps * batch_size * per_token + 2 * logits)
    if problem.network.kernel == "cudnn":
        total += cudnn.workspace_bytes(architecture, steps, batch_size)
    return total
