"""Starts JAX's back end, checks that it is the one chosen, and answers questions about it."""

import logging
import os
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import jax
import jax.extend
import numpy as np
from jax.experimental import multihost_utils

from rnn7.devices import (
    choice,
    cluster,
    compile_cache,
    host,
    inventory,
    kernels,
    placement,
    plugin,
    properties,
    trials,
    tuning,
)
from rnn7.devices.here import choose_here
from rnn7.devices.settings import LayerShape, Request
from rnn7.system import console
from rnn7.system.errors import BadInput, Unavailable
from rnn7.system.version import VERSION

LayerOf = Callable[[int, str], LayerShape]  # for so many devices, and a precision


@dataclass(frozen=True)
class Hardware:
    names: dict[jax.Device, str]  # such as "gpu:1", by the number that `--gpu` takes
    request: Request
    precision: str
    settled_kernel: str | None = None
    tried: trials.Results | None = None  # before this process opened the card
    owns_process: bool = False  # so JAX's own cache has been set up

    @property
    def devices(self) -> list[jax.Device]:
        return list(self.names)

    @property
    def on_gpu(self) -> bool:
        return self.devices[0].platform != "cpu"

    @property
    def kernel(self) -> str:
        """The one for using a model, until `for_training` has settled another."""
        if self.settled_kernel or not self.on_gpu:
            return self.settled_kernel or kernels.choose(self.request.kernel, self.precision)
        if self.request.kernel == "native":
            raise Unavailable(
                "--kernel native: on a GPU it is for training on NVIDIA's cards, with neither "
                "--deterministic nor --coordinator; use --kernel auto"
            )
        return "jax"

    def for_training(self, layer: LayerShape, resumed: Mapping[str, Any]) -> "Hardware":
        """Settles the kernel. `resumed` is the summary of the run so far, whose kernel is kept."""
        request, earlier = self.request, self._on_like_devices(resumed).get("kernel")
        if request.kernel == "jax" or (request.kernel == "auto" and earlier == "jax"):
            return replace(self, settled_kernel="jax")
        card = self._cards().get(first := self._local()[0], {})
        if card.get("vendor") != "NVIDIA" or not _has_trials(request):
            return replace(self, settled_kernel=self.kernel)
        tried = self.tried or _try_kernels(layer, card, jax.local_devices().index(first))
        return replace(self, settled_kernel=trials.best(tried, request.kernel == "native", earlier))

    def tuned_for(
        self, tokens: float, hidden_size: int, vocab_size: int, resumed: Mapping[str, Any] = {}
    ) -> "Hardware":
        """Settles --precision auto, for updates of so many tokens. A resumed run keeps its own."""
        is_open = self.request.precision == "auto" and not (self.on_gpu or self.request.coordinator)
        if not (is_open and host.has_native_bfloat16()):
            return self
        if earlier := self._on_like_devices(resumed).get("precision"):
            return replace(self, precision=earlier)
        load = tuning.Load(tokens, hidden_size, vocab_size)
        if not tuning.wants_bfloat16(load) or (
            self.kernel == "native" and not kernels.loads_bfloat16()
        ):
            return self
        # A timing may come out otherwise with another cache.
        rounds = self.request.deterministic or tuning.bfloat16_is_faster(load, self.kernel)
        return replace(self, precision="bfloat16") if rounds else self

    def _on_like_devices(self, resumed: Mapping[str, Any]) -> Mapping[str, Any]:
        return resumed if ("gpu" in str(resumed.get("devices"))) == self.on_gpu else {}

    def free_memory(self) -> tuple[int, int | None]:
        known = [free for each in self._local() if (free := self._free_on(each)) is not None]
        return host.free_memory(), min(known, default=sys.maxsize) if self.on_gpu else None

    @contextmanager
    def as_default(self) -> Iterator[None]:
        """JAX's settings for this thread alone, and only for a while."""
        with jax.default_device(self.devices[0]), jax.enable_x64(False):
            yield

    def holding(self, arrays: Any) -> list[str]:
        """The names of the devices that the arrays really live on."""
        leaves = jax.tree.leaves(arrays)
        found = (name for leaf in leaves for name in placement.homes(leaf, self.names))
        return sorted(set(found), key=lambda name: ("gpu" not in name, len(name), name))

    def facts(self, arrays: Any) -> dict[str, Any]:
        described = (
            self._cards() if self.on_gpu else dict.fromkeys(self._local(), host.cpu_properties())
        )
        versions = {name: metadata.version(name) for name in ("jax", "jaxlib", "optax", "numpy")}
        return {
            "kernel": self.kernel,
            "amx": self._uses_amx(),
            "threads": None if self.on_gpu else host.cores(),
            "tf32": self._rounds_to_tf32(),
            "devices": self.holding(arrays),
            "device_properties": [
                {"name": self.names[device], "properties": each}
                for device, each in described.items()
            ],
            "versions": {"rnn7": VERSION, "python": platform.python_version()} | versions,
        }

    def placement(self, step: jax.stages.Compiled, arrays: Mapping[str, Any]) -> tuple[str, str]:
        return placement.log(step, arrays, self.names)

    def compile(self, step: jax.stages.Lowered) -> jax.stages.Compiled:
        if self.owns_process or self.on_gpu:
            return step.compile()
        return compile_cache.compile_in_private(step, self.devices)

    def _local(self) -> list[jax.Device]:
        return [each for each in self.devices if each.process_index == jax.process_index()]

    def _cards(self) -> dict[jax.Device, properties.Properties]:
        found = properties.gpu_properties(os.environ, inventory.find_gpus()) if self.on_gpu else []
        cards = dict(zip(jax.local_devices(), found, strict=False))
        return {each: cards[each] for each in self._local() if each in cards}

    def _free_on(self, device: jax.Device) -> int | None:
        """JAX's limit is a share of the whole card, whatever other programs have taken."""
        statistics, card = device.memory_stats() or {}, self._cards().get(device, {})
        limits = [statistics["bytes_limit"]] if "bytes_limit" in statistics else []
        if (used := card.get("environment", {}).get("memory_used_bytes")) and "memory_size" in card:
            limits.append(card["memory_size"] - int(used) + statistics.get("pool_bytes", 0))
        return min(limits) - statistics.get("bytes_in_use", 0) if limits else None

    def _uses_amx(self) -> bool:
        rounds = (self.kernel, self.precision) == ("native", "bfloat16")
        return rounds and kernels.bfloat16_build() == "amx"

    def _rounds_to_tf32(self) -> bool:
        """As Ampere and later cards do in float32 products, unless told not to."""
        found = (each.get("environment", {}) for each in self._cards().values())
        can = any(float(each.get("compute_capability", 0)) >= 8 for each in found)
        return can and jax.default_matmul_precision.value not in ("highest", "float32")

    def in_use(self) -> AbstractContextManager[None]:
        return cluster.leaving_on_failure()


