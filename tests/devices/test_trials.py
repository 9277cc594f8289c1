"""The choice of a GPU's kernel, tested on the CPU with candidates that misbehave."""

import os

import pytest

from rnn7.devices import tuning
from rnn7.devices.settings import LayerShape
from rnn7.system.errors import Unavailable

CANDIDATES = """
import os, sys, time
if sys.argv[1] == "hanging": time.sleep(600)
if sys.argv[1] == "crashing": os.abort()
import jax
from rnn7.models import check, recurrence
from rnn7.models.kernels import KERNELS, PLAIN

def wrong(cell, layer, carry, inputs, mask, precision):  # Only the gradient is wrong.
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
LAYER = LayerShape("lstm", "float32", 3, 2, 4, 5)


def choose(candidates, gpu="GPU", native_only=False):
    results = tuning.run_trials(candidates, LAYER, gpu, device=0)
    return tuning.best_kernel(results, native_only, previous=None)


@pytest.fixture(autouse=True)
def with_candidates(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.getcwd())
    monkeypatch.setattr(tuning, "TRIAL_PROGRAM", CANDIDATES)


def test_the_wrong_and_the_crashing_are_out_the_slow_loses_and_it_is_remembered(
    capsys, monkeypatch
):
    names = ["wrong", "crashing", "slow"]
    assert choose(names) == "jax"
    report = capsys.readouterr().err
    assert "wrong failed (lstm in float32" in report and "crashing failed" in report
    monkeypatch.setattr(tuning, "TRIAL_PROGRAM", "print(dict(jax=1, slow=2).get(sys.argv[1], 0.5))")
    assert choose(names, native_only=True) == "slow"
    assert choose(names, gpu="another GPU") == "wrong"


def test_a_hanging_candidate_does_not_take_the_run_with_it(monkeypatch):
    monkeypatch.setattr(tuning, "TRIAL_TIMEOUT", 0.3)
    assert choose(["hanging"]) == "jax"
    with pytest.raises(Unavailable, match="none passed"):
        choose(["hanging"], native_only=True)


def test_cudnn_is_offered_only_where_the_model_allows_it():
    assert tuning.candidate_kernels(LAYER) == ["graphs", "cudnn"]
    for other in (LAYER._replace(cell="gru"), LAYER._replace(precision="bfloat16")):
        assert tuning.candidate_kernels(other) == ["graphs"]


def test_a_trial_runs_on_the_runs_platform_and_a_busy_gpu_is_tried_again(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "other")
    program = "import os; print(1 if sys.argv[1] == 'jax' else {}[os.environ['JAX_PLATFORMS']])"
    for trial, expected in (
        ("sys.exit('RESOURCE_EXHAUSTED') if sys.argv[1] != 'jax' else print(1)", "jax"),
        (OUT_OF_MEMORY, "jax"),
        (program.format("dict(cpu=0.5)"), "fast"),
    ):
        monkeypatch.setattr(tuning, "TRIAL_PROGRAM", trial)
        assert choose(["fast"]) == expected


def test_a_failed_trial_is_reported_with_its_own_error(monkeypatch):
    monkeypatch.setattr(tuning, "TRIAL_PROGRAM", OUT_OF_MEMORY)
    report = tuning.run_trials(["fast"], LAYER, "GPU", 0)["fast"]
    assert report.endswith("RESOURCE_EXHAUSTED: Out of memory")
