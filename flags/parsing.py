"""Parses a script's command line and flag files with absl, and adds what absl lacks.

absl parses the words, converts the values and runs the validators. This module adds flag files as
people write them, advice for an unknown flag, and the refusal of a missing value, a repeated input
and a flag that has no effect.
"""

import dataclasses
import difflib
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from absl import flags as absl

from rnn7.flags import files
from rnn7.flags.kinds import Flag, Given, Values, path
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.system.version import VERSION

Settings = TypeVar("Settings")
Validator = Callable[[Values], None]  # raises BadInput if the flags conflict
Assignments = list[tuple[str, str]]  # flag names and their values, in order and with any repeats

FLAGFILE = Flag("flagfile", None, path, "A file of flags. The command line overrides it")
LOOKS_LIKE_A_FLAG = re.compile(r"--?[A-Za-z]")
# absl would act on these itself, and then ignore words or read a file by its own rules.
ABSL_DIRECTIVE = re.compile(r"-+(flagfile|undefok)(=.*)?|--+", re.DOTALL)
HELP_WIDTH, HELP_INDENT = 100, 24


class ParsedLine(NamedTuple):
    """The content of a command line, or of one line of a flag file."""

    flags: Given  # the last value of each flag
    assignments: Assignments
    flag_files: list[str]
    positional: list[str]


