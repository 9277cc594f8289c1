"""The tasks whose network predicts an example's target from its input, in one pass.

Such a task names a kind of input and a kind of target, which has its head. All else is done here.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn7.data.batch import Batch, Field, Fields
from rnn7.data.files import Document, quoted
from rnn7.data.holdout import HoldOut, RawData, random_split, read_splits
from rnn7.data.reading import Reading
from rnn7.data.roles import Roles
from rnn7.data.settings import DataSettings
from rnn7.data.supervised import EncodedInputs, Examples
from rnn7.flags.kinds import Flag, Given
from rnn7.models.settings import Architecture
from rnn7.models.state import Params
from rnn7.system.errors import BadInput
from rnn7.tasks import fingerprints
from rnn7.tasks.base import Task
from rnn7.tasks.dataset import Dataset, Description, evenly_spaced
from rnn7.tasks.inputs import Inputs
from rnn7.tasks.preprocessor import Header, SupervisedPreprocessor
from rnn7.tasks.targets import Prediction, Targets

if TYPE_CHECKING:
    from rnn7.models.heads import Head
    from rnn7.models.network import Network

Example = tuple[Any, ...]  # An input and its target, of the types in data/values.py.

TARGET_FIELDS = {
    "targets": Field(np.int32, counted=True),  # [1, B] or [S, B], with -1 at padding.
    "values": Field(np.float32),  # [K, 1 or S, B], if the targets are not classes.
}
VECTORS = Flag(
    "vectors",
    None,
    str,
    "Pretrained vectors: a text file of GloVe, word2vec or fastText, or the folder or hub name of "
    "a model with a tokenizer.json and safetensors",
    once=True,
    fixed=True,
)


@dataclass(frozen=True)
class ExamplePreprocessor(SupervisedPreprocessor):
    inputs: Inputs
    targets: Targets
    bag_of_words: bool = False
    roles: Roles | None = None  # of the columns of the training data, if that was a table

    @property
    def batch_fields(self) -> Fields:
        return {**self.inputs.fields, **TARGET_FIELDS}

    @property
    def has_perplexity(self) -> bool:
        return self.targets.has_perplexity

    @property
    def chance_loss(self) -> float:
        return self.targets.chance_loss

    @property
    def main_metric(self) -> str:
        return self.targets.main_metric

    def to_header(self) -> Header:
        header = self.inputs.to_header() | self.targets.to_header()
        if self.roles:
            header["roles"] = self.roles.to_header()
        return header | {"bag_of_words": self.bag_of_words}

    def arrays(self) -> dict[str, np.ndarray]:
        return self.inputs.arrays()

    def flags(self) -> Given:
        return self.inputs.flags() | self.targets.flags() | {"bagOfWords": self.bag_of_words}

    def graph_inputs(self, batch: Batch) -> Batch:
        return self.inputs.graph_inputs(batch)

    def folded(self, params: Params) -> Params:
        return self.inputs.folded(params)

    def tokenizer_json(self) -> Header | None:
        return self.inputs.tokenizer_json()


class PredictingTask(Task):
    kind, default_recipe = "predict", "auto"
    hold_out: HoldOut = staticmethod(random_split)

    # What each task names.

    @abstractmethod
    def parse(self, documents: Sequence[Document], reading: Reading) -> Iterator[Example]:
        """Yields each example's input, and its target as text."""

    @abstractmethod
    def input_type(self, example_input: Any) -> Any:
        """Returns the subclass of `Inputs` that takes such an input."""

    @abstractmethod
    def target_type(self, reading: Reading) -> type[Targets]: ...

    @abstractmethod
    def fit_targets(
        self, targets: Sequence[Any], data: RawData, settings: DataSettings, pretrained: Any
    ) -> Targets:
        """`pretrained` are the targets of any --initFrom model. Its outputs keep their places."""

    def head(self, architecture: Architecture, preprocessor: ExamplePreprocessor) -> Head:
        """By default the targets decide: there is one for each step, or one for the sequence."""
        from rnn7.models.heads import PerStep, Pooled

        hidden_size, targets = architecture.hidden_size, preprocessor.targets
        if targets.per_step:
            return PerStep(hidden_size, targets.size, targets.objective)
        bag_size = architecture.embedding_size if preprocessor.bag_of_words else 0
        return Pooled(hidden_size, targets.size, targets.objective, bag_size)

    # Training.

    def read(self, settings: DataSettings, pretrained: Any) -> RawData:
        def read(documents: Sequence[Document], reading: Reading, split: str) -> list[Example]:
            return list(self.parse(documents, reading))

        data = read_splits(settings, read, self.hold_out, self.fields, self.takes_sound)
        parse_target = self.target_type(data.reading).parse
        for examples in data.examples.values():
            for index, (value, target) in enumerate(examples):  # A new list would double them.
                examples[index] = value, parse_target(target)
        if settings.save_data:
            data.save(settings.save_data, self.saved_fields(data))
        return data

    def saved_fields(self, data: RawData) -> Sequence[str]:
        """Returns the keys under which --saveData writes an example."""
        return self.fields

    def fit(
        self, data: RawData, settings: DataSettings, pretrained: ExamplePreprocessor | None
    ) -> tuple[ExamplePreprocessor, Examples]:
        values = [value for value, _ in data.examples["train"]]
        targets = [target for _, target in data.examples["train"]]
        fitted_targets = self.fit_targets(
            targets, data, settings, pretrained and pretrained.targets
        )
        if pretrained and settings.resumes:
            inputs, encoded = pretrained.inputs, pretrained.inputs.encode(values)
        else:
            known, per_step = pretrained and pretrained.inputs, fitted_targets.per_step
            input_type = self.input_type(values[0])
            inputs, encoded = input_type.fit(values, settings, known, data.notes, per_step)
        train = Examples(encoded, fitted_targets.encode(targets))
        return ExamplePreprocessor(inputs, fitted_targets, roles=data.reading.report.roles), train

    def encode(
        self, preprocessor: ExamplePreprocessor, data: RawData, split: str, settings: DataSettings
    ) -> Examples:
        inputs = [preprocessor.inputs.parse(value) for value, _ in data.examples[split]]
        targets = [target for _, target in data.examples[split]]
        return Examples(preprocessor.inputs.encode(inputs), preprocessor.targets.encode(targets))

    def describe(
        self,
        preprocessor: ExamplePreprocessor,
        data: RawData,
        splits: dict[str, Examples],
        pretrained: ExamplePreprocessor | None,
    ) -> Description:
        inputs, examples = preprocessor.inputs, data.examples
        targets = {name: [target for _, target in split] for name, split in examples.items()}
        target_notes = preprocessor.targets.describe(targets)
        encoded: dict[str, EncodedInputs] = {name: split.inputs for name, split in splits.items()}
        description = inputs.describe(data, encoded, pretrained and pretrained.inputs)
        preview = [
            self.caption(inputs.show(value), str(target).replace("\n", "|"))
            for value, target in evenly_spaced(examples["train"])
        ]
        samples = examples.get("valid", examples["train"])[:1]
        notes = target_notes + description.notes
        return description._replace(notes=notes, preview=preview, samples=samples)

    def fingerprint(self, preprocessor: Any, data: RawData, splits: dict[str, Any]) -> str:
        return fingerprints.of_examples(data.examples)

    def target_counts(self, dataset: Dataset[ExamplePreprocessor]) -> np.ndarray | None:
        targets = [target for _, target in dataset.examples["train"]]
        return dataset.preprocessor.targets.counts(targets)

    def network(
        self, architecture: Architecture, preprocessor: ExamplePreprocessor
    ) -> Network[Any]:
        from rnn7.models.network import Network
        from rnn7.models.stack import Stack

        return Network(
            preprocessor.inputs.network_input(
                architecture.embedding_size, preprocessor.bag_of_words
            ),
            Stack.of(architecture),
            self.head(architecture, preprocessor),
        )

    # Using a model.

    def parse_example(self, preprocessor: ExamplePreprocessor, value: Any, target: Any) -> Example:
        """Turns an input and a target that were given in Python into an example."""
        if not isinstance(target, str):
            raise BadInput(f"{quoted(target)} is not a {self.fields[1]} as text; give a str")
        return preprocessor.inputs.parse(value), preprocessor.targets.parse(target)

    def read_examples(
        self, preprocessor: ExamplePreprocessor, documents: list[Document], reading: Reading
    ) -> Iterator[Example]:
        """Reads the examples of --test and --score."""
        for value, target in self.parse(documents, reading):
            yield preprocessor.inputs.parse(value), preprocessor.targets.parse(target)

    def annotate(
        self, preprocessor: ExamplePreprocessor, value: Any, prediction: Prediction
    ) -> Prediction:
        """Adds to a prediction's record whatever needs its input."""
        return prediction
