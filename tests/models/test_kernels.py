"""Each kernel against the plain one, and the cache of the native ones' builds."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from jax.experimental import rnn

from devices import host, kernels
from errors import Unavailable
from models import check
from tests.running import DIALOG, assert_same_run, summary, train

needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")


@needs_compiler
@pytest.mark.parametrize("seed", range(6))
def test_native_outputs_and_gradients_are_the_plain_ones_at_odd_shapes(seed):
    assert kernels.choose("native") == "native"
    random = np.random.default_rng(seed)
    sizes = tuple(random.integers([1, 2, 1, 1, 2], [12, 30, 70, 150, 700]).tolist())
    cell, precision = ["lstm", "gru", "rnn"][seed % 3], ["float32", "bfloat16"][seed % 2]
    errors = check.differences("native", cell, precision, sizes, seed)
    assert len(errors) > 10 and max(errors.values()) < check.TOLERANCES[precision], sizes


@needs_compiler
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_a_layer_too_large_for_one_block_of_its_products_is_the_plain_one(cell):
    assert kernels.choose("native") == "native"
    errors = check.differences("native", cell, "float32", (29, 41, 600, 20, 9))
    assert max(errors.values()) < check.TOLERANCES["float32"]


def test_cudnn_is_given_what_its_reference_understands(monkeypatch):
    def lstm(x, h, c, weights, lengths, *shape):
        x = x / (lengths > 0)[:, None, None]  # cuDNN fails on a length of 0
        parts = rnn.unpack_lstm_weights(weights, *shape[:3], shape[4])
        return rnn.lstm_ref(x, h, c, *parts, lengths, *shape)

    monkeypatch.setattr(rnn, "lstm", lstm)
    errors = check.differences("cudnn", "lstm", "float32", (4, 7, 3, 5, 11))
    assert all(each < 1e-4 for each in errors.values())


@needs_compiler
def test_a_checkpoint_moves_between_kernels_and_a_resume_keeps_its_own():
    train(f"{DIALOG} --runDir whole --maxEpoch 3")
    train(f"{DIALOG} --runDir run --maxEpoch 1 --kernel jax")
    train("--runDir run --resume --maxEpoch 2")
    assert (summary("whole")["kernel"], summary("run")["kernel"]) == ("native", "jax")
    train("--runDir run --resume --maxEpoch 3 --kernel native")
    assert summary("run")["kernel"] == "native"
    assert_same_run("whole", "run", within=1e-4)


@pytest.fixture
def cold(monkeypatch):
    """As in a new process, with an empty cache. Gives the libraries that it loads."""
    loaded = []
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    monkeypatch.setattr(kernels, "_load", kernels._load.__wrapped__)
    monkeypatch.setattr(kernels, "register", lambda library: loaded.append(library.read_text()))
    return loaded


@pytest.mark.parametrize(
    ("compiler", "reason"), [("absent", "need a C.. compiler"), ("true", "failed their check")]
)
def test_with_no_sound_build_auto_says_so_once_and_native_fails(
    cold, monkeypatch, capsys, compiler, reason
):
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setattr(kernels, "CHECK", "sys.exit('wrong')")
    assert kernels.choose("auto") == kernels.choose("auto") == "jax"
    assert capsys.readouterr().err.count("Using --kernel jax") == 1
    with pytest.raises(Unavailable, match=reason):
        kernels.choose("native")
    assert not cold and not list(Path("cache").rglob("*.so"))


def test_the_cache_builds_once_for_each_cpu_and_outlives_damage_and_being_closed(cold, monkeypatch):
    builds = []

    def compile_to(library):
        builds.append(library)
        library.write_text(f"build {len(builds)}")

    monkeypatch.setenv("CXX", "true")
    monkeypatch.setattr(kernels, "compile_to", compile_to)
    monkeypatch.setattr(kernels, "check", lambda library: None)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(kernels.choose, ["auto"] * 4)) == {"native"}
    next(Path("cache").rglob("*.so")).write_text("torn")
    kernels.choose("native")
    monkeypatch.setattr(host, "instruction_sets", lambda: {"another"})
    kernels.choose("native")
    Path("closed").touch()  # in the place of a folder, for root can write to any
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("closed"))
    kernels.choose("native")
    assert cold == [f"build {number}" for number in (1, 1, 1, 1, 2, 3, 4)]
