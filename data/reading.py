"""What every reader is given: the flags that say how to read, and a report to fill in."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from rnn7.data.dialect import Dialect
from rnn7.data.files import CHUNK_SIZE, Document, quoted
from rnn7.data.roles import Roles
from rnn7.data.summary import TableSummary
from rnn7.system.console import LISTED, listed
from rnn7.system.errors import BadInput

MAX_UNUSED_COLUMNS = 100  # that a report remembers
NOT_A_TABLE = "was not read as a table of rows; if it is one, add --format table, or else"
# For each field of the dialect that may find nothing to apply to, its flag and the reason.
UNUSED_FLAGS = {
    "header_row": ("headerRow", NOT_A_TABLE),
    "na_values": ("naValues", NOT_A_TABLE),
    "decimal": ("decimal", "has no column that is read as numbers, so"),
    "group_column": ("groupColumn", "has no such column to leave out, so"),
}
EXAMPLE_LENGTH = 70  # characters that a report shows of a skipped item


class Origin(str):
    """A place in a file, such as `chats.csv, line 7`, which also holds its parts as data."""

    __slots__ = ("number", "source", "unit")
    source: str
    unit: str  # "line", "row" or "record"
    number: int

    def __new__(cls, source: str, unit: str, number: int) -> Self:
        origin = super().__new__(cls, f"{source}, {unit} {number}")
        origin.source = source
        origin.unit = unit
        origin.number = number
        return origin


def at(document: Document, line: int) -> Origin:
    return Origin(document.path, "line", line)


def line_of(origin: str) -> int:
    """Return the number of an origin's line, row or record, or 0 if it is a whole file."""
    return origin.number if isinstance(origin, Origin) else 0


@dataclass
class Report:
    """An account of what was read and what was skipped. A dict of None is an ordered set."""

    formats: dict[str, list[str]] = field(default_factory=dict)  # description -> paths
    skipped: Counter[str] = field(default_factory=Counter)  # reason -> count
    first_skipped: dict[str, str] = field(default_factory=dict)  # reason -> origin and example
    speakers: Counter[str] = field(default_factory=Counter)  # name -> number of turns
    has_assistant: bool = False
    columns_used: bool = False
    unused_columns: dict[str, None] = field(default_factory=dict)
    unused_files: dict[str, str] = field(default_factory=dict)  # path -> reason
    class_folders: set[str] = field(default_factory=set)  # the names that were read as labels
    roles: Roles | None = None  # of the first labelled file, or of the model's training data
    several_labels: bool | None = None  # whether a text may have any number of labels
    has_numbered_tags: bool = False  # whether --tagNames applies
    has_offsets: bool = False  # whether --offsets applies
    warnings: dict[str, None] = field(default_factory=dict)
    used_flags: set[str] = field(default_factory=set)  # those of the dialect that a reader applied
    # For each delimiter, the first decimal separator that was found, and the path of its file.
    decimals: dict[str, tuple[str, str]] = field(default_factory=dict)
    summary: TableSummary = field(default_factory=TableSummary)

    def found(self, document: Document, description: str) -> None:
        """Record the format that a document was read as."""
        paths = self.formats.setdefault(description, [])
        if not paths or paths[-1] != document.path:
            paths.append(document.path)

    def skip(self, reason: str, origin: str, example: object) -> None:
        """Count a skipped item. The reason is a key in summary.json, so its words are fixed."""
        self.skipped[reason] += 1
        if reason not in self.first_skipped:
            self.first_skipped[reason] = f"{origin}: {quoted(example, EXAMPLE_LENGTH)}"

    def warn(self, text: str) -> None:
        self.warnings[text] = None

    def skip_columns(self, names: Iterable[str]) -> None:
        """Record that these columns or keys were not used."""
        if len(self.unused_columns) < MAX_UNUSED_COLUMNS:
            self.unused_columns |= {name: None for name in names if name}

    def notes(self, reply_as: str | None) -> list[str]:
        """Return the lines of the report, as they are printed."""
        notes = []
        for description, paths in self.formats.items():
            files = paths[0] if len(paths) == 1 else f"{len(paths)} files"
            notes.append(f"Read {files} as {description}")
        by_reason: dict[str, list[str]] = {}
        for path, reason in self.unused_files.items():
            by_reason.setdefault(reason, []).append(path)
        notes += [f"Not used ({reason}): {listed(paths)}" for reason, paths in by_reason.items()]
        if self.unused_columns:
            notes.append(f"Columns or keys not used: {listed(self.unused_columns, 2 * LISTED)}")
        if self.speakers:
            replier = reply_as or ("the assistant" if self.has_assistant else "all")
            notes.append(f"Speakers: {self.speaker_list()}; replies are learnt from {replier}")
        return notes + self.cautions(warning_prefix="Note: ")

    def cautions(self, warning_prefix: str = "") -> list[str]:
        """Return a sentence for each reason to skip items, and then the first few warnings."""
        skips = [
            f"Skipped {count:,} ({reason}); the first is at {self.first_skipped[reason]}"
            for reason, count in self.skipped.items()
        ]
        return skips + [warning_prefix + warning for warning in list(self.warnings)[:LISTED]]

    def speaker_list(self) -> str:
        return listed(f"{name} ({count:,})" for name, count in self.speakers.most_common())


