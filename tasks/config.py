"""What a model is, apart from its weights: the header of its file."""

from dataclasses import asdict, dataclass
from typing import Any

from data.vocabulary import Vocabulary
from models.settings import Architecture

LATER = ("context", "never_empty", "copies_unknown")


@dataclass(frozen=True)
class ModelConfig:
    task: str
    architecture: Architecture
    vocabulary: Vocabulary
    max_length: int  # tokens read of a prompt
    first_sentence: bool
    context: int = 1  # turns in a prompt
    never_empty: bool = False  # an output must have a token that shows
    copies_unknown: bool = False  # an unknown word in a reply stands for one of the prompt's

    def to_header(self) -> dict[str, Any]:
        """What the first release lacked is left out where it is at its default."""
        architecture = asdict(self.architecture)
        if not self.architecture.bidirectional:
            del architecture["bidirectional"]
        header = {
            "task": self.task,
            "architecture": architecture,
            "max_length": self.max_length,
            "first_sentence": self.first_sentence,
        }
        later = {name: getattr(self, name) for name in LATER}
        later = {name: each for name, each in later.items() if each != getattr(ModelConfig, name)}
        return header | later | self.vocabulary.to_header()

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> "ModelConfig":
        return cls(
            header["task"],
            Architecture(**header["architecture"]),
            Vocabulary.from_header(header),
            header["max_length"],
            header["first_sentence"],
            **{name: header[name] for name in LATER if name in header},
        )
