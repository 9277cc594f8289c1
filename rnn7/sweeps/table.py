"""Builds and formats compare.py's table, which shows only the flags that differ between runs."""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rnn7.storage import ranking
from rnn7.sweeps.runs import Run
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.system.spreadsheets import csv_text

Row = dict[str, Any]

NUMBER_FORMATS = {
    "best_valid_loss": ".4f",
    "spread": ".4f",
    "tokens_per_second": ",.0f",
    "seconds": ",.0f",
}


def rows(runs: Sequence[Run]) -> list[Row]:
    flag_names = _differing_flags(runs)
    metric = ranking.shared_metric([run.summary for run in runs])
    table = []
    for run in runs:
        best_loss, best_epoch = run.best
        speeds = run.series("tokens_per_second").values()
        row: Row = {"run": run.name, **{name: run.flags.get(name) for name in flag_names}}
        row |= {"status": run.status, "best_valid_loss": best_loss}
        if metric:
            row[metric] = run.summary.get(metric)
        row |= {
            "best_epoch": best_epoch,
            "epochs": len(run.history),
            "tokens_per_second": round(statistics.median(speeds), 1) if speeds else None,
            "seconds": round(sum(run.series("seconds").values()), 3),
        }
        table.append(row)
    return table


def groups(runs: Sequence[Run], over: str) -> list[tuple[Row, list[Run]]]:
    """Returns each setting of the flags that differ, apart from `over`, with its runs."""
    if not any(over in run.flags for run in runs):
        raise BadInput(f"--meanOver {over}: these runs have no such flag; name one, such as seed")
    flag_names = [name for name in _differing_flags(runs) if name != over]
    runs_by_setting = defaultdict(list)
    for run in runs:
        if run.flags:
            runs_by_setting[tuple((name, run.flags.get(name)) for name in flag_names)].append(run)
    return [(dict(setting), group) for setting, group in runs_by_setting.items()]


def means(runs: Sequence[Run], over: str) -> list[Row]:
    """Averages over the flag `over`, with a row for each setting of the other flags, best first.

    The column `spread` is the standard deviation of the score by which the rows are ranked.
    """
    metric = ranking.shared_metric([run.summary for run in runs])
    table = []
    for setting, group in groups(runs, over):
        validated = [run for run in group if run.best[0] is not None]
        row = dict(setting)
        row["runs"] = len(validated)
        row["status"] = ",".join(sorted({run.status for run in group}))
        scores = [run.best[0] or 0.0 for run in validated]
        row["best_valid_loss"] = statistics.mean(scores) if scores else None
        if metric:
            scores = [run.summary.get(metric) or 0.0 for run in validated]
            row[metric] = statistics.mean(scores) if scores else None
        row["spread"] = statistics.stdev(scores) if len(scores) > 1 else None
        table.append(row)

    column = _ranking_column(runs)
    sign = ranking.sign(runs[0].summary) if metric else 1
    return sorted(table, key=lambda row: math.inf if row[column] is None else sign * row[column])


def top_two_are_close(table: Sequence[Row], runs: Sequence[Run]) -> bool:
    """Tells whether the first two rows of `means` differ by less than two standard errors."""
    if len(table) < 2 or any(row["spread"] is None for row in table[:2]):
        return False
    standard_error = math.sqrt(sum(row["spread"] ** 2 / row["runs"] for row in table[:2]))
    column = _ranking_column(runs)
    return bool(abs(table[0][column] - table[1][column]) < 2 * standard_error)


def _ranking_column(runs: Sequence[Run]) -> str:
    return ranking.shared_metric([run.summary for run in runs]) or "best_valid_loss"


def _differing_flags(runs: Sequence[Run]) -> list[str]:
    names = dict.fromkeys(name for run in runs for name in run.flags)
    if all(run.flags.get("embeddingSize") == run.flags.get("hiddenSize") for run in runs):
        names.pop("embeddingSize", None)  # It would only repeat --hiddenSize.
    return [
        name for name in names if len({run.flags[name] for run in runs if name in run.flags}) > 1
    ]


def as_text(table: Sequence[Row]) -> str:
    def cell(column: str, value: Any) -> str:
        if value is None:
            return "-"
        default_format = ".4g" if column.startswith("best_valid_") else ""
        return console.escape_filename(format(value, NUMBER_FORMATS.get(column, default_format)))

    body = [[cell(column, value) for column, value in row.items()] for row in table]
    return console.table([list(table[0]), *body])


def as_json(table: Sequence[Row]) -> str:
    return json.dumps(table, indent=2)


def as_csv(table: Sequence[Row]) -> str:
    text = csv_text([table[0], *(row.values() for row in table)])
    return console.escape_filename(text.removesuffix("\n"))
