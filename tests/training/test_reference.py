"""Whole runs against the reference trainer, loss by loss and weight by weight."""

import itertools
import random
import shlex
from collections import Counter
from pathlib import Path

import jax
import numpy as np
import pytest

from rnn7.data import streams
from rnn7.flags.sources import completed
from rnn7.flags.train_options import SCRIPT
from rnn7.models import recurrence
from rnn7.storage.trees import named
from rnn7.training import engine
from rnn7.training.progress import Progress
from tests.reference import trainer
from tests.running import arrays, metrics, read, summary, train

# Validation is mostly the unknown `z`, so that it soon grows worse and `best` is not `last`.
PAIRS = {
    "train": "a b c|d e,b|c c a,e a|b,f|a d,c d|e f b,a|g,g b e|a",
    "valid": "a b|z z,c|g z z,g f z|z",
    "test": "b a|d,e|f z c",
}
TEXT = {"train": "abcabdeabcfabdgabcabeabdfcabg", "valid": "gzezczzgfzz", "test": "bagedcfzab"}
LINES = {"train": "abc,b,gfe,dd,cabde,fa,e", "valid": "az,gzb", "test": "bad,c"}
LABELLED = {
    "train": "a b c|x,b|y,e a|x,f|z,c d|y,a|x,g b e d|z",
    "valid": "a b|x,c|x,g f q|z,d|z",
    "test": "b a|y,e|x,f|x",
}
CLASSIFY = "--task classify --recipe none --columns 1,2 --selectBy loss"
CORPORA = {"dialog": PAIRS, "lm": TEXT, "lines": LINES, "classify": LABELLED}

OPTIONS = [
    ["--task dialog", "--task dialog --attention", "--task lm --seqLength 4"],
    ["--cell lstm", "--cell gru", "--cell rnn"],
    ["--numLayers 1", "--numLayers 2"],
    ["--embeddingSize 4", "--embeddingSize 5 --tieEmbeddings", "--embeddingSize 4 --tieEmbeddings"],
    ["", "--dropout 0.25 --dropConnect 0.375"],
    ["", "--softmaxSamples 4"],
    ["", "--uniform 0.5"],
    ["--precision float32", "--precision bfloat16"],
    ["--optimizer adam", "--optimizer sgd", "--optimizer rmsprop", "--optimizer muon"],
    ["", "--momentum 0.5"],
    ["", "--gradientClipping 0.05", "--cutoffNorm 0.1"],
    ["", "--weightDecay 0.5"],
    ["", "--denseEmbeddings", "--placeOn embedding=cpu"],
    ["--saturateEpoch 1", "--lrDecay epoch", "--lrDecay schedule --schedule 1:0.002"],
    ["", "--warmupSteps 4"],
    ["", "--cpuDevices 2"],
    ["", "--kernel jax"],
    ["", "--labelSmoothing 0.2"],
]


def is_refused(options):
    line = " ".join(options)
    if "rmsprop" in line and "--momentum" in line:
        return True
    return "--tie" in line and ("--placeOn" in line or ("task lm" in line and "--dense" in line))


def lines_with_every_pair(seed, count=15):
    """Changes command lines at random until every two compatible options occur together."""
    chance = random.Random(seed)

    def pairs_in(row):
        return set() if is_refused(row) else set(itertools.combinations(enumerate(row), 2))

    every = [(place, option) for place, options in enumerate(OPTIONS) for option in options]
    wanted = [
        (first, second)
        for first, second in itertools.combinations(every, 2)
        if first[0] != second[0] and not is_refused([first[1], second[1]])
    ]
    rows = [[options[0] for options in OPTIONS] for _ in range(count)]
    met = Counter(pair for row in rows for pair in pairs_in(row))
    while missing := [pair for pair in wanted if not met[pair]]:
        row, pair = chance.choice(rows), chance.choice(missing)
        changed = [dict(pair).get(place, option) for place, option in enumerate(row)]
        lost, gained = pairs_in(row) - pairs_in(changed), pairs_in(changed) - pairs_in(row)
        harm = sum(met[pair] == 1 for pair in lost) - sum(not met[pair] for pair in gained)
        if not is_refused(changed) and harm <= chance.expovariate(3):
            row[:] = changed
            met.update(gained)
            met.subtract(lost)
    return [" ".join(filter(None, row)) for row in rows]


