"""What a user should know of the model that a run has made. Each warning has its remedy."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from rnn7.data.batch import count_targets
from rnn7.data.files import quoted
from rnn7.models import weights
from rnn7.models.state import Params
from rnn7.storage.run_folder import Record
from rnn7.training.problem import Problem
from rnn7.training.progress import Progress

MAX_OVERLAP = 0.05  # The share of held-out data that may also be in the training data.
STILL_FALLING = 0.03  # The loss's fall over a run's last fifth, as a share and outright.
LATE = 0.8  # A run's last fifth begins at this share of its updates.
# A training loss is above another by chance, by this share for one batch, and at least by that.
BATCH_NOISE, LEAST_NOISE = 0.3, 0.02
FEWEST_SAMPLES = 6
# A forecaster has diverged if its loss on so many batches has grown by this factor.
COMPARED_BATCHES, FORECASTER_GROWTH = 8, 1.1


class Outcome(NamedTuple):
    """How a run went."""

    progress: Progress
    curve: list[Record]  # The lines of steps.jsonl.
    stopped_by: str
    checkpoint: Path


def review(
    problem: Problem, best: Params, outcome: Outcome, from_baselines: list[str]
) -> list[str]:
    """Returns a run's warnings. Divergence displaces any other advice on how to train."""
    data_warnings = [*problem.dataset.description.warnings, *_overlap(problem)]
    if problem.task.kind == "forecast":  # Its windows are drawn at random, so its curve is noisy.
        return [*(list(_forecaster_divergence(problem, best)) or from_baselines), *data_warnings]
    if divergence := list(_divergence(problem, outcome)):
        return [*divergence, *data_warnings]
    return [
        *from_baselines,
        *_early_best(problem, outcome),
        *_same_replies(problem, best),
        *data_warnings,
        *_still_falling(problem, outcome),
    ]


def _divergence(problem: Problem, outcome: Outcome) -> Iterator[str]:
    """Warns if the loss rose above where it began, and ended above that of ignoring the input."""
    progress, preprocessor = outcome.progress, problem.config.preprocessor
    late = [line["train_loss"] for line in outcome.curve if line["step"] > LATE * progress.step]
    if not late:
        return
    # Numbers are standardised, so predicting their mean costs 1 for each.
    is_numeric = math.isinf(preprocessor.chance_loss)
    initial = baseline = preprocessor.num_outputs if is_numeric else preprocessor.chance_loss
    counts = problem.task.target_counts(problem.dataset)
    if counts is not None and preprocessor.has_perplexity:
        baseline = _frequency_loss(counts, problem.settings.regularization.label_smoothing)
        if not (problem.settings.uniform or problem.settings.init_from):
            initial = baseline  # The output bias began at the log-frequencies.

    margin = 1 + max(BATCH_NOISE / math.sqrt(math.ceil((1 - LATE) * progress.step)), LEAST_NOISE)
    loss, valid_loss = statistics.mean(late), progress.history[-1]["valid_loss"]
    has_risen = max(line["train_loss"] for line in outcome.curve) > margin * initial
    if has_risen and loss > margin * baseline and (valid_loss is None or valid_loss > baseline):
        guess = "the mean" if is_numeric else "by frequencies alone"
        yield (
            f"training diverged: its loss ended at {loss:.3g}, which is worse than the "
            f"{baseline:.3g} of predicting {guess}; lower --learningRate"
        )


def _forecaster_divergence(problem: Problem, best: Params) -> Iterator[str]:
    """Compares the model with an untrained one, which gives the baseline forecast."""
    batches = list(itertools.islice(problem.train.epoch((0, 0), 0), COMPARED_BATCHES))
    num_targets = max(sum(count_targets(batch, problem.fields) for batch in batches), 1)
    total_loss = jax.jit(lambda params, batch: problem.loss(params, (), batch, None)[0])
    untrained = weights.initialize(problem.network.weights(), problem.settings.seed)
    loss, baseline = (
        sum(float(total_loss(params, batch)) for batch in batches) / num_targets
        for params in (best, untrained)
    )
    if loss > FORECASTER_GROWTH * baseline:
        yield (
            f"training diverged: the best model's training loss is {loss:.3g}, which is worse than "
            f"the {baseline:.3g} of an untrained network; lower --learningRate"
        )


