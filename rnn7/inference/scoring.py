"""The loss of examples that each stand alone, in time and memory linear in their length."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.corpus import padded_to
from rnn7.data.pairs import Sequences, power_of_two, reply_grids, source_grid
from rnn7.models.backend import Array, jitted
from rnn7.models.state import Params, State

if TYPE_CHECKING:
    from rnn7.models.seq2seq import Seq2Seq

BATCH_TOKENS = 512  # a longer target goes through in windows, with its state carried

Ids = tuple[list[int], list[int]]  # a source and a target


def cross_entropy(
    network: Seq2Seq, params: Params, examples: Sequence[Ids], has_encoder: bool
) -> list[float]:
    nats = np.zeros(len(examples))
    for members, source_steps, steps in _batches(examples):
        sources, targets = (
            Sequences.of([examples[each][side] for each in members]) for side in (0, 1)
        )
        columns, length = BATCH_TOKENS // steps, padded_to(targets.lengths.max() + 1, steps)
        grids, state = reply_grids(targets, length, columns), None
        source = {"source": source_grid(sources, source_steps, columns)} if has_encoder else {}
        for start in range(0, length, steps):
            window = {name: grid[start : start + steps] for name, grid in grids.items()}
            each, state = _score(network, params, state, window | source)
            nats[members] += np.asarray(each).sum(axis=0, dtype=float)[: len(members)]
    return nats.tolist()


@jitted()
def _score(
    network: Seq2Seq, params: Params, state: State | None, batch: Batch
) -> tuple[Array, State]:
    return network.score(params, state or network.start(params, batch), batch)


def _batches(examples: Sequence[Ids]) -> Iterator[tuple[list[int], int, int]]:
    """An example's shape depends on it alone, so its score does not depend on its neighbours."""
    by_shape = defaultdict(list)
    for index, (source, target) in enumerate(examples):
        steps = min(power_of_two(max(len(source), len(target) + 1)), BATCH_TOKENS)
        by_shape[max(steps, power_of_two(len(source))), steps].append(index)
    for (source_steps, steps), members in by_shape.items():
        columns = BATCH_TOKENS // steps
        for start in range(0, len(members), columns):
            yield members[start : start + columns], source_steps, steps
