"""The declaration of a flag, and the parsers of the values that flags take."""

import codecs
import io
import math
import os
import re
import unicodedata
import zoneinfo
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

MAX_STEPS = 2**16  # time steps in a sequence
MAX_INT32 = 2**31 - 1

Given = dict[str, str | bool]  # flags by name, with their values as they would be typed
Values = Mapping[str, Any]  # flags by name, with their parsed values
Parser = Callable[[str], Any]  # raises a ValueError that says what the value must be


class Condition(NamedTuple):
    """Says when a flag has an effect. A flag that is given at other times is refused."""

    text: str  # completes "has an effect only with ..."
    holds: Callable[[Values], object]


@dataclass(frozen=True)
class Flag:
    """Declares a flag. flags/parsing.py defines an absl flag from it for each parse."""

    name: str
    default: Any  # a value as it would be typed, False for a boolean flag, or None
    parse: Parser | None  # None for a boolean flag
    help: str
    needs: Condition | None = None
    once: bool = False  # It names an input, so a second value is refused and does not replace it.
    fixed: bool = False  # The weights depend on it, so --resume and --initFrom cannot change it.

    def value(self, text: Any) -> Any:
        """Parses a value as it was typed. None and booleans are returned unchanged."""
        return self.parse(str(text)) if self.parse and text is not None else text


def input_path(name: str, help: str) -> Flag:
    return Flag(name, None, path, help, once=True)


def boolean(name: str, help: str, needs: Condition | None = None) -> Flag:
    return Flag(name, False, None, help, needs)


def when(name: str, *choices: str) -> Condition:
    return Condition(f"--{name} {' or '.join(choices)}", lambda values: values[name] in choices)


def integer(least: int, most: int = MAX_INT32) -> Parser:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[-+]?\d[\d_]{0,30}", text):
            raise ValueError("must be a whole number")
        value = int(text)
        if value < least:
            raise ValueError(f"must be at least {least}")
        if value > most:
            raise ValueError(f"must be at most {most:,}")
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
    """Accepts a built-in cell in any case, or any class name, which is looked up later."""
    if not text.isidentifier():
        raise ValueError("must be lstm, gru, rnn, or the name of a layer in --plugin")
    return text.lower() if text.lower() in ("lstm", "gru", "rnn") else text


def one_of(*choices: str) -> Parser:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            expected = f"one of {', '.join(choices)}" if len(choices) > 1 else choices[0]
            raise ValueError(f"must be {expected}")
        return text.lower()

    return parse


def duration(text: str) -> float:
    """Parses a time such as 1h30m into seconds."""
    number = r"(\d+(?:\.\d+)?)"
    if text != "0" and not re.fullmatch(rf"({number} ?[smhd] ?)+", text.lower()):
        raise ValueError("must be a time with its unit, such as 90s, 45m, 12h or 1h30m")
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    parts = re.findall(rf"{number} ?([smhd])", text.lower())
    return sum(float(count) * units[unit] for count, unit in parts)


def positive_duration(text: str) -> float:
    seconds = duration(text)
    if seconds == 0:
        raise ValueError("must be above 0")
    return seconds


def path(text: str) -> str:
    if not text or "\0" in text:
        raise ValueError("must be a path")
    return os.path.expanduser(text)


def typed_text(text: str) -> str:
    """Reads a command-line argument as UTF-8, whatever the locale says."""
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
    match = re.fullmatch(r"\S+:(\d{1,5})", text)
    if not match or not 0 < int(match[1]) < 2**16:
        raise ValueError("must be HOST:PORT")
    return text


def host(text: str) -> str:
    if not re.fullmatch(r"[\w.:%-]+", text):
        raise ValueError("must be an address or a name, such as 0.0.0.0")
    return text


def host_names(text: str) -> tuple[str, ...]:
    entries = tuple(entry.strip().lower().removesuffix(".") for entry in text.split(","))
    if not all(re.fullmatch(r"[a-z\d_.-]+", entry) for entry in entries):
        raise ValueError("must be names with no scheme or port, such as model.example")
    return entries


def api_key(text: str) -> str:
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("must be ASCII letters, digits or punctuation, with no space")
    return text


def origins(text: str) -> tuple[str, ...]:
    """Spells web origins as browsers do: in lower case, and without the default port."""
    normalized = []
    for entry in text.split(","):
        origin = entry.strip().lower().removesuffix("/")
        if not re.fullmatch(r"[a-z][a-z\d+.-]*://[a-z\d_.:\[\]-]+", origin):
            raise ValueError("must be origins with no path, such as http://localhost:3000")
        normalized.append(origin.removesuffix(":443" if origin.startswith("https:") else ":80"))
    return tuple(normalized)


def encoding(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)
    except LookupError:
        raise ValueError("must be a text encoding, such as utf-8, utf-16 or cp1252") from None
    return codecs.lookup(text).name


def names(least: int, most: int, problem: str) -> Parser:
    """Makes a parser of `least` to `most` distinct names, separated by commas."""

    def parse(text: str) -> tuple[str, ...]:
        entries = tuple(name.strip() for name in typed_text(text).split(","))
        has_repeats = len(set(entries)) < len(entries)
        if has_repeats or not least <= len(entries) <= most or "" in entries or "0" in entries:
            raise ValueError(problem)
        return entries

    return parse


def spellings(text: str) -> tuple[str, ...]:
    entries = tuple(entry.strip() for entry in typed_text(text).split(","))
    if "" in entries:
        raise ValueError("must be values with commas between them, such as -200,-999")
    return entries


def time_zone(text: str) -> str:
    try:
        zoneinfo.ZoneInfo(text)
    except (OSError, ValueError, zoneinfo.ZoneInfoNotFoundError):
        raise ValueError("must be an IANA name, such as Europe/Oslo or UTC") from None
    return text


def speaker(text: str) -> str:
    if not text.strip():
        raise ValueError("must be a speaker's name, a role, or all")
    return unicodedata.normalize("NFC", typed_text(text).strip())


COLUMNS = names(1, 1000, "must be names, or numbers from 1, such as question,answer or 1,2")
LANGUAGES = names(2, 2, "must be the source and the target, such as en,de")


def decay_ends(text: str) -> tuple[tuple[int, int], ...]:
    """Parses --saturateAims, the record of a decay that followed the clock."""
    matches = [re.fullmatch(r"(\d{1,10}):([1-9]\d{0,9})", entry) for entry in text.split(",")]
    pairs = tuple((int(match[1]), int(match[2])) for match in matches if match)
    steps = [step for step, _ in pairs]
    if not all(matches) or steps != sorted(steps) or max(map(max, pairs)) > MAX_INT32:
        raise ValueError("must be UPDATE:UPDATE pairs in order, as a run's flags.txt has them")
    return pairs


def schedule(text: str) -> tuple[tuple[int, float], ...]:
    """Parses learning rates by epoch: `5:0.5,6:0.25`, or Torch7's `{[5]=0.5, [6]=0.25}`."""
    entries = text.strip("{}").split(",")
    matches = [re.fullmatch(r"\s*\[?(\d+)\]?\s*[:=](.+)", entry) for entry in entries]
    rate_by_epoch = {int(match[1]): POSITIVE(match[2]) for match in matches if match}
    if len(rate_by_epoch) < len(entries) or 0 in rate_by_epoch:
        raise ValueError("must be EPOCH:RATE pairs, such as 5:0.5,6:0.25, with each epoch once")
    return tuple(sorted(rate_by_epoch.items()))
