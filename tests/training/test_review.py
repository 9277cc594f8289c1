"""The warnings that end a run, where they depend on a noisy curve."""

from types import SimpleNamespace

import numpy as np
import pytest

from rnn7.models import weights
from rnn7.training import review
from rnn7.training.problem import Problem
from rnn7.training.progress import Progress
from tests.running import FIXTURES, read, settings


@pytest.mark.parametrize(
    ("losses", "is_falling"),
    [([0.3, 0.2, 0.09, 0.13, 0.08], False), ([0.3, 0.2, 0.15, 0.13, 0.08], True)],
)
def test_a_spike_in_the_validation_loss_does_not_make_it_seem_to_be_falling(losses, is_falling):
    curve = [{"step": step, "valid_loss": loss} for step, loss in enumerate(losses, 1)]
    outcome = review.Outcome(Progress(step=5, history=curve), curve, "maxEpoch", None)
    assert bool(list(review._still_falling(SimpleNamespace(valid=True), outcome))) == is_falling


def test_a_forecaster_that_is_worse_than_an_untrained_one_is_told_only_that_it_diverged():
    line = f"--task forecast --data {FIXTURES}/format3/forecast/data.csv --hiddenSize 4"
    problem = Problem.of(settings(line).task, read(line), 1, "float32", "jax")
    params = weights.initialize(problem.network.weights(), seed=5)
    assert review.review(problem, params, None, ["no better"]) == ["no better"]
    params["output"]["bias"] += np.float32(5)
    (warning,) = review.review(problem, params, None, ["no better"])
    assert warning.startswith("training diverged") and warning.endswith("lower --learningRate")
