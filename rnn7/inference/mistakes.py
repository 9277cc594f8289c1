"""Shows what went wrong in a test: a table by class, and the wrong examples for --mistakes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnn7.system import console, outputs
from rnn7.system.spreadsheets import csv_text
from rnn7.tasks.base import Task
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.targets import Outputs, Targets

# A CSV has no place for a signature, so its header serves as one.
FORMATS = {".csv": rb"test_example,\w+,\w+,predicted,(wrong_words,)?(probability|error|loss)\n"}
MAX_CLASSES = 100  # A table has so many rows at most.
SCORES = ("precision", "recall", "f1")


def class_table(metrics: Metrics) -> str:
    """Formats a test's `per_class`, the worst class first, and its commonest confusions."""

    def f1(name: str) -> float:  # Plain tags have no F1 of their own.
        precision, recall = per_class[name]["precision"], per_class[name]["recall"]
        return float(2 * precision * recall / (precision + recall or 1))

    per_class = metrics["per_class"]
    names = sorted(per_class, key=lambda name: (f1(name), -per_class[name]["support"]))
    scores = [score for score in SCORES if score in per_class[names[0]]]
    rows = [["class", *scores, "support"]]
    for name in names[:MAX_CLASSES]:
        cells = [f"{per_class[name][score]:.3f}" for score in scores]
        rows.append([name, *cells, f"{per_class[name]['support']:,}"])
    lines = [console.table(rows)]
    if len(names) > MAX_CLASSES:
        lines.append(f"These are the worst {MAX_CLASSES} of {len(names):,}; `per_class` has all")
    if confusions := metrics.get("confused"):
        rows = [[pair["label"], pair["taken_for"], f"{pair['count']:,}"] for pair in confusions]
        lines += ["", console.table([["true", "predicted", "count"], *rows])]
    return "\n".join(lines)


def write(
    path: Path, task: Task, targets: Targets, examples: Sequence[Any], results: Outputs
) -> None:
    """Writes the wrong examples, the worst first. `results` are the model's outputs for all."""
    lists_words = task.fields[0] == "words"
    rows: list[list[Any]] = []
    for number, ((value, target), result) in enumerate(zip(examples, results, strict=True), 1):
        severity = targets.mistake(result, target)
        if severity is None:
            continue
        prediction = targets.decode(result)[0]
        row = [number, value, str(target).replace("\n", "|"), prediction.text]
        if lists_words:
            row.append(_wrong_words(value.split(" "), target, prediction.value))
        rows.append([*row, float(f"{severity:.6g}")])
    rows.sort(key=lambda row: -row[-1])
    header = ["test_example", *task.fields, "predicted"]
    if lists_words:
        header.append("wrong_words")
    content = csv_text([[*header, targets.mistake_metric], *rows])
    outputs.write("--mistakes", path, FORMATS, content.encode(errors="replace"))
    console.note(f"Wrote {len(rows):,} of the {len(examples):,} examples to {path}")


def _wrong_words(words: Sequence[str], tags: Sequence[str], predicted: Sequence[str]) -> str:
    return " | ".join(
        f"{word}: {given}, not {true}"
        for word, true, given in zip(words, tags, predicted, strict=True)
        if given != true
    )
