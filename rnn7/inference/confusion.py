"""Draws which labels a classifier takes for which."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rnn7.system import figures

MOST_LABELS, MOST_WITH_COUNTS = 100, 25


def plot(outputs: Sequence[str], references: Sequence[str], file: Path) -> None:
    """Shaded by the share of each true label. Of very many labels, those most often wrong."""
    pairs = Counter(zip(references, outputs, strict=True))
    wrong = Counter(each for pair in pairs.elements() if pair[0] != pair[1] for each in pair)
    every = sorted({*references, *outputs})
    labels = sorted(sorted(every, key=lambda each: -wrong[each])[:MOST_LABELS])
    counts = np.array([[pairs[true, given] for given in labels] for true in labels])
    totals = Counter(references)
    shares = counts / np.array([[max(totals[each], 1)] for each in labels])

    side = 4 + 0.14 * len(labels)
    axes = (figure := figures.new(side + 1, side)).subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names, families = figures.labels_and_fonts(labels, "label")
    font = {"family": families, "fontsize": 10 if len(labels) <= MOST_WITH_COUNTS else 7}
    axes.set_xticks(range(len(labels)), names, rotation=90, **font)
    axes.set_yticks(range(len(labels)), names, **font)
    for row, column in np.argwhere(counts) if len(labels) <= MOST_WITH_COUNTS else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    title = f"{sum(pairs[it, it] for it in every):,} of {len(outputs):,} right"
    title += f"; the {len(labels)} most confused labels" * (len(labels) < len(every))
    axes.set(title=title, xlabel="Predicted", ylabel="True")
    figure.colorbar(image, label="Share of the true label", shrink=0.6)
    figures.save(figure, file)
