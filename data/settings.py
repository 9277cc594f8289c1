"""What to read, and how."""

from dataclasses import dataclass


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

    # Dialog.
    columns: tuple[str, str] | None = None
    dataset: int = 0
    max_length: int = 50
    first_sentence: bool = False

    # Language models.
    seq_length: int = 50
