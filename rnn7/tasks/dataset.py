"""Data that is ready to train on, whichever task it is for. `Task.dataset` builds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from rnn7.data.batch import Split
from rnn7.data.dialect import Dialect
from rnn7.tasks.preprocessor import SomePreprocessor

PREVIEWED = 6  # A dry run shows so many examples.


class Description(NamedTuple):
    """What a run tells the user about its data."""

    notes: list[str]  # These are printed before training.
    preview: list[str]  # Some examples as the model sees them, for a dry run.
    facts: dict[str, Any]  # These go into the run's summary.
    samples: Sequence[Any] = ()  # The model's output for the first is shown after each epoch.
    warnings: Sequence[str] = ()  # These are printed after training, each with its remedy.
    column_table: Sequence[str] = ()  # A dry run shows how a table's columns were read.


@dataclass(frozen=True)
class Dataset(Generic[SomePreprocessor]):
    """The splits are `train`, any of `valid` and `test`, and perhaps `refit`, of both."""

    preprocessor: SomePreprocessor
    splits: dict[str, Split]  # These are encoded, for the trainer.
    examples: dict[str, Any]  # These are as they were read, for metrics and baselines.
    fingerprint: str
    description: Description
    dialect: Dialect  # A model reads later files by it.
    raised_fraction: float | None = None  # See `RawData`.

    @property
    def train(self) -> Split:
        return self.splits["train"]

    def facts(self) -> dict[str, Any]:
        names = "train", "valid", "test"
        sizes = {f"{name}_examples": len(self.splits.get(name, ())) for name in names}
        return sizes | self.description.facts


def evenly_spaced(examples: Sequence[Any]) -> Sequence[Any]:
    """Picks the few examples of a preview."""
    return examples[:: -(-len(examples) // PREVIEWED)]


def sizes_of(splits: dict[str, Any]) -> str:
    return ", ".join(f"{len(split):,} {name}" for name, split in splits.items())
