"""What a user should know of the model that a run has made. Each warning has its remedy."""

import statistics
from collections import Counter
from collections.abc import Iterator

from data.corpus import Corpus
from data.examples import NOT_ASKED_FOR, NOT_TO_BE_LEARNT
from data.readers.reading import ASIDES
from tasks.model import Model
from tasks.settings import EvalSettings
from training.problem import Outcome

FEWEST_SAMPLES, SAMPLE_TOKENS = 6, 60
MUCH, OVERLAP = 0.1, 0.05  # shares of the data
FALLING = 0.03  # the training loss's fall over a run's last fifth, as a share and in nats
# What is left out on purpose.
MEANT = (*ASIDES, NOT_ASKED_FOR, NOT_TO_BE_LEARNT, "rejected reply", "repeated", "blank line")


def review(model: Model, corpus: Corpus, outcome: Outcome) -> list[str]:
    return [
        *_early_best(model, corpus, outcome),
        *_one_reply(model, corpus),
        *_lost_text(model, corpus),
        *_overlap(corpus),
        *_still_falling(corpus, outcome),
    ]


def _early_best(model: Model, corpus: Corpus, outcome: Outcome) -> Iterator[str]:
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


def _one_reply(model: Model, corpus: Corpus) -> Iterator[str]:
    if not model.task.measures or len(examples := corpus.samples) < FEWEST_SAMPLES:
        return
    length = min(SAMPLE_TOKENS, model.task.length(model.config))
    decoding = model.decoding(EvalSettings(length=length))
    outputs = Counter(model.generate(each[0], decoding)[0] for each in examples)
    ((output, count),) = outputs.most_common(1)
    expected = max(Counter(each[-1] for each in examples).values())
    if 2 * count > len(examples) and count > 2 * expected:
        yield (
            f"{count} of {len(examples)} sample replies are the same: {output!r:.60}. Train for "
            "longer, add --attention, or sample with eval.py's --temperature"
        )


def _lost_text(model: Model, corpus: Corpus) -> Iterator[str]:
    counts = corpus.counts
    for split, rate in counts["unknown_rate"].items():
        if rate > MUCH:
            remedy = "raise --maxVocabSize" if split == "train" else "add data"
            yield f"{rate:.0%} of the {split} tokens are unknown; {remedy}, or use --tokenizer bpe"
            break
    if (cut := counts.get("cut_turns", 0) / counts.get("turns", 1)) > MUCH:
        most = model.config.max_length
        yield f"{cut:.0%} of the texts were cut to {most} tokens; raise --maxLength"
    lost = Counter({why: n for why, n in counts.get("skipped", {}).items() if why not in MEANT})
    if lost.total() > MUCH * (lost.total() + len(corpus.train)):
        ((why, count),) = lost.most_common(1)
        yield (
            f'{lost.total():,} records were dropped, {count:,} of them as "{why}"; mend the '
            "file, and check what is read with --dryRun --saveData"
        )


def _overlap(corpus: Corpus) -> Iterator[str]:
    for name, split, flag in (("validation", corpus.valid, "valid"), ("test", corpus.test, "test")):
        if split and (share := split.share_in(corpus.train)) > OVERLAP:
            yield (
                f"{share:.0%} of the {name} examples stand in the training data too, so the "
                f"{name} loss flatters; remove the duplicates, or give other --{flag}Data"
            )


def _still_falling(corpus: Corpus, outcome: Outcome) -> Iterator[str]:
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