def _frequency_loss(counts: np.ndarray, label_smoothing: float) -> float:
    """Returns the training loss of predicting each class by its frequency: a unigram model's."""
    surprisals = -np.log((counts + 1) / (counts + 1).sum())
    targets = (1 - label_smoothing) * counts / counts.sum() + label_smoothing / len(counts)
    return float(targets @ surprisals)


def _early_best(problem: Problem, outcome: Outcome) -> Iterator[str]:
    """Warns if the best model is from the first two thirds, and the training loss then fell far."""
    best, history = outcome.progress.best, outcome.progress.history
    if not (best and problem.valid) or 3 * best.step > 2 * outcome.progress.step:
        return
    best_record = next((record for record in history if record["epoch"] == best.epoch), history[-1])
    then = best_record["train_loss"]
    # The last epoch may be only a few updates long.
    now = min(record["train_loss"] for record in history[-2:])
    if now < min(0.6 * then, then - 0.2):
        recipe = problem.task.memorising_recipe
        alternative = f" or --recipe {recipe}" if recipe else ""
        yield (
            f"`best` is an early model, of epoch {best.epoch}, and the training loss went on from "
            f"{then:.2f} to {now:.2f}. To have the data memorised, use --model "
            f"{outcome.checkpoint}{alternative}; to generalise, add data or --dropout"
        )


def _same_replies(problem: Problem, best: Params) -> Iterator[str]:
    samples = problem.dataset.description.samples
    if len(samples) < FEWEST_SAMPLES:
        return
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        model = problem.model(best).for_examples("A sample")
        reply, count = Counter(model.sample(prompt) for prompt, _ in samples).most_common(1)[0]
    expected = max(Counter(reply for _, reply in samples).values())
    if 2 * count > len(samples) and count > 2 * expected:
        attention = "" if problem.config.architecture.attention else " add --attention,"
        yield (
            f"{count} of {len(samples)} sample replies are the same: {quoted(reply, 60)}. Train "
            f"for longer,{attention} or sample with eval.py's --temperature"
        )


def _overlap(problem: Problem) -> Iterator[str]:
    splits = problem.dataset.splits
    for split, name in (("valid", "validation"), ("test", "test")):
        share = splits[split].overlap(splits["train"]) if split in splits else 0
        if share > MAX_OVERLAP:
            yield (
                f"{share:.0%} of the {name} examples occur in the training data too, so the "
                f"{name} loss is optimistic; remove the duplicates, or give other --{split}Data"
            )


def _still_falling(problem: Problem, outcome: Outcome) -> Iterator[str]:
    """Goes by any validation loss, since the training loss falls in overfitting too.

    That loss is noisy until the learning rate has decayed, so its lowest value so far counts.
    """
    best, end = outcome.progress.best, outcome.progress.step
    if outcome.stopped_by == "maxTries" or (problem.valid and best and best.step < 0.9 * end):
        return
    earlier = [line for line in outcome.curve if line["step"] <= LATE * end]
    late = outcome.curve[len(earlier) :]
    if not (late and earlier):
        return
    validated = [line["valid_loss"] for line in earlier if "valid_loss" in line]
    if validated:
        name, then, now = "validation", min(validated), outcome.progress.history[-1]["valid_loss"]
    else:
        name = "training"
        then = statistics.mean(line["train_loss"] for line in earlier[-len(late) :])
        now = statistics.mean(line["train_loss"] for line in late)
    if then - now > STILL_FALLING * max(then, 1):
        yield (
            f"the {name} loss was still falling when the run ended, from {then:.2f} to {now:.2f}; "
            f"raise --{outcome.stopped_by}, along with any end of the decay that you or a named "
            "recipe set"
        )
