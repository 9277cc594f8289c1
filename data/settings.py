"""What to read, and how."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from rnn7.data.dialect import Dialect
from rnn7.data.files import Document
from rnn7.data.reading import Reading


@dataclass(frozen=True, kw_only=True)
class ReadSettings:
    """The flags by which both training and evaluation read a file."""

    format: str = "auto"
    encoding: str | None = None
    columns: tuple[str, ...] | None = None
    languages: tuple[str, ...] | None = None
    reply_as: str | None = None
    multi_label: bool = False
    dialect: Dialect = field(default_factory=Dialect)

    def reading(self) -> Reading:
        return Reading(**{flag.name: getattr(self, flag.name) for flag in fields(ReadSettings)})


@dataclass(frozen=True)
class DataSettings(ReadSettings):
    data: str
    tokenizer: str
    valid_data: str | None = None
    test_data: str | None = None
    valid_fraction: float = 0.0
    valid_fraction_given: bool = False
    min_valid_examples: int = 0  # The fraction is raised, within a limit, to hold out so many.
    max_vocab_size: int = 0
    batch_size: int = 10

    dataset: int = 0  # Only so many conversations are read, unless it is 0.
    max_length: int = 50
    first_sentence: bool = False
    seq_length: int = 50

    context: int = 1
    save_data: str | None = None
    word_dropout: float = 0.0
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the task's own flags
    resumes: bool = False  # Whether the pretrained preprocessor is the run's own checkpoint's.
    in_memory: Mapping[str, Document] = field(default_factory=dict, hash=False)  # by their names

    def reading(self) -> Reading:
        return replace(
            super().reading(),
            context=self.context,
            reads_characters=self.tokenizer == "char",
            tag_names=self.options.get("tagNames"),
            offsets=self.options.get("offsets"),
        )
