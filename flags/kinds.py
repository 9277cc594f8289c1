"""What a flag is, and the kinds of value that one can take."""

import codecs
import io
import math
import os
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

MAX_STEPS = 2**16  # time steps

Given = dict[str, str | bool]  # values as they were typed
Values = Mapping[str, Any]
Parser = Callable[[str], Any]  # raises ValueError, with what the value must be


class Condition(NamedTuple):
    """When a flag has any effect. At other times it is refused."""

    text: str
    holds: Callable[[Values], object]


@dataclass(frozen=True)
class Flag:
    name: str
    default: Any  # a value as it would be typed, False for a switch, or None
    parse: Parser | None  # None for a switch
    help: str
    needs: Condition | None = None
    once: bool = False  # it names an input, so a second value is refused and not taken instead
    fixed: bool = False  # the weights depend on it, so a resume or --initFrom cannot change it


def input_path(name: str, help: str) -> Flag:
    return Flag(name, None, path, help, once=True)


def boolean(name: str, help: str, needs: Condition | None = None) -> Flag:
    return Flag(name, False, None, help, needs)


def when(name: str, *values: str) -> Condition:
    return Condition(f"--{name} {' or '.join(values)}", lambda given: given[name] in values)


def integer(least: int, most: int = 2**31 - 1) -> Parser:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[-+]?\d[\d_]{0,30}", text):
            raise ValueError("must be a whole number")
        if not least <= (value := int(text)) <= most:
            raise ValueError(
                f"must be at least {least}" if value < least else f"must be at most {most:,}"
            )
        return value

    return parse


def number(description: str, allowed: Callable[[float], bool]) -> Parser:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and allowed(value)):
            raise ValueError(f"must be a number {description}")
        return value

    return parse


POSITIVE = number("above 0", lambda value: value > 0)
NOT_NEGATIVE = number("of at least 0", lambda value: value >= 0)
BELOW_ONE = number("of at least 0 and below 1", lambda value: 0 <= value < 1)
UP_TO_ONE = number("above 0 and at most 1", lambda value: 0 < value <= 1)


def layer_name(text: str) -> str:
    """A built-in cell in any case, or the name of a class. Whether that exists is checked later."""
    if not text.isidentifier():
        raise ValueError("must be lstm, gru, rnn, or the name of a layer in --plugin")
    return text.lower() if text.lower() in ("lstm", "gru", "rnn") else text


def one_of(*choices: str) -> Parser:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"must be {'one of ' * (len(choices) > 1)}{', '.join(choices)}")
        return text.lower()

    return parse


def duration(text: str) -> float:
    """In seconds."""
    number = r"(\d+(?:\.\d+)?)"
    if text != "0" and not re.fullmatch(rf"({number} ?[smhd] ?)+", text.lower()):
        raise ValueError("must be a time with its unit, such as 90s, 45m, 12h or 1h30m")
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    parts = re.findall(rf"{number} ?([smhd])", text.lower())
    return sum(float(count) * units[unit] for count, unit in parts)


def positive_duration(text: str) -> float:
    if not (seconds := duration(text)):
        raise ValueError("must be above 0")
    return seconds


def path(text: str) -> str:
    if not text or "\0" in text:
        raise ValueError("must be a path")
    return os.path.expanduser(text)


def typed_text(text: str) -> str:
    """The command line is UTF-8, whatever the locale says."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def gpus(text: str) -> str | tuple[int, ...]:
    if text.lower() in ("auto", "all", "free"):
        return text.lower()
    if text == "-1":
        return ()
    if not re.fullmatch(r"\d{1,4}(, ?\d{1,4})*", text):
        raise ValueError(
            "must be -1 for the CPU, a number from 0, a list such as 0,1, all, free or auto"
        )
    numbers = tuple(map(int, text.split(",")))
    if len(set(numbers)) < len(numbers):
        raise ValueError("must name each GPU once")
    return numbers


def address(text: str) -> str:
    if not (match := re.fullmatch(r"\S+:(\d{1,5})", text)) or not 0 < int(match[1]) < 2**16:
        raise ValueError("must be HOST:PORT")
    return text


def host(text: str) -> str:
    if not re.fullmatch(r"[\w.:%-]+", text):
        raise ValueError("must be an address or a name, such as 0.0.0.0")
    return text


def key(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("must be ASCII letters, digits or marks, with no space")
    return text


def origins(text: str) -> tuple[str, ...]:
    """As browsers spell them: in small letters, and with no default port."""
    found = [each.strip().lower().removesuffix("/") for each in text.split(",")]
    if not all(re.fullmatch(r"[a-z][a-z\d+.-]*://[a-z\d_.:\[\]-]+", each) for each in found):
        raise ValueError("must be origins with no path, such as http://localhost:3000")
    return tuple(it.removesuffix(":443" if it.startswith("https:") else ":80") for it in found)


def encoding(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)
    except LookupError:
        raise ValueError("must be a text encoding, such as utf-8, utf-16 or cp1252") from None
    return codecs.lookup(text).name


def names(least: int, most: int, problem: str) -> Parser:
    """So many different ones, with commas between them."""

    def parse(text: str) -> tuple[str, ...]:
        found = tuple(name.strip() for name in typed_text(text).split(","))
        if not least <= len(set(found)) == len(found) <= most or {"", "0"}.intersection(found):
            raise ValueError(problem)
        return found

    return parse


def speaker(text: str) -> str:
    if not text.strip():
        raise ValueError("must be a speaker's name, a role, or all")
    return unicodedata.normalize("NFC", typed_text(text).strip())


COLUMNS = names(1, 1000, "must be names, or numbers from 1, such as question,answer or 1,2")
LANGUAGES = names(2, 2, "must be the source and the target, such as en,de")


def aims(text: str) -> tuple[tuple[int, int], ...]:
    entries = [re.fullmatch(r"(\d{1,10}):([1-9]\d{0,9})", each) for each in text.split(",")]
    found = tuple((int(entry[1]), int(entry[2])) for entry in entries if entry)
    steps = [step for step, _ in found]
    if len(found) < len(entries) or steps != sorted(steps) or max(map(max, found)) >= 2**31:
        raise ValueError("must be UPDATE:UPDATE pairs in order, as a run's flags.txt has them")
    return found


def rate_table(text: str) -> tuple[tuple[int, float], ...]:
    """`5:0.5,6:0.25`, or as Torch7 wrote it, `{[5]=0.5, [6]=0.25}`."""
    entries = [
        re.fullmatch(r"\s*\[?(\d+)\]?\s*[:=](.+)", each) for each in text.strip("{}").split(",")
    ]
    table = {int(entry[1]): POSITIVE(entry[2]) for entry in entries if entry}
    if len(table) < len(entries) or 0 in table:
        raise ValueError("must be EPOCH:RATE pairs, such as 5:0.5,6:0.25, with each epoch once")
    return tuple(sorted(table.items()))
