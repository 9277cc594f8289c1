"""The flags of device_query.py and compare.py."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rnn7.flags.kinds import Flag, boolean, one_of, path
from rnn7.flags.parsing import Script
from rnn7.system.errors import BadInput

QUERY = Script(
    "device_query.py",
    "Usage: python device_query.py [N] [flags]\nDescribes GPU N, the CPU for -1, or every device.",
    {"Output": [boolean("json", "Print a JSON list of names and properties")]},
    {"gpu": "give the number alone, as in `device_query.py 0`"},
)
COMPARE = Script(
    "compare.py",
    "Usage: python compare.py RUN... [flags]\nRanks runs, or folders of them (default: runs).",
    {
        "Output": [
            boolean("json", "Print the table as a JSON list"),
            boolean("csv", "Print the table as CSV"),
            Flag(
                "plot",
                None,
                path,
                "Draw the losses and the rate into this file (.png, .svg or .pdf)",
            ),
            Flag(
                "xAxis",
                None,
                one_of("epoch", "step", "time"),
                "Plot against epoch, step (updates) or time (default: epoch)",
            ),
            Flag("meanOver", None, str, "Average over the values of this flag, such as seed"),
        ]
    },
)


class Query(NamedTuple):
    number: int | None
    json: bool


class Comparison(NamedTuple):
    folders: list[Path]
    json: bool
    csv: bool
    plot: Path | None
    x_axis: str = "epoch"
    mean_over: str | None = None


def parse_query(arguments: Sequence[str]) -> Query:
    numbers = [word for word in arguments if re.fullmatch(r"-1|\d{1,4}", word)]
    values, words = QUERY.read_with_words([word for word in arguments if word not in numbers])
    if stray := words + numbers[1:]:
        raise BadInput(f"{stray[0]}: give one GPU's number, -1 for the CPU, or nothing for all")
    return Query(int(numbers[0]) if numbers else None, values["json"])


def parse_comparison(arguments: Sequence[str]) -> Comparison:
    values, words = COMPARE.read_with_words(arguments)
    if values["json"] and values["csv"]:
        raise BadInput("--json and --csv both print the table; keep one")
    plot = Path(values["plot"]) if values["plot"] else None
    if values["xAxis"] and not plot:
        raise BadInput("--xAxis: has an effect only with --plot; leave it out")
    folders, axis = list(map(Path, words or ["runs"])), values["xAxis"] or "epoch"
    return Comparison(folders, values["json"], values["csv"], plot, axis, values["meanOver"])
