"""One row a run, with only the flags that differ."""

import csv
import io
import json
import re
import statistics
from collections.abc import Sequence
from typing import Any

import console
from comparison.runs import Run

Row = dict[str, Any]

FORMATS = {"best_valid_loss": ".4f", "tokens_per_second": ",.0f", "seconds": ",.0f"}
COMPARABLE = {
    "vocab_size": "vocabularies",
    "valid_examples": "validation splits",
    "data_fingerprint": "data, vocabularies or splits",
}


def rows(runs: Sequence[Run]) -> list[Row]:
    names = dict.fromkeys(name for run in runs for name in run.flags)
    differing = [
        name for name in names if len({run.flags[name] for run in runs if name in run.flags}) > 1
    ]
    if all(run.flags.get("embeddingSize") == run.flags.get("hiddenSize") for run in runs):
        differing = [name for name in differing if name != "embeddingSize"]  # it only followed
    return [
        {"run": run.name}
        | {name: run.flags.get(name) for name in differing}
        | {
            "status": run.status,
            "best_valid_loss": run.best[0],
            "best_epoch": run.best[1],
            "epochs": len(run.history),
            "tokens_per_second": _median(list(run.series("tokens_per_second").values())),
            "seconds": round(sum(run.series("seconds").values()), 3),
        }
        for run in runs
    ]


def warning(runs: Sequence[Run]) -> str:
    """Why the losses cannot be compared; empty if they can."""
    for key, what in COMPARABLE.items():
        kinds = {str(run.summary[key]): run.name for run in runs if key in run.summary}
        if len(kinds) > 1:
            first, second, *_ = kinds.values()
            return f"Warning: {first} and {second} have different {what}: losses not comparable"
    changed = [run.name for run in runs if run.summary.get("flag_changes")]
    if changed:
        return f"Warning: {changed[0]} was resumed with other flags; the table shows its latest"
    return ""


def as_text(table: Sequence[Row]) -> str:
    def cell(name: str, value: Any) -> str:
        return "-" if value is None else format(value, FORMATS.get(name, ""))

    return console.table(
        [list(table[0]), *([cell(*each) for each in row.items()] for row in table)]
    )


def as_json(table: Sequence[Row]) -> str:
    return json.dumps(table, indent=2)


def as_csv(table: Sequence[Row]) -> str:
    def inert(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        risky = isinstance(value, str) and re.match(r"\s*[-=+@]|[\t\r]", value) and value != "-1"
        return f"'{value}" if risky else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [table[0], *(map(inert, row.values()) for row in table)]
    )
    return text.getvalue().removesuffix("\n")


def _median(values: list[float]) -> float | None:
    return round(statistics.median(values), 1) if values else None
