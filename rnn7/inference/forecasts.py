"""Forecasts, and how they are shown: as rows, or as a plot of each series with its interval."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rnn7.data.series.frequency import COUNT, in_zone
from rnn7.data.series.panel import Panel
from rnn7.data.series.windows import Origins
from rnn7.system import console, figures
from rnn7.system.spreadsheets import csv_text

COLUMNS = ("series", "time", "forecast", "lower", "upper")
MOST_PLOTTED, HORIZONS_OF_PAST = 12, 5
MOST_MARKED_STEPS = 30  # A shorter forecast gets a dot at each step.


class Forecasts(NamedTuple):
    panel: Panel
    origins: Origins
    quantiles: np.ndarray  # [N, horizon, 3]

    @property
    def horizon(self) -> int:
        return self.quantiles.shape[1]

    def rows(self) -> Iterator[tuple[str, str, float, float, float]]:
        """Yields the values of `COLUMNS` for each step of each forecast."""
        panel, origins = self.panel, self.origins
        for series, step, quantiles in zip(
            origins.series, origins.steps, self.quantiles, strict=True
        ):
            times = panel.frequency.labels(panel.firsts[series] + step + np.arange(self.horizon))
            for time, (lower, median, upper) in zip(times, quantiles.tolist(), strict=True):
                yield panel.names[series], time, median, lower, upper

    def records(self) -> Iterator[dict[str, Any]]:
        for name, time, *numbers in self.rows():
            rounded = [float(f"{number:.10g}") for number in numbers]
            yield dict(zip(COLUMNS, [name, time, *rounded], strict=True))

    def pasts(self) -> Iterator[dict[str, Any]]:
        """Yields what a chart shows before each forecast. A missing value is None."""
        panel, all_values = self.panel, self.panel.all_series()
        for series, origin in zip(self.origins.series, self.origins.steps, strict=True):
            first = max(origin - HORIZONS_OF_PAST * self.horizon, 0)
            (start,) = panel.frequency.labels(panel.firsts[[series]] + first)
            past = all_values[series][first:origin].tolist()
            values = [None if math.isnan(value) else value for value in past]
            yield {"series": panel.names[series], "start": start, "values": values}

    def print(self, as_json: bool) -> None:
        if as_json:
            text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in self.records())
        else:
            text = csv_text([COLUMNS, *(record.values() for record in self.records())])
        console.output(text, end="")

    def plot(self, file: Path) -> None:
        count = min(len(self.quantiles), MOST_PLOTTED)
        num_columns = 2 if count > 3 else 1
        num_rows = math.ceil(count / num_columns)
        figure = figures.new(5 + 4 * num_columns, 0.6 + 2.6 * num_rows)
        names = [self.panel.names[series] for series in self.origins.series[:count]]
        titles, font_families = figures.labels_and_fonts(names, "series")
        for index, title in enumerate(titles):
            axes = figure.add_subplot(num_rows, num_columns, index + 1)
            axes.set_title(title, loc="left", family=font_families)
            self._draw(axes, index)
        handles, labels = axes.get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
        figures.save(figure, file)
        if count < len(self.quantiles):
            console.note(f"The plot has the first {count} of {len(self.quantiles):,} series")

    def _draw(self, axes: Any, index: int) -> None:
        from matplotlib.dates import ConciseDateFormatter

        panel, horizon = self.panel, self.horizon
        series, origin = self.origins.series[index], self.origins.steps[index]
        first = max(origin - HORIZONS_OF_PAST * horizon, 0)
        values = panel.series(series)[first : origin + horizon]
        times = panel.frequency.times(panel.firsts[series] + np.arange(first, origin + horizon))
        has_dates = panel.frequency.unit != COUNT
        if panel.frequency.zone:
            times = in_zone(times, panel.frequency.zone)
        if has_dates:
            times = (1000 * times).astype(np.int64).astype("M8[ms]")
        lower, median, upper = self.quantiles[index].T
        marker = "." if horizon < MOST_MARKED_STEPS else ""
        axes.plot(times[: len(values)], values, color="0.2", linewidth=1.2, label="Values")
        axes.plot(times[-horizon:], median, color="C0", marker=marker, label="Forecast")
        axes.fill_between(
            times[-horizon:], lower, upper, color="C0", alpha=0.2, linewidth=0, label="80% interval"
        )
        axes.grid(alpha=0.3)
        if has_dates:
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
