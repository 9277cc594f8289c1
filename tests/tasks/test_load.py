"""A long example or a great many classes cost no more than their share, and Ctrl-C is heard."""

import signal
from types import SimpleNamespace

import numpy as np
import pytest

from rnn7.data.sequences import Sequences
from rnn7.data.supervised import EncodedSeries, EncodedTargets, Examples
from rnn7.system.errors import Interrupted
from rnn7.system.signals import catching_signals
from rnn7.tasks import baselines
from rnn7.tasks.targets import Classes, LabelSets


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("long", [[], [300] * 40, [600, 900, 1000, 5000, 50_000]])
def test_every_series_comes_once_and_whole_with_little_padding_in_few_shapes(long, shards):
    lengths = np.array([*long, *[20] * 1000])
    steps = Sequences.end_to_end(np.arange(lengths.sum(), dtype=np.int32), lengths)
    numbers = Sequences.of([[number] for number in range(len(lengths))])
    examples = Examples(EncodedSeries(steps, np.ones((lengths.sum(), 1))), EncodedTargets(numbers))
    batches = examples.for_training(16, shards)
    epoch = list(batches.epoch((1, 1), 0))

    members = np.concatenate([batch["targets"][0] for batch in epoch])
    read_steps = np.concatenate([batch["steps"].sum(axis=0) for batch in epoch])
    assert sorted(members[members >= 0]) == list(range(len(lengths)))
    assert (read_steps == np.where(members >= 0, lengths[members], 0)).all()
    sizes = [batch["steps"].size for batch in epoch]
    assert sum(sizes) < 1.5 * shards * lengths.sum()
    assert max(sizes) <= shards * batches.steps * batches.batch_size
    num_shapes = len({batch["steps"].shape for batch in epoch})
    assert num_shapes <= 6 and batches.uniform == (num_shapes == 1) and len(batches) == len(epoch)
    resumed = batches.epoch((1, 1), 7)
    assert [b["targets"].tolist() for b in resumed] == [b["targets"].tolist() for b in epoch[7:]]


@pytest.mark.parametrize("has_sets", [False, True])
def test_with_many_classes_the_baseline_is_the_nearest_centroid(has_sets, monkeypatch):
    monkeypatch.setattr(baselines, "MAX_SVM_LABELS", 2)
    monkeypatch.setattr(baselines, "MAX_SIMILARITIES", 8)
    train = [("red rose", "a"), ("red wine", "a"), ("blue sky", "b"), ("green tea", "c")]
    test = [("green", "c"), ("wine", "a"), ("sky", "b"), ("rose", "b")]
    examples, targets = {"train": train, "test": test}, Classes("abc")
    if has_sets:
        targets = LabelSets("abcABC")
        for split in examples.values():
            split[:] = [(text, (label, label.upper())) for text, label in split]
    dataset = SimpleNamespace(examples=examples, preprocessor=SimpleNamespace(targets=targets))
    evaluation = baselines.linear_model(dataset, "test")["TF-IDF with the nearest centroid"]
    assert evaluation.metrics["accuracy"] == 3 / 4


@pytest.mark.parametrize("is_early", [False, True])
def test_ctrl_c_ends_the_tests_of_a_run_at_once(is_early):
    with catching_signals() as stop, pytest.raises(Interrupted, match="SIGINT; tests are left"):
        if is_early:
            signal.raise_signal(signal.SIGINT)
        with stop.at_once("tests are left"):
            if not is_early:
                signal.raise_signal(signal.SIGINT)
