"""Draws training loss, validation loss and the learning rate of each run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnn7.storage.ranking import is_number
from rnn7.storage.run_folder import Record, RunFolder
from rnn7.sweeps.runs import Run
from rnn7.system import figures

COLORS = 10  # in Matplotlib's cycle; further runs get another line style
LINE_STYLES = ("-", "--", ":", "-.")
MAX_MARKED_POINTS = 49
X_AXES = {"epoch": ("epoch", "epoch"), "step": ("step", "updates"), "time": ("seconds", "seconds")}
PANEL_TITLES = {
    "train_loss": "Training loss (nats per token)",
    "valid_loss": "Validation loss (nats per token)",
    "lr": "Learning rate",
}


def plot(runs: Sequence[Run], file: Path, x_axis: str = "epoch") -> None:
    figures.save(curves(runs, x_axis), file)


def curves(runs: Sequence[Run], x_axis: str = "epoch") -> Any:
    """Returns a Matplotlib figure with three panels, and a line in each for every run."""
    x_key, x_label = X_AXES[x_axis]
    figure = figures.new(12, 3.6 + 0.08 * len(runs))
    panels = figure.subplots(1, len(PANEL_TITLES))
    for index, run in enumerate(runs):
        color = f"C{index % COLORS}"
        line_style = LINE_STYLES[index // COLORS % len(LINE_STYLES)]
        points = [point for point in _points(run) if x_key in point]
        for panel, y_key in zip(panels, PANEL_TITLES, strict=True):
            measured = [point for point in points if is_number(point.get(y_key))]
            xs = [point[x_key] for point in measured]
            ys = [point[y_key] for point in measured]
            marker = "." if y_key != "lr" and len(measured) <= MAX_MARKED_POINTS else None
            panel.plot(xs, ys, marker=marker, color=color, linestyle=line_style)
    for panel, title in zip(panels, PANEL_TITLES.values(), strict=True):
        panel.set(title=title, xlabel=x_label)
        panel.xaxis.get_major_locator().set_params(integer=True, nbins=6)
        panel.grid(alpha=0.3)
    parent = os.path.commonpath([Path(run.name).absolute().parent for run in runs])
    labels, fonts = figures.labels_and_fonts(
        [os.path.relpath(run.name, parent) for run in runs], "run"
    )
    layout = {"loc": "outside lower center", "ncols": 3, "frameon": False}
    figure.legend(panels[0].lines, labels, prop={"family": fonts}, **layout)
    return figure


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
