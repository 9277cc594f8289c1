"""What every reader is given, and what it yields."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from data.files import Document


class Conversation(NamedTuple):
    """Each turn replies to the one before it. None is a gap, which no pair spans."""

    turns: list[str | None]
    origin: str


@dataclass
class Reading:
    encoding: str | None = None
    columns: tuple[str, str] | None = None
    columns_used: bool = False
    formats: dict[str, list[str]] = field(default_factory=dict)  # with the files read as each
    skipped: Counter[str] = field(default_factory=Counter)
    first_skipped: dict[str, str] = field(default_factory=dict)

    def found(self, document: Document, description: str) -> None:
        paths = self.formats.setdefault(description, [])
        if paths[-1:] != [document.path]:
            paths.append(document.path)

    def skip(self, reason: str, origin: str, example: object) -> None:
        self.skipped[reason] += 1
        if reason not in self.first_skipped:
            self.first_skipped[reason] = f"{origin}: {repr(example)[:70]}"

    def notes(self) -> list[str]:
        read = [
            f"Read {paths[0] if len(paths) == 1 else f'{len(paths)} files'} as {description}"
            for description, paths in self.formats.items()
        ]
        return read + [
            f"Skipped {count:,} ({reason}); the first is at {self.first_skipped[reason]}"
            for reason, count in self.skipped.items()
        ]


def at(document: Document, line: int) -> str:
    return f"{document.path}, line {line}"
