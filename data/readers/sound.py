"""Reads clips of sound: from a folder for each class, or from a table with a column of paths."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rnn7.data.clips import Clip, UnreadableClip, is_sound
from rnn7.data.files import Document, compose
from rnn7.data.folders import FileLookup
from rnn7.data.labels import labels_of_folders
from rnn7.data.readers import inputs
from rnn7.data.readers.inputs import Row
from rnn7.data.readers.labelled_columns import LABEL, TEXT
from rnn7.data.reading import Reading
from rnn7.data.records import choice, formats
from rnn7.data.records.choice import Columns, Field
from rnn7.data.records.columns import Column
from rnn7.data.records.delimited import are_too_many
from rnn7.data.records.named import Records, records_of
from rnn7.data.turns import tidy
from rnn7.system.console import listed
from rnn7.system.errors import BadInput

# The reader of labelled texts, or of texts with numbers. Here a text is the path of a clip.
ReadTexts = Callable[[Sequence[Document], Reading], Iterable[tuple[str, ...]]]
NO_FILE = "no such file, relative to the table"


def _holds_paths(column: Column) -> bool:
    return 2 * sum(map(is_sound, column.sample)) > len(column.sample)


def _path_candidates(columns: list[Column], _: list[Columns]) -> list[Columns]:
    return [(column,) for column in columns if _holds_paths(column)]


def _paths_without_texts(columns: list[Column], chosen: list[Columns]) -> list[Columns]:
    """A table that also has a column named as texts is read for those, unless --columns differs."""
    text_names = set(itertools.chain(*TEXT.usual_names))
    if any(column.key in text_names and column.is_sentences for column in columns):
        columns = [column for column in columns if column.key in text_names]
    return _path_candidates(columns, chosen)[:1]


PATH = Field("clip", [], _path_candidates)


def has_clips(documents: Sequence[Document], reading: Reading) -> bool:
    """Says whether the files are clips or list them. Any errors are left to their reader."""
    if is_sound(documents[0].path):
        return True
    columns = _known_columns(reading)
    with suppress(BadInput):
        field = PATH._replace(candidates=_paths_without_texts)
        (paths,) = _choose(documents[0], [field], reading, columns and columns[:1])
        return _holds_paths(paths[0])
    return False


def read(
    documents: Sequence[Document], reading: Reading, target: Field, read_texts: ReadTexts
) -> Iterator[tuple[Clip, str]]:
    """Yields each clip with its target. A few that cannot be read are skipped, and named."""
    opener = ClipOpener(reading)
    if is_sound(documents[0].path):
        examples = _read_folders(documents, reading, target, opener)
    else:
        examples = _read_tables(documents, reading, target, read_texts, opener)
    yield from ((clip, value) for clip, value in examples if clip)
    opener.refuse_many_failures()
    opener.report()


def read_rows(document: Document, reading: Reading) -> Iterator[Row]:
    """Yields the rows of --predict. That of a clip which cannot be read has a blank input."""
    opener = ClipOpener(reading)
    clip: Any
    if is_sound(document.path):
        if clip := opener.open(document, document.path):
            reading.report.found(document, "sound")
        yield Row({"path": document.path}, clip or "")
        return
    if not reading.columns and formats.evident_format(document, reading):
        with suppress(BadInput):
            reading = replace(reading, columns=_as_flag(_choose(document, [PATH], reading)))
    for row in inputs.rows(document, "path", reading):
        clip = row.text.strip() and opener.open_listed(row.text, document, document.path)
        yield row._replace(text=clip or "")
    opener.refuse_many_failures()


class ClipOpener:
    """Opens clips, and keeps an account of those that have something wrong."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._files = reading, FileLookup()
        self._num_opened = 0
        self._failures: list[str] = []
        self._paths_by_flaw: dict[str, list[str]] = defaultdict(list)

    def open(self, document: Document, origin: str) -> Clip | None:
        try:
            clip = Clip.of(document)
        except UnreadableClip as error:
            self._skip(document.path, error.reason, origin)
            return None
        self._num_opened += 1
        self._reading.report.unused_files.pop(document.path, None)
        if clip.flaw:
            self._paths_by_flaw[clip.flaw].append(document.path)
        return clip

    def open_listed(self, cell: str, table: Document, origin: str) -> Clip | None:
        """Opens a path that is relative to a table, and may have been written on Windows."""
        paths = [
            os.path.normpath(os.path.join(os.path.dirname(table.path), spelling))
            for spelling in (cell.strip(), cell.strip().replace("\\", "/"))
        ]
        if document := self._files.find(paths[0]) or self._files.find(paths[1]):
            return self.open(document, origin)
        self._skip(paths[0], NO_FILE, origin)
        return None

    def refuse_many_failures(self) -> None:
        total = self._num_opened + len(self._failures)
        if self._failures and (not self._num_opened or are_too_many(len(self._failures), total)):
            raise BadInput(
                f"{len(self._failures):,} of {total:,} clips cannot be read: "
                f"{listed(self._failures)}. Fix or remove them; rnn7 reads WAV, FLAC, Ogg and MP3"
            )

    def report(self) -> None:
        if len(self._failures) > 1:
            self._reading.report.warn(f"the skipped clips are {listed(self._failures)}")
        for flaw, paths in self._paths_by_flaw.items():
            self._reading.report.warn(f"used, though each is {flaw}: {listed(paths)}")

    def _skip(self, path: str, reason: str, origin: str) -> None:
        self._failures.append(f"{path} ({reason})")
        self._reading.report.unused_files.pop(path, None)
        self._reading.report.skip(reason, origin, os.path.basename(path))


