"""What one task does differently from another. It loads without JAX, for the flags need it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rnn7.data.batch import Batches
from rnn7.data.corpus import Dataset
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.settings import DataSettings
from rnn7.flags.kinds import Flag, Given
from rnn7.models.settings import Architecture
from rnn7.system.errors import BadInput
from rnn7.tasks.auto import Budget, Choices, Plan, cost
from rnn7.tasks.config import Codec, Header, ModelConfig, Texts
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.settings import TaskSettings

if TYPE_CHECKING:
    from rnn7.models.base import Network
    from rnn7.models.weights import Params

FEWEST_UPDATES = 1000


class Task(ABC):
    name: str  # for --task, and in model files
    summary: str  # for --help

    # Flags.

    own_flags: tuple[Flag, ...] = ()  # their values are in `DataSettings.options`
    flags: tuple[str, ...] = ()  # all it takes of those that not every task does; its own are added
    select_by = "loss"  # the default

    def __init_subclass__(cls) -> None:
        cls.flags += tuple(flag.name for flag in vars(cls).get("own_flags", ()))

    def defaults(self) -> Given:
        """Of the flags whose default is the task's."""
        defaults = {"selectBy": self.select_by, "data": self.default_data()}
        return {name: text for name, text in defaults.items() if text}

    # --recipe auto. Flags that are given override its choices, and flags/auto.py adds the schedule.

    default_recipe = "none"  # or "auto"

    def auto_reading(self, budget: Budget) -> Choices:
        """The flags that say how the data is read, such as the tokenizer."""
        return {}

    def auto(self, dataset: Any, budget: Budget) -> Plan:
        """The others, for the data that was read. These suit a task that has no rules yet."""
        size, units = budget.get("batchSize", 32), budget.get("hiddenSize", 128)
        batches = dataset.train.for_training(size, 1)
        epochs = min(max(FEWEST_UPDATES // len(batches), 10), 100)
        flags = {"hiddenSize": units, "batchSize": size, "learningRate": 0.005, "maxEpoch": epochs}
        positions = len(batches) * batches.columns * batches.steps
        return Plan(flags, cost(budget.layer_weights(units, units), positions, len(batches)))

    # Data.

    data_kind: str  # what its files hold
    fields: tuple[str, ...]  # which --columns names. The last is predicted from the others
    formats: tuple[str, ...] = ()  # for --format
    corpora: tuple[str, ...] = ()  # the named ones of that kind
    unit = "targets"  # of its speed

    def default_data(self) -> str | None:
        return None

    def check_reading(self, reading: Reading) -> None:
        """Refuses the flags that cannot apply to this task's files."""
        if reading.format not in ("auto", *self.formats):
            formats = ", ".join(self.formats or ["auto"])
            raise BadInput(f"--format {reading.format}: --task {self.name} takes one of {formats}")
        if reading.columns and len(reading.columns) != len(self.fields):
            wanted = " and the ".join(self.fields)
            raise BadInput(f"--columns {','.join(reading.columns)}: must name the {wanted}")
        of_some = {"languages": reading.languages, "replyAs": reading.reply_as}
        for name, value in (*of_some.items(), ("multiLabel", reading.multi_label)):
            if value and name not in self.flags:
                raise BadInput(f"--{name}: has no effect with --task {self.name}; leave it out")
        if reading.languages and reading.format not in ("auto", "parallel"):
            raise BadInput(f"--languages: is for parallel text, not --format {reading.format}")

    @abstractmethod
    def dataset(self, settings: DataSettings, known: Any) -> Dataset:
        """`known` is the codec of the model that training starts from, if there is one."""

    @abstractmethod
    def codec(self, settings: TaskSettings, dataset: Any) -> Codec:
        """For a new model of that data."""

    @abstractmethod
    def saved_codec(self, header: Header) -> Codec: ...

    def augmented(self, batches: Batches, settings: DataSettings) -> Batches:
        """The training batches, with any noise that is added to the data."""
        return batches

    # The network.

    carries_state = False  # from each batch to the next, as truncated BPTT does
    has_perplexity = False  # whether the loss is in nats

    @abstractmethod
    def network(
        self, architecture: Architecture, precision: str = "float32", kernel: str = "jax"
    ) -> Network: ...

    @abstractmethod
    def shapes(self, config: ModelConfig[Any]) -> Params:
        """The tree of weights, with a shape in the place of each array."""

    def guessing_loss(self, codec: Codec) -> float:
        """Of a model that knows nothing. A run that stays far above it has diverged."""
        return math.log(codec.sizes[1]) if self.has_perplexity else math.inf

    def tokenizer_json(self, codec: Any) -> Header | None:
        """For an export, if Hugging Face's format can say exactly how a text is read."""
        return None

    # Testing.

    metrics: tuple[str, ...] = ()  # of its outputs, for --selectBy
    lower_is_better: tuple[str, ...] = ()  # those of which less is better
    memorising_recipe: str | None = None  # for a user who wants the training data given back

    @abstractmethod
    def examples(
        self, config: ModelConfig[Any], documents: list[Document], reading: Reading
    ) -> Iterator[Texts]: ...

    def test_examples(
        self, config: ModelConfig[Any], documents: list[Document], reading: Reading
    ) -> tuple[list[Texts], int]:
        """What --test scores, and how many examples that is."""
        examples = list(self.examples(config, documents, reading))
        return examples, len(examples)

    def compare(self, outputs: Sequence[str], references: Sequence[str]) -> Metrics:
        """Each of `measures`, and whatever else --test should print."""
        return {}

    def warnings(self, codec: Any, dataset: Any, answer: Callable[[str], str]) -> Iterator[str]:
        """Of a run's best model, which gives these answers. Each has its remedy."""
        return iter(())

    # Showing.

    page: str | None = None  # how it is used and served: as a chat, a text, lines or labels

    def caption(self, prompt: str, output: str) -> str:
        """The sample that is shown after each epoch."""
        return f"{prompt}  ->  {output}"
