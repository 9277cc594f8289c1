"""What every plot needs of Matplotlib: a figure, fonts for its names, and a file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnn7.system import console, errors

SIGNED = (".png", ".svg", ".pdf")  # the formats in which Matplotlib leaves its name


def new(width: float, height: float) -> Any:
    """In inches."""
    figures = errors.extra("matplotlib.figure", "plot", "--plot")
    return figures.Figure((width, height), layout="constrained")


def check(file: Path) -> None:
    """Refuses a name that `save` would, before any work is done."""
    if file.suffix.lower()[1:] not in new(1, 1).canvas.get_supported_filetypes():
        raise errors.BadInput(f"--plot {file}: end it in .png, .svg or .pdf")
    content = file.read_bytes() if file.suffix.lower() in SIGNED and file.is_file() else b""
    if content and b"Matplotlib" not in content:
        raise errors.BadInput(f"--plot {file}: exists, and is not a plot; give another name")


def save(figure: Any, file: Path) -> None:
    check(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file)


def showable(names: Sequence[str], kind: str) -> tuple[list[str], list[str]]:
    """The names, and the font families that have their letters. The rest get numbers."""
    from matplotlib import font_manager, rcParams

    def letters(file: str) -> set[str]:
        try:
            return set(map(chr, font_manager.get_font(file).get_charmap()))
        except (OSError, RuntimeError):  # it has gone since Matplotlib listed it, or is a bitmap
            return set()

    labels = [console.printable(console.legible(name)) for name in names]
    families = list(rcParams["font.family"])
    missing = set("".join(labels)) - letters(font_manager.findfont(font_manager.FontProperties()))
    for font in font_manager.fontManager.ttflist:
        is_usable = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        if missing and is_usable and (found := missing & letters(font.fname)):
            families.append(font.name)
            missing -= found
    for index, label in enumerate(labels):
        if missing.intersection(label):
            labels[index] = f"{kind} {index + 1}"
            console.note(f"The plot calls {label} '{labels[index]}', as no font here can show it")
    return [label.replace("$", r"\$") for label in labels], families
