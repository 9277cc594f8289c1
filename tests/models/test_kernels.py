"""Each kernel against the reference implementation in plain JAX."""

import ctypes
import shutil

import jax
import numpy as np
import pytest
from jax.experimental import rnn
from jaxlib import gpu_rnn

from rnn7.devices import cache, host, kernels
from rnn7.models import check
from rnn7.models.check import Sizes
from rnn7.models.kernels import KERNELS
from rnn7.models.native import operations
from rnn7.training import fused_update
from rnn7.training.memory import _activation_bytes
from rnn7.training.problem import Problem
from rnn7.training.settings import Optimization
from tests.running import DIALOG, assert_same_run, read, settings, summary, train

needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")


@needs_compiler
@pytest.mark.parametrize("seed", range(6))
def test_native_outputs_and_gradients_match_the_reference_at_odd_shapes(seed):
    assert kernels.choose("native") == "native"
    random = np.random.default_rng(seed)
    sizes = Sizes(*random.integers([1, 2, 1, 1, 2], [12, 30, 70, 150, 700]).tolist())
    cell, precision = ["lstm", "gru", "rnn"][seed % 3], ["float32", "bfloat16"][seed % 2]
    errors = check.differences("native", cell, precision, sizes, seed)
    assert len(errors) > 10 and max(errors.values()) < check.TOLERANCES[precision], sizes


@needs_compiler
def test_a_layer_too_large_for_one_block_of_its_matmuls_matches_the_reference():
    assert kernels.choose("native") == "native"
    errors = check.differences("native", "gru", "float32", Sizes(29, 41, 600, 20, 9))
    assert max(errors.values()) < check.TOLERANCES["float32"]


@needs_compiler
def test_a_layer_gives_the_same_bits_whether_or_not_its_units_are_split_among_threads():
    assert kernels.choose("native") == "native"
    (library,) = cache.kernel_folder().glob(f"{kernels.build_key('float32')}-*.so")
    cores = ctypes.c_long.in_dll(ctypes.CDLL(library), "rnn7_cores")
    results = []
    for count in (1, host.cores()):
        cores.value = count
        results.append(check.differences("native", "lstm", "float32", Sizes(6, 9, 21, 210, 300)))
    assert results[0] == results[1] and max(results[0].values()) < check.TOLERANCES["float32"]


def test_cudnn_is_given_what_its_reference_understands(monkeypatch):
    def lstm(x, h, c, weights, lengths, *shape):
        x = x / (lengths > 0)[:, None, None]  # cuDNN fails on a length of 0
        parts = rnn.unpack_lstm_weights(weights, *shape[:3], shape[4])
        return rnn.lstm_ref(x, h, c, *parts, lengths, *shape)

    monkeypatch.setattr(rnn, "lstm", lstm)
    errors = check.differences("cudnn", "lstm", "float32", Sizes(4, 7, 3, 5, 11))
    assert all(error < 1e-4 for error in errors.values())


def test_the_memory_estimate_counts_a_float_for_each_byte_that_cudnn_asks_for(monkeypatch):
    name = "compute_rnn_workspace_reserve_space_sizes"
    flags = f"{DIALOG} --numLayers 2"
    monkeypatch.setattr(gpu_rnn, name, lambda *_: (1000, 300), raising=False)
    with_jax, with_cudnn = (
        _activation_bytes(Problem.of(settings(flags).task, read(flags), 1, "float32", kernel))
        for kernel in ("jax", "cudnn")
    )
    assert with_cudnn - with_jax == 4 * (1000 + 2 * 300)


@needs_compiler
def test_a_checkpoint_moves_between_kernels_and_a_resume_keeps_its_own():
    train(f"{DIALOG} --runDir whole --maxEpoch 3")
    train(f"{DIALOG} --runDir run --maxEpoch 1 --kernel jax")
    train("--runDir run --resume --maxEpoch 2")
    assert (summary("whole")["kernel"], summary("run")["kernel"]) == ("native", "jax")
    train("--runDir run --resume --maxEpoch 3 --kernel native")
    assert summary("run")["kernel"] == "native"
    assert_same_run("whole", "run", within=1e-4)


@needs_compiler
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_native_softmax_holds_where_logits_are_large_and_uneven(precision):
    assert kernels.choose("native") == "native"
    assert max(check.softmax_differences(precision).values()) < check.TOLERANCES[precision]
    bias = np.full(3000, -500, "f")
    bias[[7, 1300]] = 300, 301
    output, features = {"weight": np.zeros((2, 3000), "f"), "bias": bias}, np.ones((2, 2), "f")
    losses = operations.token_cross_entropy(output, features, np.array([7, 0]), precision)
    np.testing.assert_allclose(losses, np.log1p(np.exp(-1)) + np.array([1, 801]), 1e-4)


@needs_compiler
def test_the_native_head_matches_the_reference_on_many_rows_and_long_prompts():
    assert kernels.choose("native") == "native"
    errors = check.head_differences("float32", Sizes(300, 5, 0, 35, 2100))
    assert len(errors) == 5 and max(errors.values()) < check.TOLERANCES["float32"]


@needs_compiler
@pytest.mark.parametrize("target, margin", [(0, -20.0), (0, 300.0), (3, -20.0), (3, 300.0)])
def test_the_native_sampled_softmax_keeps_the_digits_of_a_tiny_or_a_huge_loss(target, margin):
    assert kernels.choose("native") == "native"
    bias = np.full(4, margin, "f")
    bias[target] = 0
    others = 5 if target == 0 else 7  # The counts, without that of a sample which is the target.
    loss, gradient = sampled_loss_and_gradient(bias, np.array([target, -1]))
    expected = np.logaddexp(0, margin + np.log(others))
    assert loss == pytest.approx(expected, rel=1e-4, abs=0)
    assert gradient[target] == pytest.approx(np.expm1(-expected), rel=1e-4, abs=0)
    assert abs(gradient.sum()) < 1e-4 * abs(gradient[target])


@jax.jit
@jax.value_and_grad
def sampled_loss_and_gradient(bias, targets):
    output = {"weight": jax.numpy.zeros((2, 4)), "bias": bias}
    candidates = np.array([0, 1]), np.array([2, 5])
    features = np.ones((2, 2), "f")
    return KERNELS["native"].sampled_cross_entropy(output, features, targets, candidates, "float32")


@needs_compiler
@pytest.mark.parametrize(
    "rule",
    [
        Optimization("adam", 0.5, 0.0, 0.0, 0.0),
        Optimization("adam", 0.0, 0.3, 5.0, 0.2),
        Optimization("sgd", 0.8, 0.0, 20.0, 0.1),
        Optimization("rmsprop", 0.0, 1.0, 0.0, 0.1),
    ],
)
def test_the_fused_update_is_optaxs(rule):
    assert kernels.choose("native") == "native"
    assert fused_update.difference(rule) < 1e-5
