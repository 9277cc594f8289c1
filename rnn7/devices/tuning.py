"""Whether bfloat16 makes an update of a given size faster on this CPU."""

import json
import math
from typing import Any, NamedTuple

from rnn7.devices import isolation, kernel_cache, kernels
from rnn7.system import console


class Load(NamedTuple):
    tokens: float  # in an update
    hidden_size: int
    vocab_size: int


# Small and large updates of a word model, and of a character model.
PROBES = [Load(120, 256, 8000), Load(800, 256, 4000), Load(400, 256, 64), Load(2000, 384, 64)]
WORTH_ROUNDING = 1.05  # times as fast, for a timing is noisy
TIMING = """
from rnn7.devices import kernels
from rnn7.models.check import time_precisions
time_precisions(kernels.choose(sys.argv[1]), sys.argv[2])
"""


def wants_bfloat16(load: Load) -> bool:
    """Rounding the weights at each update can pay only in large products."""
    results = load.tokens * (load.vocab_size + 4 * load.hidden_size)
    return load.tokens >= 100 and load.hidden_size >= 128 and results >= 5e5


def bfloat16_is_faster(load: Load, kernel: str) -> bool:
    """On the probe that is most like `load`. They are timed once for each build."""

    def distance(probe: Load) -> float:
        return math.dist(map(math.log, probe), map(math.log, load))

    build = kernels.bfloat16_build() if kernel == "native" else "bfloat16"
    name = f"timing-{kernel_cache.key(kernel, kernels.build_key(build), PROBES)}"
    speedups = kernel_cache.remembered(name, lambda: _timed(kernel), kernels.TIMEOUT)
    return speedups.get(str(tuple(min(PROBES, key=distance))), 0) > WORTH_ROUNDING


def _timed(kernel: str) -> tuple[dict[str, Any], bool]:
    console.note("Timing bfloat16 against float32, once for this CPU")
    command = isolation.python(TIMING, kernel, json.dumps(PROBES))
    try:
        words = isolation.run(command, kernels.TIMEOUT, {"JAX_PLATFORMS": "cpu"}).split()
        speedups = zip(PROBES, map(float, words[-len(PROBES) :]), strict=True)
        return {str(tuple(probe)): speedup for probe, speedup in speedups}, True
    except (isolation.Failed, ValueError) as error:
        console.note(f"Using float32, for the timing failed ({error})")
        return {}, getattr(error, "lasting", True)