@dataclasses.dataclass(frozen=True)
class Script:
    name: str
    usage: str
    groups: Mapping[str, Sequence[Flag]]  # by their titles in --help
    advice: Mapping[str, str] = dataclasses.field(default_factory=dict)  # for other tools' flags
    validators: Sequence[Validator] = ()

    @cached_property
    def flags(self) -> dict[str, Flag]:
        return {flag.name: flag for group in self.groups.values() for flag in group}

    def read(
        self, arguments: Sequence[str], make_help: Callable[[], str] | None = None
    ) -> tuple[Given, Given]:
        """Returns the flags in the files that --flagfile names, and those on the command line."""
        self._exit_if_help_is_asked(arguments, make_help or self.help)
        line = self._parse_flags_only(arguments)
        from_files: Given = {}
        for file in line.flag_files:
            from_files |= self.read_file(Path(file))
        self._check_repeats(line.assignments)
        return from_files, line.flags

    def read_with_words(self, arguments: Sequence[str]) -> tuple[Values, list[str]]:
        """Returns the validated values and the positional arguments of a command line."""
        self._exit_if_help_is_asked(arguments, self.help)
        line = self._parse(arguments)
        self._check_repeats(line.assignments)
        self.refuse_unused(line.flags, self.values(line.flags))
        return self.validate(line.flags), line.positional

    def read_file(self, file: Path, including_files: tuple[str, ...] = ()) -> Given:
        """Returns the flags in a flag file, and in the files that it includes."""
        real_path = os.path.realpath(file)
        if real_path in including_files:
            raise BadInput(f"--flagfile {file}: includes itself; remove that line")
        given: Given = {}
        assignments: Assignments = []
        for number, text in enumerate(files.read_lines(file), 1):
            try:
                line = self._parse_file_line(text)
            except BadInput as error:
                raise BadInput(f"{file}, line {number}: {error}") from None
            for included in line.flag_files:
                given |= self.read_file(Path(included), (*including_files, real_path))
            given |= line.flags
            assignments += line.assignments
        self._check_repeats(assignments, f"{file}: ")
        return given

    def arguments_from(
        self, keywords: Mapping[str, Any], allowed: Sequence[Flag] | None = None
    ) -> list[str]:
        """Turns Python keywords into a command line. A value of None keeps the flag's default."""
        arguments = []
        for name, value in keywords.items():
            flag = self.flags.get(name)
            if flag is None:
                raise self._unknown_flag(f"--{name}")
            if allowed is not None and flag not in allowed:
                names = ", ".join(allowed_flag.name for allowed_flag in allowed)
                raise BadInput(f"{name}: is not a keyword here; those are {names}")
            if flag.parse is None and isinstance(value, bool):
                arguments.append(f"--{name}" if value else f"--no{name}")
            elif value is not None:
                text = _keyword_as_text(value)
                if not text:
                    raise BadInput(f"--{name}: needs a value")
                arguments.append(f"--{name}={text}")
        return arguments

    def values(self, given: Given) -> dict[str, Any]:
        """Returns the value of every flag: the given one, or else its default."""
        return self._defaults | {name: self.flags[name].value(given[name]) for name in given}

    def validate(self, given: Given) -> dict[str, Any]:
        """Returns the value of every flag, once the validators have accepted them together."""
        flag_values = _define(self.flags.values())
        for name, text in given.items():
            flag_values[name].parse(text)
        for validator in self.validators:
            checker = partial(_run_validator, validator)
            absl.register_multi_flags_validator(list(self.flags), checker, flag_values=flag_values)
        flag_values.validate_all_flags()
        return flag_values.flag_values_dict()

    def has_effect(self, name: str, values: Values) -> bool:
        needs = self.flags[name].needs
        return needs is None or bool(needs.holds(values))

    def refuse_unused(self, given: Given, values: Values) -> None:
        """Refuses any given flag that has no effect. Turning a boolean flag off is allowed."""
        for name, text in given.items():
            needs = self.flags[name].needs
            if needs and text is not False and not needs.holds(values):
                raise BadInput(f"--{name}: has an effect only with {needs.text}; leave it out")

    def help(self) -> str:
        lines = [self.usage]
        for title, group in self.groups.items():
            lines += ["", f"{title}:", *map(_help_entry, group)]
        return "\n".join([*lines, "", "--version prints rnn7's version."])

    def _exit_if_help_is_asked(
        self, arguments: Sequence[str], make_help: Callable[[], str]
    ) -> None:
        if {"--help", "-help", "-h", "--helpfull"}.intersection(arguments):
            console.say(make_help())
            sys.exit(0)
        if {"--version", "-version"}.intersection(arguments):
            console.say(f"rnn7 {VERSION}")
            sys.exit(0)

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return {name: flag.value(flag.default) for name, flag in self.flags.items()}

    @cached_property
    def _line_cache(self) -> dict[str, ParsedLine]:
        return {}

    def _parse_file_line(self, text: str) -> ParsedLine:
        """Parses each distinct line once, because the runs of a sweep share most of their lines."""
        if text not in self._line_cache:
            self._line_cache[text] = self._parse_flags_only(files.split_line(text))
        return self._line_cache[text]

    def _parse_flags_only(self, arguments: Sequence[str]) -> ParsedLine:
        line = self._parse(arguments)
        if not line.positional:
            return line
        word = line.positional[0]
        words = ["", *_join_at_equals_signs(arguments)]
        previous = words[words.index(word, 1) - 1].lstrip("-")
        if self._is_boolean(previous):
            raise _boolean_with_value(previous)
        name = word.lstrip("—–").partition("=")[0]
        if name in self.flags:
            raise BadInput(f"{word}: a flag starts with two plain hyphens; write --{name}")
        raise BadInput(f"{word}: belongs to no flag; remove it, or quote a value that has spaces")

    def _parse(self, arguments: Sequence[str]) -> ParsedLine:
        assignments, other_words = self._pair_flags_with_values(arguments)
        file_names = [text for name, text in assignments if name == "flagfile"]
        flag_files = list(map(_ValueParser(FLAGFILE).parse, file_names))
        assignments = [(name, text) for name, text in assignments if name != "flagfile"]
        last_values = dict(assignments)
        words = [*other_words, *(f"--{name}={text}" for name, text in last_values.items())]

        # Defining only the flags that can occur keeps compare.py fast on thousands of runs.
        all_text = " ".join(words)
        flag_values = _define(flag for name, flag in self.flags.items() if name in all_text)
        try:
            positional = flag_values([self.name, *words])[1:]
        except absl.UnrecognizedFlagError as error:
            raise self._unknown_flag(error.flagvalue) from None
        given: Given = {  # Values are kept as they were typed, because flags.txt repeats them.
            name: last_values.get(name, flag_values[name].value)
            for name in flag_values
            if flag_values[name].present
        }
        return ParsedLine(given, assignments, flag_files, positional)

    def _pair_flags_with_values(self, arguments: Sequence[str]) -> tuple[Assignments, list[str]]:
        """Returns the flags that take a value, each with its value, and all the other words.

        absl would take the next flag for a missing value, and would not report a repeat.
        """
        assignments, other_words = [], []
        words = iter(_join_at_equals_signs(arguments))
        for word in words:
            name, equals_sign, text = word.lstrip("-").partition("=")
            if not word.startswith("-"):
                other_words.append(word)
            elif name in self.flags and not self._is_boolean(name):
                value = text if equals_sign else next(words, None)
                if value is None or (not equals_sign and LOOKS_LIKE_A_FLAG.match(value)):
                    raise BadInput(f"--{name}: needs a value")
                assignments.append((name, value))
            elif ABSL_DIRECTIVE.fullmatch(word):
                raise self._unknown_flag(word)
            elif equals_sign and name.startswith("no") and self._is_boolean(name[2:]):
                raise _boolean_with_value(name[2:])
            else:
                other_words.append(re.sub(r"^--+(?=\w)", "--", word))
        return assignments, other_words

    def _is_boolean(self, name: str) -> bool:
        return name in self.flags and self.flags[name].parse is None

    def _check_repeats(self, assignments: Assignments, location: str = "") -> None:
        """Refuses two values for an input. For any other flag, says that the last value counts."""
        last_values = dict(assignments)
        for name, text in assignments:
            if text != last_values[name]:
                repeat = f"{location}--{name} is given as both {text} and {last_values[name]}"
                if self.flags[name].once:
                    raise BadInput(f"{repeat}; give one (several files of data can share a folder)")
                console.note(f"{repeat}; the last counts")

    def _unknown_flag(self, word: str) -> BadInput:
        word = word.partition("=")[0]
        name = word.lstrip("-")
        if name in self.advice:
            return BadInput(f"{word}: not a flag of {self.name}; {self.advice[name]}")
        negations = [f"no{known}" for known in self.flags if self._is_boolean(known)]
        by_lowercase = {known.lower(): known for known in (*self.flags, *negations)}
        letters = re.sub("[-_]", "", name.lower())
        matches = difflib.get_close_matches(letters, by_lowercase, n=1, cutoff=0.7)
        if not matches and len(letters) > 2:
            matches = [known for known in by_lowercase if letters in known]
        advice = f"did you mean --{by_lowercase[matches[0]]}?" if matches else "see --help"
        return BadInput(f"{word}: no such flag; {advice}")


