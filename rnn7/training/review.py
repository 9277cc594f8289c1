"""What a user should know of the model that a run has made. Each warning has its remedy."""

import statistics
from collections.abc import Iterator

from rnn7.data.corpus import Dataset
from rnn7.inference.model import Model
from rnn7.training.problem import Outcome

OVERLAP = 0.05  # a share of the data
OVERFIT = 0.1  # the rise of the validation loss since the best model, as a share
FALLING = 0.03  # the training loss's fall over a run's last fifth, as a share and outright


def review(model: Model, corpus: Dataset, outcome: Outcome) -> list[str]:
    early, falling = (
        list(_early_best(model, corpus, outcome)),
        list(_still_falling(corpus, outcome)),
    )
    return [
        *early,
        *model.task.warnings(model.config.codec, corpus, model.sample),
        *_overlap(corpus),
        *falling,
        *_untuned(outcome, bool(early or falling)),
    ]


def _untuned(outcome: Outcome, went_badly: bool) -> Iterator[str]:
    """Of a run that has none of what every recipe has."""
    flags, history = outcome.progress.flags, outcome.progress.history
    if any(float(flags.get(name, 1)) for name in ("warmupSteps", "cutoffNorm", "weightDecay")):
        return
    decays = flags["lrDecay"] in ("linear", "epoch")
    still_high = decays and 2 * history[-1]["lr_end"] > float(flags["learningRate"])
    if went_badly or still_high or _has_overfitted(outcome):
        yield (
            "these settings did not fit the data or the time; a new run with --recipe auto "
            "chooses the model and the schedule for them"
        )


def _has_overfitted(outcome: Outcome) -> bool:
    best, newest = outcome.progress.best, outcome.progress.history[-1]["valid_loss"]
    return bool(best and newest and newest > (1 + OVERFIT) * best.loss)


def _early_best(model: Model, corpus: Dataset, outcome: Outcome) -> Iterator[str]:
    best, history = outcome.progress.best, outcome.progress.history
    if not (best and corpus.valid) or 3 * best.step > 2 * outcome.progress.step:
        return
    then = next((each for each in history if each["epoch"] == best.epoch), history[-1])[
        "train_loss"
    ]
    now = min(each["train_loss"] for each in history[-2:])  # the last may be a few updates
    if now < min(0.6 * then, then - 0.2):
        recipe = model.task.memorising_recipe
        yield (
            f"`best` is an early model, of epoch {best.epoch}, and the training loss went on from "
            f"{then:.2f} to {now:.2f}. To have the data memorised, use --model {outcome.last}"
            f"{f' or --recipe {recipe}' if recipe else ''}; to generalise, add data or --dropout"
        )


def _overlap(corpus: Dataset) -> Iterator[str]:
    for name, split, flag in (("validation", corpus.valid, "valid"), ("test", corpus.test, "test")):
        if split and (share := split.share_in(corpus.train)) > OVERLAP:
            yield (
                f"{share:.0%} of the {name} examples stand in the training data too, so the "
                f"{name} loss flatters; remove the duplicates, or give other --{flag}Data"
            )


def _still_falling(corpus: Dataset, outcome: Outcome) -> Iterator[str]:
    best, end = outcome.progress.best, outcome.progress.step
    if outcome.stopped_by == "maxTries" or (corpus.valid and best and best.step < 0.9 * end):
        return
    late = [each["train_loss"] for each in outcome.curve if each["step"] > 0.8 * end]
    before = [each["train_loss"] for each in outcome.curve if each["step"] <= 0.8 * end]
    if not (late and before):
        return
    then, now = statistics.mean(before[-len(late) :]), statistics.mean(late)
    if then - now > FALLING * max(then, 1):
        yield (
            f"the loss was still falling when the run ended, from {then:.2f} to {now:.2f} in its "
            f"last fifth; raise --{outcome.stopped_by}, and stretch the rate's decay to match"
        )
