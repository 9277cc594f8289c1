"""Runs a signal model one row at a time, for `Model.stream` in Python and for --stream."""

import csv
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rnn7.data.cells import is_missing_text, is_number, text_of
from rnn7.data.files import quoted
from rnn7.data.reading import Reading
from rnn7.data.records.comments import COMMENT_MARK
from rnn7.data.records.delimited import EXCEL_DECLARATION
from rnn7.data.records.names import position
from rnn7.data.records.numbers import CellParser
from rnn7.data.series.recording_layout import RecordingLayout
from rnn7.inference import stdin
from rnn7.inference.model import Model
from rnn7.inference.signals import SignalModel
from rnn7.inference.tables import unused_name
from rnn7.system import console
from rnn7.system.console import listed
from rnn7.system.errors import BadInput
from rnn7.system.spreadsheets import csv_text

Line = tuple[int, str]  # A number from 1, and a text.

DELIMITERS = ",;\t| "
LINE_END = r"\r*\n|\r"  # Some serial devices send only a carriage return.
ONE_ROW = {"steps": np.ones((1, 1), bool), "resets": np.zeros(1, bool)}


def for_streaming(model: Model, purpose: str) -> SignalModel:
    if not isinstance(model, SignalModel):
        raise BadInput(f"{purpose}: is for a model of --task signal, not --task {model.task.name}")
    return model


class StreamState:
    """Holds the state of one recording. A row that is refused leaves the state as it was."""

    def __init__(self, model: SignalModel) -> None:
        self.model = model
        self.state = model.network.zero_state(1)
        self.last = model.inputs.nothing_read

    def advance(self, readings: np.ndarray) -> np.ndarray:
        """Takes one row's readings [inputs], and returns its raw outputs [1, K]."""
        features, last = self.model.inputs.features(readings[None], ONE_ROW["resets"], self.last)
        self.state, raw = self.model.advance(self.state, ONE_ROW | {"series": features[None]})
        self.last = last
        return raw[0]


class RowParser:
    """Turns the cells of a row into readings, as the reader of whole tables would."""

    def __init__(
        self, model: SignalModel, reading: Reading, delimiter: str, warn: Callable[[str], None]
    ) -> None:
        self.columns, self.dialect = model.inputs.columns, reading.dialect
        self.texts = model.preprocessor.layout.texts
        self.numbers = CellParser(self.dialect, delimiter)
        self.warn, self.warned = warn, set[str]()

    def cells_of(self, row: Any) -> list[Any]:
        """Takes the inputs from a mapping by their names, or from a sequence in their order."""
        names = [column.name for column in self.columns]
        if hasattr(row, "keys"):
            by_name = {str(name): row[name] for name in row.keys()}  # noqa: SIM118 (a pandas row)
            if "0" in by_name:  # pandas numbers unnamed columns from 0, and a model from 1.
                by_name |= {str(number): cell for number, cell in enumerate(by_name.values(), 1)}
            if absent := [name for name in names if name not in by_name]:
                raise BadInput(f"the row has no {absent[0]!r}; give None for a missing value")
            return [by_name[name] for name in names]
        cells = np.atleast_1d(np.asarray(row, object))
        if cells.shape != (len(names),):
            raise BadInput(f"{quoted(row)} is not a row; give one value each for {listed(names)}")
        return cells.tolist()

    def readings(self, cells: Sequence[Any]) -> np.ndarray:
        self.numbers.observe([cell for cell in cells if isinstance(cell, str)])
        readings = np.empty(len(cells))
        for index, (column, cell) in enumerate(zip(self.columns, cells, strict=True)):
            if column.name in self.texts:
                text = text_of(cell)
                values = np.array(["" if is_missing_text(text, self.dialect) else text], object)
            else:
                values = np.array([self.numbers.parse(cell, repr(column.name))])
            (readings[index],) = column.readings(values)
            if column.name not in self.warned and (note := column.note(values)):
                self.warned.add(column.name)
                self.warn(note)
        return readings


class StreamHeader(NamedTuple):
    """What the first line says of the rows that follow."""

    split: Callable[[str], list[str]]
    delimiter: str
    names: list[str]
    inputs: list[int]  # These are positions among the names, in the model's order.
    ids: list[int]


