"""What a task must hand over to be trained."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from jax import Array

from rnn7.data.batch import Batch, Batches, Fields, Shape
from rnn7.storage.run_folder import Record
from rnn7.training.progress import Progress

Tree = Any


class Outcome(NamedTuple):
    """How a run went."""

    progress: Progress
    curve: list[Record]  # the lines of steps.jsonl
    stopped_by: str
    last: Path  # the checkpoint


class Conclusion(NamedTuple):
    """What became of a run's best model on the held-out data."""

    header: dict[str, Any] | None  # for its file, if calibrating has changed that
    test_loss: float | None
    test_measures: Record
    facts: Record  # the rest for the summary
    results: list[str]
    notes: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Problem:
    # From parameters, a carry, a batch and a key (None: no dropout) to the total loss
    # and the next carry.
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
    # Of the model's outputs, from its parameters, on the "valid" or the "test" split.
    measure: Callable[[Tree, str], dict[str, float]] = lambda *_: {}
    review: Callable[[Tree, Outcome], list[str]] = lambda *_: []  # warnings of the best model
    batch_shapes: Sequence[Shape] = ()  # those of `train`, if it is not uniform
    compiler_options: dict[str, Any] | None = None  # for the training step
    _: KW_ONLY
    fields: Fields  # of a batch
    kernel: str = "jax"  # the one that the loss runs on
    unit: str = "targets"  # of the speed
    has_perplexity: bool = True
    always_measured: bool = False  # at each validation, even if the loss chooses the best model
    every: Batches | None = None  # for training the final model, with the validation data too
    # In place of the usual test: of the best model, and any final one.
    conclude: Callable[[Tree, Tree], Conclusion] | None = None
    prepare: Callable[[], object] = lambda: None  # the part of that which needs no model
