"""A refusal to read a file that a flag may settle, with its advice as data."""

from collections.abc import Mapping

from rnn7.system.errors import BadInput


class FlagNeeded(BadInput):
    """A terminal shows `problem; advice`. A web page shows the problem, and offers the choices.

    `flag` is a name with no dashes. `choices` has its likely values, each with what it means.
    """

    def __init__(self, problem: str, advice: str, flag: str, choices: Mapping[str, str]) -> None:
        super().__init__(problem, advice, flag, choices)
        self.problem = problem
        self.advice = advice
        self.flag = flag
        self.choices = choices

    def __str__(self) -> str:
        separator = "\n" if "\n" in self.problem else "; "  # The problem may end in a list.
        return self.problem + separator + self.advice
