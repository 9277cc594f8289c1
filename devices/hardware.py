"""Starts JAX's back end, checks that it is the one chosen, and answers questions about it."""

import logging
import os
import platform
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from typing import Any

import jax
import jax.extend
import numpy as np
from jax.experimental import multihost_utils

import console
from devices import (
    choice,
    cluster,
    compile_cache,
    host,
    inventory,
    kernels,
    placement,
    properties,
    tuning,
)
from devices.settings import Request
from errors import BadInput, Unavailable
from version import VERSION


@dataclass(frozen=True)
class Hardware:
    names: dict[jax.Device, str]  # such as "gpu:1", by the number that `--gpu` takes
    request: Request
    precision: str

    @property
    def devices(self) -> list[jax.Device]:
        return list(self.names)

    @property
    def on_gpu(self) -> bool:
        return self.devices[0].platform != "cpu"

    @cached_property
    def kernel(self) -> str:
        if not self.on_gpu:
            return kernels.choose(self.request.kernel)
        if self.request.kernel == "native":
            raise Unavailable("--kernel native: there is none for a GPU; use --kernel auto")
        return "jax"

    def tuned_for(self, tokens: float, hidden_size: int, vocab_size: int) -> "Hardware":
        """Settles what the flags leave open, for updates of so many tokens."""
        if self.on_gpu or self.request.coordinator or self.request.precision != "auto":
            return self
        load = tuning.Load(tokens, hidden_size, vocab_size)
        rounds = host.has_native_bfloat16() and tuning.wants_bfloat16(load)
        return replace(self, precision="bfloat16") if rounds else self

    def free_memory(self) -> tuple[int, int | None]:
        statistics = self._local()[0].memory_stats() or {}
        return host.free_memory(), statistics.get("bytes_limit") if self.on_gpu else None

    def holding(self, arrays: Any) -> list[str]:
        """The names of the devices that the arrays really live on."""
        leaves = jax.tree.leaves(arrays)
        found = (name for leaf in leaves for name in placement.homes(leaf, self.names))
        return sorted(set(found), key=lambda name: ("gpu" not in name, len(name), name))

    def facts(self, arrays: Any) -> dict[str, Any]:
        if self.on_gpu:
            found = properties.gpu_properties(os.environ, inventory.find_gpus())
            cards = dict(zip(jax.local_devices(), found, strict=False))
            described = {self.names[each]: cards[each] for each in self._local() if each in cards}
        else:
            described = {self.names[each]: host.cpu_properties() for each in self._local()}
        versions = {name: metadata.version(name) for name in ("jax", "jaxlib", "optax", "numpy")}
        return {
            "kernel": self.kernel,
            "devices": self.holding(arrays),
            "device_properties": [
                {"name": name, "properties": each} for name, each in described.items()
            ],
            "versions": {"rnn7": VERSION, "python": platform.python_version()} | versions,
        }

    def placement(self, step: jax.stages.Compiled, arrays: Mapping[str, Any]) -> tuple[str, str]:
        return placement.log(step, arrays, self.names)

    def _local(self) -> list[jax.Device]:
        return [each for each in self.devices if each.process_index == jax.process_index()]

    def in_use(self) -> AbstractContextManager[None]:
        return cluster.leaving_on_failure()


def start(request: Request, chosen: choice.Choice) -> Hardware:
    jax.config.update(
        "jax_platforms", "cpu" if chosen.platform == "cpu" else f"{chosen.platform},cpu"
    )
    if request.cpu_devices:
        jax.config.update("jax_num_cpu_devices", request.cpu_devices)
    compile_cache.enable()
    if request.coordinator:
        cluster.join(request)
    numbers = chosen.numbers
    if numbers and (problem := _gpu_problem(chosen)):
        _allow_cpu_instead(request, chosen, problem)
        jax.extend.backend.clear_backends()
        jax.config.update("jax_platforms", "cpu")
        numbers = ()
    names = _names(numbers or tuple(range(request.cpu_devices or 1)))
    return Hardware(names, request, _precision(request))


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
    found = [] if choice.wants_cpu(request, os.environ) else inventory.find_gpus()
    chosen = choice.choose(request, os.environ, found, reserve=lambda names: names[0])
    if chosen.notice:
        console.note(chosen.notice)
    if chosen.numbers:
        gpus = [each for each in jax.local_devices() if each.platform != "cpu"]
        if max(chosen.numbers) < len(gpus):
            names = {gpus[number]: f"gpu:{number}" for number in chosen.numbers}
            return Hardware(names, request, _precision(request))
        problem = f"GPU {max(chosen.numbers)} is present, but JAX has not opened it"
        _allow_cpu_instead(request, chosen, problem)
    if len(cpus := jax.local_devices(backend="cpu")) < count:
        raise BadInput(
            f"--cpuDevices {count}: JAX has started with {len(cpus)}; "
            f"set JAX_NUM_CPU_DEVICES={count} before Python starts"
        )
    names = {cpus[number]: f"cpu:{number}" for number in range(count)}
    return Hardware(names, request, _precision(request))


def _precision(request: Request) -> str:
    return "float32" if request.precision == "auto" else request.precision


def _allow_cpu_instead(request: Request, chosen: choice.Choice, problem: str) -> None:
    if choice.demands_gpu(request) and not request.allow_soft_placement:
        raise choice.unavailable(problem, chosen.platform)
    console.note(f"{problem}. Using the CPU instead; to use it, {choice.INSTALL[chosen.platform]}.")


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
    reason = f" ({complaints[0].partition(chr(10))[0][:200]})" if complaints else ""
    return f"GPU {','.join(map(str, chosen.numbers))} is present, but JAX cannot open it{reason}"


def _names(numbers: tuple[int, ...]) -> dict[jax.Device, str]:
    """Names each process's devices by the numbers that it was given."""
    several = jax.process_count() > 1
    every = multihost_utils.process_allgather(np.array(numbers)) if several else [numbers]
    return {
        device: f"{f'process{process}/' if several else ''}{device.platform}:{number}"
        for process, own in enumerate(every)
        for number, device in zip(
            own, [each for each in jax.devices() if each.process_index == process], strict=False
        )
    }
