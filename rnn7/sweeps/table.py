"""One row a run, with only the flags that differ."""

import csv
import io
import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rnn7.storage import ranking
from rnn7.sweeps.runs import Run
from rnn7.system import console
from rnn7.system.errors import BadInput

Row = dict[str, Any]

FORMATS = {
    "best_valid_loss": ".4f",
    "spread": ".4f",
    "tokens_per_second": ",.0f",
    "seconds": ",.0f",
}


def rows(runs: Sequence[Run]) -> list[Row]:
    differing, measure = _differing(runs), _measure(runs)
    return [
        {"run": run.name}
        | {name: run.flags.get(name) for name in differing}
        | {
            "status": run.status,
            "best_valid_loss": run.best[0],
            **{name: run.summary.get(name) for name in measure},
            "best_epoch": run.best[1],
            "epochs": len(run.history),
            "tokens_per_second": _median(list(run.series("tokens_per_second").values())),
            "seconds": round(sum(run.series("seconds").values()), 3),
        }
        for run in runs
    ]


def means(runs: Sequence[Run], over: str) -> list[Row]:
    """A row for each setting of the other flags, best first. `spread` is a standard deviation."""
    if not any(over in run.flags for run in runs):
        raise BadInput(f"--meanOver {over}: these runs have no such flag; name one, such as seed")
    names, groups = [name for name in _differing(runs) if name != over], defaultdict(list)
    for run in (each for each in runs if each.flags):
        groups[tuple(run.flags.get(name) for name in names)].append(run)
    measure, table = _measure(runs), []
    for setting, group in groups.items():
        ranked = [run for run in group if run.best[0] is not None]
        values = {"best_valid_loss": [run.best[0] or 0.0 for run in ranked]}
        values |= {name: [run.summary.get(name) or 0.0 for run in ranked] for name in measure}
        *_, scores = values.values()
        table.append(
            dict(zip(names, setting, strict=True))
            | {"runs": len(ranked), "status": ",".join(sorted({run.status for run in group}))}
            | {name: statistics.mean(each) if each else None for name, each in values.items()}
            | {"spread": statistics.stdev(scores) if len(scores) > 1 else None}
        )
    return sorted(table, key=lambda row: _cost(row, ranking.sign(runs[0].summary)))


def too_close(table: Sequence[Row]) -> str:
    """A note, if the first two rows of `means` differ by less than twice its standard error."""
    if len(table) < 2 or any(row["spread"] is None for row in table[:2]):
        return ""
    error = math.sqrt(sum(row["spread"] ** 2 / row["runs"] for row in table[:2]))
    gap = abs(_cost(table[1], 1) - _cost(table[0], 1))
    return "Note: the first two differ by less than their noise" * (gap < 2 * error)


def warning(runs: Sequence[Run]) -> str:
    """Why the losses cannot be compared; empty if they can."""
    return ranking.warning({run.name: run.summary for run in runs})


def _cost(row: Row, sign: int) -> float:
    *_, name = (each for each in row if each.startswith("best_valid_"))
    return (
        math.inf if row[name] is None else row[name] if name.endswith("loss") else sign * row[name]
    )


def _measure(runs: Sequence[Run]) -> list[str]:
    return list(filter(None, [ranking.shared_metric([run.summary for run in runs])]))


def _differing(runs: Sequence[Run]) -> list[str]:
    names = dict.fromkeys(name for run in runs for name in run.flags)
    if all(run.flags.get("embeddingSize") == run.flags.get("hiddenSize") for run in runs):
        names.pop("embeddingSize", None)  # it only followed
    return [
        name for name in names if len({run.flags[name] for run in runs if name in run.flags}) > 1
    ]


def as_text(table: Sequence[Row]) -> str:
    def cell(name: str, value: Any) -> str:
        return (
            "-"
            if value is None
            else console.legible(format(value, FORMATS.get(name, ".4g" * ("best_valid" in name))))
        )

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
    return console.legible(text.getvalue().removesuffix("\n"))


def _median(values: list[float]) -> float | None:
    return round(statistics.median(values), 1) if values else None
