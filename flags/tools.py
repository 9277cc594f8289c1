"""The flags of device_query.py and compare.py."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rnn7.flags.kinds import Condition, Flag, Values, boolean, one_of, path
from rnn7.flags.parsing import Script
from rnn7.system.errors import BadInput


def _validate_table_format(values: Values) -> None:
    if values["json"] and values["csv"]:
        raise BadInput("--json and --csv both print the table; keep one")


QUERY = Script(
    "device_query.py",
    "Usage: python device_query.py [N] [flags]\nDescribes GPU N, the CPU for -1, or every device.",
    {
        "Output": [boolean("json", "Print a JSON list of names and properties")],
        "Setup": [
            boolean(
                "installPlugin",
                "Install JAX's CUDA plugin that suits the NVIDIA GPUs here, and stop",
            )
        ],
    },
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
                "Draw the losses and the learning rate into this file (.png, .svg or .pdf)",
            ),
            Flag(
                "xAxis",
                "epoch",
                one_of("epoch", "step", "time"),
                "Plot against epoch, step (updates) or time",
                Condition("--plot", lambda values: values["plot"]),
            ),
            Flag(
                "meanOver",
                None,
                str,
                "Average over the values of this flag, such as seed, in the table and the plot",
            ),
        ]
    },
    validators=[_validate_table_format],
)


class Query(NamedTuple):
    number: int | None  # a GPU's number, -1 for the CPU, or None for every device
    json: bool
    install_plugin: bool


class Comparison(NamedTuple):
    folders: list[Path]
    json: bool
    csv: bool
    plot: Path | None
    x_axis: str
    mean_over: str | None


def parse_query(arguments: Sequence[str]) -> Query:
    numbers = [word for word in arguments if re.fullmatch(r"-1|\d{1,4}", word)]  # -1 is no flag
    values, words = QUERY.read_with_words([word for word in arguments if word not in numbers])
    if extra := words + numbers[1:]:
        raise BadInput(f"{extra[0]}: give one GPU's number, -1 for the CPU, or nothing for all")
    if values["installPlugin"] and (numbers or values["json"]):
        raise BadInput("--installPlugin: describes no device; give it without a number or --json")
    return Query(int(numbers[0]) if numbers else None, values["json"], values["installPlugin"])


def parse_comparison(arguments: Sequence[str]) -> Comparison:
    values, words = COMPARE.read_with_words(arguments)
    return Comparison(
        folders=[Path(word) for word in words or ["runs"]],
        json=values["json"],
        csv=values["csv"],
        plot=Path(values["plot"]) if values["plot"] else None,
        x_axis=values["xAxis"],
        mean_over=values["meanOver"],
    )
