"""Chooses a card's kernel by trial. Each is checked and timed on that card, and may fail."""

import os
from collections.abc import Sequence
from importlib import metadata

import jax

from rnn7.devices import isolation, kernel_cache
from rnn7.devices.settings import LayerShape
from rnn7.system import console
from rnn7.system.errors import Unavailable

TRIAL = "from rnn7.models.check import trial; trial(*sys.argv[1:])"
TIMEOUT = 120  # seconds for each kernel
WORTH_LEAVING_JAX = 0.9  # of its time: a trial is only one layer, and noisy

Results = dict[str, float | str]  # by kernel: its seconds, or why it failed


def candidates(layer: LayerShape) -> list[str]:
    """On an NVIDIA card, besides `jax`."""
    return ["graphs"] + ["cudnn"] * ((layer.cell, layer.precision) == ("lstm", "float32"))


def best(results: Results, demanded: bool, earlier: str | None) -> str:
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


def try_all(names: Sequence[str], layer: LayerShape, card: str, device: int) -> Results:
    """These and `jax`. The results are remembered for this card, shape and software."""
    names = ["jax", *names]

    def afresh() -> tuple[Results, bool]:
        console.note(f"Trying {', '.join(names)} on this GPU, once for this shape of model")
        results: Results = {}
        lasting = True
        for name in names:
            try:
                results[name] = _seconds(name, layer, device)
            except isolation.Failed as error:
                results[name] = str(error)
                lasting &= error.lasting and name != "jax"  # or the card was busy
        return results, lasting

    settings = [os.environ.get(each) for each in ("XLA_FLAGS", "JAX_DEFAULT_MATMUL_PRECISION")]
    code = [each.read_bytes() for each in sorted((isolation.ROOT / "models").glob("*.py"))]
    key = kernel_cache.key(names, layer, card, settings, code, metadata.version("jaxlib"))
    return kernel_cache.remembered(f"trial-{key}", afresh, len(names) * TIMEOUT)


def _seconds(name: str, layer: LayerShape, device: int) -> float:
    command = isolation.python(TRIAL, name, str(device), *map(str, layer))
    platforms = jax.config.values["jax_platforms"] or ""  # --gpu overrides the user's variable
    environment = {"JAX_PLATFORMS": platforms, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    output = isolation.run(command, TIMEOUT, environment)
    try:
        return float(output.strip().rpartition("\n")[2])
    except ValueError as error:
        raise isolation.Failed(str(error)) from None
