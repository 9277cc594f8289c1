"""Draws training loss, validation loss and the learning rate of each run."""

import os
from collections.abc import Sequence
from pathlib import Path

import errors
from comparison.runs import Run

STYLES = ("-", "--", ":", "-.")  # for when the ten colours have been used
SIGNED = (".png", ".svg", ".pdf")  # the formats in which Matplotlib leaves its name


def plot(runs: Sequence[Run], file: Path) -> None:
    figures = errors.extra("matplotlib.figure", "plot", "--plot")
    figure = figures.Figure((12, 3.6 + 0.08 * len(runs)), layout="constrained")
    if file.suffix.lower()[1:] not in figure.canvas.get_supported_filetypes():
        raise errors.BadInput(f"--plot {file}: end it in .png, .svg or .pdf")
    if file.suffix.lower() in SIGNED and file.is_file() and not _may_replace(file):
        raise errors.BadInput(f"--plot {file}: exists, and is not a plot; give another name")
    train, valid, rate = panels = figure.subplots(1, 3)
    common = os.path.commonpath([Path(run.name).absolute().parent for run in runs])
    for index, run in enumerate(runs):
        style = {"color": f"C{index % 10}", "linestyle": STYLES[index // 10 % len(STYLES)]}
        for panel, name in ((train, "train_loss"), (valid, "valid_loss")):
            losses = run.series(name)
            panel.plot(list(losses), list(losses.values()), marker=".", **style)
        starts = [(epoch - 1, value) for epoch, value in run.series("lr_start").items()]
        points = sorted([*run.series("lr_end").items(), *starts], key=lambda point: point[0])
        rate.plot([each[0] for each in points], [each[1] for each in points], **style)
    titles = ("Training loss (nats a token)", "Validation loss (nats a token)", "Learning rate")
    for panel, title in zip(panels, titles, strict=True):
        panel.set(title=title, xlabel="epoch")
        panel.xaxis.get_major_locator().set_params(integer=True)
        panel.grid(alpha=0.3)
    names = [os.path.relpath(run.name, common).replace("$", r"\$") for run in runs]
    figure.legend(train.lines, names, loc="outside lower center", ncols=3, frameon=False)
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file)


def _may_replace(file: Path) -> bool:
    content = file.read_bytes()
    return not content or b"Matplotlib" in content