def build(settings_class: type[Settings], values: Values, **other_fields: Any) -> Settings:
    """Builds a dataclass from the flags that match its fields: --hiddenSize fills `hidden_size`."""
    by_field = {
        re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower(): value for name, value in values.items()
    }
    fields = [field.name for field in dataclasses.fields(settings_class)]  # type: ignore[arg-type]
    matching = {name: by_field[name] for name in fields if name in by_field}
    return settings_class(**matching | other_fields)


class _ValueParser(absl.ArgumentParser):  # type: ignore[misc]
    """Converts one flag's value. absl lets BadInput through, so the user sees our message."""

    def __init__(self, flag: Flag) -> None:
        self.flag = flag

    def parse(self, argument: str) -> Any:
        try:
            if self.flag.parse is None:
                return absl.BooleanParser().parse(argument)
            return self.flag.value(argument)
        except ValueError as error:
            if self.flag.parse is None:
                raise _boolean_with_value(self.flag.name) from None
            typed = f"--{self.flag.name} {argument}".rstrip()
            raise BadInput(f"{typed}: {error}") from None


def _define(flags: Iterable[Flag]) -> absl.FlagValues:
    """Makes new absl flags for each parse: they are mutable, and threads may parse at once."""
    flag_values = absl.FlagValues()
    for flag in flags:
        flag_values[flag.name] = absl.Flag(
            _ValueParser(flag), None, flag.name, flag.default, flag.help, boolean=not flag.parse
        )
    return flag_values


def _run_validator(validator: Validator, values: Values) -> bool:
    validator(values)
    return True  # absl expects this from a validator that passes


def _boolean_with_value(name: str) -> BadInput:
    return BadInput(f"--{name}: a boolean flag takes no value; write --{name} or --no{name}")


def _join_at_equals_signs(arguments: Sequence[str]) -> list[str]:
    """Turns `--gpu = 0` into `--gpu=0`. A --prompt may begin with `=`, so it is left alone."""
    words = [""]
    for word in arguments:
        follows_sign = re.fullmatch(r"-+\w+=", words[-1]) and not LOOKS_LIKE_A_FLAG.match(word)
        follows_name = re.fullmatch(r"-+(?!prompt$)[A-Za-z]\w*", words[-1])
        if follows_sign or (follows_name and word.startswith("=")):
            words[-1] += word
        else:
            words.append(word)
    return words[1:]


def _keyword_as_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{key}:{item}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(_keyword_as_text, value))
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def _help_entry(flag: Flag) -> str:
    text = flag.help
    if flag.parse and flag.default is not None:
        text += f" (default: {flag.default})"
    if flag.needs:
        text += f". Only with {flag.needs.text}"
    return textwrap.fill(
        text,
        HELP_WIDTH,
        initial_indent=f"  --{flag.name} ".ljust(HELP_INDENT),
        subsequent_indent=" " * HELP_INDENT,
        break_on_hyphens=False,
    )
