"""Plots a classifier's confusion matrix."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rnn7.system import figures

MAX_LABELS = 100  # If there are more, those that are most often confused are shown.
MAX_LABELS_WITH_COUNTS = 25


def plot(outputs: Sequence[str], references: Sequence[str], file: Path) -> None:
    """Shades each cell by its share of the true label's examples."""
    pairs = Counter(zip(references, outputs, strict=True))
    mistakes = [(true, predicted) for true, predicted in pairs.elements() if true != predicted]
    confusions = Counter(label for pair in mistakes for label in pair)
    all_labels = sorted({*references, *outputs})
    labels = sorted(sorted(all_labels, key=lambda label: -confusions[label])[:MAX_LABELS])
    counts = np.array([[pairs[true, predicted] for predicted in labels] for true in labels])
    totals = Counter(references)
    shares = counts / np.array([[max(totals[label], 1)] for label in labels])

    inches = 4 + 0.14 * len(labels)
    figure = figures.new(inches + 1, inches)
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names, families = figures.labels_and_fonts(labels, "label")
    shows_counts = len(labels) <= MAX_LABELS_WITH_COUNTS
    font = {"family": families, "fontsize": 10 if shows_counts else 7}
    axes.set_xticks(range(len(labels)), names, rotation=90, **font)
    axes.set_yticks(range(len(labels)), names, **font)
    if shows_counts:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    title = f"{len(outputs) - len(mistakes):,} of {len(outputs):,} right"
    if len(labels) < len(all_labels):
        title += f"; the {len(labels)} most confused labels"
    axes.set(title=title, xlabel="Predicted", ylabel="True")
    figure.colorbar(image, label="Share of the true label", shrink=0.6)
    figures.save(figure, file)
