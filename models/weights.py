"""The names, shapes and first values of a network's weights.

They are drawn with NumPy, so that a seed gives the same start on every device.
"""

import math
from typing import Any

import jax
import numpy as np

from rnn7.models.cells import CELLS
from rnn7.models.output import MAX_LOGITS, MIN_PIECE
from rnn7.models.settings import Architecture
from rnn7.models.state import Params as Params

# An encoder's layer reads backwards. A bidirectional one has a twin, whose name ends in this.
FORWARD = "_forward"
ZEROS = "correction"  # the name of a weight that starts at zero
SIDES = {"encoder", "decoder"}
SUMMED_ROWS = 0.03  # their bound at the start: a rare piece must add little but what it has learnt


def array(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, np.float32)


def stack_shapes(architecture: Architecture, inputs: int, bidirectional: bool) -> Params:
    hidden, directions = architecture.hidden_size, ("", FORWARD) if bidirectional else ("",)
    units = hidden // len(directions)
    gates = units * len(CELLS[architecture.cell].gate_biases)
    return {
        f"{architecture.cell}{depth}{direction}": {
            "input": array(hidden if depth else inputs, gates),
            "recurrent": array(units, gates),
            "bias": array(gates),
        }
        for depth in range(architecture.num_layers)
        for direction in directions
    }


def shapes(
    architecture: Architecture, vocab_size: int, has_encoder: bool, labels: int = 0
) -> Params:
    """The tree of weights, with a shape in the place of each array. `labels` make a classifier."""
    hidden, embedding = architecture.hidden_size, architecture.embedding_size
    tree: Params = {"embedding": {}}
    for side in ["encoder"] * has_encoder + ["decoder"] * (not labels):
        both_ways = side == "encoder" and architecture.bidirectional
        tree["embedding"][side] = array(vocab_size, embedding)
        tree[side] = stack_shapes(architecture, embedding, both_ways)
    if architecture.attention:
        tree["attention"] = {"query": array(hidden, hidden), "mix": array(2 * hidden, hidden)}
    width = embedding if architecture.tie_embeddings else hidden
    outputs = labels or vocab_size
    tree["output"] = {"weight": array(width, outputs), "bias": array(outputs)}
    if architecture.tie_embeddings:
        del tree["embedding"]["decoder"]
        if embedding != hidden:
            tree["projection"] = array(hidden, embedding)
    return tree


def initialize(
    tree: Params, architecture: Architecture, counts: np.ndarray | None, seed: int, uniform: float
) -> Params:
    """Weights for a tree of shapes. They predict classes by any `counts`, or lie in +-`uniform`."""
    random = np.random.default_rng(seed)
    are_summed = "bag" in tree or "vectors" in tree or tree.get("embedding", {}).keys() - SIDES
    bounds = {"embedding": SUMMED_ROWS if are_summed else 1.0}

    def draw(path: Any, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        group, name = path[0].key, path[-1].key
        if name == ZEROS and not uniform:
            return np.zeros(leaf.shape, np.float32)
        if name == "bias" and not uniform:
            if group == "output" and counts is not None:
                return np.log((counts + 1) / (counts + 1).sum()).astype(np.float32)
            if not path[-2].key.startswith(architecture.cell):
                return np.zeros(leaf.shape, np.float32)
            biases = np.array(CELLS[architecture.cell].gate_biases, np.float32)
            return biases.repeat(leaf.shape[0] // len(biases))
        values = random.random(leaf.shape, np.float32)
        values -= 0.5
        values *= 2 * (uniform or bounds.get(group, architecture.hidden_size**-0.5))
        return values

    return jax.tree.map_with_path(draw, tree)


def with_known(fresh: Params, known: Params) -> Params:
    """`fresh`, overwritten in place with the `known` weights of a smaller vocabulary."""
    for new, old in zip(jax.tree.leaves(fresh), jax.tree.leaves(known), strict=True):
        new[tuple(map(slice, old.shape))] = old
    return fresh


def count(params: Params) -> int:
    return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(params))


def activation_bytes(architecture: Architecture, vocab_size: int, steps: int, columns: int) -> int:
    """About what one update keeps for its gradient, with `steps` of time over both stacks."""
    gates = len(CELLS[architecture.cell].gate_biases)
    layers = architecture.hidden_size * (architecture.num_layers * (gates + 3) + 2 * gates)
    attention = steps if architecture.attention else 0
    per_token = layers + 2 * architecture.embedding_size + attention
    logits = min(steps * columns * vocab_size, max(MAX_LOGITS, MIN_PIECE * vocab_size))
    return 4 * (steps * columns * per_token + 2 * logits)
