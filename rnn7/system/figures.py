"""Creates and saves the Matplotlib figures of --plot, and finds fonts for their labels."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnn7.system import console, errors, outputs

JPEG_SIGNATURE = rb"\xff\xd8.{,64}\xff\xfe\x00\x06rnn7"  # This is a comment segment.
# Each signature is tied to its place, since a user's own document may embed one of our plots.
FORMATS = {
    ".png": rb"\x89PNG.{,64}tEXtSoftware\0rnn7",
    ".svg": rb"<\?xml.{,1024}<dc:title>rnn7</dc:title>",
    ".pdf": rb"%PDF-1.4\n%\xac\xdc \xab\xba.*/Creator \(rnn7\)",  # Matplotlib's begin so.
    ".eps": rb"%!PS.{,256}%%Creator: rnn7",
    ".jpg": JPEG_SIGNATURE,
    ".jpeg": JPEG_SIGNATURE,
}
REGULAR_WEIGHT = 400


def new(width: float, height: float) -> Any:
    """Creates a figure. The sizes are in inches."""
    figures = errors.import_extra("matplotlib.figure", "plot", "--plot")
    return figures.Figure((width, height), layout="constrained")


def check(file: Path) -> str:
    """Returns the file's ending, or refuses a --plot that could not be saved."""
    errors.import_extra("matplotlib", "plot", "--plot")
    return outputs.check("--plot", file, FORMATS)


def save(figure: Any, file: Path) -> None:
    ending = check(file)
    signature: dict[str, Any] = {"metadata": {"Creator": "rnn7"}}
    if ending == ".png":
        signature = {"metadata": {"Software": "rnn7"}}
    elif ending in (".jpg", ".jpeg"):
        signature = {"pil_kwargs": {"comment": "rnn7"}}
    content = io.BytesIO()
    figure.savefig(content, format=ending.removeprefix("."), **signature)
    outputs.write("--plot", file, FORMATS, content.getvalue())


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
