"""Forecasts, and how they are shown: as rows, or as a plot of each series with its interval."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rnn7.data.series.frequency import COUNT, in_zone
from rnn7.data.series.panel import Panel
from rnn7.data.series.windows import Origins, values_from
from rnn7.system import console, figures
from rnn7.system.spreadsheets import csv_text

DEFAULT_LEVELS = (80.0,)
LOWEST_LEVEL, HIGHEST_LEVEL, MOST_LEVELS = 1.0, 99.99, 9  # So 0.95 is not taken for 0.95%.
BACKTEST_COLUMNS = ("series", "origin", "time", "actual")  # The forecast and its bounds follow.
MOST_PLOTTED, HORIZONS_OF_PAST = 12, 5
MOST_MARKED_STEPS = 30  # A shorter forecast gets a dot at each step.


def checked_levels(levels: Sequence[Any]) -> tuple[float, ...]:
    """Returns the distinct levels of some intervals, or raises a ValueError that says what fits."""
    fit = all(
        type(level) in (int, float) and LOWEST_LEVEL <= level <= HIGHEST_LEVEL for level in levels
    )
    if not fit or not 1 <= len(levels) <= MOST_LEVELS:
        raise ValueError(
            f"must be up to {MOST_LEVELS} percentages from {LOWEST_LEVEL:g} to {HIGHEST_LEVEL}, "
            "such as 80,95"
        )
    return tuple(sorted(set(levels)))


def for_each_level(name: str, levels: Sequence[float]) -> list[str]:
    """Returns the name itself for one level, and names such as `lower_80` for several."""
    return [name] if len(levels) == 1 else [f"{name}_{level:.10g}" for level in levels]


class Forecasts(NamedTuple):
    panel: Panel
    origins: Origins
    quantiles: np.ndarray  # [N, horizon, 1 + 2 * levels], rising, with the forecast in the middle.
    levels: Sequence[float]  # These rise too.

    @property
    def horizon(self) -> int:
        return self.quantiles.shape[1]

    @property
    def points(self) -> np.ndarray:
        return self.quantiles[..., len(self.levels)]

    def bounds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns the lower and the upper bounds [N, horizon] for each level."""
        middle = len(self.levels)
        return [
            (self.quantiles[..., middle - rank], self.quantiles[..., middle + rank])
            for rank in range(1, middle + 1)
        ]

    @property
    def columns(self) -> list[str]:
        lowers, uppers = (for_each_level(name, self.levels) for name in ("lower", "upper"))
        return ["series", "time", "forecast", *itertools.chain(*zip(lowers, uppers, strict=True))]

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """Yields the values of the `columns` for each step of each forecast."""
        panel, origins = self.panel, self.origins
        numbers = np.stack([self.points, *itertools.chain(*self.bounds())], axis=2)
        for series, step, block in zip(origins.series, origins.steps, numbers, strict=True):
            times = panel.frequency.labels(panel.firsts[series] + step + np.arange(self.horizon))
            for time, row in zip(times, block.tolist(), strict=True):
                yield panel.names[series], time, *row

    def records(self) -> Iterator[dict[str, Any]]:
        columns = self.columns
        for name, time, *numbers in self.rows():
            yield dict(zip(columns, [name, time, *map(_rounded, numbers)], strict=True))

    def backtest_table(self) -> str:
        """Returns CSV with a row for each value scored. An origin is the last time read."""
        panel, origins = self.panel, self.origins
        origin_times = panel.frequency.labels(panel.firsts[origins.series] + origins.steps - 1)
        actuals = values_from(panel, origins, self.horizon).ravel().tolist()
        rows = (
            [name, origin_times[index // self.horizon], time, actual, *map(_rounded, numbers)]
            for index, (actual, (name, time, *numbers)) in enumerate(
                zip(actuals, self.rows(), strict=True)
            )
            if not math.isnan(actual + numbers[0])
        )
        return csv_text([[*BACKTEST_COLUMNS, *self.columns[2:]], *rows])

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
            text = csv_text([self.columns, *(record.values() for record in self.records())])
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
        figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
        if num_left_out := len(self.quantiles) - count:
            caption = f"{count} of {len(self.quantiles):,} series; {num_left_out:,} are left out"
            figure.suptitle(caption)
            console.note(f"The plot has the first {caption}. Choose others with --series")
        figures.save(figure, file)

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
        marker = "." if horizon < MOST_MARKED_STEPS else ""
        axes.plot(times[: len(values)], values, color="0.2", linewidth=1.2, label="Values")
        ahead = times[-horizon:]
        axes.plot(ahead, self.points[index], color="C0", marker=marker, label="Forecast")
        for rank, (level, (lower, upper)) in enumerate(
            zip(self.levels, self.bounds(), strict=True)
        ):
            style = {"color": "C0", "alpha": 0.2 / (1 + rank / 2), "linewidth": 0}
            axes.fill_between(
                ahead, lower[index], upper[index], label=f"{level:g}% interval", **style
            )
        axes.grid(alpha=0.3)
        if has_dates:
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))


def _rounded(number: float) -> float:
    return float(f"{number:.10g}")
