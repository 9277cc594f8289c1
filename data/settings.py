"""What to read, and how."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rnn7.data.dialect import Dialect
from rnn7.data.files import Document
from rnn7.data.reading import Reading


@dataclass(frozen=True)
class DataSettings:
    data: str
    tokenizer: str
    valid_data: str | None = None
    test_data: str | None = None
    valid_fraction: float = 0.0
    valid_fraction_given: bool = False
    encoding: str | None = None
    max_vocab_size: int = 0
    batch_size: int = 10

    columns: tuple[str, ...] | None = None
    dataset: int = 0  # Only so many conversations are read, unless it is 0.
    max_length: int = 50
    first_sentence: bool = False
    seq_length: int = 50

    format: str = "auto"
    languages: tuple[str, ...] | None = None
    reply_as: str | None = None
    dialect: Dialect = field(default_factory=Dialect)
    context: int = 1
    save_data: str | None = None
    word_dropout: float = 0.0
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the task's own flags
    multi_label: bool = False
    resumes: bool = False  # Whether the pretrained preprocessor is the run's own checkpoint's.
    in_memory: Mapping[str, Document] = field(default_factory=dict, hash=False)  # by their names

    def reading(self) -> Reading:
        return Reading(
            self.encoding,
            self.columns,
            format=self.format,
            languages=self.languages,
            reply_as=self.reply_as,
            context=self.context,
            multi_label=self.multi_label,
            reads_characters=self.tokenizer == "char",
            dialect=self.dialect,
            tag_names=self.options.get("tagNames"),
            offsets=self.options.get("offsets"),
        )