@dataclass
class Reading:
    """The flags that say how to read. Readers write what they find into the `report`."""

    encoding: str | None = None
    columns: tuple[str, ...] | None = None
    format: str = "auto"
    languages: tuple[str, ...] | None = None
    reply_as: str | None = None
    context: int = 1
    keep_empty: bool = False  # whether to keep a pair with an empty side, as a test set does
    multi_label: bool = False  # whether a cell may hold several labels
    input_name: str = "text"  # what messages call the input of a labelled row
    reads_characters: bool = False  # whether the tokenizer is `char`, to which digits are text
    dialect: Dialect = field(default_factory=Dialect)
    tag_names: tuple[str, ...] | None = None  # the names of tags that are stored as numbers
    offsets: str | None = None  # the unit in which the offsets of spans count
    # `--aggregate sum` makes a 0 of each step with no row, so two rows may give so many values.
    max_summed_values: int = 10**8
    report: Report = field(default_factory=Report)

    def lines(self, document: Document) -> Iterator[tuple[int, str]]:
        """Yield numbered lines. A lone carriage return ends a line only if most lines end so."""
        start = next(document.pieces(self.encoding, CHUNK_SIZE, newline="\n"), "")
        start = re.sub("\r+\n", "\n", start)
        if start.count("\r") > start.count("\n"):
            return document.lines(self.encoding)
        lines = document.lines(self.encoding, newline="\n")
        return ((number, line.rstrip("\r").replace("\r", " ")) for number, line in lines)

    def with_new_report(self) -> "Reading":
        """Return a reading with an empty report, so that a second pass counts nothing twice."""
        return Reading(self.encoding, self.columns, self.format, dialect=self.dialect)

    def start(self, document: Document) -> str:
        """Return the beginning of a document's text, from which its format is detected."""
        return next(document.pieces(self.encoding, CHUNK_SIZE), "")

    def usual_decimal(self, style: str, document: Document) -> str | None:
        """Return the decimal separator of the training data or of an earlier file of this style."""
        decimal, path = self.report.decimals.get(style, (None, ""))
        return self.dialect.decimals.get(style, None if path == document.path else decimal)

    def dialect_to_save(self) -> Dialect:
        """Return the flags, together with what the files showed, for a model to remember."""
        decimals = {style: decimal for style, (decimal, _) in self.report.decimals.items()}
        return replace(self.dialect, decimals=decimals)

    def refuse_unused_flags(self, source: object) -> None:
        """Refuse a flag for tables that the user gave, and that no reader applied to `source`."""
        unused = self.dialect.given().keys() - self.dialect.remembered - self.report.used_flags
        for name, (flag, reason) in UNUSED_FLAGS.items():
            if name in unused:
                raise BadInput(f"--{flag}: has no effect. {source} {reason} leave the flag out")

    def notes(self) -> list[str]:
        return self.report.notes(self.reply_as)
