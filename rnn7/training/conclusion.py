"""The end of every run: calibrates the best model, tests it, and compares it with the baselines."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax

from rnn7.models.state import Params
from rnn7.tasks.metrics import perplexity
from rnn7.tasks.preprocessor import Header
from rnn7.training.problem import Problem

GUESSED = "only a guess; to have it fitted, give --validData or a larger --validFraction"


@dataclass
class Conclusion:
    header: Header | None = None  # The model's new header, if it was calibrated.
    test_metrics: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # The rest of what the summary gains.
    results: list[str] = field(default_factory=list)  # These go to standard output.
    backtest: str | None = None  # A forecaster's table, as CSV.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def conclude(
    problem: Problem, best: Params, refitted: Params | None, test_loss: float | None
) -> Conclusion:
    """Calibrates on the validation data alone, and only then looks at the test data.

    Any `refitted` weights have learnt the validation data too, so they are tested, and never
    validated. `test_loss` is given if the trainer has computed it.
    """
    task, examples, model = problem.task, problem.dataset.examples, problem.model(best)
    conclusion, evaluations = Conclusion(), {}
    is_calibrated = "valid" in examples and not task.decodes
    if is_calibrated:
        model, evaluations["valid"] = model.calibrate(examples["valid"])
        conclusion.header = model.config.file_header()
        numbers = evaluations["valid"].numbers()
        conclusion.facts |= {f"best_valid_{name}": value for name, value in numbers.items()}
    if chosen := model.calibration():
        how = GUESSED
        if is_calibrated:
            how = f"chosen on {len(examples['valid']):,} validation examples"
        conclusion.notes.append(f"Calibration: {' and '.join(chosen)}, {how}")

    if "test" in examples:
        if refitted is not None:
            model = replace(model, params=jax.device_put(refitted))
        evaluations["test"] = test = model.evaluate(examples["test"])
        loss = test.loss if test_loss is None else test_loss
        has_perplexity = problem.config.preprocessor.has_perplexity
        metrics = {"loss": loss, "ppl": perplexity(loss) if has_perplexity else None} | test.metrics
        conclusion.test_metrics = {f"test_{name}": value for name, value in metrics.items()}

    split = problem.final_split
    if split:
        conclusion.backtest = model.backtest_table(examples[split])
    if split and problem.baselines:
        comparison = task.compare(problem.dataset, split, evaluations[split], problem.baselines)
        baseline = {"name": comparison.best_baseline, "split": split}
        conclusion.facts["baseline"] = baseline | problem.baselines[baseline["name"]].numbers()
        conclusion.facts |= comparison.facts
        conclusion.results.append(comparison.result)
        conclusion.warnings += comparison.warnings
    return conclusion
