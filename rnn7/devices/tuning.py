"""Autotuning: chooses a GPU's kernel and a CPU's precision by timing them on this machine.

Each timing runs in a subprocess, which may crash or hang, and its result is cached.
"""

import json
import math
import os
from collections.abc import Sequence
from importlib import metadata
from typing import Any, NamedTuple

import jax

from rnn7.devices import cache, isolation, kernels
from rnn7.devices.settings import LayerShape
from rnn7.system import console
from rnn7.system.errors import Unavailable

# The GPU's kernel.

TRIAL_PROGRAM = "from rnn7.models.check import trial; trial(*sys.argv[1:])"
TRIAL_TIMEOUT = 120  # seconds for each kernel
# A trial is noisy and times only one layer, so a kernel must beat this fraction of JAX's time.
JAX_TIME_FACTOR = 0.9

TrialResults = dict[str, float | str]  # for each kernel, its seconds or why it failed


def candidate_kernels(layer: LayerShape) -> list[str]:
    """Lists the kernels, other than `jax`, that can run this layer on an NVIDIA GPU."""
    if layer.cell == "lstm" and layer.precision == "float32":
        return ["graphs", "cudnn"]
    return ["graphs"]


def run_trials(candidates: Sequence[str], layer: LayerShape, gpu: str, device: int) -> TrialResults:
    """Checks and times `jax` and the candidates on JAX's local device number `device`.

    The results are cached for the layer's shape, the software, and the description `gpu`.
    """
    names = ["jax", *candidates]

    def run() -> tuple[TrialResults, bool]:
        console.note(f"Trying {', '.join(names)} on this GPU, once for this shape of model")
        results: TrialResults = {}
        should_save = True
        for name in names:
            try:
                results[name] = _time_kernel(name, layer, device)
            except isolation.CommandFailed as error:
                results[name] = str(error)
                if error.transient or name == "jax":  # If even `jax` fails, the GPU was busy.
                    should_save = False
        return results, should_save

    settings = [os.environ.get(name) for name in ("XLA_FLAGS", "JAX_DEFAULT_MATMUL_PRECISION")]
    code = [path.read_bytes() for path in sorted((isolation.PACKAGE / "models").glob("*.py"))]
    key = cache.key(names, layer, gpu, settings, code, metadata.version("jaxlib"))
    return cache.memoize(f"trial-{key}", run, len(names) * TRIAL_TIMEOUT)


def best_kernel(results: TrialResults, native_only: bool, previous: str | None) -> str:
    """Returns the fastest kernel that passed, or a resumed run's `previous` one if that passed."""
    seconds = {}
    report = []
    for name, result in results.items():
        if isinstance(result, float):
            seconds[name] = result
            report.append(f"{name} {result * 1e3:.2f} ms")
        else:
            report.append(f"{name} failed ({result})")
    console.note(f"A layer's forward and backward pass: {'; '.join(report)}")
    if native_only:
        seconds.pop("jax", None)
        if not seconds:
            raise Unavailable(
                "--kernel native: none passed its check on this GPU; use --kernel jax"
            )
    elif "jax" in seconds:
        seconds["jax"] *= JAX_TIME_FACTOR
    if previous in seconds:
        return previous
    return min(seconds, key=lambda name: seconds[name], default="jax")


def _time_kernel(name: str, layer: LayerShape, device: int) -> float:
    command = isolation.python_command(TRIAL_PROGRAM, name, str(device), *map(str, layer))
    platforms = jax.config.values["jax_platforms"] or ""  # --gpu overrides the user's variable.
    environment = {"JAX_PLATFORMS": platforms, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    output = isolation.run(command, TRIAL_TIMEOUT, environment)
    last_line = output.strip().rpartition("\n")[2]
    try:
        return float(last_line)
    except ValueError as error:
        raise isolation.CommandFailed(str(error)) from None


# The CPU's precision.


class UpdateSize(NamedTuple):
    tokens: float
    hidden_size: int
    vocab_size: int


TIMED_SIZES = [
    UpdateSize(120, 256, 8000),  # a word model with a small batch
    UpdateSize(800, 256, 4000),  # a word model with a large batch
    UpdateSize(400, 256, 64),  # a small character model
    UpdateSize(2000, 384, 64),  # a large character model
]
# In an update smaller than these, rounding the weights costs more than bfloat16 saves.
MIN_TOKENS, MIN_HIDDEN_SIZE, MIN_MATMUL_OUTPUTS = 100, 128, 5e5
MIN_SPEEDUP = 1.05  # A smaller speed-up may be noise.
TIMING_PROGRAM = """
from rnn7.devices import kernels
from rnn7.models.check import time_precisions
time_precisions(kernels.choose(sys.argv[1]), sys.argv[2])
"""


def is_large_enough_for_bfloat16(size: UpdateSize) -> bool:
    logits_and_gates = size.tokens * (size.vocab_size + 4 * size.hidden_size)
    return (
        size.tokens >= MIN_TOKENS
        and size.hidden_size >= MIN_HIDDEN_SIZE
        and logits_and_gates >= MIN_MATMUL_OUTPUTS
    )


def bfloat16_is_faster(size: UpdateSize, kernel: str) -> bool:
    """Judges by the nearest of TIMED_SIZES, which are timed once for each build of the kernels."""

    def distance(other: UpdateSize) -> float:
        return math.dist(map(math.log, other), map(math.log, size))

    build = kernels.bfloat16_build() if kernel == "native" else "bfloat16"
    key = cache.key(kernel, kernels.build_key(build), TIMED_SIZES)
    speedups = cache.memoize(f"timing-{key}", lambda: _time_precisions(kernel), kernels.TIMEOUT)
    nearest = min(TIMED_SIZES, key=distance)
    return speedups.get(str(nearest), 0) > MIN_SPEEDUP


def _time_precisions(kernel: str) -> tuple[dict[str, Any], bool]:
    """Returns bfloat16's speed-up at each of TIMED_SIZES, and whether to cache the result."""
    console.note("Timing bfloat16 against float32, once for this CPU")
    command = isolation.python_command(TIMING_PROGRAM, kernel, json.dumps(TIMED_SIZES))
    try:
        words = isolation.run(command, kernels.TIMEOUT, {"JAX_PLATFORMS": "cpu"}).split()
        speedups = map(float, words[-len(TIMED_SIZES) :])
        return dict(zip(map(str, TIMED_SIZES), speedups, strict=True)), True
    except (isolation.CommandFailed, ValueError) as error:
        console.note(f"Using float32, because the timing failed ({error})")
        is_transient = isinstance(error, isolation.CommandFailed) and error.transient
        return {}, not is_transient
