"""Reads the command line and flag files through absl, and refuses what absl would let by."""

import dataclasses
import difflib
import os
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from absl import flags as absl

from rnn7.flags.files import words_of
from rnn7.flags.kinds import Flag, Given, Values, input_path, path
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.system.version import VERSION

Settings = TypeVar("Settings")
Mentions = list[tuple[str, str | bool]]  # flags and their values, with any repeats
Parsed = tuple[Mentions, list[str], list[str]]  # flags, flag files and stray words

FLAGFILE = Flag("flagfile", None, path, "A file of flags. The command line overrides it")
PLUGIN = input_path(
    "plugin", "A Python file of layers of your own. It is run, and only when this flag names it"
)
IS_FLAG = re.compile(r"--?[A-Za-z]")
# Hidden from absl, which reads a flag file by stricter rules than people's, and can ignore flags.
ABSLS_OWN = re.compile(r"^-+(?:flagfile|undefok)_*(?==|$)|^--$")


@dataclasses.dataclass(frozen=True)
class Script:
    name: str
    usage: str
    groups: Mapping[str, Sequence[Flag]]
    foreign: Mapping[str, str] = dataclasses.field(default_factory=dict)  # advice, by others' flags

    @cached_property
    def flags(self) -> dict[str, Flag]:
        return {flag.name: flag for group in self.groups.values() for flag in group}

    def read(self, arguments: Sequence[str]) -> tuple[Given, Given]:
        """The flags in the files that `--flagfile` names, and those on the command line."""
        self._offer_help(arguments)
        included, typed = self._with_files(arguments, "", ())
        return included, self._last_of_each(typed, "")

    def read_with_words(self, arguments: Sequence[str]) -> tuple[Values, list[str]]:
        """For a script that also takes plain words."""
        self._offer_help(arguments)
        typed, _, words = self._parse(arguments, "")
        return self.values(self._last_of_each(typed, "")), words

    def read_file(self, file: Path, within: tuple[Path, ...] = ()) -> Given:
        if (resolved := Path(os.path.realpath(file))) in within:
            raise BadInput(f"--flagfile {file}: includes itself; remove that line")
        try:
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise BadInput(f"--flagfile {file}: not UTF-8 text; save it as UTF-8") from None
        except OSError as error:
            raise BadInput(f"--flagfile {file}: {error.strerror}; check the path") from None
        given: Given = {}
        mentions: Mentions = []
        for number, line in enumerate(text.split("\n"), 1):
            where = f"{file}, line {number}: "
            included, own = self._with_files(words_of(line, where), where, (*within, resolved))
            given |= included | dict(own)
            mentions += own
        self._last_of_each(mentions, f"{file}: ")
        return given

    def value(self, given: Given, name: str) -> Any:
        """The one given, else the flag's default."""
        flag = self.flags[name]
        text = given.get(name, flag.default)
        return flag.parse(str(text)) if flag.parse and text is not None else text

    def values(self, given: Given) -> dict[str, Any]:
        return {name: self.value(given, name) for name in self.flags}

    def applies(self, name: str, values: Values) -> bool:
        needs = self.flags[name].needs
        return needs is None or bool(needs.holds(values))

    def refuse_unused(self, given: Given, values: Values) -> None:
        for name, text in given.items():
            if text is not False and (needs := self.flags[name].needs) and not needs.holds(values):
                raise BadInput(f"--{name}: has an effect only with {needs.text}; leave it out")

    def help(self) -> str:
        parts = [self.usage]
        for title, group in self.groups.items():
            parts.append(f"\n{title}:")
            for flag in group:
                default = (
                    f" (default: {flag.default})" if flag.parse and flag.default is not None else ""
                )
                needs = f". With {flag.needs.text}" if flag.needs else ""
                start = f"  --{flag.name} ".ljust(24)
                parts.append(
                    textwrap.fill(
                        f"{flag.help}{needs}{default}",
                        100,
                        initial_indent=start,
                        subsequent_indent=" " * 24,
                        break_on_hyphens=False,
                    )
                )
        return "\n".join([*parts, "\n--version prints rnn7's version."])

    def _offer_help(self, arguments: Sequence[str]) -> None:
        if {"--help", "-help", "-h", "--helpfull"}.intersection(arguments):
            console.say(self.help())
            sys.exit(0)
        if {"--version", "-version"}.intersection(arguments):
            console.say(f"rnn7 {VERSION}")
            sys.exit(0)

    def _last_of_each(self, mentions: Mentions, where: str) -> Given:
        given = dict(mentions)
        for name, text in mentions:
            if isinstance(text, bool) or text == given[name]:
                continue
            repeat = f"{where}--{name} is given as both {text} and {given[name]}"
            if self.flags[name].once:
                raise BadInput(f"{repeat}; give one (several files of data can share a folder)")
            console.note(f"{repeat}; the last counts")
        return given

    def _with_files(
        self, arguments: Sequence[str], where: str, within: tuple[Path, ...]
    ) -> tuple[Given, Mentions]:
        if (key := tuple(arguments)) not in self._parsed:
            self._parsed[key] = self._parse(arguments, where)
        own, files, words = self._parsed[key]
        if words:
            raise BadInput(where + _stray(words[0], arguments, self.flags))
        included: Given = {}
        for file in files:
            included |= self.read_file(Path(path(file)), within)
        return included, own

    @cached_property
    def _parsed(self) -> dict[tuple[str, ...], Parsed]:
        """The flag files of a sweep have most of their lines in common."""
        return {}

    def _parse(self, arguments: Sequence[str], where: str) -> Parsed:
        arguments = _closed_up(arguments)
        parser, text = absl.FlagValues(), " ".join(arguments)
        flags = [flag for flag in self.flags.values() if flag.name in text]  # defining is slow
        for flag in flags:
            if flag.parse:
                absl.DEFINE_multi_string(_absl_name(flag), [], flag.help, flag_values=parser)
            else:
                absl.DEFINE_boolean(flag.name, None, flag.help, flag_values=parser)
        try:
            words = parser([self.name, *self._for_absl(arguments, where)])[1:]
        except absl.UnrecognizedFlagError as error:
            word = error.flagvalue.partition("=")[0].removesuffix("_")
            raise BadInput(f"{where}{word}: {self._unknown(word.lstrip('-'))}") from None
        except (absl.IllegalFlagValueError, ValueError) as error:
            name = re.findall(r"-(?:no)?(\w+)", str(error))[0]
            raise BadInput(f"{where}--{name}: is a switch; write --{name} or --no{name}") from None
        mentions: Mentions = []
        files: list[str] = []
        for flag in (each for each in flags if parser[_absl_name(each)].present):
            value = parser[_absl_name(flag)].value
            if flag is FLAGFILE:
                files = value
            elif not flag.parse:
                mentions.append((flag.name, value))
            else:
                try:
                    flag.parse(value[-1])
                except ValueError as error:
                    raise BadInput(f"{where}--{flag.name} {value[-1]}: {error}") from None
                mentions += [(flag.name, each) for each in value]
        if not all(file and "\0" not in file for file in files):
            raise BadInput(f"{where}--flagfile: must be a path")
        return mentions, files, words

    def _for_absl(self, arguments: Sequence[str], where: str) -> Iterator[str]:
        """absl would take the next flag for a value that is missing."""
        words = iter(arguments)
        for word in words:
            yield ABSLS_OWN.sub(r"\g<0>_", re.sub("^--+", "--", word))
            flag = self.flags.get(word.lstrip("-")) if word.startswith("-") else None
            if flag and flag.parse:
                if (value := next(words, None)) is None or IS_FLAG.match(value):
                    raise BadInput(f"{where}--{flag.name}: needs a value")
                yield value

    def _unknown(self, name: str) -> str:
        if name in self.foreign:
            return f"not a flag of {self.name}; {self.foreign[name]}"
        negations = (f"no{each}" for each, flag in self.flags.items() if not flag.parse)
        spellings = {each.lower(): each for each in (*self.flags, *negations)}
        plain = re.sub("[-_]", "", name.lower())
        close = difflib.get_close_matches(plain, spellings, 1, 0.7)
        close = close or [key for key in spellings if len(plain) > 2 and plain in key]
        advice = f"did you mean --{spellings[close[0]]}?" if close else "see --help"
        return f"no such flag; {advice}"


