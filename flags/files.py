"""The lines of a flag file."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from rnn7.flags.kinds import Given
from rnn7.system.errors import BadInput

BY_AUTO = "# Chosen for this data: "


def flag_file(given: Given) -> str:
    def line(name: str, text: str | bool) -> str:
        if isinstance(text, bool):
            return f"--{name}" if text else f"--no{name}"
        return f"--{name}={shlex.quote(text)}"

    return "".join(f"{line(name, text)}\n" for name, text in given.items())


def auto_comment(names: Sequence[str]) -> str:
    """Tells a resume and a sweep which of a run's flags were not its user's."""
    return f"{BY_AUTO}{' '.join(names)}\n" if names else ""


def chosen_by_auto(file: Path) -> list[str]:
    found = re.search(f"^{BY_AUTO}(.*)", file.read_text("utf-8", "replace"), re.MULTILINE)
    return found[1].split() if found else []


def words_of(line: str, where: str) -> list[str]:
    """Splits a line of a flag file as a shell would, and drops its comment.

    One exception keeps absl's own flag files working: in a line that holds a single
    `--name=value`, the value may contain spaces without quotes.
    """
    if bare := re.fullmatch(r"""\s*(--?\w+=[^\s'"](?:(?!\s-|\s#).)*?)\s*(\s#.*|\s\\)?""", line):
        return [bare[1]]
    # Everything before the first unquoted `#`, `//` or closing backslash that begins a word.
    code = re.match(r"""(?:(?!(?<!\S)(?:#|//|\\\s*$))(?:'[^']*'|"[^"]*"|.))*""", line)
    try:
        return shlex.split(code[0] if code else "")
    except ValueError:
        raise BadInput(f"{where}a quote is left open; close it") from None