def start(request: Request, chosen: choice.Choice, layer: LayerOf | None = None) -> Hardware:
    jax.config.update(
        "jax_platforms", "cpu" if chosen.platform == "cpu" else f"{chosen.platform},cpu"
    )
    if request.cpu_devices:
        jax.config.update("jax_num_cpu_devices", request.cpu_devices)
    compile_cache.enable(several_processes=(request.num_processes or 1) > 1)
    if request.coordinator:
        cluster.join(request)
    numbers, precision, tried = chosen.numbers, _precision(request), None
    if layer and chosen.platform == "cuda" and plugin.installed() and _has_trials(request):
        # A card in exclusive mode takes one process at a time.
        card = next(iter(properties.gpu_properties(os.environ, inventory.find_gpus())), {})
        tried = _try_kernels(layer(len(numbers), precision), card, 0)
    if numbers and (problem := _gpu_problem(chosen)):
        console.note(choice.instead_of(request, chosen, problem).notice)
        jax.extend.backend.clear_backends()
        jax.config.update("jax_platforms", "cpu")
        numbers = ()
    names = _names(numbers or tuple(range(request.cpu_devices or 1)))
    return Hardware(names, request, precision, tried=tried, owns_process=True)


def attach(request: Request) -> Hardware:
    """Picks among the devices that JAX has in someone else's process, and sets nothing up."""
    if request.threads or request.coordinator or request.gpu_memory_fraction:
        raise BadInput(
            "--threads, --gpuMemoryFraction and --coordinator set up a whole process; "
            "use them with the scripts"
        )
    count = request.cpu_devices or 1
    if count > 1:
        with suppress(RuntimeError):  # JAX has started already
            jax.config.update("jax_num_cpu_devices", count)
    chosen = choose_here(request, reserve=lambda names: names[0])
    if chosen.numbers and request.deterministic:
        raise BadInput(
            "--deterministic: sets up a whole process for a GPU; use it with the scripts"
        )
    if chosen.numbers:
        gpus = [each for each in jax.local_devices() if each.platform != "cpu"]
        if max(chosen.numbers) < len(gpus):
            names = {gpus[number]: f"gpu:{number}" for number in chosen.numbers}
            return Hardware(names, request, _precision(request))
        problem = f"GPU {max(chosen.numbers)} is present, but JAX has not opened it"
        console.note(choice.instead_of(request, chosen, problem).notice)
    if len(cpus := jax.local_devices(backend="cpu")) < count:
        raise BadInput(
            f"--cpuDevices {count}: JAX has started with {len(cpus)}; "
            f"set JAX_NUM_CPU_DEVICES={count} before Python starts"
        )
    names = {cpus[number]: f"cpu:{number}" for number in range(count)}
    return Hardware(names, request, _precision(request))


