"""What one task does differently from another. The flags need it, so it does not import JAX."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from rnn7.data.batch import Batches, Split
from rnn7.data.files import Document
from rnn7.data.holdout import RawData
from rnn7.data.readers.inputs import Row, rows
from rnn7.data.reading import Reading
from rnn7.data.settings import DataSettings
from rnn7.data.transforms import with_word_dropout
from rnn7.flags.kinds import Flag, Given, Values
from rnn7.models.settings import Architecture
from rnn7.system import callbacks
from rnn7.system.errors import BadInput
from rnn7.tasks.auto import Budget, Choices, Plan
from rnn7.tasks.dataset import Dataset, Description
from rnn7.tasks.metrics import Evaluation
from rnn7.tasks.preprocessor import Header, Preprocessor
from rnn7.tasks.settings import TaskSettings

if TYPE_CHECKING:
    from rnn7.models.network import Network


class Comparison(NamedTuple):
    """How a trained network compares with simple methods."""

    best_baseline: str
    result: str  # This goes to standard output.
    warnings: list[str]
    facts: dict[str, Any]


class Task(ABC):
    name: str  # This is what --task takes, and what a model file holds.
    summary: str  # This is for --help.
    kind: Literal["generate", "predict", "forecast", "signal"]  # It names the `Model` to use.
    page: str | None = None  # How the server shows it: as a `chat`, a `text`, `lines` or `labels`.

    # Flags.

    own_flags: tuple[Flag, ...] = ()  # Their values are in `DataSettings.options`.
    flags: tuple[str, ...] = ()  # Those that it takes, of the flags that only some tasks take.
    flag_help: ClassVar[Mapping[str, str]] = {}  # Its own --help for flags that all tasks take.
    example_flags: tuple[str, ...] = ()  # Two commands for --help, if the usual ones do not fit.
    select_by = "loss"  # This and the next three are the defaults of flags.
    default_recipe = "none"
    tokenizer: str | None = None  # A task that reads no text has none.
    max_length: int | None = None
    min_valid_examples = 0  # --recipe auto raises the default --validFraction towards so many.

    def __init_subclass__(cls) -> None:
        cls.flags += tuple(flag.name for flag in vars(cls).get("own_flags", ()))

    def defaults(self) -> Given:
        defaults = {
            "selectBy": self.select_by,
            "tokenizer": self.tokenizer,
            "maxLength": self.max_length,
        }
        return {name: str(value) for name, value in defaults.items() if value}

    def auto_reading(self, given: Values) -> Choices:
        """Chooses for --recipe auto the flags that reading the data needs, such as a tokenizer."""
        return {}

    def auto(self, dataset: Dataset[Any], budget: Budget) -> Plan:
        """Chooses the other flags, for the data that was read. flags/auto.py adds the schedule."""
        raise BadInput(f"--recipe auto: --task {self.name} has no such recipe; add --recipe none")

    # Data.

    data_kind: str  # This says in messages what its files hold.
    fields: tuple[str, ...]  # What --columns names. The last is predicted from the others.
    formats: tuple[str, ...] = ()  # The values of --format.
    corpora: tuple[str, ...] = ()  # The built-in corpora that are for this task.
    takes_sound = False  # Whether clips count as data files.
    unit = "tokens"  # Its speed is shown in so many of these a second.

    def dataset(self, settings: DataSettings, pretrained: Any) -> Dataset[Any]:
        """Builds every task's dataset. `pretrained` is any --initFrom model's preprocessor."""
        self.check_reading(settings.reading())
        data = self.read(settings, pretrained)
        data.reading.refuse_unused_flags(settings.data)
        callbacks.current().on_cautions(data.reading.report.cautions())
        only_training = replace(data, examples={"train": data.examples["train"]})
        preprocessor, train = self.fit(only_training, settings, pretrained)
        splits = {"train": train}
        for name in list(data.examples)[1:]:
            splits[name] = self.encode(preprocessor, data, name, settings)
        init_model = None if settings.resumes else pretrained
        description = self.describe(preprocessor, data, splits, init_model)
        description = description._replace(
            notes=data.notes + description.notes,
            column_table=data.reading.report.summary.lines(),
        )
        fingerprint = self.fingerprint(preprocessor, data, splits)
        if self.decodes:  # No baseline needs the training text, which may be large.
            del data.examples["train"]
        dialect = data.reading.dialect_to_save()
        return Dataset(
            preprocessor,
            splits,
            data.examples,
            fingerprint,
            description,
            dialect,
            data.raised_fraction,
        )

    @abstractmethod
    def read(self, settings: DataSettings, pretrained: Any) -> RawData:
        """Reads the examples of each split."""

    @abstractmethod
    def fit(self, data: Any, settings: DataSettings, pretrained: Any) -> tuple[Preprocessor, Split]:
        """Fits a preprocessor to the training split, which is all that it sees, and encodes it."""

    @abstractmethod
    def encode(self, preprocessor: Any, data: Any, split: str, settings: DataSettings) -> Split:
        """Encodes one of the other splits."""

    @abstractmethod
    def describe(
        self, preprocessor: Any, data: Any, splits: dict[str, Any], pretrained: Any
    ) -> Description: ...

    @abstractmethod
    def fingerprint(self, preprocessor: Any, data: Any, splits: dict[str, Any]) -> str:
        """Hashes the data, so that a run resumes only on what it began with."""

    def check_reading(self, reading: Reading) -> None:
        """Refuses the flags that cannot apply to this task's files."""
        if reading.format not in ("auto", *self.formats):
            formats = ", ".join(self.formats or ["auto"])
            raise BadInput(f"--format {reading.format}: --task {self.name} takes one of {formats}")
        if reading.columns and len(reading.columns) != len(self.fields):
            wanted = " and the ".join(self.fields)
            raise BadInput(f"--columns {','.join(reading.columns)}: must name the {wanted}")
        optional = {
            "languages": reading.languages,
            "replyAs": reading.reply_as,
            "multiLabel": reading.multi_label,
            "dateFormat": reading.dialect.date_format,
            "timeZone": reading.dialect.time_zone,
            "frequency": reading.dialect.frequency,
            "aggregate": reading.dialect.aggregate,
        }
        for name, value in optional.items():
            if value and name not in self.flags:
                raise BadInput(f"--{name}: has no effect with --task {self.name}; leave it out")
        if reading.languages and reading.format not in ("auto", "parallel"):
            raise BadInput(f"--languages: is for parallel text, not --format {reading.format}")

    def augment(self, batches: Batches, settings: DataSettings) -> Batches:
        """Adds any noise to the training batches."""
        if settings.word_dropout:
            return with_word_dropout(batches, settings.word_dropout)
        return batches

    # The model.

    has_encoder = False  # Whether it has an encoder besides a decoder.
    carries_state = False  # Whether a batch starts from the last one's state, as in truncated BPTT.
    refit_share = 0.25  # Of the best model's updates, so many more are made on any `refit` split.

    def configure(self, dataset: Dataset[Any], settings: TaskSettings) -> Preprocessor:
        """Completes the preprocessor with the flags that are settled only after reading."""
        return dataset.preprocessor

    @abstractmethod
    def load_preprocessor(self, header: Header) -> Preprocessor: ...

    @abstractmethod
    def network(self, architecture: Architecture, preprocessor: Any) -> Network[Any]:
        """Names the input, the layers and the head."""

    def target_counts(self, dataset: Dataset[Any]) -> np.ndarray | None:
        """Counts each class in training. The output bias starts at their log-frequencies."""
        return None

    # Evaluation.

    metrics: tuple[str, ...] = ()  # These are what --selectBy takes, besides the loss.
    lower_is_better: tuple[str, ...] = ()

    memorising_recipe: str | None = None  # This is for a user who wants the training data back.

    def metrics_for(self, preprocessor: Any) -> tuple[str, ...]:
        """Returns those of the task's `metrics` that are defined for this model's targets."""
        return self.metrics

    @property
    def decodes(self) -> bool:
        """Decoding is slow, so validation then computes metrics only if --selectBy needs one."""
        return self.kind == "generate"

    def baselines(self, dataset: Dataset[Any], split: str) -> dict[str, Evaluation]:
        """Evaluates simple methods on a held-out split. A task that has any also has `compare`."""
        return {}

    def compare(
        self, dataset: Dataset[Any], split: str, ours: Evaluation, baselines: dict[str, Evaluation]
    ) -> Comparison:
        """Judges the network against the first baseline, by the preprocessor's main metric."""
        name, baseline = next(iter(baselines.items()))
        metric = dataset.preprocessor.main_metric
        score, baseline_score = ours.metrics[metric], baseline.metrics[metric]
        examples = f"{len(dataset.examples[split]):,} {split} examples"
        scores = f"{metric} {baseline_score:.4g}, against the network's {score:.4g}"
        is_better = (
            score < baseline_score if metric in self.lower_is_better else score > baseline_score
        )
        is_perfect = score == (0 if metric in self.lower_is_better else 1)
        warnings = []
        if not is_better and not is_perfect:
            outcome = "is no better than" if score == baseline_score else "lost to"
            advice = (
                "more data, more time or, for text, --vectors" if self.tokenizer else "more data"
            )
            warnings.append(
                f"the network {outcome} {name}, which has {scores} on {examples}. Try {advice}; "
                "on few examples it may be chance"
            )
        return Comparison(name, f"baseline ({name}) on {examples}: {scores}", warnings, {})

    def read_rows(self, preprocessor: Any, document: Document, reading: Reading) -> Iterator[Row]:
        """Reads the rows of --predict, which need no targets."""
        return rows(document, self.fields[0], reading)

    def caption(self, prompt: str, output: str) -> str:
        """Formats the sample that is shown after each epoch."""
        return f"{prompt}  ->  {output}"
