"""What the processes of a run must agree on. With one process, none of this costs anything."""

import zlib

import jax
import numpy as np
from jax.experimental import multihost_utils

from training.problem import Tree

VOTE_EVERY = 16  # updates; a vote makes every process wait for its device


def leads() -> bool:
    """Whether this is the process that writes."""
    return jax.process_index() == 0


def votes_at(step: int, dispatched: int) -> bool:
    """Whether the `dispatched` updates up to `step` end in a vote on saving and stopping."""
    return jax.process_count() == 1 or step % VOTE_EVERY < dispatched


def highest(value: int) -> int:
    """The highest value that any process gave."""
    if jax.process_count() == 1:
        return value
    return int(np.max(multihost_utils.process_allgather(np.int32(value))))


def agrees(description: str, arrays: Tree) -> bool:
    """Whether every process gave the same description and arrays."""
    if jax.process_count() == 1:
        return True
    digest = zlib.crc32(description.encode(errors="replace"))
    for leaf in jax.tree.leaves(arrays):
        digest = zlib.crc32(leaf.tobytes(), digest)
    return highest(digest >> 1) == -highest(-(digest >> 1))
