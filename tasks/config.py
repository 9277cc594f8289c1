"""What a model is, apart from its weights: the header of its file."""

from dataclasses import asdict, dataclass
from typing import Any

from data.vocabulary import Vocabulary
from models.settings import Architecture


@dataclass(frozen=True)
class ModelConfig:
    task: str
    architecture: Architecture
    vocabulary: Vocabulary
    max_length: int  # tokens read of a prompt
    first_sentence: bool
    context: int = 1  # turns in a prompt
    never_empty: bool = False  # an output must have a token that shows

    def to_header(self) -> dict[str, Any]:
        later = {"context": self.context} if self.context > 1 else {}
        later |= {"never_empty": True} if self.never_empty else {}
        return (
            {
                "task": self.task,
                "architecture": asdict(self.architecture),
                "max_length": self.max_length,
                "first_sentence": self.first_sentence,
            }
            | later
            | self.vocabulary.to_header()
        )

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> "ModelConfig":
        return cls(
            header["task"],
            Architecture(**header["architecture"]),
            Vocabulary.from_header(header),
            header["max_length"],
            header["first_sentence"],
            header.get("context", 1),
            header.get("never_empty", False),
        )