def _has_trials(request: Request) -> bool:
    """Timings may differ from run to run, and from one process to the next."""
    return request.kernel != "jax" and not (request.deterministic or request.coordinator)


def _try_kernels(layer: LayerShape, card: properties.Properties, device: int) -> trials.Results:
    described = f"{card.get('model')} {card.get('environment', {}).get('driver')}"
    return trials.try_all(trials.candidates(layer), layer, described, device)


def _precision(request: Request) -> str:
    return "float32" if request.precision == "auto" else request.precision


def _gpu_problem(chosen: choice.Choice) -> str:
    """Why JAX has not opened exactly the chosen GPUs; empty if it has."""
    complaints: list[str] = []

    def keep_back(record: logging.LogRecord) -> bool:
        if record.exc_info:  # a plugin that cannot start logs a traceback, and is then "unknown"
            complaints.append(str(record.exc_info[1]))
        return record.levelno < logging.WARNING

    logging.getLogger("jax._src.xla_bridge").addFilter(keep_back)
    try:
        found = [device for device in jax.local_devices() if device.platform != "cpu"]
    except (RuntimeError, AssertionError) as error:
        complaints.append(str(error))
        found = []
    if len(found) == len(chosen.numbers):
        return ""
    complaints[:0] = filter(None, [inventory.nvidia_complaint()])
    reason = f" ({complaints[0].partition(chr(10))[0][:200]})" if complaints else ""
    return f"GPU {','.join(map(str, chosen.numbers))} is present, but JAX cannot open it{reason}"


def _names(numbers: tuple[int, ...]) -> dict[jax.Device, str]:
    """Names each process's devices by the numbers that it was given."""
    several = jax.process_count() > 1
    every = multihost_utils.process_allgather(np.array(numbers)) if several else [numbers]
    return {
        device: f"{f'process{index}/' if several else ''}{device.platform}:{number}"
        for index, own in enumerate(every)
        for number, device in zip(
            own, [each for each in jax.devices() if each.process_index == index], strict=False
        )
    }
