"""A model that gives an output for every row of a recording."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnn7.data.batch import Batch
from rnn7.data.files import Document
from rnn7.data.readers.inputs import Row, rows
from rnn7.data.reading import Reading
from rnn7.data.series.recording_reader import RecordingReader
from rnn7.data.series.recordings import Recordings
from rnn7.data.series.segments import Schedule
from rnn7.data.sources import part_of_split
from rnn7.inference.model import Data, Model
from rnn7.inference.settings import EvalSettings
from rnn7.models.backend import Array, jitted
from rnn7.models.state import Params, State
from rnn7.system import callbacks, console, figures
from rnn7.system.errors import BadInput
from rnn7.tasks.metrics import Evaluation, Metrics
from rnn7.tasks.signal_inputs import SignalInputs
from rnn7.tasks.signal_targets import RowTargets

if TYPE_CHECKING:
    from jax.stages import Compiled

MAX_PANELS = 8
MAX_DOTTED_SHARE = 0.5  # A target that is measured in fewer of the rows is drawn as dots.


class Trace(NamedTuple):
    """One target of one recording over time. A label is its index in `labels`."""

    title: str
    truth: np.ndarray  # This has NaN where it is unknown.
    predicted: np.ndarray
    labels: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        truth = [None if math.isnan(value) else value for value in self.truth.tolist()]
        return self._asdict() | {"truth": truth, "predicted": self.predicted.tolist()}


class PredictedTable(NamedTuple):
    """A table's recordings, and the network's raw outputs [rows, K] for them."""

    recordings: Recordings
    order: np.ndarray  # For each of the recordings' rows, its index among the table's.
    lines: np.ndarray  # For each of the table's rows, its line in the file.
    raw: np.ndarray

    def in_file_order(self) -> np.ndarray:
        return self.raw[np.argsort(self.order)]


class SignalModel(Model):
    @property
    def inputs(self) -> SignalInputs:
        return self.preprocessor.inputs

    @property
    def targets(self) -> RowTargets:
        return self.preprocessor.targets

    def advance(self, state: State, batch: Batch) -> tuple[State, np.ndarray]:
        """Reads a batch from `state` on. Returns the next state, and the raw outputs [T, B, K]."""
        state, raw = _advance(self.network, self.params, state, batch)
        return state, np.asarray(raw).swapaxes(0, 1)

    def outputs(self, recordings: Recordings) -> np.ndarray:
        """Returns the raw outputs [rows, K]. Each recording starts from a zero state."""
        features = self.inputs.encode(recordings)
        outputs = np.empty((len(features), self.targets.size), np.float32)
        schedule = Schedule.of_recordings(recordings.lengths)
        state = self.network.zero_state(schedule.batch_size)
        for window in map(schedule.window, range(len(schedule))):
            state, raw = self.advance(state, window.inputs(features))
            outputs[window.rows[window.is_real]] = raw[window.is_real]
        return outputs

    def evaluate(self, examples: Recordings) -> Evaluation:
        return self.targets.evaluate(self.outputs(examples), examples.targets)

    def predict(self, document: Document, reading: Reading) -> list[PredictedTable]:
        """Reads a file's tables, which need no targets, and runs the network on them."""
        reader = RecordingReader(reading, self.preprocessor.layout)
        tables = []
        for recordings, order, lines in reader.tables([document], needs_targets=False):
            self._warn_of_new_values(recordings, reading)
            tables.append(PredictedTable(recordings, order, lines, self.outputs(recordings)))
        return tables

    def rows(
        self, document: Document, reading: Reading, tables: list[PredictedTable]
    ) -> Iterator[tuple[Row, dict[str, Any]]]:
        """Yields each row as it was written, with its new cells. A skipped row gets empty ones."""
        lines = np.concatenate([table.lines for table in tables])
        columns = self.targets.decode(np.concatenate([table.in_file_order() for table in tables]))
        inputs = (reading.columns or self.preprocessor.layout.header_hint)[:1]
        reading = replace(reading.with_new_report(), columns=inputs)
        index = 0
        for row in rows(document, "input", reading):
            if index < len(lines) and row.line == lines[index]:
                yield row, {name: column.item(index) for name, column in columns.items()}
                index += 1
            else:
                yield row, dict.fromkeys(columns)

    def traces(self, recordings: Recordings, raw: np.ndarray) -> Iterator[Trace]:
        curves = self.targets.curves(raw, recordings.targets)
        for name, start, length in zip(
            recordings.names, recordings.starts, recordings.lengths, strict=True
        ):
            span = slice(start, start + length)
            for target, (truth, predicted) in curves.items():
                title = f"{target} in {Path(name).name}"
                yield Trace(title, truth[span], predicted[span], self.targets.labels)

    def test(self, data: Data, settings: EvalSettings) -> Metrics:
        reading = self.reading(settings)
        documents = self.documents(data, reading)
        documents = [part_of_split(document, "test", reading) for document in documents]
        for document in documents:
            if document.split:
                reading.report.warn(f"only the {document.split} part of {document.path} is tested")
        recordings = RecordingReader(reading, self.preprocessor.layout).read(documents)
        reading.refuse_unused_flags(documents[0].path)
        if not len(recordings):
            raise BadInput(f"--test {documents[0].path}: no row has a target; use --predict")
        self._warn_of_new_values(recordings, reading)
        console.note("\n".join(reading.notes()))
        callbacks.current().on_cautions(reading.report.cautions())
        raw = self.outputs(recordings)
        if settings.plot:
            plot(list(self.traces(recordings, raw)), settings.plot)
        evaluation = self.targets.evaluate(raw, recordings.targets)
        return {"examples": len(recordings), "loss": evaluation.loss} | evaluation.metrics

    def warm_up(self) -> None:
        self.advance(*self._empty_window())

    def compiled(self, settings: EvalSettings) -> Compiled:
        return _advance.compiled(self.network, self.params, *self._empty_window())

    def _empty_window(self) -> tuple[State, Batch]:
        features = np.zeros((1, self.inputs.num_features), np.float32)
        window = Schedule.of_recordings(np.ones(1, int)).window(0)
        return self.network.zero_state(1), window.inputs(features)

    def _warn_of_new_values(self, recordings: Recordings, reading: Reading) -> None:
        for warning in self.preprocessor.new_values(recordings):
            reading.report.warn(warning)