def answer_stdin(model: SignalModel, reading: Reading) -> None:
    """Prints each row of standard input with its prediction, before it waits for the next.

    Each value of the model's id and group columns has a state of its own.
    """
    model.task.check_reading(reading)
    if reading.dialect.date_format and "date_format" not in reading.dialect.remembered:
        raise BadInput("--dateFormat: --stream takes the rows as they come; leave it out")
    empty_cells = dict.fromkeys(
        model.targets.decode(StreamState(model).advance(model.inputs.nothing_read))
    )
    piped = stdin.piped_lines(reading.encoding, LINE_END)
    numbered = enumerate(itertools.chain.from_iterable(piped), 1)
    header, lines = _read_header((item for item in numbered if item[1].strip()), model, reading)
    record = dict.fromkeys(header.names)
    new_names = [unused_name(name, record) for name in empty_cells]
    console.output(csv_text([header.names + new_names]), end="")

    parser = RowParser(model, reading, header.delimiter, lambda note: console.note(f"Note: {note}"))
    streams: dict[tuple[str, ...], StreamState] = defaultdict(lambda: StreamState(model))
    width = len(header.names)
    for number, line in lines:
        cells, new_cells = header.split(line), list(empty_cells.values())
        if cells == header.names:  # Files that were joined with `cat` repeat their header.
            continue
        try:
            if len(cells) <= max(header.inputs + header.ids) or any(cells[width:]):
                raise BadInput(f"has {len(cells)} cells, and the header has {width}")
            if any(cells):
                readings = parser.readings([cells[index] for index in header.inputs])
                raw = streams[tuple(cells[index] for index in header.ids)].advance(readings)
                new_cells = [column.item() for column in model.targets.decode(raw).values()]
        except BadInput as error:
            console.note(f"Error: line {number} has no output, and the state is kept: {error}")
        padded = cells[:width] + [""] * (width - len(cells))
        console.output(csv_text([padded + new_cells]), end="")


def _read_header(
    lines: Iterator[Line], model: SignalModel, reading: Reading
) -> tuple[StreamHeader, Iterator[Line]]:
    """Finds the line that names the inputs, and returns the lines after it too.

    If the inputs go by their numbers, a first line with a number in their place is no header.
    """
    layout, header_row = model.preprocessor.layout, reading.dialect.header_row
    inputs = reading.columns[0].split("+") if reading.columns else layout.inputs
    layout.check_new_names(layout.inputs, inputs)
    are_numbered = all(map(str.isdecimal, inputs))
    for number, line in lines:
        if number < (header_row or 0) and "header_row" not in reading.dialect.remembered:
            continue
        mark = COMMENT_MARK.match(line)
        if (mark and are_numbered) or EXCEL_DECLARATION.fullmatch(line):
            continue
        text = line[mark.end() :] if mark else line
        for delimiter in sorted(DELIMITERS, key=lambda mark: (mark == " ", -line.count(mark))):
            split = partial(_split, delimiter=delimiter)
            names = split(text)
            places = [place for name in inputs if (place := position(name, names)) is not None]
            if len(places) < len(inputs):
                continue
            has_header = bool(header_row)
            if header_row is None and not layout.width:
                has_header = not (are_numbered and any(is_number(names[at]) for at in places))
            if not has_header:
                names = [str(place) for place in range(1, len(names) + 1)]
            if not reading.columns:
                layout.check_width(len(names), f"line {number}: {quoted(line)}")
            ids = _id_positions(names, places, layout, reading)
            header = StreamHeader(split, delimiter, names, places, ids)
            return header, lines if has_header else itertools.chain([(number, line)], lines)
        if number >= (header_row or 1) and not mark:
            raise BadInput(
                f"--stream: line {number} is {quoted(line)}, and must name the inputs, as in "
                f"{','.join(inputs)}; give --headerRow if the header comes later or, if there is "
                "none, the inputs' numbers, as in --columns 1+2"
            )
    raise BadInput("--stream: standard input is empty; pipe in a CSV header, and then rows")


def _id_positions(
    names: list[str], inputs: list[int], layout: RecordingLayout, reading: Reading
) -> list[int]:
    """Finds the columns that tell recordings apart, as the reader of whole tables does."""
    group = reading.dialect.group_column
    if (
        group
        and "group_column" not in reading.dialect.remembered
        and position(group, names) is None
    ):
        raise BadInput(f"--groupColumn {group}: not among {listed(names)}; leave it out")
    positions = []
    for name in filter(None, [group, *layout.ids]):
        place = position(name, names)
        if place is not None and (name in layout.inputs or place not in inputs):
            positions.append(place)
    return positions


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.split()
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]
