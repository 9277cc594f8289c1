"""Shows forecasts: as rows, and as a picture of each series' past, forecast and interval."""

import csv
import io
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rnn7.data.series.frequency import COUNT
from rnn7.inference.forecasting import COLUMNS, Forecasts
from rnn7.system import console, figures

MOST_PANELS, HORIZONS_SHOWN = 12, 5


def records(forecasts: Forecasts) -> Iterator[dict[str, Any]]:
    for name, time, *numbers in forecasts.rows():
        rounded = [float(f"{each:.10g}") for each in numbers]
        yield dict(zip(COLUMNS, [name, time, *rounded], strict=True))


def pasts(forecasts: Forecasts) -> Iterator[dict[str, Any]]:
    """What a chart shows before each forecast. A gap is None."""
    panel, origins, quantiles = forecasts
    values = panel.each()
    for series, origin in zip(origins.series, origins.steps, strict=True):
        first = max(origin - HORIZONS_SHOWN * quantiles.shape[1], 0)
        (start,) = panel.clock.labels(panel.firsts[[series]] + first)
        shown = [None if math.isnan(it) else it for it in values[series][first:origin].tolist()]
        yield {"series": panel.names[series], "start": start, "values": shown}


def print_rows(forecasts: Forecasts, as_json: bool) -> None:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    if not as_json:
        writer.writerow(COLUMNS)
    for record in records(forecasts):
        if as_json:
            text.write(json.dumps(record, ensure_ascii=False) + "\n")
        else:
            writer.writerow((record | {"series": console.as_cell(record["series"])}).values())
    console.output(text.getvalue(), end="")


def plot(forecasts: Forecasts, file: Path) -> None:
    """Of the first few series."""
    panel, origins, quantiles = forecasts
    count, horizon = min(len(quantiles), MOST_PANELS), quantiles.shape[1]
    columns = 1 + (count > 3)
    rows = math.ceil(count / columns)
    figure = figures.new(5 + 4 * columns, 0.6 + 2.6 * rows)
    names, families = figures.showable([panel.names[it] for it in origins.series[:count]], "series")
    for place, name in enumerate(names):
        series, origin = origins.series[place], origins.steps[place]
        start = max(origin - HORIZONS_SHOWN * horizon, 0)
        values = panel.series(series)[start : origin + horizon]
        times = panel.clock.times(panel.firsts[series] + np.arange(start, origin + horizon))
        times = (
            times if panel.clock.unit == COUNT else (1000 * times).astype(np.int64).astype("M8[ms]")
        )
        axes, (lower, middle, upper) = (
            figure.add_subplot(rows, columns, place + 1),
            quantiles[place].T,
        )
        axes.plot(times[: len(values)], values, color="0.2", linewidth=1.2, label="Values")
        axes.plot(
            times[-horizon:], middle, color="C0", marker="." * (horizon < 30), label="Forecast"
        )
        axes.fill_between(
            times[-horizon:], lower, upper, color="C0", alpha=0.2, linewidth=0, label="80% interval"
        )
        axes.set_title(name, loc="left", family=families)
        axes.grid(alpha=0.3)
        if panel.clock.unit != COUNT:
            from matplotlib.dates import ConciseDateFormatter

            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figures.save(figure, file)
    if count < len(quantiles):
        console.note(f"The plot has the first {count} of {len(quantiles):,} series")
