"""Finds the runs under a folder, and says which is the best and whether that can be told."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rnn7.storage.run_folder import Record, RunFolder

Summary = dict[str, Any]

COMPARABLE = {
    "tokenizer": "tokenizers",
    "vocab_size": "vocabularies",
    "valid_examples": "validation splits",
    "data_fingerprint": "data, vocabularies or splits",
}


def folders_under(path: Path) -> list[RunFolder]:
    folder = RunFolder(path)
    if folder.holds_run() or folder.flags.exists():
        return [folder]
    children = (each for each in sorted(path.iterdir()) if each.is_dir())
    above = (path / "_").resolve().parents  # a link back up would never end
    found = [run for each in children if each.resolve() not in above for run in folders_under(each)]
    return found or [folder] * (path / "train.log").exists()  # a sweep's run that never began


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def shared_metric(summaries: Sequence[Summary]) -> str | None:
    """Such as `best_valid_bleu`, if --selectBy was that in every run."""
    names = {str(each.get("select_by", "loss")) for each in summaries if "status" in each}
    return f"best_valid_{names.pop()}" if len(names) == 1 and "loss" not in names else None


def sign(summary: Summary) -> int:
    """Times the measure of --selectBy, it gives a cost."""
    return 1 if summary.get("lower_is_better") else -1


def best_loss(summary: Summary, history: Sequence[Record]) -> tuple[float | None, int | None]:
    """The validation loss of the best model, and its epoch."""
    if is_number(loss := summary.get("best_valid_loss")):
        return loss, summary.get("best_epoch")
    losses = ((each.get("valid_loss"), each["epoch"]) for each in history)
    return min((each for each in losses if is_number(each[0])), default=(None, None))


def rank(summary: Summary, history: Sequence[Record], measure: str | None) -> tuple[float, ...]:
    """Lower is better. Runs with no validation come last, by their training loss."""
    score, valid = summary.get(measure or "", math.nan), best_loss(summary, history)[0]
    train = (each["train_loss"] for each in history if is_number(each.get("train_loss")))
    return (
        sign(summary) * score if is_number(score) else math.inf,
        math.inf if valid is None else valid,
        min(train, default=math.inf),
    )


def warning(summaries: Mapping[str, Summary]) -> str:
    """Why these runs, by name, cannot be ranked; empty if they can."""
    for key, what in COMPARABLE.items():
        kinds = {str(each[key]): name for name, each in summaries.items() if key in each}
        if len(kinds) > 1:
            first, second, *_ = kinds.values()
            return f"Warning: {first} and {second} have different {what}: losses not comparable"
    changed = [name for name, each in summaries.items() if each.get("flag_changes")]
    if changed:
        return f"Warning: {changed[0]} was resumed with other flags; the table shows its latest"
    return ""


def winner(path: Path) -> tuple[RunFolder, str] | None:
    """The best of the runs under a folder that have a model, with a note that says so."""
    runs = {each: each.read_summary() for each in folders_under(path) if each.best.exists()}
    if not runs:
        return None
    measure = shared_metric(list(runs.values()))
    best = min(runs, key=lambda each: rank(runs[each], each.read_metrics(), measure))
    name = measure or "best_valid_loss"
    why = f"{name} {value:.4f}" if is_number(value := runs[best].get(name)) else "training loss"
    warn = warning({str(each.path): summary for each, summary in runs.items()})
    return best, f"{best.path} is the best of {len(runs)} runs, by {why}\n{warn}".strip()
