"""Answers a file that a client sends. The readers get its bytes, as they do from --predict."""

import io
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from rnn7.data.dialect import Dialect
from rnn7.data.files import Document
from rnn7.data.reading import Reading
from rnn7.data.records import formats
from rnn7.data.series.panel import Panel
from rnn7.flags.inputs import READING
from rnn7.flags.parsing import build
from rnn7.inference.forecasting import ForecastingModel
from rnn7.inference.predicting import PredictingModel
from rnn7.inference.settings import EvalSettings
from rnn7.inference.signals import SignalModel
from rnn7.inference.tables import csv_cell, with_cells
from rnn7.serving import clips
from rnn7.serving.batching import LONG_INPUT, Scheduler
from rnn7.serving.requests import Body, RequestError
from rnn7.serving.responses import ranking
from rnn7.system.spreadsheets import csv_text
from rnn7.tasks.targets import Labels

DEFAULT_NAME = "input"
MAX_NAME_LENGTH = 255
MAX_ROWS = 2**16
MAX_SUMMED_VALUES = 2**20  # Otherwise two rows that are years apart could fill the memory.
# Reading so many bytes, or making so many rows, is the most work that still counts as small.
SMALL_FILE_BYTES, FEW_ROWS = 2**15, 2**11
USUAL_COMPRESSION = 10  # A workbook or a Parquet file holds about so many times its size.
QUERY_FLAGS = (
    "encoding headerRow columns decimal naValues dateFormat timeZone frequency aggregate"
).split()


class Upload(NamedTuple):
    document: Document
    settings: EvalSettings  # These hold the flags that say how to read it.
    flag_names: list[str]  # The client gave these.

    @property
    def reading_cost(self) -> float:
        is_compressed = self.document.name.suffix in formats.BINARY
        size = self.document.stored_size * (USUAL_COMPRESSION if is_compressed else 1)
        return size / SMALL_FILE_BYTES


class Answer(NamedTuple):
    rows: list[Body]
    report: list[str]  # These sentences say how the file was read.
    notes: list[str]  # These are the warnings.
    chart_fields: Body  # The reply gains these, which the page draws besides the rows.

    def csv(self) -> str:
        names = list({name: None for row in self.rows for name in row})
        return csv_text(
            [names, *([csv_cell(row.get(name)) for name in names] for row in self.rows)]
        )


def upload(
    content: bytes,
    query: Mapping[str, str],
    level: tuple[float, ...] | None = None,
    series: tuple[str, ...] | None = None,
) -> Upload:
    """`query` has the file's name, whose ending shows its format, and flags of eval.py."""
    if unknown := query.keys() - {"name", *QUERY_FLAGS}:
        raise RequestError(f"is unknown; use name, {', '.join(QUERY_FLAGS)}", min(unknown))
    name = query.get("name") or DEFAULT_NAME
    if len(name) > MAX_NAME_LENGTH:
        raise RequestError(f"is longer than {MAX_NAME_LENGTH} characters", "name")
    values: dict[str, Any] = {"level": level, "series": series}
    for flag in READING:
        if flag.name in query:
            try:
                values[flag.name] = flag.value(query[flag.name])
            except ValueError as error:
                raise RequestError(str(error), flag.name) from None
    document = Document(name, partial(io.BytesIO, content), len(content))
    settings = build(EvalSettings, values, dialect=build(Dialect, values))
    return Upload(document, settings, [flag for flag in QUERY_FLAGS if flag in query])


async def forecast(model: ForecastingModel, table: Upload, schedule: Scheduler) -> Answer:
    """This takes two turns, since only reading shows how much there is to forecast."""
    reading = model.reading(table.settings)
    reading.max_summed_values = MAX_SUMMED_VALUES
    panel, report = await schedule(
        partial(model.read, [table.document], reading), table.reading_cost
    )
    num_rows = len(table.settings.series or panel.names) * model.preprocessor.horizon
    if num_rows > MAX_ROWS:
        message = f"needs more than {MAX_ROWS:,} rows; send fewer series"
        raise RequestError(message, "input")
    return await schedule(
        partial(_forecast_panel, model, panel, table.settings, reading, report), num_rows / FEW_ROWS
    )


def _forecast_panel(
    model: ForecastingModel, panel: Panel, settings: EvalSettings, reading: Reading, report: str
) -> Answer:
    forecasts, warnings = model.forecast(panel, settings.level, settings.series)
    cautions = reading.report.cautions()
    return Answer(
        list(forecasts.records()),
        [line for line in report.splitlines() if not line.endswith(tuple(cautions))],
        cautions + warnings,
        {"past": list(forecasts.pasts())},
    )


async def signal(model: SignalModel, table: Upload, schedule: Scheduler) -> Answer:
    return await schedule(partial(_predict_rows, model, table), table.reading_cost)


def _predict_rows(model: SignalModel, table: Upload) -> Answer:
    reading = model.reading(table.settings)
    model.task.check_reading(reading)
    tables = model.predict(table.document, reading)
    reading.refuse_unused_flags(table.document.path)
    if sum(len(predicted.raw) for predicted in tables) > MAX_ROWS:
        raise RequestError(f"has more than {MAX_ROWS:,} rows; send fewer", "input")
    rows = [with_cells(*row) for row in model.rows(table.document, reading, tables)]
    traces = [
        trace.to_json()
        for predicted in tables
        for trace in model.traces(predicted.recordings, predicted.raw)
    ]
    cautions = reading.report.cautions()
    report = [line for line in reading.notes() if not line.endswith(tuple(cautions))]
    return Answer(rows, report, cautions, {"traces": traces})


async def sound(model: PredictingModel, file: Upload, schedule: Scheduler) -> Answer:
    if file.flag_names:
        raise RequestError("is for a table, and not a clip; leave it out", file.flag_names[0])
    inputs = await clips.read(model, [file.document], schedule)
    (clip,), (steps,), targets = inputs.values, inputs.lengths, model.targets
    (output,) = await schedule(partial(model.outputs, [clip]), steps / LONG_INPUT)
    return Answer(
        [targets.decode(output)[0].record],
        [f"Read {clip} as {clip.seconds:.2f} s of sound at {clip.sample_rate:,} Hz"],
        inputs.notes,
        {"ranking": ranking(targets, output)} if isinstance(targets, Labels) else {},
    )
