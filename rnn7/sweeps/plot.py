"""Draws training loss, validation loss and the learning rate of runs, or of their means."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rnn7.storage.ranking import is_number
from rnn7.storage.run_folder import Record, RunFolder
from rnn7.sweeps import table
from rnn7.sweeps.runs import Run
from rnn7.system import figures

COLORS = 10  # in Matplotlib's cycle; further runs get another line style
LINE_STYLES = ("-", "--", ":", "-.")
MAX_MARKED_POINTS = 49
BAND_OPACITY = 0.2
X_AXES = {"epoch": ("epoch", "epoch"), "step": ("step", "updates"), "time": ("seconds", "seconds")}
PANEL_TITLES = {
    "train_loss": "Training loss (nats per token)",
    "valid_loss": "Validation loss (nats per token)",
    "lr": "Learning rate",
}


class Curve(NamedTuple):
    xs: np.ndarray
    ys: np.ndarray
    spread: np.ndarray | None = None  # the standard deviation, if the curve is a mean of several


def plot(
    runs: Sequence[Run], file: Path, x_axis: str = "epoch", mean_over: str | None = None
) -> None:
    figures.save(curves(runs, x_axis, mean_over), file)


def curves(runs: Sequence[Run], x_axis: str = "epoch", mean_over: str | None = None) -> Any:
    """Returns a Matplotlib figure with three panels, and a line in each for every run or mean."""
    x_key, x_label = X_AXES[x_axis]
    groups = _labelled_groups(runs, mean_over)
    figure = figures.new(12, 3.6 + 0.08 * len(groups))
    panels = figure.subplots(1, len(PANEL_TITLES))
    for index, (_, group) in enumerate(groups):
        color = f"C{index % COLORS}"
        line_style = LINE_STYLES[index // COLORS % len(LINE_STYLES)]
        points_by_run = [_points(run) for run in group]
        for panel, y_key in zip(panels, PANEL_TITLES, strict=True):
            xs, ys, spread = _mean([_curve(points, x_key, y_key) for points in points_by_run])
            marker = "." if y_key != "lr" and len(xs) <= MAX_MARKED_POINTS else None
            panel.plot(xs, ys, marker=marker, color=color, linestyle=line_style)
            if spread is not None:
                panel.fill_between(
                    xs, ys - spread, ys + spread, color=color, alpha=BAND_OPACITY, linewidth=0
                )
    for panel, title in zip(panels, PANEL_TITLES.values(), strict=True):
        panel.set(title=title, xlabel=x_label)
        panel.xaxis.get_major_locator().set_params(integer=True, nbins=6)
        panel.grid(alpha=0.3)
    names = [name for name, _ in groups]
    labels, fonts = figures.labels_and_fonts(names, "mean" if mean_over else "run")
    heading = f"Mean over {mean_over}, ± one standard deviation" if mean_over else None
    layout = {"loc": "outside lower center", "ncols": 3, "frameon": False}
    figure.legend(panels[0].lines, labels, title=heading, prop={"family": fonts}, **layout)
    return figure


def _labelled_groups(runs: Sequence[Run], mean_over: str | None) -> list[tuple[str, list[Run]]]:
    """Returns the label of each line, and the runs that it is the mean of."""
    if not mean_over:
        parent = os.path.commonpath([Path(run.name).absolute().parent for run in runs])
        return [(os.path.relpath(run.name, parent), [run]) for run in runs]
    labelled = []
    for setting, group in table.groups(runs, mean_over):
        flags = [f"{name}={value}" for name, value in setting.items() if value is not None]
        labelled.append((f"{','.join(flags) or 'all'} (n={len(group)})", group))
    return labelled


def _curve(points: Sequence[Record], x_key: str, y_key: str) -> Curve:
    measured = [point for point in points if x_key in point and is_number(point.get(y_key))]
    xs = np.array([point[x_key] for point in measured])
    ys = np.array([point[y_key] for point in measured])
    return Curve(xs, ys)


def _mean(run_curves: Sequence[Curve]) -> Curve:
    """Averages curves whose points may fall at different places, by linear interpolation.

    The mean stops where the shortest curve does, because it would jump if a run dropped out of it.
    """
    drawn = [curve for curve in run_curves if len(curve.xs)]
    if len(drawn) < 2:
        return drawn[0] if drawn else run_curves[0]
    end = min(curve.xs[-1] for curve in drawn)
    start = min(max(curve.xs[0] for curve in drawn), end)
    xs = np.unique(np.concatenate([curve.xs for curve in drawn]))
    xs = xs[(start <= xs) & (xs <= end)]
    ys = np.array([np.interp(xs, curve.xs, curve.ys) for curve in drawn])
    return Curve(xs, ys.mean(axis=0), ys.std(axis=0, ddof=1))


def _points(run: Run) -> list[Record]:
    """Returns the records of steps.jsonl, after the epochs that an older release logged without it.

    Each such epoch gives two points, for the learning rate at its start and at its end.
    """
    steps = RunFolder(Path(run.name)).read_steps()
    points = []
    position = {"epoch": 0, "step": 0, "seconds": 0}
    for record in run.history:
        if steps and record.get("step", 0) >= steps[0]["step"]:
            break
        points.append(position | {"lr": record.get("lr_start")})
        seconds = position["seconds"] + (record.get("seconds") or 0)
        position = {"epoch": record["epoch"], "step": record.get("step", 0), "seconds": seconds}
        points.append(record | position | {"lr": record.get("lr_end")})
    return points + steps