@jitted()
def _advance(network: Any, params: Params, state: State, batch: Batch) -> tuple[State, Array]:
    return network.advance(params, state, batch)


def plot(traces: list[Trace], file: Path) -> None:
    """Draws the truth, where it is known, and the prediction over the rows of each recording."""
    shown = traces[:MAX_PANELS]
    figure = figures.new(9, 0.6 + 2.2 * len(shown))
    titles, families = figures.labels_and_fonts([trace.title for trace in shown], "recording")
    for number, (title, trace) in enumerate(zip(titles, shown, strict=True), 1):
        axes = figure.add_subplot(len(shown), 1, number)
        axes.set_title(title, loc="left", family=families)
        steps, is_known = np.arange(1, len(trace.truth) + 1), ~np.isnan(trace.truth)
        if is_known.any():
            style = "." if is_known.mean() < MAX_DOTTED_SHARE else "-"
            axes.plot(steps, trace.truth, style, color="0.2", linewidth=1.6, label="Truth")
        axes.plot(steps, trace.predicted, color="C1", linewidth=1, label="Prediction")
        if trace.labels:
            labels, label_families = figures.labels_and_fonts(trace.labels, "label")
            axes.set_yticks(range(len(labels)), labels, family=label_families)
        axes.grid(alpha=0.3)
    axes.set_xlabel("Row")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figures.save(figure, file)
    if len(shown) < len(traces):
        console.note(f"The plot has the first {len(shown)} of {len(traces):,} panels")