def reference_run(line):
    values, dataset = SCRIPT.values(completed(SCRIPT.read(shlex.split(line))[1])), read(line)
    if values["task"] == "classify":
        vocabulary = dataset.preprocessor.inputs.lexicon.vocabulary
    else:
        vocabulary = dataset.preprocessor.vocabulary
    encode, size = vocabulary.encode, values["batchSize"]
    if values["task"] == "lm":
        ids = {name: encode(text + "\n") for name, text in TEXT.items()}
        valid, test = (trainer.windows(ids[name], 1, 99)[0] for name in ("valid", "test"))

        def batches_of(epoch):
            return trainer.windows(ids["train"], size, values["seqLength"])
    else:

        def example(prompt, reply=None):
            if values["task"] == "classify":
                return trainer.Example(encode(prompt), [], ["xyz".index(reply)])
            return (
                trainer.pair(encode(prompt), encode(reply))
                if reply
                else trainer.pair([], encode(prompt))
            )

        texts = CORPORA[values["task"]]
        valid, test = (
            [example(*text.split("|")) for text in texts[name].split(",")]
            for name in ("valid", "test")
        )

        def batches_of(epoch):
            batches = dataset.train.for_training(size, 1).epoch((values["seed"], epoch), 0)
            return list(map(trainer.pairs_in, batches))

    return trainer.train(values, len(vocabulary), batches_of, valid, test)


@pytest.fixture
def check(monkeypatch):
    """Trains with some flags, and holds the run to the reference."""
    monkeypatch.setattr(streams, "SCORING_TOKENS", 4)  # so that validation has several windows
    losses = []
    add = Progress.add

    def record_and_add(progress, loss, *arguments):
        losses.append(loss)
        add(progress, loss, *arguments)

    monkeypatch.setattr(Progress, "add", record_and_add)

    def check(options):
        Path("corpus").mkdir()
        for name, text in CORPORA[options.split()[1]].items():
            Path("corpus", f"{name}.txt").write_text(text.replace("|", "\t").replace(",", "\n"))
        line = f"--data corpus --hiddenSize 5 --batchSize 3 --seed 7 --runDir run {options}"
        train(line)
        expected = reference_run(line)
        rounded = "bfloat16" in options
        within = 3e-3 if rounded else 1e-4
        assert losses == pytest.approx(expected.losses, within)
        for actual, wanted in zip(metrics("run"), expected.metrics, strict=True):
            assert {name: actual[name] for name in wanted} == pytest.approx(wanted, within)
        assert summary("run")["test_loss"] == pytest.approx(expected.test_loss, within)
        for file in ("best", "last"):
            actual, wanted = arrays("run", file), named({"params": getattr(expected, file)})
            assert {name for name in actual if name.startswith("params/")} == wanted.keys()
            # Adaptive optimizers blow the rounding of a near-zero gradient up to a whole step.
            summarise = np.mean if rounded else np.max
            for name in wanted:
                assert summarise(abs(actual[name] - wanted[name])) < within, (file, name)
        return expected

    return check


@pytest.mark.parametrize(
    "task", ["--task dialog --attention", "--task lm --seqLength 4 --softmaxSamples 4"]
)
def test_the_gpu_branches_follow_the_reference_past_the_best_epoch(check, monkeypatch, task):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    monkeypatch.setattr(engine, "is_gpu", lambda device: True)
    monkeypatch.setattr(engine, "MAX_STEPS_PER_DISPATCH", 2)
    monkeypatch.setattr(recurrence, "GPU_UNROLL", 2)
    regularised = "--kernel jax --numLayers 2 --embeddingSize 5 --dropout 0.25 --weightDecay 0.1"
    expected = check(f"{task} {regularised} --learningRate 0.1 --maxEpoch 4 --saturateEpoch 5")
    assert summary("run")["best_epoch"] == expected.best_epoch < 4


@pytest.mark.parametrize("options", lines_with_every_pair(seed=0))
def test_every_pair_of_options_trains_as_the_reference_does(check, options):
    # These learning rates give each optimizer steps of about the same size.
    lr = 0.3 if "sgd" in options else 0.003 if "rmsprop" in options else 0.01
    check(f"{options} --learningRate {lr} --maxEpoch 2")


@pytest.mark.parametrize(
    "options",
    [
        "--task dialog --attention --bidirectional --hiddenSize 6 --numLayers 2 --cpuDevices 2",
        "--task lines --tieEmbeddings --cpuDevices 2",
        f"{CLASSIFY} --cell gru",
        f"{CLASSIFY} --bidirectional --hiddenSize 6 --kernel jax",
    ],
)
def test_the_other_tasks_and_both_directions_train_as_the_reference_does(check, options):
    regularization = "--embeddingSize 4 --dropout 0.25 --dropConnect 0.5 --labelSmoothing 0.1"
    check(f"{options} {regularization} --learningRate 0.02 --maxEpoch 2")
