"""Finds the runs under a folder, ranks them, and warns if their losses are not comparable."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rnn7.storage.run_folder import Record, RunFolder

Summary = dict[str, Any]

# Runs are comparable only if they agree on these keys of the summary. The values are for a warning.
MUST_MATCH = {
    "tokenizer": "tokenizers",
    "vocab_size": "vocabularies",
    "valid_examples": "validation splits",
    "data_fingerprint": "data, vocabularies or splits",
}


def folders_under(path: Path) -> list[RunFolder]:
    """Lists the run folders at or below `path`."""
    folder = RunFolder(path)
    if folder.holds_run() or folder.flags.exists():
        return [folder]
    real_path = path.resolve()
    ancestors = (real_path, *real_path.parents)  # A link to one of these would recurse for ever.
    runs = []
    for child in sorted(path.iterdir()):
        if child.is_dir() and child.resolve() not in ancestors:
            runs += folders_under(child)
    if not runs and (path / "train.log").exists():  # A sweep's run failed before it began.
        return [folder]
    return runs


def is_number(value: object) -> bool:
    """Whether a value from a JSON file is a finite number."""
    return isinstance(value, int | float) and math.isfinite(value)


def shared_metric(summaries: Sequence[Summary]) -> str | None:
    """Returns a key such as `best_valid_bleu`, if all runs used that metric for --selectBy."""
    names = {str(summary.get("select_by", "loss")) for summary in summaries if "status" in summary}
    if len(names) != 1 or "loss" in names:
        return None
    return f"best_valid_{names.pop()}"


def sign(summary: Summary) -> int:
    """Returns the factor that turns the --selectBy metric into one for which lower is better."""
    return 1 if summary.get("lower_is_better") else -1


def best_loss(summary: Summary, history: Sequence[Record]) -> tuple[float | None, int | None]:
    """Returns the validation loss of a run's best model, and its epoch."""
    if is_number(summary.get("best_valid_loss")):
        return summary["best_valid_loss"], summary.get("best_epoch")
    validated = [record for record in history if is_number(record.get("valid_loss"))]
    losses = [(record["valid_loss"], record["epoch"]) for record in validated]
    return min(losses, default=(None, None))


def rank(summary: Summary, history: Sequence[Record], metric: str | None) -> tuple[float, ...]:
    """Returns a sort key that puts the best run first.

    Runs are ordered by the metric, then by validation loss, and then by training loss.
    """
    score = summary.get(metric, math.nan) if metric else math.nan
    valid_loss, _ = best_loss(summary, history)
    train_losses = [record.get("train_loss", math.nan) for record in history]
    return (
        sign(summary) * score if is_number(score) else math.inf,
        math.inf if valid_loss is None else valid_loss,
        min(filter(is_number, train_losses), default=math.inf),
    )


def warning(summaries: Mapping[str, Summary]) -> str:
    """Explains why a ranking of these runs, given by name, would mislead, or returns ""."""
    for key, description in MUST_MATCH.items():
        run_with_value = {
            str(summary[key]): name for name, summary in summaries.items() if key in summary
        }
        if len(run_with_value) > 1:
            first, second, *_ = run_with_value.values()
            return (
                f"Warning: {first} and {second} have different {description}: losses not comparable"
            )
    for name, summary in summaries.items():
        if summary.get("flag_changes"):
            return f"Warning: {name} was resumed with other flags; the table shows its latest"
    return ""


def best_run(path: Path) -> tuple[RunFolder, str] | None:
    """Returns the best of the runs under `path` that saved a model, and a note that says why."""
    summaries = {run: run.read_summary() for run in folders_under(path) if run.best.exists()}
    if not summaries:
        return None
    metric = shared_metric(list(summaries.values()))
    best = min(summaries, key=lambda run: rank(summaries[run], run.read_metrics(), metric))
    key = metric or "best_valid_loss"
    value = summaries[best].get(key)
    criterion = f"{key} {value:.4f}" if is_number(value) else "training loss"
    caveat = warning({str(run.path): summary for run, summary in summaries.items()})
    return (
        best,
        f"{best.path} is the best of {len(summaries)} runs, by {criterion}\n{caveat}".strip(),
    )
