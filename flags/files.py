"""The lines of a flag file."""

import re
import shlex

from flags.kinds import Given
from system.errors import BadInput


def flag_file(given: Given) -> str:
    def line(name: str, text: str | bool) -> str:
        if isinstance(text, bool):
            return f"--{name}" if text else f"--no{name}"
        return f"--{name}={shlex.quote(text)}"

    return "".join(f"{line(name, text)}\n" for name, text in given.items())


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
