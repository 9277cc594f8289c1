"""Collectives among the processes of a run. With one process, none of them costs anything."""

import zlib
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from rnn7.training.problem import Tree

SYNC_EVERY = 16  # updates; a collective makes every process wait for its device


def is_leader() -> bool:
    """Whether this is the process that writes."""
    return jax.process_index() == 0


def syncs_at(step: int, dispatched: int) -> bool:
    """Whether the processes settle on saving and stopping after the dispatch that ends here."""
    return jax.process_count() == 1 or step % SYNC_EVERY < dispatched


def each_max(*values: int) -> list[Any]:
    """The highest that any process gave for each, in one collective."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.int32)).max(axis=0).tolist()


def all_max(value: int) -> int:
    return each_max(value)[0]


def barrier() -> None:
    all_max(0)


def all_agree(description: str, arrays: Tree) -> bool:
    """Whether every process gave the same description and arrays."""
    if jax.process_count() == 1:
        return True
    digest = zlib.crc32(description.encode(errors="replace"))
    for leaf in jax.tree.leaves(arrays):
        digest = zlib.crc32(leaf.tobytes(), digest)
    return all_max(digest >> 1) == -all_max(-(digest >> 1))


def leaders(values: dict[str, float]) -> dict[str, float]:
    """The leader's values, where each process has computed its own."""
    if jax.process_count() == 1 or not values:
        return values
    shared = multihost_utils.broadcast_one_to_all(np.array(list(values.values()), np.float32))
    return dict(zip(values, shared.tolist(), strict=True))
