"""What a task must hand over to be trained."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jax import Array

from batch import Batch, Batches

Tree = Any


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
