"""What a user should know of the model that a run has made. Each warning has its remedy."""

import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax

from rnn7.data.files import quoted
from rnn7.models.state import Params
from rnn7.storage.run_folder import Record
from rnn7.training.problem import Problem
from rnn7.training.progress import Progress

MAX_OVERLAP = 0.05  # The share of held-out data that may also be in the training data.
OVERFIT_RISE = 0.1  # A validation loss that rises by this share after the best has overfitted.
STILL_FALLING = 0.03  # The training loss's fall over a run's last fifth, as a share and outright.
FEWEST_SAMPLES = 6


class Outcome(NamedTuple):
    """How a run went."""

    progress: Progress
    curve: list[Record]  # The lines of steps.jsonl.
    stopped_by: str
    checkpoint: Path


def review(problem: Problem, best: Params, outcome: Outcome) -> list[str]:
    data_warnings = [*problem.dataset.description.warnings, *_overlap(problem)]
    if problem.task.kind == "forecast":  # Its windows are drawn at random, so its curve is noisy.
        return data_warnings
    early_best = list(_early_best(problem, outcome))
    still_falling = list(_still_falling(problem, outcome))
    untuned = _untuned(outcome, went_badly=bool(early_best or still_falling))
    return [*early_best, *_same_replies(problem, best), *data_warnings, *still_falling, *untuned]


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
        yield (
            f"{count} of {len(samples)} sample replies are the same: {quoted(reply, 60)}. Train "
            "for longer, add --attention, or sample with eval.py's --temperature"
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
    best, end = outcome.progress.best, outcome.progress.step
    if outcome.stopped_by == "maxTries" or (problem.valid and best and best.step < 0.9 * end):
        return
    late = [line["train_loss"] for line in outcome.curve if line["step"] > 0.8 * end]
    earlier = [line["train_loss"] for line in outcome.curve if line["step"] <= 0.8 * end]
    if not (late and earlier):
        return
    then, now = statistics.mean(earlier[-len(late) :]), statistics.mean(late)
    if then - now > STILL_FALLING * max(then, 1):
        yield (
            f"the loss was still falling when the run ended, from {then:.2f} to {now:.2f} in its "
            f"last fifth; raise --{outcome.stopped_by}, and lengthen the decay to match"
        )


def _untuned(outcome: Outcome, went_badly: bool) -> Iterator[str]:
    """Advises --recipe auto, if the run has none of the flags that every recipe sets."""
    flags, best, last = outcome.progress.flags, outcome.progress.best, outcome.progress.history[-1]
    if any(float(flags.get(name, 1)) for name in ("warmupSteps", "cutoffNorm", "weightDecay")):
        return
    decays = flags["lrDecay"] in ("linear", "epoch")
    rate_is_still_high = decays and 2 * last["lr_end"] > float(flags["learningRate"])
    has_overfitted = (
        best and last["valid_loss"] and last["valid_loss"] > (1 + OVERFIT_RISE) * best.loss
    )
    if went_badly or rate_is_still_high or has_overfitted:
        yield (
            "these settings did not fit the data or the time; a new run with --recipe auto "
            "chooses the model and the schedule for them"
        )
