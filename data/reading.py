"""What every reader is given: the flags that say how to read, and a report to fill in."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field

from rnn7.data.files import Document
from rnn7.system.console import LISTED, listed


@dataclass
class Report:
    """An account of what was read, and of what was left out."""

    formats: dict[str, list[str]] = field(default_factory=dict)  # with the files read as each
    skipped: Counter[str] = field(default_factory=Counter)
    first_skipped: dict[str, str] = field(default_factory=dict)
    speakers: Counter[str] = field(default_factory=Counter)  # with their turns
    has_assistant: bool = False
    columns_used: bool = False
    unused_columns: dict[str, None] = field(default_factory=dict)
    unused_files: dict[str, str] = field(default_factory=dict)  # with the reason
    class_folders: set[str] = field(default_factory=set)  # the names that were read as labels
    chosen: tuple[str, ...] = ()  # the columns of the first labelled file, as --columns names them
    several_labels: bool = False  # whether a text may have any number of them
    warnings: dict[str, None] = field(default_factory=dict)  # each with the flag that settles it

    def found(self, document: Document, description: str) -> None:
        paths = self.formats.setdefault(description, [])
        if paths[-1:] != [document.path]:
            paths.append(document.path)

    def skip(self, reason: str, origin: str, example: object) -> None:
        self.skipped[reason] += 1
        if reason not in self.first_skipped:
            self.first_skipped[reason] = f"{origin}: {repr(example)[:70]}"

    def warn(self, text: str) -> None:
        self.warnings[text] = None

    def leave_columns(self, names: Iterable[str]) -> None:
        if len(self.unused_columns) < 100:
            self.unused_columns |= dict.fromkeys(filter(None, names))

    def notes(self, reply_as: str | None) -> list[str]:
        notes = [
            f"Read {paths[0] if len(paths) == 1 else f'{len(paths)} files'} as {description}"
            for description, paths in self.formats.items()
        ]
        by_reason: dict[str, list[str]] = {}
        for path, reason in self.unused_files.items():
            by_reason.setdefault(reason, []).append(path)
        notes += [f"Not used ({reason}): {listed(paths)}" for reason, paths in by_reason.items()]
        if self.unused_columns:
            notes.append(f"Columns or keys not used: {listed(self.unused_columns, 2 * LISTED)}")
        if self.speakers:
            learnt = reply_as or ("the assistant" if self.has_assistant else "all")
            notes.append(f"Speakers: {self.speaker_list()}; replies are learnt from {learnt}")
        notes += [
            f"Skipped {count:,} ({reason}); the first is at {self.first_skipped[reason]}"
            for reason, count in self.skipped.items()
        ]
        return notes + [f"Note: {each}" for each in list(self.warnings)[:LISTED]]

    def speaker_list(self) -> str:
        return listed(f"{name} ({count:,})" for name, count in self.speakers.most_common())


@dataclass
class Reading:
    """The flags that say how to read. Readers write what they find into the `report`."""

    encoding: str | None = None
    columns: tuple[str, ...] | None = None
    _: KW_ONLY
    format: str = "auto"
    languages: tuple[str, ...] | None = None
    reply_as: str | None = None
    context: int = 1
    keep_empty: bool = False  # an example with an empty side, which only a test counts
    multi_label: bool = False  # a cell may hold several labels
    report: Report = field(default_factory=Report)

    def lines(self, document: Document) -> Iterator[tuple[int, str]]:
        """A carriage return ends a line only in a file where most lines end so."""
        start = re.sub("\r+\n", "\n", next(document.pieces(self.encoding, 2**16, "\n"), ""))
        if start.count("\r") > start.count("\n"):
            return document.lines(self.encoding)
        lines = document.lines(self.encoding, "\n")
        return ((number, line.rstrip("\r").replace("\r", " ")) for number, line in lines)

    def afresh(self) -> "Reading":
        """For another pass over a text, which must not count twice."""
        return Reading(self.encoding, self.columns, format=self.format)

    def start(self, document: Document) -> str:
        return next(document.pieces(self.encoding, 2**16), "")

    def notes(self) -> list[str]:
        return self.report.notes(self.reply_as)


def at(document: Document, line: int) -> str:
    return f"{document.path}, line {line}"


def line_of(origin: str) -> int:
    """The number of its line, row or record; 0 if it has none."""
    return int("0" + origin[len(origin.rstrip("0123456789")) :])
