"""Collectives among the processes of a run. With one process, none of them costs anything."""

import zlib
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from rnn7.storage.trees import Tree

SYNC_EVERY = 16  # This many updates pass between collectives, each of which waits for the device.


def is_leader() -> bool:
    """Whether this is the process that writes the run folder."""
    return jax.process_index() == 0


def syncs_at(step: int, dispatched: int) -> bool:
    """Whether the processes agree on saving and stopping after the dispatch that ends at `step`."""
    return jax.process_count() == 1 or step % SYNC_EVERY < dispatched


def all_maxima(*values: int) -> list[Any]:
    """Returns the maximum of each value over the processes, in one collective."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.int32)).max(axis=0).tolist()


def all_max(value: int) -> int:
    return all_maxima(value)[0]


def all_min(value: int) -> int:
    return -all_max(-value)


def barrier() -> None:
    all_max(0)


def all_agree(description: str, arrays: Tree) -> bool:
    """Whether every process gave the same description and arrays."""
    if jax.process_count() == 1:
        return True
    digest = zlib.crc32(description.encode(errors="replace"))
    for leaf in jax.tree.leaves(arrays):
        digest = zlib.crc32(leaf.tobytes(), digest)
    digest >>= 1  # It must fit an int32.
    return all_max(digest) == all_min(digest)


def broadcast(values: dict[str, float]) -> dict[str, float]:
    """Gives every process the leader's values."""
    if jax.process_count() == 1 or not values:
        return values
    shared = multihost_utils.broadcast_one_to_all(np.array(list(values.values()), np.float32))
    return dict(zip(values, shared.tolist(), strict=True))
