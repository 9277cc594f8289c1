"""Draws training loss, validation loss and the learning rate of each run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnn7.storage.ranking import is_number
from rnn7.storage.run_folder import Record, RunFolder
from rnn7.sweeps.runs import Run
from rnn7.system import figures

STYLES = ("-", "--", ":", "-.")  # for when the ten colours have been used
AXES = {"epoch": ("epoch", "epoch"), "step": ("step", "updates"), "time": ("seconds", "seconds")}


def plot(runs: Sequence[Run], file: Path, x_axis: str = "epoch") -> None:
    figures.save(curves(runs, x_axis), file)


def curves(runs: Sequence[Run], x_axis: str = "epoch") -> Any:
    key, label = AXES[x_axis]
    figure = figures.new(12, 3.6 + 0.08 * len(runs))
    panels = figure.subplots(1, 3)
    common = os.path.commonpath([Path(run.name).absolute().parent for run in runs])
    for index, run in enumerate(runs):
        style = {"color": f"C{index % 10}", "linestyle": STYLES[index // 10 % len(STYLES)]}
        points = _points(run)
        for panel, name in zip(panels, ("train_loss", "valid_loss", "lr"), strict=True):
            known = [each for each in points if is_number(each.get(name)) and key in each]
            marker = "." if name != "lr" and len(known) < 50 else None
            xs, ys = ([each[it] for each in known] for it in (key, name))
            panel.plot(xs, ys, marker=marker, **style)
    titles = ("Training loss (nats a token)", "Validation loss (nats a token)", "Learning rate")
    for panel, title in zip(panels, titles, strict=True):
        panel.set(title=title, xlabel=label)
        panel.xaxis.get_major_locator().set_params(integer=True, nbins=6)
        panel.grid(alpha=0.3)
    labels, families = figures.showable([os.path.relpath(it.name, common) for it in runs], "run")
    place = {"loc": "outside lower center", "ncols": 3, "frameon": False}
    figure.legend(panels[0].lines, labels, prop={"family": families}, **place)
    return figure


def _points(run: Run) -> list[Record]:
    """The lines of steps.jsonl, after the epochs that a run had before there was that file."""
    steps = RunFolder(Path(run.name)).read_steps()
    points, before = [], {"epoch": 0, "step": 0, "seconds": 0}
    for record in run.history:
        if steps and record.get("step", 0) >= steps[0]["step"]:
            break
        seconds = before["seconds"] + (record.get("seconds") or 0)
        points.append(before | {"lr": record.get("lr_start")})
        before = {"epoch": record["epoch"], "step": record.get("step", 0), "seconds": seconds}
        points.append(record | before | {"lr": record.get("lr_end")})
    return points + steps
