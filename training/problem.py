"""What a task must hand over to be trained."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from jax import Array

Tree = Any

# Arrays that devices share out along their last axis, with `targets` below zero at padding.
# Under `rows` it may name, for tables under the parameters' `embedding`, the rows that its ids
# refer to: sorted, and padded with numbers past the table's end.
Batch = dict[str, Any]


class Batches(Protocol):
    tokens: int  # real targets in an epoch
    columns: int  # examples side by side, before any padding for the devices
    uniform: bool  # whether all batches have one shape

    def __len__(self) -> int: ...

    def epoch(self, seed: tuple[int, int], start: int) -> Iterator[Batch]:
        """One epoch's batches in the order that `seed` fixes, less the first `start`."""


@dataclass(frozen=True)
class Problem:
    # From parameters, a carry, a batch and a key (None: no dropout) to nats and the next carry.
    loss: Callable[[Tree, Tree, Batch, Array | None], tuple[Array, Tree]]
    zero_carry: Callable[[int], Tree]  # for so many columns, which are its arrays' first axis
    shapes: Tree
    initial_params: Callable[[], Tree]
    activation_bytes: int  # an estimate, for one device
    guessing_loss: float  # of a model that knows nothing
    train: Batches
    valid: Batches | None
    test: Batches | None
    sample: Callable[[Tree], str]
    header: dict[str, Any]  # makes a file of the parameters a model
    facts: dict[str, Any]  # for the summary
    fingerprint: str  # of the data