def _read_folders(
    documents: Sequence[Document], reading: Reading, target: Field, opener: ClipOpener
) -> Iterator[tuple[Clip | None, str]]:
    labels = labels_of_folders(documents, reading) if target is LABEL else []
    if not labels:
        folders = "a folder for each class, or " if target is LABEL else ""
        raise choice.UnknownColumns(
            f"{documents[0].path}: this clip has no {target.name}; give {folders}a table with a "
            f"column of paths and one of {target.name}s"
        )
    table_flags = {
        "columns": reading.columns,
        "format": reading.format != "auto",
        "encoding": reading.encoding,
        "multiLabel": reading.multi_label and not reading.report.roles,
    }
    for name, is_given in table_flags.items():
        if is_given:
            raise BadInput(f"--{name}: is for a table, and not folders of clips; leave it out")
    if reading.report.several_labels is None:
        reading.report.several_labels = False
    for document, label in zip(documents, labels, strict=True):
        if label:
            reading.report.found(document, "sound, labelled by its folder's name")
            yield opener.open(document, document.path), compose(label)
        else:
            reading.report.unused_files[document.path] = "in no class's folder"


def _read_tables(
    documents: Sequence[Document],
    reading: Reading,
    target: Field,
    read_texts: ReadTexts,
    opener: ClipOpener,
) -> Iterator[tuple[Clip | None, str]]:
    for document in documents:
        columns = reading.columns
        if not _known_columns(reading):
            columns = _as_flag(_choose(document, [PATH, target], reading))
        # A text comes back tidied and without its origin, so the cell is looked up by it.
        cells = {
            tidy(cell): (origin, cell)
            for origin, record in itertools.chain(*_tables(document, reading))
            for cell in record.values()
            if isinstance(cell, str) and is_sound(cell.strip())
        }
        as_paths = replace(reading, columns=columns, input_name=PATH.name)
        for text, value in read_texts([document], as_paths):
            origin, cell = cells.get(text, (document.path, text))
            yield opener.open_listed(cell, document, origin), value


def _known_columns(reading: Reading) -> tuple[str, ...] | None:
    """Returns the columns of --columns, or else those of the training data."""
    roles = reading.report.roles
    return reading.columns or (roles.as_flag() if roles and roles.inputs else None)


def _tables(document: Document, reading: Reading) -> Iterator[Records]:
    file_format = formats.evident_format(document, reading) or "table"
    return records_of(document, file_format, reading.with_new_report())


def _choose(
    document: Document,
    fields: Sequence[Field],
    reading: Reading,
    columns: tuple[str, ...] | None = None,
) -> list[Columns]:
    """Chooses columns of a file's first table, and reports nothing."""
    records = next(_tables(document, reading), None)
    if records is None:
        raise BadInput(f"{document.path}: holds no rows; check the file")
    if len(fields) > 1:  # The start of a sorted table has only one target.
        records = records.whole()
    return choice.choose(records, fields, replace(reading.with_new_report(), columns=columns))


def _as_flag(chosen: list[Columns]) -> tuple[str, ...]:
    return tuple("+".join(column.name for column in columns) for columns in chosen)
