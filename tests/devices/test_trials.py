"""The choosing of a card's kernel, on the CPU, among candidates that misbehave."""

import os

import pytest

from rnn7.devices import trials
from rnn7.system.errors import Unavailable

CANDIDATES = """
import os, sys, time
if sys.argv[1] == "hanging": time.sleep(600)
if sys.argv[1] == "crashing": os.abort()
import jax
from rnn7.models import check, recurrence
from rnn7.models.kernels import KERNELS, PLAIN

def wrong(cell, layer, carry, inputs, mask, precision):  # and only in its gradient
    inputs = 2 * inputs - jax.lax.stop_gradient(inputs)
    return recurrence.unroll(cell, layer, carry, inputs, mask, precision)

def slow(*arguments):
    jax.debug.callback(lambda: time.sleep(0.05))
    return recurrence.unroll(*arguments)

KERNELS.update(wrong=PLAIN._replace(unroll=wrong), slow=PLAIN._replace(unroll=slow))
check.trial(*sys.argv[1:])
"""
# JAX ends such a traceback with a note of its own.
OUT_OF_MEMORY = """
import jax
@jax.jit
def allocate(x):
    raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
print(1) if sys.argv[1] == "jax" else allocate(1)
"""
LAYER = trials.LayerShape("lstm", "float32", 3, 2, 4, 5)


@pytest.fixture(autouse=True)
def with_candidates(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.getcwd())
    monkeypatch.setattr(trials, "TRIAL", CANDIDATES)


def test_the_wrong_and_the_crashing_are_out_the_slow_loses_and_it_is_remembered(
    capsys, monkeypatch
):
    names = ["wrong", "crashing", "slow"]
    assert trials.choose(names, LAYER, "card", 0, False, None) == "jax"
    told = capsys.readouterr().err
    assert "wrong failed (lstm in float32" in told and "crashing failed" in told
    monkeypatch.setattr(trials, "TRIAL", "print(dict(jax=1, slow=2).get(sys.argv[1], 0.5))")
    assert trials.choose(names, LAYER, "card", 0, True, None) == "slow"
    assert trials.choose(names, LAYER, "another card", 0, False, None) == "wrong"


def test_a_hanging_candidate_does_not_take_the_run_with_it(monkeypatch):
    monkeypatch.setattr(trials, "TIMEOUT", 0.3)
    assert trials.choose(["hanging"], LAYER, "card", 0, False, None) == "jax"
    with pytest.raises(Unavailable, match="none passed"):
        trials.choose(["hanging"], LAYER, "card", 0, True, None)


def test_cudnn_is_offered_only_where_the_model_allows_it():
    assert trials.candidates(LAYER) == ["graphs", "cudnn"]
    for other in (LAYER._replace(cell="gru"), LAYER._replace(precision="bfloat16")):
        assert trials.candidates(other) == ["graphs"]


def test_a_trial_runs_on_the_runs_platform_and_a_busy_card_is_tried_again(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "other")
    program = "import os; print(1 if sys.argv[1] == 'jax' else {}[os.environ['JAX_PLATFORMS']])"
    for trial, expected in (
        ("sys.exit('RESOURCE_EXHAUSTED') if sys.argv[1] != 'jax' else print(1)", "jax"),
        (OUT_OF_MEMORY, "jax"),
        (program.format("dict(cpu=0.5)"), "fast"),
    ):
        monkeypatch.setattr(trials, "TRIAL", trial)
        assert trials.choose(["fast"], LAYER, "card", 0, False, None) == expected


def test_a_failed_trial_is_told_by_its_own_error(monkeypatch):
    monkeypatch.setattr(trials, "TRIAL", OUT_OF_MEMORY)
    told = trials.try_all(["fast"], LAYER, "card", 0)["fast"]
    assert told.endswith("RESOURCE_EXHAUSTED: Out of memory")
