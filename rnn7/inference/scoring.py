"""Computes the loss of each text on its own, in time and memory linear in its length."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from rnn7.data.batch import Batch, round_up
from rnn7.data.sequences import Sequences, power_of_two
from rnn7.models.backend import Array, jitted
from rnn7.models.state import Params, State

if TYPE_CHECKING:
    from rnn7.models.seq2seq import Seq2Seq

BATCH_TOKENS = 512  # A longer target is scored in chunks, with the hidden state carried.
Ids = tuple[list[int], list[int]]  # A source and a target.


def sequence_losses(
    network: Seq2Seq, params: Params, examples: Sequence[Ids], has_encoder: bool
) -> list[float]:
    """Returns the cross-entropy of each target, summed over its tokens."""
    losses = np.zeros(len(examples))
    for members, source_steps, steps in _batches(examples):
        batch_size = BATCH_TOKENS // steps
        sources, targets = map(Sequences.of, zip(*(examples[n] for n in members), strict=True))
        length = round_up(targets.lengths.max() + 1, steps)
        grids, state = targets.for_decoder(length, batch_size), None
        for start in range(0, length, steps):
            chunk = {name: grid[start : start + steps] for name, grid in grids.items()}
            if has_encoder:
                chunk["source"] = sources.reversed(source_steps, batch_size)
            token_losses, state = _score(network, params, state, chunk)
            losses[members] += np.asarray(token_losses).sum(axis=0, dtype=float)[: len(members)]
    return losses.tolist()


@jitted()
def _score(
    network: Seq2Seq, params: Params, state: State | None, batch: Batch
) -> tuple[Array, State]:
    if state is None and "source" in batch:
        state = network.encode(params, batch["source"])
    return network.score(params, state or network.zero_state(batch["inputs"].shape[1]), batch)


def _batches(examples: Sequence[Ids]) -> Iterator[tuple[list[int], int, int]]:
    """An example's shape depends on it alone, so its score does not depend on its neighbours."""
    by_shape = defaultdict(list)
    for index, (source, target) in enumerate(examples):
        steps = min(power_of_two(max(len(source), len(target) + 1)), BATCH_TOKENS)
        by_shape[max(steps, power_of_two(len(source))), steps].append(index)
    for (source_steps, steps), members in by_shape.items():
        batch_size = BATCH_TOKENS // steps
        for start in range(0, len(members), batch_size):
            yield members[start : start + batch_size], source_steps, steps