def build(kind: type[Settings], values: Values, **others: Any) -> Settings:
    """Fills a settings class from the flags that are named as its fields are."""
    by_field = {
        re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower(): each for name, each in values.items()
    }
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: by_field[name] for name in names if name in by_field} | others)


def _closed_up(arguments: Sequence[str]) -> list[str]:
    """With no space on either side of a flag's `=`."""
    words = [""]
    for word in arguments:
        is_open = re.fullmatch(r"-+\w+=", words[-1]) and not IS_FLAG.match(word)
        if is_open or (
            word.startswith("=") and re.fullmatch(r"-+(?!prompt$)[A-Za-z]\w*", words[-1])
        ):
            words[-1] += word
        else:
            words.append(word)
    return words[1:]


def _absl_name(flag: Flag) -> str:
    return "flagfile_" if flag is FLAGFILE else flag.name


def _stray(word: str, arguments: Sequence[str], flags: Mapping[str, Flag]) -> str:
    before = ["", *arguments][list(arguments).index(word)].lstrip("-")
    if before in flags and not flags[before].parse:
        return f"--{before} {word}: a switch takes no value; write --{before} or --no{before}"
    if (name := word.lstrip("—–").partition("=")[0]) in flags:
        return f"{word}: a flag starts with two plain hyphens; write --{name}"
    return f"{word}: belongs to no flag; remove it, or quote a value that has spaces"
