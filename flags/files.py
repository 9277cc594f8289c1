"""The text of flag files, including the flags.txt that each run saves."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from rnn7.flags.kinds import Given
from rnn7.system.errors import BadInput

AUTO_COMMENT = "# Chosen for this data: "  # is followed by the flags that --recipe auto chose

# Migration of release 1's runs, which now use today's readers. Their flags.txt has no --format, or
# has `--format=version1` if a later release resumed them. A resume writes the comment instead.
RELEASE_1_FORMAT = "--format=version1"
RELEASE_1_COMMENT = "# Begun by release 1, whose default tokenizer for dialog was word"


def read_lines(file: Path) -> list[str]:
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeError:
        raise BadInput(f"--flagfile {file}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise BadInput(f"--flagfile {file}: {error.strerror}; check the path") from None
    return ["--format=auto" if line == RELEASE_1_FORMAT else line for line in lines]


def is_from_release_1(file: Path) -> bool:
    lines = file.read_text("utf-8", "replace").splitlines()
    has_format = any(line.startswith("--format") for line in lines)
    return not has_format or RELEASE_1_FORMAT in lines or RELEASE_1_COMMENT in lines


def chosen_by_auto(file: Path) -> list[str]:
    """Returns the names of the flags in a run's flags.txt that --recipe auto chose."""
    match = re.search(f"^{AUTO_COMMENT}(.*)", file.read_text("utf-8", "replace"), re.MULTILINE)
    return match[1].split() if match else []


def flag_file(given: Given, auto_names: Sequence[str] = (), from_release_1: bool = False) -> str:
    """Returns the text of a flag file, with the comments that a resume and a sweep read back."""
    lines = []
    if from_release_1:
        lines.append(RELEASE_1_COMMENT)
    if auto_names:
        lines.append(AUTO_COMMENT + " ".join(sorted(auto_names)))
    for name, text in given.items():
        if isinstance(text, bool):
            lines.append(f"--{name}" if text else f"--no{name}")
        else:
            lines.append(f"--{name}={shlex.quote(text)}")
    return "".join(f"{line}\n" for line in lines)


def split_line(line: str) -> list[str]:
    """Splits a line of a flag file as a shell would, and drops its comment.

    One exception keeps absl's own flag files working: in a line that holds a single
    `--name=value`, the value may contain spaces without quotes.
    """
    single_flag = re.fullmatch(r"""\s*(--?\w+=[^\s'"](?:(?!\s-|\s#).)*?)\s*(\s#.*|\s\\)?""", line)
    if single_flag:
        return [single_flag[1]]
    # This matches everything before the first unquoted `#`, `//` or final `\` that begins a word.
    code = re.match(r"""(?:(?!(?<!\S)(?:#|//|\\\s*$))(?:'[^']*'|"[^"]*"|.))*""", line)
    try:
        return shlex.split(code[0] if code else "")
    except ValueError:
        raise BadInput("a quote is left open; close it") from None
