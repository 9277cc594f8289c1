"""The end of a run that predicts: calibrates its best model, tests it, and compares it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rnn7.data.corpus import Dataset
from rnn7.inference.predicting import PredictingModel
from rnn7.inference.settings import EvalSettings
from rnn7.tasks.metrics import Metrics
from rnn7.tasks.predicting import Baseline
from rnn7.training.problem import Conclusion


def compared_split(corpus: Dataset) -> str | None:
    return next((name for name in ("test", "valid") if corpus.held_out.get(name)), None)


def conclude(
    model: PredictingModel, corpus: Dataset, baseline: Callable[[], Baseline | None]
) -> Conclusion:
    task, valid, header = model.task, corpus.held_out.get("valid", []), model.config.file_header()
    found: dict[str, Metrics] = {}
    facts: dict[str, Any] = {}
    changed = None
    if valid:
        codec, found["valid"] = model.validate(valid)
        model.config = replace(model.config, codec=codec)
        facts |= {f"best_valid_{name}": found["valid"][name] for name in task.metrics}
        changed = model.config.file_header()
        if all(header[name] == changed[name] for name in header.keys() - {"arrays"}):
            changed = None
    test_loss = None
    if test := corpus.held_out.get("test"):
        total, count = model.loss(test)
        test_loss, found["test"] = total / count, model.measure(test, EvalSettings())
    tested = {f"test_{name}": value for name, value in found.get("test", {}).items()}
    notes, results, warnings = [task.calibration_note(model.config.codec, len(valid))], [], []
    if (split := compared_split(corpus)) and (simple := baseline()):
        name, ours, theirs = simple.judged_by, found[split], simple.metrics
        numbers = {key: value for key, value in theirs.items() if isinstance(value, float)}
        facts["baseline"] = {"name": simple.name, "split": split} | numbers
        examples = f"{len(corpus.held_out[split]):,} {split} examples"
        scores = f"{name} {theirs[name]:.4g}, against the network's {ours[name]:.4g}"
        results.append(f"baseline ({simple.name}) on {examples}: {scores}")
        lead = (ours[name] - theirs[name]) * (-1 if name in task.lower_is_better else 1)
        if lead < 0:
            warnings.append(
                f"the network lost to {simple.name}, which has {scores} on {examples}. Try "
                "more data, more time or, for text, --vectors; on few examples it may be chance"
            )
    return Conclusion(
        changed, test_loss, tested, facts, results, list(filter(None, notes)), warnings
    )
