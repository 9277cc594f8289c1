"""Runs' names, as a table or a plot can show them."""

from collections.abc import Sequence

from system import console


def legible(text: str) -> str:
    """With the bytes of a file's name that are not UTF-8 spelled out, as in `caf\\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def legend(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The labels, and the font families that have their letters."""
    from matplotlib import font_manager, rcParams

    def letters(file: str) -> set[str]:
        try:
            return set(map(chr, font_manager.get_font(file).get_charmap()))
        except (OSError, RuntimeError):  # it has gone since Matplotlib listed it, or is a bitmap
            return set()

    labels = [console.printable(legible(name)) for name in names]
    families = list(rcParams["font.family"])
    missing = set("".join(labels)) - letters(font_manager.findfont(font_manager.FontProperties()))
    for font in font_manager.fontManager.ttflist:
        is_usable = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
        if missing and is_usable and (found := missing & letters(font.fname)):
            families.append(font.name)
            missing -= found
    for index, label in enumerate(labels):
        if missing.intersection(label):
            labels[index] = f"run {index + 1}"
            console.note(f"The plot calls {label} '{labels[index]}', as no font here can show it")
    return [label.replace("$", r"\$") for label in labels], families
