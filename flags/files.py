"""The lines of a flag file."""

import re
import shlex

from errors import BadInput
from flags.kinds import Given


def flag_file(given: Given) -> str:
    def line(name: str, text: str | bool) -> str:
        if isinstance(text, bool):
            return f"--{name}" if text else f"--no{name}"
        return f"--{name}={shlex.quote(text)}"

    return "".join(f"{line(name, text)}\n" for name, text in given.items())


def words_of(line: str, where: str) -> list[str]:
    """A line of a flag file, split as a shell would, but with absl's `--name=a b` taken whole."""
    if bare := re.fullmatch(r"""\s*(--?\w+=[^\s'"](?:(?!\s-|\s#).)*?)\s*(\s#.*|\s\\)?""", line):
        return [bare[1]]
    code = re.match(r"""(?:(?!(?<!\S)(?:#|//|\\\s*$))(?:'[^']*'|"[^"]*"|.))*""", line)
    try:
        return shlex.split(code[0] if code else "")
    except ValueError:
        raise BadInput(f"{where}a quote is left open; close it") from None
