"""Chooses a card's kernel by trial. Each is checked and timed on that card, and may fail."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib import metadata
from typing import NamedTuple

import jax
import platformdirs

import console
import locks
from devices import isolation
from errors import Unavailable
from version import VERSION

TRIAL = "from models.check import trial; trial(*sys.argv[1:])"
TIMEOUT = 120  # seconds for each kernel
WORTH_LEAVING_JAX = 0.9  # of its time: a trial is only one layer, and noisy

Results = dict[str, float | str]  # by kernel: its seconds, or why it failed


class LayerShape(NamedTuple):
    """What a run's time loop is like."""

    cell: str
    precision: str
    steps: int
    columns: int
    inputs: int
    units: int


def candidates(layer: LayerShape) -> list[str]:
    """On an NVIDIA card, besides `jax`."""
    return ["graphs"] + ["cudnn"] * ((layer.cell, layer.precision) == ("lstm", "float32"))


def choose(
    names: Sequence[str],
    layer: LayerShape,
    card: str,
    device: int,
    demanded: bool,
    earlier: str | None,
) -> str:
    """`card` describes the device, which is JAX's number `device`. `earlier` is a resumed run's."""
    results = _results(["jax", *names], layer, card, device)
    times = {name: each for name, each in results.items() if isinstance(each, float)}
    told = "; ".join(
        f"{name} {times[name] * 1e3:.2f} ms" if name in times else f"{name} failed ({each})"
        for name, each in results.items()
    )
    console.note(f"A layer's forward and backward pass: {told}")
    if "jax" in times:
        times["jax"] *= WORTH_LEAVING_JAX
    if demanded:
        times.pop("jax", None)
        if not times:
            raise Unavailable(
                "--kernel native: none passed its check on this GPU; use --kernel jax"
            )
    return earlier if earlier in times else min(times, key=times.__getitem__, default="jax")


def _results(names: Sequence[str], layer: LayerShape, card: str, device: int) -> Results:
    """Remembered for this card, shape and software."""
    settings = [os.environ.get(each) for each in ("XLA_FLAGS", "JAX_DEFAULT_MATMUL_PRECISION")]
    facts = names, layer, card, settings, VERSION, metadata.version("jaxlib")
    folder = platformdirs.user_cache_path("rnn7") / "kernels"
    path = folder / f"trial-{hashlib.sha256(repr(facts).encode()).hexdigest()[:20]}.json"
    with ExitStack() as stack:
        with suppress(OSError):  # in a sweep the first run tries, and the others wait for it
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(locks.holding(path.with_suffix(".lock"), len(names) * TIMEOUT))
        with suppress(OSError, ValueError, KeyError, TypeError):
            remembered = json.loads(path.read_bytes())
            return {name: remembered[name] for name in names}
        console.note(f"Trying {', '.join(names)} on this GPU, once for this shape of model")
        results = {name: _try(name, layer, device) for name in names}
        # If even plain JAX failed, or memory ran out, the card was busy: the next run tries again.
        if isinstance(results["jax"], float) and "RESOURCE_EXHAUSTED" not in str(results):
            with suppress(OSError):
                path.write_text(json.dumps(results))
    return results


def _try(name: str, layer: LayerShape, device: int) -> float | str:
    command = isolation.python(TRIAL, name, str(device), *map(str, layer))
    platforms = jax.config.values["jax_platforms"] or ""  # --gpu overrides the user's variable
    environment = {"JAX_PLATFORMS": platforms, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    try:
        output = isolation.run(command, TIMEOUT, environment)
        return float(output.strip().rpartition("\n")[2])
    except (isolation.Failed, ValueError) as error:
        return str(error)
