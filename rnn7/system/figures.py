"""Creates and saves the Matplotlib figures of --plot, and finds fonts for their labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnn7.system import console, errors

SIGNED_FORMATS = (".png", ".svg", ".pdf")  # Matplotlib writes its name into these files.
REGULAR_WEIGHT = 400


def new(width: float, height: float) -> Any:
    """Creates a figure. The sizes are in inches."""
    figures = errors.import_extra("matplotlib.figure", "plot", "--plot")
    return figures.Figure((width, height), layout="constrained")


def check(file: Path) -> None:
    """Rejects an unknown format, or an existing file that is not a plot, before work is done."""
    suffix = file.suffix.lower()
    if suffix.removeprefix(".") not in new(1, 1).canvas.get_supported_filetypes():
        raise errors.BadInput(f"--plot {file}: end it in .png, .svg or .pdf")
    content = file.read_bytes() if suffix in SIGNED_FORMATS and file.is_file() else b""
    if content and b"Matplotlib" not in content:
        raise errors.BadInput(f"--plot {file}: exists, and is not a plot; give another name")


def save(figure: Any, file: Path) -> None:
    check(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file)


def labels_and_fonts(names: Sequence[str], kind: str) -> tuple[list[str], list[str]]:
    """Returns labels for `names`, and the font families that are needed to draw them.

    A name that no installed font can draw is replaced by `kind` and its number, as in "run 3".
    """
    from matplotlib import font_manager, rcParams

    def glyphs(file: str) -> set[str]:
        try:
            return set(map(chr, font_manager.get_font(file).get_charmap()))
        except (OSError, RuntimeError):  # The font has been removed, or is a bitmap font.
            return set()

    labels = [console.printable(console.escape_filename(name)) for name in names]
    families = list(rcParams["font.family"])
    missing = set("".join(labels)) - glyphs(font_manager.findfont(font_manager.FontProperties()))
    for font in font_manager.fontManager.ttflist:
        is_regular = font.style == "normal" and font.weight == REGULAR_WEIGHT
        if missing and is_regular and "Last Resort" not in font.name:  # That font has only boxes.
            covered = missing & glyphs(font.fname)
            if covered:
                families.append(font.name)
                missing -= covered
    for index, label in enumerate(labels):
        if missing.intersection(label):
            labels[index] = f"{kind} {index + 1}"
            console.note(f"The plot calls {label} '{labels[index]}', as no font here can show it")
    return [label.replace("$", r"\$") for label in labels], families
