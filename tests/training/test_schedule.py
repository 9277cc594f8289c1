import json

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnn7.training.schedule import make_schedule
from rnn7.training.settings import LearningRate
from tests import running


def rates(flags, steps_per_epoch, epochs):
    schedule = make_schedule(running.settings(flags).training.rate, steps_per_epoch)
    return np.asarray(schedule(np.arange(epochs * steps_per_epoch))).reshape(epochs, -1)


@pytest.mark.parametrize("case", ["defaults", "short"])
def test_each_epoch_starts_at_the_learning_rate_that_torch7_printed(case):
    torch7 = json.loads((running.FIXTURES / "torch7" / "lr.json").read_text())[case]
    flags = " ".join(f"--{name} {value}" for name, value in torch7["flags"].items())
    held, decaying = (
        rates(f"{flags} --lrDecay {decay}", 7, len(torch7["lr"])) for decay in ("epoch", "linear")
    )
    np.testing.assert_allclose(held.T, [torch7["lr"]] * 7, 2e-6)
    np.testing.assert_allclose(decaying[:, 0], torch7["lr"], 2e-6)


@settings(max_examples=15)
@given(st.floats(1e-3, 20), st.floats(0, 1e-3), st.integers(1, 5), st.integers(2, 40))
def test_the_linear_decay_never_rises_and_reaches_its_minimum_as_the_epoch_ends(
    rate, min_lr, epochs, steps
):
    values = np.asarray(
        make_schedule(LearningRate(rate, min_lr, epochs, "linear", (), 0, None), steps)(
            np.arange(250)
        )
    )
    assert (np.diff(values) <= 0).all() and values[0] == pytest.approx(rate, 1e-6)
    np.testing.assert_allclose(values[epochs * steps - 1 :], min_lr, 1e-6, 1e-30)


def test_the_compiled_learning_rate_is_exactly_the_minimum_as_epoch_20_ends():
    schedule = make_schedule(running.settings("--learningRate 0.004").training.rate, 118)
    assert jax.jit(schedule)(20 * 118 - 1) == np.float32(0.00001)


def test_a_schedule_entry_applies_once_its_epoch_has_ended():
    values = rates("--learningRate 1 --lrDecay schedule --schedule '{[3]=0.25, [1]=0.5}'", 2, 4)
    assert values.tolist() == [[1, 1], [0.5, 0.5], [0.5, 0.5], [0.25, 0.25]]


def test_warm_up_rises_in_equal_steps():
    assert rates("--learningRate 1 --lrDecay none --warmupSteps 4", 5, 1).tolist() == [
        [0.25, 0.5, 0.75, 1, 1]
    ]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--saturateStep 4", [1, 0.8, 0.6, 0.4, 0.4, 0.4]),
        ("--saturateEpoch 1", [1, 0.7, 0.4, 0.4, 0.4, 0.4]),
        ("--saturateEpoch 2 --lrDecay epoch", [1, 1, 1, 0.7, 0.7, 0.7]),
        ("--saturateStep 4 --warmupSteps 2", [0.5, 0.8, 0.6, 0.4, 0.4, 0.4]),
    ],
)
def test_every_decay_runs_from_the_learning_rate_to_a_minimum_above_zero(flags, expected):
    np.testing.assert_allclose(
        rates(f"--learningRate 1 --minLR 0.4 {flags}", 3, 2).ravel(), expected, 1e-6
    )
