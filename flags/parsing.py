"""Reads the command line and flag files through absl, and refuses what absl would let by."""

import dataclasses
import difflib
import os
import re
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from absl import flags as absl

import console
from errors import BadInput
from flags.files import words_of
from flags.kinds import Flag, Given, Values, path

Settings = TypeVar("Settings")

FLAGFILE = Flag("flagfile", None, path, "A file of flags. The command line overrides it")
IS_FLAG = re.compile(r"--?[A-Za-z]")


@dataclasses.dataclass(frozen=True)
class Script:
    name: str
    usage: str
    groups: Mapping[str, Sequence[Flag]]
    foreign: Mapping[str, str] = dataclasses.field(default_factory=dict)  # advice, by others' flags

    @property
    def flags(self) -> dict[str, Flag]:
        return {flag.name: flag for group in self.groups.values() for flag in group}

    def read(self, arguments: Sequence[str]) -> tuple[Given, Given]:
        """The flags in the files that `--flagfile` names, and those on the command line."""
        self._offer_help(arguments)
        return self._with_files(arguments, "", ())

    def read_with_words(self, arguments: Sequence[str]) -> tuple[Values, list[str]]:
        """For a script that also takes plain words."""
        self._offer_help(arguments)
        given, _, words = self._parse(arguments, "")
        return self.values(given), words

    def read_file(self, file: Path, within: tuple[Path, ...] = ()) -> Given:
        if Path(os.path.realpath(file)) in within:
            raise BadInput(f"--flagfile {file}: includes itself; remove that line")
        try:
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise BadInput(f"--flagfile {file}: not UTF-8 text; save it as UTF-8") from None
        except OSError as error:
            raise BadInput(f"--flagfile {file}: {error.strerror}; check the path") from None
        given: Given = {}
        for number, line in enumerate(text.split("\n"), 1):
            where = f"{file}, line {number}: "
            included, own = self._with_files(
                words_of(line, where), where, (*within, Path(os.path.realpath(file)))
            )
            given |= included | own
        return given

    def values(self, given: Given) -> dict[str, Any]:
        """Every flag's value: the one given, else its default."""
        typed = {name: given.get(name, flag.default) for name, flag in self.flags.items()}
        return {
            name: parse(str(text))
            if (parse := self.flags[name].parse) and text is not None
            else text
            for name, text in typed.items()
        }

    def applies(self, name: str, values: Values) -> bool:
        needs = self.flags[name].needs
        return needs is None or bool(needs.holds(values))

    def refuse_idle(self, given: Given, values: Values) -> None:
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
        return "\n".join(parts)

    def _offer_help(self, arguments: Sequence[str]) -> None:
        if {"--help", "-help", "-h", "--helpfull"}.intersection(arguments):
            console.say(self.help())
            sys.exit(0)

    def _with_files(
        self, arguments: Sequence[str], where: str, within: tuple[Path, ...]
    ) -> tuple[Given, Given]:
        own, files, words = self._parse(arguments, where)
        if words:
            raise BadInput(where + _stray(words[0], arguments, self.flags))
        included: Given = {}
        for file in files:
            included |= self.read_file(Path(file), within)
        return included, own

    def _parse(self, arguments: Sequence[str], where: str) -> tuple[Given, list[str], list[str]]:
        """Flags, flag files and stray words."""
        parser, flags = absl.FlagValues(), self.flags
        for flag in flags.values():
            if flag is FLAGFILE:  # absl would read the file itself, by stricter rules than people's
                absl.DEFINE_multi_string("flagfile_", [], flag.help, flag_values=parser)
            elif flag.parse:
                absl.DEFINE_string(flag.name, None, flag.help, flag_values=parser)
            else:
                absl.DEFINE_boolean(flag.name, None, flag.help, flag_values=parser)
        try:
            words = parser([self.name, *self._joined(arguments, where)])[1:]
        except absl.IllegalFlagValueError as error:
            name = re.findall(r"--(\w+)", str(error))[0]
            raise BadInput(f"{where}--{name}: is a switch; write --{name} or --no{name}") from None
        given = {
            name: parser[name].value for name in flags if name in parser and parser[name].present
        }
        for name, text in given.items():
            try:
                if parse := flags[name].parse:
                    parse(text)
            except ValueError as error:
                raise BadInput(f"{where}--{name} {text}: {error}") from None
        files = parser.flag_values_dict().get("flagfile_", [])
        if not all(file and "\0" not in file for file in files):
            raise BadInput(f"{where}--flagfile: must be a path")
        return given, list(map(path, files)), words

    def _joined(self, arguments: Sequence[str], where: str) -> list[str]:
        """Each flag with its value as `--name=value`, however the `=` was spaced."""
        flags, rest, joined = self.flags, list(arguments), []
        while rest:
            word = rest.pop(0)
            if not word.startswith("-") or word == "-":
                joined.append(word)
                continue
            name, equals, value = word.lstrip("-").partition("=")
            if not equals and name in self._negations():
                joined.append(f"--{name}")
                continue
            if name not in flags:
                raise BadInput(f"{where}{word.partition('=')[0]}: {self._unknown(name)}")
            if not equals and rest and rest[0].startswith("=") and name != "prompt":
                equals, value = "=", rest.pop(0)[1:]
            if flags[name].parse and not value:
                follows = bool(rest) and not IS_FLAG.match(rest[0])
                if not follows and not equals:
                    raise BadInput(f"{where}--{name}: needs a value")
                equals, value = "=", rest.pop(0) if follows else ""
            elif equals and not value and rest:
                value = rest.pop(0)
            joined.append(f"--{name}{'_' * (flags[name] is FLAGFILE)}{equals}{value}")
        return joined

    def _negations(self) -> list[str]:
        return [f"no{name}" for name, flag in self.flags.items() if not flag.parse]

    def _unknown(self, name: str) -> str:
        if name in self.foreign:
            return f"not a flag of {self.name}; {self.foreign[name]}"
        spellings = {each.lower(): each for each in (*self.flags, *self._negations())}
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


def _stray(word: str, arguments: Sequence[str], flags: Mapping[str, Flag]) -> str:
    before = ["", *arguments][list(arguments).index(word)].lstrip("-")
    if before in flags and not flags[before].parse:
        return f"--{before} {word}: a switch takes no value; write --{before} or --no{before}"
    if (name := word.lstrip("—–").partition("=")[0]) in flags:
        return f"{word}: a flag starts with two plain hyphens; write --{name}"
    return f"{word}: belongs to no flag; remove it, or quote a value that has spaces"
